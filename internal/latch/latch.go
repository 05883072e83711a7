// Package latch is the kill switch's memory: one byte of a preallocated file,
// so that it can be set with the disk full and the executor hung or down.
//
// Anything but a readable "open" byte counts as thrown.
package latch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	open   = '0'
	thrown = '1'
)

// Latch is an open latch file.
type Latch struct{ file *os.File }

// Open opens the latch at path, and makes it if there is none.
func Open(path string) (*Latch, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		if err = create(path); err == nil {
			file, err = os.OpenFile(path, os.O_RDWR, 0)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the kill latch: %w", err)
	}
	return &Latch{file}, nil
}

// create links a finished file into place, so that no reader finds it empty and
// a latch that another process has just thrown is not replaced.
func create(path string) error {
	temp, err := os.CreateTemp(filepath.Dir(path), ".latch-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	_, err = temp.Write([]byte{open})
	if err = errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Link(temp.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Thrown reads the file, so it sees a change by another process at once.
func (l *Latch) Thrown() bool {
	var state [1]byte
	_, err := l.file.ReadAt(state[:], 0)
	return err != nil || state[0] != open
}

// Throw sets the latch durably.
func (l *Latch) Throw() error {
	err := l.write(thrown)
	// A full copy-on-write file system refuses even an overwrite, but may still let go of a block.
	if err != nil && l.file.Truncate(0) == nil {
		return l.file.Sync()
	}
	return err
}

// Reset clears the latch durably.
func (l *Latch) Reset() error { return l.write(open) }

func (l *Latch) write(state byte) error {
	if _, err := l.file.WriteAt([]byte{state}, 0); err != nil {
		return fmt.Errorf("cannot write the kill latch: %w", err)
	}
	return l.file.Sync()
}

// Close releases the file.
func (l *Latch) Close() error { return l.file.Close() }
