package watch

import "errors"

// Source is never opened on macOS. FSEvents delivers late, so it cannot say that
// nothing has changed, and kqueue needs a descriptor for every directory.
type Source struct{}

// OpenSource returns nil.
func OpenSource(string) *Source { return nil }

// Add is never called.
func (*Source) Add(int) (int, error) { return 0, errors.ErrUnsupported }

// Remove is never called.
func (*Source) Remove(int) {}

// Drain is never called.
func (*Source) Drain() ([]Event, bool) { return nil, false }

// Close is never called.
func (*Source) Close() {}

func (*Source) wait() bool { return false }
