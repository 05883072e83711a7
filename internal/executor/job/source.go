package job

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	readBytes = 256 << 10
	// busyBytes in one read shows a writer that fills a pipe of the usual size.
	busyBytes = 32 << 10
	// maxFlushBytes is more than a pipe holds, and so ends a flush that a writer keeps feeding.
	maxFlushBytes = 4 << 20
)

// readBuffers are taken only for the length of a read, so an idle job holds none.
var readBuffers = sync.Pool{New: func() any { return new([readBytes]byte) }}

// source is the executor's end of a pipe, a socket or a terminal that a command prints to.
type source struct {
	file    *os.File
	raw     syscall.RawConn
	pumping sync.WaitGroup

	// mu is held from a read until sink has taken it, so that a flush cannot overtake the pump.
	mu    sync.Mutex
	sink  func([]byte)
	grown bool
}

// newSource takes a file that does not block.
func newSource(file *os.File) (*source, error) {
	raw, err := file.SyscallConn()
	return &source{file: file, raw: raw}, err
}

// pump hands all that is printed to sink, which must not keep it, until drain.
func (s *source) pump(sink func([]byte)) {
	s.sink = sink
	s.pumping.Go(func() {
		for n := 1; n > 0; {
			err := s.raw.Read(func(fd uintptr) (ready bool) {
				n, ready = s.read(fd)
				return ready
			})
			if err != nil {
				return
			}
		}
	})
}

// read moves what is there now, if anything. Ready with no bytes is the end.
func (s *source) read(fd uintptr) (n int, ready bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	buf := readBuffers.Get().(*[readBytes]byte)
	defer readBuffers.Put(buf)
	n, err := unix.Read(int(fd), buf[:])
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Read(int(fd), buf[:])
	}
	if n <= 0 {
		return 0, !errors.Is(err, unix.EAGAIN)
	}
	if n >= busyBytes && !s.grown {
		// Only now, since all of a user's pipes share one allowance.
		growPipe(fd)
		s.grown = true
	}
	s.sink(buf[:n])
	return n, true
}

// flush returns once the sink has all that was printed before the call.
func (s *source) flush() {
	_ = s.raw.Control(func(fd uintptr) { // Only a closed file refuses.
		for left, n := maxFlushBytes, 1; left > 0 && n > 0; left -= n {
			n, _ = s.read(fd)
		}
	})
}

// drain takes the rest of an ended command's output, and closes the file. All of it has been printed by
// now, so there is no waiting for the file's end, which a descriptor passed to another job could put off for ever.
func (s *source) drain() {
	_ = s.file.SetReadDeadline(time.Unix(0, 0))
	s.pumping.Wait()
	s.flush()
	s.file.Close()
}
