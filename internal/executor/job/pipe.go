package job

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/job/output"
)

const (
	readBytes = 256 << 10
	// busyBytes in one read shows a writer that fills a pipe of the usual size.
	busyBytes = 32 << 10
	// maxPipeBytes is more than a pipe holds, and so ends a drain that a leaked writer keeps feeding.
	maxPipeBytes = 16 << 20
)

// readBuffers are taken only for the length of a read, so an idle job holds none.
var readBuffers = sync.Pool{New: func() any { return new([readBytes]byte) }}

// pipes connects a command to its log and to its input.
type pipes struct {
	// The command's ends. stdin is nil when there is no input.
	stdin, stdout *os.File
	// The executor's ends.
	input, output *os.File

	raw     syscall.RawConn
	grown   bool
	pumping sync.WaitGroup
}

func openPipes(withInput bool) (*pipes, error) {
	p := &pipes{}
	var err error
	if p.output, p.stdout, err = os.Pipe(); err == nil {
		p.raw, err = p.output.SyscallConn()
		// Programs expect their standard streams to block.
		err = errors.Join(err, unix.SetNonblock(int(p.stdout.Fd()), false))
	}
	if err == nil && withInput {
		if p.stdin, p.input, err = os.Pipe(); err == nil {
			err = unix.SetNonblock(int(p.stdin.Fd()), false)
		}
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// pump feeds the started command and copies what it prints, until drain.
func (p *pipes) pump(input string, hold bool, log *output.Log) {
	p.stdin.Close()
	p.stdout.Close()
	if p.input != nil {
		p.pumping.Go(func() {
			_, _ = io.WriteString(p.input, input) // A command need not read its input.
			if !hold {
				p.input.Close()
			}
		})
	}
	p.pumping.Go(func() {
		for n := 1; n > 0; {
			err := p.raw.Read(func(fd uintptr) (ready bool) {
				n, ready = p.read(fd, log)
				return ready
			})
			if err != nil {
				return
			}
		}
	})
}

// read moves what the pipe holds now, if anything. Ready with no bytes is the end.
func (p *pipes) read(fd uintptr, log *output.Log) (n int, ready bool) {
	buf := readBuffers.Get().(*[readBytes]byte)
	defer readBuffers.Put(buf)
	n, err := unix.Read(int(fd), buf[:])
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Read(int(fd), buf[:])
	}
	if n <= 0 {
		return 0, !errors.Is(err, unix.EAGAIN)
	}
	if n >= busyBytes && !p.grown {
		// Only now, since all of a user's pipes share one allowance.
		growPipe(fd)
		p.grown = true
	}
	log.Append(buf[:n])
	return n, true
}

// drain takes the rest of an ended command's output and closes the pipes. All of
// it is in the pipe by now, so there is no waiting for the pipe's end, which a
// descriptor passed to another job could put off for ever.
func (p *pipes) drain(log *output.Log) {
	p.input.Close()
	_ = p.output.SetReadDeadline(time.Unix(0, 0)) // Only a closed file refuses, as in Control below.
	p.pumping.Wait()
	_ = p.raw.Control(func(fd uintptr) {
		for left, n := maxPipeBytes, 1; left > 0 && n > 0; left -= n {
			n, _ = p.read(fd, log)
		}
	})
	p.output.Close()
}

func (p *pipes) close() {
	for _, end := range []*os.File{p.stdin, p.stdout, p.input, p.output} {
		end.Close()
	}
}
