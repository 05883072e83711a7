package watch

import (
	"encoding/binary"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	added   = unix.IN_CREATE | unix.IN_MOVED_TO
	removed = unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_DELETE_SELF
	// A write through a mapping shows only when the file is closed.
	changed = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB
)

// Source is an inotify instance.
type Source struct {
	fd int

	mu     sync.Mutex
	closed bool
	// waiting is a copy of fd that lets wait sleep in the runtime's poller. It is open only
	// meanwhile, since the poller wakes for each event on a file that it knows, wanted or not.
	waiting *os.File
}

// OpenSource returns nil where events cannot be had, or would miss what another machine writes.
func OpenSource(root string) *Source {
	shared := []uint32{
		unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC,
	}
	var system unix.Statfs_t
	if err := unix.Statfs(root, &system); err != nil || slices.Contains(shared, uint32(system.Type)) {
		return nil
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	return &Source{fd: fd}
}

// Add watches the open directory itself, whatever its path leads to by now.
func (s *Source) Add(dir int) (int, error) {
	return unix.InotifyAddWatch(s.fd, "/proc/self/fd/"+strconv.Itoa(dir), added|removed|changed|unix.IN_ONLYDIR|unix.IN_EXCL_UNLINK)
}

// Remove ends a watch.
func (s *Source) Remove(watch int) {
	_, _ = unix.InotifyRmWatch(s.fd, uint32(watch)) // A deleted directory has lost its watch already.
}

// Drain returns the events queued at the call and no later ones, so a flood cannot hold it.
func (s *Source) Drain() (events []Event, complete bool) {
	size, err := unix.IoctlGetInt(s.fd, unix.TIOCINQ)
	if err != nil || size == 0 {
		return nil, err == nil
	}
	buf := make([]byte, size)
	if n, err := unix.Read(s.fd, buf); err != nil || n != size {
		return nil, false
	}
	for len(buf) > 0 {
		mask := binary.NativeEndian.Uint32(buf[4:])
		if mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0 {
			return nil, false
		}
		end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(buf[12:]))
		e := Event{
			Watch: int(binary.NativeEndian.Uint32(buf)),
			Name:  unix.ByteSliceToString(buf[unix.SizeofInotifyEvent:end]),
			IsDir: mask&unix.IN_ISDIR != 0,
		}
		if mask&added != 0 {
			e.Op = Added
		} else if mask&removed != 0 {
			e.Op = Removed
		}
		events, buf = append(events, e), buf[end:]
	}
	return events, true
}

func (s *Source) wait() bool {
	file := s.startWaiting()
	if file == nil {
		return false
	}
	defer file.Close()
	conn, err := file.SyscallConn()
	return err == nil && conn.Read(func(fd uintptr) bool {
		size, err := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		return err != nil || size > 0
	}) == nil
}

// startWaiting returns nil once the source is closed.
func (s *Source) startWaiting() *os.File {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.closed {
		if fd, err := unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
			s.waiting = os.NewFile(uintptr(fd), "inotify")
			return s.waiting
		}
		// The process is out of descriptors for now.
		s.mu.Unlock()
		time.Sleep(100 * time.Millisecond)
		s.mu.Lock()
	}
	return nil
}

// Close ends them all.
func (s *Source) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	unix.Close(s.fd)
	if s.waiting != nil {
		s.waiting.Close()
	}
}
