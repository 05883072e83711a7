package workspace

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/nofollow"
)

// renameNoReplace fails with EEXIST rather than overwrite.
func renameNoReplace(fromDir int, from string, toDir int, to string) error {
	if err := nofollow.RenameNew(fromDir, from, toDir, to); !isUnsupported(err) {
		return err
	}
	return renameByLink(fromDir, from, toDir, to)
}

// renameByLink is renameNoReplace for NFS, exFAT and the like. Where a hard
// link cannot be made either, a moment remains between the look and the rename.
func renameByLink(fromDir int, from string, toDir int, to string) error {
	err := unix.Linkat(fromDir, from, toDir, to, 0)
	if err == nil {
		if err = unix.Unlinkat(fromDir, from, 0); err != nil {
			_ = unix.Unlinkat(toDir, to, 0)
		}
		return err
	}
	if _, err := statAt(toDir, to); err == nil {
		return unix.EEXIST
	} else if !isAbsent(err) {
		return err
	}
	return unix.Renameat(fromDir, from, toDir, to)
}

// exchange swaps a file with a temporary one. The real name goes first, so that
// the last event a watcher gets for it is an arrival and not a departure.
func exchange(dir int, name, temp string) error {
	if err := sysExchange(dir, name, temp); !isUnsupported(err) {
		return err
	}
	return exchangeBySpare(dir, name, temp)
}

// spareSuffix makes the third name that exchangeBySpare needs.
const spareSuffix = "~"

// exchangeBySpare is exchange for file systems that cannot do it in one step.
func exchangeBySpare(dir int, name, temp string) error {
	spare := temp + spareSuffix
	// A link leaves the name in use throughout.
	linked := unix.Linkat(dir, name, dir, spare, 0) == nil
	if !linked {
		if err := unix.Renameat(dir, name, dir, spare); err != nil {
			return err
		}
	}
	if err := unix.Renameat(dir, temp, dir, name); err != nil {
		if linked {
			_ = unix.Unlinkat(dir, spare, 0)
		} else {
			_ = unix.Renameat(dir, spare, dir, name)
		}
		return err
	}
	return unix.Renameat(dir, spare, dir, temp)
}

// swap takes one name from one state to another. A nil status is no file. The
// file that is not under the real name is under the temporary one, so the same
// step, reversed, undoes it.
type swap struct {
	*place
	temp     string
	from, to *status
}

func (s swap) reversed() swap { return swap{s.place, s.temp, s.to, s.from} }

// apply makes the change, unless what it displaced turns out not to be the file
// that was expected. Looking afterwards leaves no moment in which a save by
// another program could be overwritten unseen.
func (s swap) apply() error {
	if err := s.rename(); err != nil {
		return osFault(err, "write", s.rel)
	}
	if s.from == nil || s.tempIs(s.from) {
		return nil
	}
	if err := s.reversed().rename(); err != nil && !errors.Is(err, fs.ErrExist) {
		return osFault(err, "restore", s.rel)
	}
	return changed(s.rel)
}

func (s swap) rename() error {
	switch {
	case s.from == nil:
		return renameNoReplace(s.dir, s.temp, s.dir, s.name)
	case s.to == nil:
		return renameNoReplace(s.dir, s.name, s.dir, s.temp)
	}
	return exchange(s.dir, s.name, s.temp)
}

func (s swap) tempIs(want *status) bool {
	st, err := statAt(s.dir, s.temp)
	return err == nil && want != nil && st.sameContent(*want)
}

// applyAll makes every change or none. If one fails and an earlier one cannot be
// taken back, that one is among stuck.
func applyAll(swaps []swap) (stuck []swap, err error) {
	for i, s := range swaps {
		if err := s.apply(); err != nil {
			for _, done := range swaps[:i] {
				if done.reversed().apply() != nil {
					stuck = append(stuck, done)
				}
			}
			return stuck, err
		}
	}
	return nil, nil
}
