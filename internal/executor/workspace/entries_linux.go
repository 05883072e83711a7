package workspace

import (
	"encoding/binary"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

var direntBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// sysEntries lists a directory with no allocation for each name, which is a third of os.ReadDir's time.
func sysEntries(dir int) ([]Entry, error) {
	const (
		lengthAt = unsafe.Offsetof(unix.Dirent{}.Reclen)
		typeAt   = unsafe.Offsetof(unix.Dirent{}.Type)
		nameAt   = unsafe.Offsetof(unix.Dirent{}.Name)
	)
	fd, err := openDir(dir, ".")
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	buffer := direntBuffers.Get().(*[32 << 10]byte)
	defer direntBuffers.Put(buffer)

	var entries []Entry
	for {
		var n int
		err := retry(func() (err error) {
			n, err = unix.Getdents(fd, buffer[:])
			return err
		})
		if err != nil || n == 0 {
			return entries, err
		}
		// A record has at least 24 bytes, and most have 32 or more.
		entries = slices.Grow(entries, n/32)
		for at, records := 0, string(buffer[:n]); at < n; {
			record := records[at : at+int(binary.NativeEndian.Uint16(buffer[at+int(lengthAt):]))]
			at += len(record)
			name, _, _ := strings.Cut(record[nameAt:], "\x00")
			switch kind := record[typeAt]; {
			case name == "." || name == "..":
			case kind == unix.DT_REG:
				entries = append(entries, Entry{Name: name})
			case kind == unix.DT_DIR:
				entries = append(entries, Entry{Name: name, Type: fs.ModeDir})
			case kind == unix.DT_LNK:
				entries = append(entries, Entry{Name: name, Type: fs.ModeSymlink})
			default:
				// A special file, or a file system that gives no types.
				return portableEntries(dir)
			}
		}
	}
}
