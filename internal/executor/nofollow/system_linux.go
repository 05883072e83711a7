package nofollow

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// BornAt is when a file was made, in nanoseconds, or zero if the file system does not say.
func BornAt(dir int, path string) int64 {
	var st unix.Statx_t
	if err := unix.Statx(dir, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &st); err != nil || st.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return st.Btime.Sec*1e9 + int64(st.Btime.Nsec)
}

// ChmodAt sets the mode of a file that may not be readable. It fails with ESTALE if the name is a link, or no longer the file that was seen.
func ChmodAt(dir int, name string, seen ID, mode uint32) error {
	fd, err := open(dir, name, unix.O_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if now, err := Fstat(fd); err != nil || now.ID != seen || now.IsLink() {
		return unix.ESTALE
	}
	// fchmod refuses an O_PATH descriptor, and fchmodat2 needs Linux 6.6.
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode&0o7777)
}

// RenameNew fails with EEXIST rather than replace anything. Some file systems do not support it.
func RenameNew(fromDir int, from string, toDir int, to string) error {
	return unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_NOREPLACE)
}
