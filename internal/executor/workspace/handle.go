package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/nofollow"
)

// The functions here take a directory handle and one name, and never follow a link.

// status is what stat says, in the same types on every platform.
type status struct {
	id           nofollow.ID
	mode         uint32
	links        uint64
	uid, gid     uint32
	size         int64
	mtime, ctime int64
}

// wide takes the fields whose types differ between platforms.
func wide[T int32 | uint16 | uint32 | uint64](field T) uint64 { return uint64(field) }

func statusOf(st *unix.Stat_t) status {
	return status{
		id: nofollow.ID{Dev: wide(st.Dev), Ino: st.Ino}, mode: uint32(wide(st.Mode)), links: wide(st.Nlink),
		uid: st.Uid, gid: st.Gid, size: st.Size, mtime: st.Mtim.Nano(), ctime: st.Ctim.Nano(),
	}
}

func (s status) isDir() bool       { return s.mode&unix.S_IFMT == unix.S_IFDIR }
func (s status) isFile() bool      { return s.mode&unix.S_IFMT == unix.S_IFREG }
func (s status) isLink() bool      { return s.mode&unix.S_IFMT == unix.S_IFLNK }
func (s status) perm() fs.FileMode { return fs.FileMode(s.mode).Perm() }

// sameContent leaves out ctime, which a rename moves.
func (s status) sameContent(other status) bool {
	return s.id == other.id && s.size == other.size && s.mtime == other.mtime && s.mode == other.mode
}

// retry repeats a call that a signal interrupted, as happens on network and FUSE file systems.
func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func statFD(fd int) (status, error) {
	var st unix.Stat_t
	err := retry(func() error { return unix.Fstat(fd, &st) })
	return statusOf(&st), err
}

func statAt(dir int, name string) (status, error) {
	var st unix.Stat_t
	err := retry(func() error { return unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return statusOf(&st), err
}

func openAt(dir int, name string, flags int, perm fs.FileMode) (fd int, err error) {
	err = retry(func() error {
		fd, err = unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, uint32(perm))
		return err
	})
	return fd, err
}

func openDir(dir int, name string) (int, error) {
	return openAt(dir, name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
}

// openRead is for a name last seen as a regular file. It does not wait if that
// has since become a FIFO, and the status tells what was really opened.
func openRead(dir int, name string) (int, status, error) {
	fd, err := openAt(dir, name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return -1, status{}, err
	}
	st, err := statFD(fd)
	if err != nil {
		unix.Close(fd)
		return -1, st, err
	}
	return fd, st, nil
}

func createAt(dir int, name string, perm fs.FileMode) (int, error) {
	return openAt(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, perm)
}

func dup(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

func readlinkAt(dir int, name string) (string, error) {
	buf := make([]byte, maxPath)
	var n int
	err := retry(func() (err error) {
		n, err = unix.Readlinkat(dir, name, buf)
		return err
	})
	if err != nil {
		return "", err
	}
	return string(buf[:n]), nil
}

// readDir returns at most limit entries, or all if it is negative, in no order.
// It reads through a handle of its own, so calls on one directory do not share an offset.
func readDir(dir int, limit int) ([]fs.DirEntry, error) {
	fd, err := openDir(dir, ".")
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), ".")
	defer file.Close()
	entries, err := file.ReadDir(limit)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return entries, err
}

// descriptor reads and writes an open file without the cost of an os.File.
type descriptor int

func (d descriptor) ReadAt(p []byte, offset int64) (int, error) {
	total := 0
	for total < len(p) {
		n, err := d.readOnce(p[total:], offset+int64(total))
		total += n
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

func (d descriptor) readOnce(p []byte, offset int64) (n int, err error) {
	err = retry(func() error {
		n, err = unix.Pread(int(d), p[:min(len(p), maxTransfer)], offset)
		return err
	})
	if err == nil && n == 0 && len(p) > 0 {
		err = io.EOF
	}
	return max(n, 0), err
}

func (d descriptor) Write(p []byte) (total int, err error) {
	for total < len(p) && err == nil {
		err = retry(func() error {
			n, err := unix.Write(int(d), p[total:min(len(p), total+maxTransfer)])
			total += max(n, 0)
			return err
		})
	}
	return total, err
}

// maxTransfer is under the 2 GiB that macOS takes in one read or write.
const maxTransfer = 1 << 30

func isAbsent(err error) bool { return errors.Is(err, unix.ENOENT) }

// isNotDir covers a link met by openDir: Linux and macOS differ in which error that gives.
func isNotDir(err error) bool { return errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) }

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

func isUnsupported(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EINVAL)
}

var buffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// pour is io.Copy without a new buffer each time.
func pour(to io.Writer, from io.Reader) error {
	buf := buffers.Get().(*[128 << 10]byte)
	defer buffers.Put(buf)
	_, err := io.CopyBuffer(to, from, buf[:])
	return err
}

// cancellable ends a long read when its call does.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}
