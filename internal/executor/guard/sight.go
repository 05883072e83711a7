package guard

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/nofollow"
)

// maxLinks is more links than the systems follow in one path.
const maxLinks = 41

// sight is one path as a survey saw it. A survey learns of the file system only
// through sights, so it is out of date exactly when one of them is.
type sight struct {
	stamp   nofollow.Stamp
	settled bool
	// read means that the contents or entries were used.
	read  bool
	names []string
	// small is the whole of a small file, so that a survey never sees a pointer in two states.
	small []byte
}

func (s *sight) changed(path string) bool {
	now, _ := nofollow.Lstat(path) // What cannot be reached has the zero stamp, here as in look.
	if s.stamp.IsDir() && !s.read {
		return now.ID != s.stamp.ID || now.Mode != s.stamp.Mode
	}
	return now != s.stamp || s.read && !s.settled
}

// look stamps an absolute path that has no link above it. The stamp is zero if there is nothing.
func (s *survey) look(path string) nofollow.Stamp {
	if known := s.sights[path]; known != nil {
		return known.stamp
	}
	var stamp nofollow.Stamp
	s.persist(filepath.Dir(path), func() (err error) {
		stamp, err = nofollow.Lstat(path)
		return err
	})
	s.sights[path] = &sight{stamp: stamp, settled: stamp.Settled(s.now)}
	return stamp
}

// persist runs an act on the entries of dir, and sees to it that an error is never taken for their absence.
func (s *survey) persist(dir string, act func() error) {
	rel, inside := s.rel(dir)
	err := act()
	if inside && errors.Is(err, fs.ErrPermission) {
		if !s.unblock(rel) {
			return
		}
		err = act()
	}
	if inside && err != nil && !nofollow.Gone(err) && !errors.Is(err, unix.ENAMETOOLONG) {
		s.err = &fs.PathError{Op: "check", Path: dir, Err: err}
	}
}

// unblock deals with a directory that cannot be entered. If a job may have locked
// it, it is unlocked; otherwise it is hidden, since what it holds is unknown.
func (s *survey) unblock(dir string) (unlocked bool) {
	stamp, err := nofollow.Lstat(s.abs(dir))
	if s.suspect && !s.last.owns(dir, stamp) && s.unlock(dir) == nil {
		s.unlocked = true
		return true
	}
	switch {
	case dir == "":
		s.err = &fs.PathError{Op: "check", Path: s.root, Err: unix.EACCES}
	case errors.Is(err, fs.ErrPermission):
		above, _ := split(dir)
		return s.unblock(above)
	case err == nil:
		if !s.suspect || s.last.owns(dir, stamp) {
			s.next.owned[dir] = ownership{stamp: stamp}
		}
		s.mark(dir, stamp, Verdict{
			Class: Hidden, Reason: "Paddock cannot list it, so what it holds is unknown",
			Hint: "the operator can make it readable, or move it out of the workspace",
		})
	}
	return false
}

// list gives the sorted names in a directory, and none for anything else.
func (s *survey) list(path string) []string {
	if !s.look(path).IsDir() {
		return nil
	}
	seen := s.sights[path]
	if !seen.read {
		seen.read = true
		s.persist(path, func() error {
			dir, err := s.openDir(path)
			if err != nil {
				return err
			}
			file := os.NewFile(uintptr(dir), path)
			defer file.Close()
			seen.names, err = file.Readdirnames(-1)
			return err
		})
		slices.Sort(seen.names)
	}
	return seen.names
}

func (s *survey) openDir(path string) (int, error) {
	if rel, inside := s.rel(path); inside {
		return nofollow.OpenDir(s.root, rel)
	}
	return nofollow.OpenDir(path, "")
}

// content reads the start of a file. whole is false if there is more, or if it is no readable regular file.
func (s *survey) content(path string) (content []byte, whole bool) {
	if !s.look(path).IsRegular() {
		return nil, false
	}
	seen := s.sights[path]
	if seen.read = true; seen.small != nil {
		return seen.small, true
	}
	dir := -1
	s.persist(filepath.Dir(path), func() (err error) {
		dir, err = s.openDir(filepath.Dir(path))
		return err
	})
	if dir < 0 {
		return nil, false
	}
	defer unix.Close(dir)
	content, whole, err := readAt(dir, filepath.Base(path))
	if err == nil && len(content) <= unix.PathMax {
		seen.small = content
	}
	return content, whole && err == nil
}

// resolve follows the links in an absolute path, as far as it exists. It fails at a
// loop, or at a link that accept refuses. A nil accept takes every link.
func (s *survey) resolve(path string, accept func(link, target string) bool) (end string, ok bool) {
	at, rest := "/", path
	if after, inside := strings.CutPrefix(path, s.root+"/"); inside {
		at, rest = s.root, after
	}
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(at, name)
		switch stamp := s.look(next); {
		case !stamp.Exists():
			return filepath.Join(next, rest), true
		case stamp.ID == s.look(s.root).ID:
			at = s.root // Whatever letter case led here.
		case stamp.IsLink():
			target, err := os.Readlink(next)
			if links++; err != nil || links > maxLinks || accept != nil && !accept(next, target) {
				return "", false
			}
			if rest = target + "/" + rest; filepath.IsAbs(target) {
				at = "/"
			}
		default:
			at = next
		}
	}
	return at, true
}

// trace is resolve through every link, and lists those.
func (s *survey) trace(rel string) (end string, links []string, ok bool) {
	end, ok = s.resolve(s.abs(rel), func(link, _ string) bool {
		links = append(links, link)
		return true
	})
	return end, links, ok
}

// direct reports whether a path that the watcher gave still has no link in it. If it has, the watcher will soon say more.
func (s *survey) direct(rel string) bool {
	_, ok := s.resolve(s.abs(rel), func(string, string) bool { return false })
	return ok
}

// from makes a path that a file names absolute. It keeps any "..", which may follow a link.
func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}
