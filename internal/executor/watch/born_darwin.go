package watch

import "golang.org/x/sys/unix"

// BornAt is when a file was made, in nanoseconds, or zero if the file system does not say.
func BornAt(dir int, path string) int64 {
	var st unix.Stat_t
	if err := unix.Fstatat(dir, path, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return 0
	}
	return st.Btim.Nano()
}
