package registry

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// canonical is the one spelling of a directory's path. The file system ignores
// letter case and Unicode form, so only the kernel knows it.
func canonical(dir string) (string, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	path := make([]byte, unix.PathMax)
	var pinner runtime.Pinner
	pinner.Pin(&path[0])
	defer pinner.Unpin()
	if _, err := unix.FcntlInt(file.Fd(), unix.F_GETPATH, int(uintptr(unsafe.Pointer(&path[0])))); err != nil { //nolint:gosec // The buffer is pinned.
		return "", err
	}
	return unix.ByteSliceToString(path), nil
}
