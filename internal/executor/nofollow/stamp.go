package nofollow

import (
	"time"

	"golang.org/x/sys/unix"
)

// ID names a file under all its links.
type ID struct{ Dev, Ino uint64 }

// Stamp is the metadata that changes when a file does. The zero Stamp is that of no file.
type Stamp struct {
	ID
	Mode  uint32
	Owner uint32
	Links uint64
	Size  int64
	// Modified and Changed are in nanoseconds. No program can set Changed.
	Modified, Changed int64
}

// Lstat stamps a path, without following its last element.
func Lstat(path string) (Stamp, error) { return LstatAt(unix.AT_FDCWD, path) }

// LstatAt is Lstat relative to an open directory.
func LstatAt(dir int, path string) (Stamp, error) {
	var st unix.Stat_t
	if err := unix.Fstatat(dir, path, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return Stamp{}, err
	}
	return stampOf(&st), nil
}

// Born is BornAt for a path.
func Born(path string) int64 { return BornAt(unix.AT_FDCWD, path) }

// Fstat stamps an open file.
func Fstat(fd int) (Stamp, error) {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return Stamp{}, err
	}
	return stampOf(&st), nil
}

//nolint:unconvert,nolintlint // Only macOS needs these conversions.
func stampOf(st *unix.Stat_t) Stamp {
	return Stamp{
		ID: ID{uint64(st.Dev), st.Ino}, Mode: uint32(st.Mode), Owner: st.Uid, Links: uint64(st.Nlink),
		Size: st.Size, Modified: st.Mtim.Nano(), Changed: st.Ctim.Nano(),
	}
}

// Exists reports whether there was a file.
func (s Stamp) Exists() bool { return s.Mode != 0 }

// IsDir reports whether it is a directory.
func (s Stamp) IsDir() bool { return s.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsRegular reports whether it is a regular file.
func (s Stamp) IsRegular() bool { return s.Mode&unix.S_IFMT == unix.S_IFREG }

// IsLink reports whether it is a symbolic link.
func (s Stamp) IsLink() bool { return s.Mode&unix.S_IFMT == unix.S_IFLNK }

// Settled reports whether any change after the given time must alter the stamp.
// File times move in ticks, so a second change in the same tick can leave it as it is.
func (s Stamp) Settled(at time.Time) bool {
	tick := 20 * time.Millisecond
	if s.Changed%int64(time.Second) == 0 {
		tick = 2 * time.Second // HFS+ and FAT keep no fractions.
	}
	return time.Duration(at.UnixNano()-s.Changed).Abs() > tick
}
