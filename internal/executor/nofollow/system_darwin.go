package nofollow

import "golang.org/x/sys/unix"

// BornAt is when a file was made, in nanoseconds, or zero if the file system does not say.
func BornAt(dir int, path string) int64 {
	var st unix.Stat_t
	if err := unix.Fstatat(dir, path, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return 0
	}
	return st.Btim.Nano()
}

// ChmodAt sets the mode of a file that may not be readable. macOS has no handle on such a file, so it goes by the name alone.
func ChmodAt(dir int, name string, _ ID, mode uint32) error {
	return unix.Fchmodat(dir, name, mode&0o7777, unix.AT_SYMLINK_NOFOLLOW)
}

// RenameNew fails with EEXIST rather than replace anything. Some file systems do not support it.
func RenameNew(fromDir int, from string, toDir int, to string) error {
	return unix.RenameatxNp(fromDir, from, toDir, to, unix.RENAME_EXCL)
}
