// Package storetest opens a real store for a test.
package storetest

import (
	"path/filepath"
	"testing"

	"paddock/internal/executor/store"
)

// New opens an empty store that lasts as long as the test.
func New(t *testing.T) *store.Store {
	t.Helper()
	s, err := store.Open(filepath.Join(t.TempDir(), "paddock.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}
