package guard

import (
	"io"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/nofollow"
	"paddock/internal/paths"
)

func (r *rules) abs(rel string) string { return filepath.Join(r.root, rel) }

// rel is the inverse of abs, for a clean path.
func (r *rules) rel(path string) (rel string, inside bool) {
	if !paths.Within(path, r.root) {
		return "", false
	}
	return strings.TrimPrefix(path[len(r.root):], "/"), true
}

// descend opens the directory rel, following no link, and calls prepare before each step.
func (r *rules) descend(rel string, prepare func(parent int, name string)) (int, error) {
	prepare(unix.AT_FDCWD, r.root)
	dir, err := nofollow.OpenDir(r.root, "")
	for rel != "" && err == nil {
		var name string
		name, rel, _ = strings.Cut(rel, "/")
		parent := dir
		prepare(parent, name)
		dir, err = nofollow.OpenDirAt(parent, name)
		unix.Close(parent)
	}
	return dir, err
}

// unlock lets the owner list and search rel and the directories above it. It fails if another user's is in the way.
func (r *rules) unlock(rel string) error {
	dir, err := r.descend(rel, func(parent int, name string) {
		if stamp, _ := nofollow.LstatAt(parent, name); stamp.IsDir() && stamp.Mode&0o500 != 0o500 {
			_ = nofollow.ChmodAt(parent, name, stamp.ID, stamp.Mode|0o500) // If it was needed, the open fails.
		}
	})
	if err == nil {
		_, err = nofollow.LstatAt(dir, ".")
		unix.Close(dir)
	}
	if nofollow.Gone(err) {
		return nil
	}
	return err
}

// makeDirs opens the directory rel, making what is missing.
func (r *rules) makeDirs(rel string) (int, error) {
	return r.descend(rel, func(parent int, name string) {
		_ = unix.Mkdirat(parent, name, 0o755) // It usually exists. If it does not, the open fails.
	})
}

// read returns the start of a regular file in the workspace, following no link.
func (r *rules) read(rel string) (content []byte, whole bool, err error) {
	dir, name := split(rel)
	parent, err := nofollow.OpenDir(r.root, dir)
	if err != nil {
		return nil, false, err
	}
	defer unix.Close(parent)
	return readAt(parent, name)
}

func readAt(dir int, name string) (content []byte, whole bool, err error) {
	file, _, err := nofollow.OpenFileAt(dir, name)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	content, err = io.ReadAll(io.LimitReader(file, maxRead+1))
	return content, len(content) <= maxRead, err
}
