package history

import (
	"os"

	"golang.org/x/sys/unix"
)

// clone makes a new file that shares the source's blocks until either is written, as APFS can.
func clone(source *os.File, path string) error {
	if err := unix.Fclonefileat(int(source.Fd()), unix.AT_FDCWD, path, unix.CLONE_NOOWNERCOPY); err != nil {
		return err
	}
	// A clone has the source's flags and mode, and a locked one could never be pruned.
	if err := unix.Chflags(path, 0); err != nil {
		return err
	}
	return unix.Chmod(path, 0o600)
}

// flushAll makes everything on a file's file system durable.
func flushAll(f *os.File) (int64, error) {
	if err := unix.Sync(); err != nil {
		return 0, err
	}
	return 0, f.Sync()
}
