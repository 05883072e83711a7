package latch_test

import (
	"os"
	"path/filepath"
	"testing"

	"paddock/internal/latch"
)

func TestEveryHolderSeesTheLatch(t *testing.T) {
	path := filepath.Join(t.TempDir(), "latch")
	open := func() *latch.Latch {
		l, err := latch.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = l.Close() })
		return l
	}
	executor := open()
	for _, step := range []struct {
		name   string
		act    func() error
		thrown bool
	}{
		{"new", func() error { return nil }, false},
		{"thrown", open().Throw, true},
		{"reset", open().Reset, false},
		{"emptied", func() error { return os.Truncate(path, 0) }, true},
		{"reset again", open().Reset, false},
		{"garbled", func() error { return os.WriteFile(path, []byte("?"), 0o600) }, true},
	} {
		if err := step.act(); err != nil || executor.Thrown() != step.thrown || open().Thrown() != step.thrown {
			t.Errorf("%s: thrown is %t: %v", step.name, executor.Thrown(), err)
		}
	}
}
