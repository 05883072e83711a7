// Package prompt lets the executor see that the operator is being asked for the
// passphrase, so that no desktop call reads or types meanwhile.
//
// The mark is a lock, which goes with its process, and which can be tested without being taken.
package prompt

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"paddock/internal/paths"
)

// Mark is one process's. It is not safe for concurrent use.
type Mark struct {
	State paths.State
	file  *os.File
}

// Set says whether this process is asking.
func (m *Mark) Set(asking bool) error {
	if asking == (m.file != nil) {
		return nil
	}
	if !asking {
		m.file.Close()
		m.file = nil
		return nil
	}
	file, err := os.OpenFile(m.State.PromptLock(), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK}); err != nil {
		return errors.Join(err, file.Close())
	}
	m.file = file
	return nil
}

// Showing reports whether another process is asking, or that cannot be ruled out.
func Showing(state paths.State) bool {
	file, err := os.Open(state.PromptLock())
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) != nil || lock.Type != unix.F_UNLCK
}
