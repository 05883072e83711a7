// Package nofollow makes the system calls on a tree that a job may change at any moment.
// None follows a link in the name that it is given.
package nofollow

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// OpenDir opens the directory rel beneath root, following no link on the way. The caller closes the descriptor.
func OpenDir(root, rel string) (int, error) {
	dir, err := OpenDirAt(unix.AT_FDCWD, root)
	return descend(dir, err, rel)
}

// OpenDirFrom is OpenDir beneath an open directory.
func OpenDirFrom(top int, rel string) (int, error) {
	dir, err := OpenDirAt(top, ".")
	return descend(dir, err, rel)
}

func descend(dir int, err error, rel string) (int, error) {
	for rel != "" && err == nil {
		var name string
		name, rel, _ = strings.Cut(rel, "/")
		parent := dir
		dir, err = OpenDirAt(parent, name)
		unix.Close(parent)
	}
	return dir, err
}

// OpenDirAt opens one entry of an open directory, unless it is a link.
func OpenDirAt(parent int, name string) (int, error) {
	return open(parent, name, unix.O_RDONLY|unix.O_DIRECTORY)
}

// OpenFileAt opens a regular file for reading. It fails with EINVAL for any other kind, and does not wait on a pipe.
func OpenFileAt(dir int, name string) (*os.File, Stamp, error) {
	fd, err := open(dir, name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return nil, Stamp{}, err
	}
	stamp, err := Fstat(fd)
	if err != nil || !stamp.IsRegular() {
		unix.Close(fd)
		return nil, Stamp{}, unix.EINVAL
	}
	return os.NewFile(uintptr(fd), name), stamp, nil
}

// open tries again if a signal interrupts it, as happens on network and FUSE file systems.
func open(dir int, name string, flags int) (int, error) {
	for {
		if fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// Gone reports whether an error only says that nothing is at a path any more, or that a link is in the way.
func Gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}
