package guard

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/nofollow"
)

// maxCopy bounds what is copied of one file. A sparse file costs a job nothing.
const maxCopy = 64 << 20

// move moves an entry between open directories, across file systems too. It follows no link and replaces nothing.
func move(from int, name string, to int, newName string) error {
	stamp, err := nofollow.LstatAt(from, name)
	if err != nil {
		return err
	}
	if stamp.IsDir() && stamp.Mode&0o700 != 0o700 {
		_ = nofollow.ChmodAt(from, name, stamp.ID, stamp.Mode|0o700) // If it was needed, what follows fails.
	}
	// Some file systems cannot rename without replacing.
	if err := nofollow.RenameNew(from, name, to, newName); !errors.Is(err, unix.EXDEV) && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOTSUP) {
		return err
	}
	flags := 0
	switch {
	case stamp.IsDir():
		flags, err = unix.AT_REMOVEDIR, moveEntries(from, name, to, newName)
	case stamp.IsLink():
		target := make([]byte, unix.PathMax)
		var n int
		if n, err = unix.Readlinkat(from, name, target); err == nil {
			err = unix.Symlinkat(string(target[:n]), to, newName)
		}
	case stamp.IsRegular():
		var source *os.File
		if source, err = copyFile(from, name, to, newName); err == nil {
			source.Close()
		}
	default:
		// A pipe or socket holds nothing. An empty file records that it was there.
		err = create(to, newName, strings.NewReader(""), 0o600)
	}
	if err != nil {
		return err
	}
	return unix.Unlinkat(from, name, flags)
}

func moveEntries(from int, name string, to int, newName string) error {
	source, err := nofollow.OpenDirAt(from, name)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(source), name)
	defer dir.Close()
	if err := unix.Mkdirat(to, newName, 0o755); err != nil {
		return err
	}
	target, err := nofollow.OpenDirAt(to, newName)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	names, err := dir.Readdirnames(-1)
	for i := 0; err == nil && i < len(names); i++ {
		err = move(source, names[i], target, names[i])
	}
	return err
}

// copyFile copies a regular file to a new name, and returns the original, open.
func copyFile(from int, name string, to int, newName string) (*os.File, error) {
	stamp, err := nofollow.LstatAt(from, name)
	switch {
	case err != nil:
		return nil, err
	case !stamp.IsRegular():
		return nil, unix.EINVAL
	case stamp.Size > maxCopy:
		return nil, unix.EFBIG
	case stamp.Mode&0o400 == 0:
		_ = nofollow.ChmodAt(from, name, stamp.ID, stamp.Mode|0o400) // If it was needed, the open fails.
	}
	source, _, err := nofollow.OpenFileAt(from, name)
	if err != nil {
		return nil, err
	}
	if err := create(to, newName, io.LimitReader(source, maxCopy), stamp.Mode); err != nil {
		source.Close()
		return nil, err
	}
	return source, nil
}

// create writes a new file durably, or leaves none. The owner can always read it.
func create(dir int, name string, content io.Reader, mode uint32) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Chmod(fs.FileMode(mode&0o777|0o400)), file.Sync(), file.Close()); err != nil {
		_ = unix.Unlinkat(dir, name, 0) // The first error is the one to report.
	}
	return err
}

// makeWritable lets the owner change an open directory until restore is called.
func makeWritable(dir int) (restore func()) {
	stamp, err := nofollow.Fstat(dir)
	if err != nil || stamp.Mode&0o700 == 0o700 || unix.Fchmod(dir, stamp.Mode&0o7777|0o700) != nil {
		return func() {}
	}
	return func() { _ = unix.Fchmod(dir, stamp.Mode&0o7777) } // At worst it stays writable for its owner.
}
