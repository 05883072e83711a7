package toolchain

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"paddock/internal/fault"
)

// ownDir, in the private HOME, is made afresh for each sandbox.
const ownDir = ".paddock"

// homeFile is a link or a file in the private HOME. With neither link nor text,
// it takes away the link to a cache that is gone.
type homeFile struct {
	name, link, text string
}

// furnish makes the private HOME. Earlier jobs may have left anything in it, so
// no link there is followed and no file there is opened.
func furnish(home string, files []homeFile) error {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	outer, err := os.OpenRoot(filepath.Dir(home))
	if err != nil {
		return err
	}
	defer outer.Close()
	if err := makeDirs(outer, filepath.Base(home)); err != nil {
		return err
	}
	root, err := outer.OpenRoot(filepath.Base(home))
	if err != nil {
		return err
	}
	defer root.Close()
	// What a job has made impossible to remove from it, only that job's successors see.
	_ = root.RemoveAll(ownDir)
	for _, file := range files {
		if err := file.put(root); err != nil {
			return fault.New(fault.Unavailable, "cannot prepare the jobs' home directory: %v", err).
				WithHint("free some disk space, or delete %s", home)
		}
	}
	return nil
}

func (f homeFile) put(root *os.Root) error {
	if link, _ := root.Readlink(f.name); link == f.link && f.text == "" {
		return nil
	}
	if err := makeDirs(root, filepath.Dir(f.name)); err != nil {
		return err
	}
	if err := root.RemoveAll(f.name); err != nil {
		return err
	}
	if f.link != "" {
		return root.Symlink(f.link, f.name)
	}
	if f.text == "" {
		return nil
	}
	file, err := root.OpenFile(f.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = file.WriteString(f.text)
	return errors.Join(err, file.Close())
}

// makeDirs is MkdirAll, except that it replaces whatever is in the way.
func makeDirs(root *os.Root, path string) error {
	dir := ""
	for name := range strings.SplitSeq(path, "/") {
		dir = filepath.Join(dir, name)
		info, err := root.Lstat(dir)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = root.Mkdir(dir, 0o700)
		case err != nil:
		case !info.IsDir():
			err = errors.Join(root.Remove(dir), root.Mkdir(dir, 0o700))
		case info.Mode()&0o700 != 0o700:
			err = root.Chmod(dir, 0o700)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
