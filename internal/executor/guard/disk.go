package guard

import (
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/watch"
)

func (r *rules) abs(rel string) string { return filepath.Join(r.root, rel) }

// read returns the start of a regular file in the workspace, following no link.
func (r *rules) read(rel string) (content []byte, whole bool, err error) {
	dir, name := split(rel)
	parent, err := watch.OpenDir(r.root, dir)
	if err != nil {
		return nil, false, err
	}
	defer unix.Close(parent)
	return readAt(parent, name)
}

func readAt(dir int, name string) (content []byte, whole bool, err error) {
	file, err := openRegular(dir, name)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	content, err = io.ReadAll(io.LimitReader(file, maxRead+1))
	return content, len(content) <= maxRead, err
}

// openRegular neither follows a link nor waits on a pipe.
func openRegular(dir int, name string) (*os.File, error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if stamp, err := watch.Fstat(fd); err != nil || !stamp.IsRegular() {
		unix.Close(fd)
		return nil, unix.EINVAL
	}
	return os.NewFile(uintptr(fd), name), nil
}
