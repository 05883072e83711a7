package paths

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// OnDisk is the path of an open file, in the letter case and Unicode form that the disk has.
func OnDisk(fd int) (string, error) {
	// The address travels as an integer, so the buffer is pinned.
	path := new([unix.PathMax]byte)
	var pinner runtime.Pinner
	pinner.Pin(path)
	defer pinner.Unpin()
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(path)))); err != nil { //nolint:gosec // fcntl has no other form.
		return "", err
	}
	return unix.ByteSliceToString(path[:]), nil
}
