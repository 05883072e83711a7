package history

import (
	"os"

	"golang.org/x/sys/unix"
)

// clone makes a new file that shares the source's blocks until either is written, as Btrfs and XFS can.
func clone(source *os.File, path string) error {
	_, err := withFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, func(f *os.File) (int64, error) {
		return 0, unix.IoctlFileClone(int(f.Fd()), int(source.Fd()))
	})
	return err
}

// flushAll makes everything on a file's file system durable.
func flushAll(f *os.File) (int64, error) { return 0, unix.Syncfs(int(f.Fd())) }
