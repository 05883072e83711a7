package backup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"paddock/internal/fault"
	"paddock/internal/paths"
)

// incoming is the stage, once it has been moved into the directory that takes what it replaces.
// That one rename decides a restore: nothing has changed before it, and Settle finishes what follows.
const incoming = "incoming"

// Stage is an empty directory in which a restore lays out files as they will be in the state directory.
type Stage struct {
	Dir   paths.State
	state paths.State
	lock  *flock.Flock
}

// NewStage clears away what a crash left of an earlier one. The caller must Close it.
func NewStage(state paths.State) (*Stage, error) {
	s := &Stage{Dir: paths.State(state.Restoring()), state: state, lock: flock.New(state.RestoreLock())}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fault.New(fault.Conflict, "another restore is under way").WithHint("wait until it has ended")
	}
	if err := errors.Join(paths.RemoveTree(string(s.Dir)), os.Mkdir(string(s.Dir), 0o700)); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close discards the stage, unless it was committed.
func (s *Stage) Close() {
	_ = paths.RemoveTree(string(s.Dir)) // Settle removes any that stays.
	_ = s.lock.Unlock()
}

// newShelf makes a directory for what is replaced. It is a state directory of its own, in which
// the kill switch is thrown, so that looking at its audit log sets nothing running.
func newShelf(state paths.State) (string, error) {
	if err := os.MkdirAll(state.Replaced(), 0o700); err != nil {
		return "", err
	}
	paths.SyncParent(state.Replaced())
	dir, err := os.MkdirTemp(state.Replaced(), time.Now().UTC().Format("20060102T150405Z-"))
	if err != nil {
		return "", err
	}
	paths.SyncParent(dir)
	return dir, os.WriteFile(paths.State(dir).Latch(), nil, 0o600)
}

// Commit puts the stage's files in place, and returns the directory that has the earlier ones. The caller holds the executor's lock.
func (s *Stage) Commit() (replaced string, err error) {
	if replaced, err = newShelf(s.state); err != nil {
		return "", err
	}
	paths.SyncParent(s.Dir.Store())
	if err := os.Rename(string(s.Dir), filepath.Join(replaced, incoming)); err != nil {
		return "", err
	}
	paths.SyncParent(filepath.Join(replaced, incoming))
	return replaced, finish(s.state, replaced)
}

// SetAside moves files of the state directory to where a restore would. If there is a store,
// state.SetAside() leads there until a restore. The caller holds the executor's lock.
func SetAside(state paths.State, files ...string) error {
	shelf, err := newShelf(state)
	if _, absent := os.Lstat(state.Store()); err == nil && absent == nil {
		link := string(state.SetAside())
		// It is relative, since the state directory may move.
		err = errors.Join(os.RemoveAll(link), os.Symlink(filepath.Join(filepath.Base(state.Replaced()), filepath.Base(shelf)), link))
	}
	for _, file := range files {
		if err == nil {
			err = move(file, filepath.Join(shelf, filepath.Base(file)))
		}
	}
	return err
}

// Settle finishes a restore that a crash cut short, or clears away one that had changed nothing. The caller holds the executor's lock.
func Settle(state paths.State) error {
	if _, err := os.Lstat(state.Restoring()); err == nil {
		if stage, err := NewStage(state); err == nil {
			stage.Close()
		}
	}
	shelves, _ := os.ReadDir(state.Replaced()) // There is none before the first restore.
	for _, shelf := range shelves {
		dir := filepath.Join(state.Replaced(), shelf.Name())
		if _, err := os.Lstat(filepath.Join(dir, incoming)); err == nil {
			if err := finish(state, dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// finish can be cut short anywhere and run again: what is still in incoming has not been placed.
func finish(state paths.State, shelf string) error {
	source := filepath.Join(shelf, incoming)
	err := filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(strings.TrimPrefix(path, source), "/")
		if err != nil || name == "" || slices.Contains(trees, name) {
			return err
		}
		target := filepath.Join(string(state), name)
		if err := move(target, filepath.Join(shelf, name)); err != nil {
			return err
		}
		if err := move(path, target); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	})
	if err == nil {
		err = errors.Join(os.RemoveAll(string(state.SetAside())), os.RemoveAll(source))
	}
	if err != nil {
		return fault.New(fault.Unavailable, "a restore is only half done: %v", err).
			WithHint("nothing is lost; once that is put right, the next command finishes it from %s", source)
	}
	return nil
}

// move is a durable rename of whatever is there, if anything is.
func move(from, to string) error {
	info, err := os.Lstat(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// A job may have locked its scratch directory, and moving a directory writes to it.
	if err == nil && info.IsDir() {
		err = os.Chmod(from, info.Mode().Perm()|0o700)
	}
	if err == nil {
		err = os.MkdirAll(filepath.Dir(to), 0o700)
	}
	if err == nil {
		err = os.Rename(from, to)
	}
	paths.SyncParent(to)
	paths.SyncParent(from)
	return err
}
