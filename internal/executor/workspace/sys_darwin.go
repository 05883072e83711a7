package workspace

import (
	"errors"

	"golang.org/x/sys/unix"
)

// sys_linux.go says what each of these promises.

func sysExchange(dir int, a, b string) error {
	return unix.RenameatxNp(dir, a, dir, b, unix.RENAME_SWAP)
}

// On macOS, fsync only hands data to the drive, which may hold it in its cache and reorder it.

func sysFlush(fd int) error { return flushBy(fd, unix.F_FULLFSYNC) }

func sysFlushOrdered(fd int) error { return flushBy(fd, unix.F_BARRIERFSYNC) }

func sysFlushMember(fd int) error { return unix.Fsync(fd) }

func sysFlushTree(fd int) error { return sysFlush(fd) }

// flushBy falls back on fsync, since SMB and others have neither command.
func flushBy(fd, command int) error {
	_, err := unix.FcntlInt(uintptr(fd), command, 0)
	if isUnsupported(err) || errors.Is(err, unix.ENOTTY) {
		return unix.Fsync(fd)
	}
	return err
}

// sysDropInheritedACL does nothing: macOS offers its lists only through libc's acl functions.
func sysDropInheritedACL(int) {}

func sysEntries(dir int) ([]Entry, error) { return portableEntries(dir) }
