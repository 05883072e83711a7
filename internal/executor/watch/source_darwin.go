package watch

import "errors"

// source is never opened on macOS. FSEvents delivers late, so it cannot say that
// nothing has changed, and kqueue needs a descriptor for every directory.
type source struct{}

func openSource(string) *source { return nil }

func (*source) add(int) (int, error)   { return 0, errors.ErrUnsupported }
func (*source) remove(int)             {}
func (*source) drain() ([]event, bool) { return nil, false }
func (*source) wait() bool             { return false }
func (*source) close()                 {}
