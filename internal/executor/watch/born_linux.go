package watch

import "golang.org/x/sys/unix"

// BornAt is when a file was made, in nanoseconds, or zero if the file system does not say.
func BornAt(dir int, path string) int64 {
	var st unix.Statx_t
	if err := unix.Statx(dir, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &st); err != nil || st.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return st.Btime.Sec*1e9 + int64(st.Btime.Nsec)
}
