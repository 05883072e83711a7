package git

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A git that dies with the executor leaves its lock files, and each stops every later write, the
// operator's too. A lock names no owner, so those of a write are known by when they were made.
const (
	// beat is how often a write notes that it is still going on.
	beat = 200 * time.Millisecond
	// clockSlack covers the kernel's coarse clock, by which files are stamped.
	clockSlack = 20 * time.Millisecond
	// afterlife is how long after its last beat a write may have made a lock.
	afterlife = 5 * beat
	// lockLife is the longest that git itself waits for another's lock.
	lockLife = time.Second
)

// spanPath is a file that exists during a write. It holds the time of the start, and has that of the last beat.
func (r *Runner) spanPath() string { return r.config.SandboxDir + ".writing" }

// noteSpan keeps that file until end is called. Without it a write is still right, so errors are dropped.
func (r *Runner) noteSpan() (end func()) {
	path := r.spanPath()
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	_ = os.WriteFile(path, []byte(time.Now().Format(time.RFC3339Nano)), 0o600)
	done := make(chan struct{})
	go func() {
		for beats := time.Tick(beat); ; {
			select {
			case now := <-beats:
				_ = os.Chtimes(path, now, now)
			case <-done:
				return
			}
		}
	}()
	return func() {
		close(done)
		_ = os.Remove(path)
	}
}

// Recover removes the locks of a write that the executor's death cut short. It comes before any other use.
func (r *Runner) Recover() error {
	span, err := os.Stat(r.spanPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// With no time in it, the write had not begun.
	began, unbegun := time.Parse(time.RFC3339Nano, string(readSmall(r.spanPath())))
	if repository, moved := r.verify(nil); unbegun == nil && moved == nil {
		// Another workspace of the repository may be writing by now.
		r.turn() <- struct{}{}
		defer func() { <-r.turn() }()
		draft := Draft{index: filepath.Join(repository.GetGitDir(), "index")}
		err = errors.Join(draft.clear(), removeLocks(began.Add(-clockSlack), span.ModTime().Add(afterlife), repository.GetGitDir(), repository.GetCommonDir()))
	}
	return errors.Join(err, os.Remove(r.spanPath()))
}

func removeLocks(from, to time.Time, gitDirs ...string) (err error) {
	found := map[string]fs.FileInfo{}
	for _, dir := range slices.Compact(gitDirs) {
		// What cannot be read, git could not write. The walk follows no link.
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, unreadable error) error {
			top, _, _ := strings.Cut(strings.TrimPrefix(path, dir+"/"), "/")
			switch {
			case path == dir:
			case unreadable == nil && entry.IsDir() && (top == "objects" || !isData(top)):
				return fs.SkipDir
			// No ref's name can end as a lock's does.
			case unreadable == nil && isData(top) && (strings.HasSuffix(path, ".lock") || top == "packed-refs.new"):
				if info, gone := entry.Info(); gone == nil && !info.ModTime().Before(from) && !info.ModTime().After(to) {
					found[path] = info
				}
			}
			return nil
		})
	}
	for path, info := range found {
		// If a live git made it at just that time, it goes by itself. A draft's says whose it is.
		if !abandoned(path) {
			time.Sleep(min(lockLife-time.Since(info.ModTime()), lockLife))
		}
		if now, gone := os.Lstat(path); gone == nil && os.SameFile(now, info) && now.ModTime().Equal(info.ModTime()) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
