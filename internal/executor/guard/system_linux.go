package guard

import (
	"strconv"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/watch"
)

// chmodAt never follows a link. Before Linux 6.6, fchmodat cannot promise that.
func chmodAt(dir int, name string, mode uint32) error {
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if stamp, err := watch.Fstat(fd); err != nil || stamp.IsLink() {
		return unix.ELOOP
	}
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode&0o7777)
}

func renameNew(from int, name string, to int, newName string) error {
	return unix.Renameat2(from, name, to, newName, unix.RENAME_NOREPLACE)
}
