//go:build linux

package wire

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const maxDescriptors = 8

// Conn sends Out and receives In over a Unix stream socket. One goroutine may
// send while another receives.
//
// A stream has no limit on a message's size, and gob keeps a name that is not
// UTF-8 as it is.
type Conn[Out, In any] struct {
	file    *os.File
	socket  *socket
	unsent  bytes.Buffer
	unread  *bufio.Reader
	encoder *gob.Encoder
	decoder *gob.Decoder
}

// Client is the end that asks.
type Client = Conn[Request, Reply]

// Server is the end that answers.
type Server = Conn[Reply, Request]

// frame counts its descriptors because one read can span two messages.
type frame[T any] struct {
	Descriptors int
	Body        T
}

// Pair makes the two ends of a socket.
func Pair() ([2]int, error) {
	return unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
}

// NewClient takes over fd, even if it fails. Closing a Client interrupts its calls.
func NewClient(fd int) (*Client, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return newConn[Request, Reply](fd)
}

// NewServer takes over fd. Its calls block their thread, which is the quickest way to wait.
func NewServer(fd int) (*Server, error) { return newConn[Reply, Request](fd) }

func newConn[Out, In any](fd int) (*Conn[Out, In], error) {
	c := &Conn[Out, In]{file: os.NewFile(uintptr(fd), "sandbox socket")}
	raw, err := c.file.SyscallConn()
	if err != nil {
		c.file.Close()
		return nil, err
	}
	c.socket = &socket{raw: raw, control: make([]byte, unix.CmsgSpace(4*maxDescriptors))}
	c.unread = bufio.NewReader(c.socket)
	c.encoder, c.decoder = gob.NewEncoder(&c.unsent), gob.NewDecoder(c.unread)
	return c, nil
}

// Send sends a message with copies of the descriptors.
func (c *Conn[Out, In]) Send(message Out, fds ...int) error {
	defer c.unsent.Reset()
	if err := c.encoder.Encode(frame[Out]{len(fds), message}); err != nil {
		return err
	}
	return c.socket.write(c.unsent.Bytes(), fds)
}

// Receive returns the next message and its descriptors, which the caller closes.
func (c *Conn[Out, In]) Receive() (In, []int, error) {
	var f frame[In]
	if err := c.decoder.Decode(&f); err != nil {
		return f.Body, nil, err
	}
	if f.Descriptors > len(c.socket.received) {
		return f.Body, nil, errors.New("descriptors were lost on the way: too many open files")
	}
	fds := c.socket.received[:f.Descriptors:f.Descriptors]
	c.socket.received = c.socket.received[f.Descriptors:]
	return f.Body, fds, nil
}

// Pending reports whether a message has been read ahead, which poll cannot see.
func (c *Conn[Out, In]) Pending() bool { return c.unread.Buffered() > 0 }

// SetDeadline bounds a Client's calls.
func (c *Conn[Out, In]) SetDeadline(t time.Time) error { return c.file.SetDeadline(t) }

// Close closes the socket.
func (c *Conn[Out, In]) Close() { c.file.Close() }

// CloseAll closes descriptors.
func CloseAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

type socket struct {
	raw      syscall.RawConn
	control  []byte
	received []int
}

func (s *socket) Read(p []byte) (int, error) {
	var n, controlLen int
	err := transfer(s.raw.Read, func(fd int) (err error) {
		n, controlLen, _, _, err = unix.Recvmsg(fd, p, s.control, unix.MSG_CMSG_CLOEXEC)
		return err
	})
	if err != nil {
		return 0, err
	}
	if n == 0 {
		return 0, io.EOF
	}
	messages, err := unix.ParseSocketControlMessage(s.control[:controlLen])
	for i := range messages {
		fds, err := unix.ParseUnixRights(&messages[i])
		if err != nil {
			return 0, err
		}
		s.received = append(s.received, fds...)
	}
	return n, err
}

func (s *socket) write(p []byte, fds []int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	for len(p) > 0 {
		var n int
		err := transfer(s.raw.Write, func(fd int) (err error) {
			n, err = unix.SendmsgN(fd, p, rights, nil, unix.MSG_NOSIGNAL)
			return err
		})
		if err != nil {
			return err
		}
		p, rights = p[n:], nil
	}
	return nil
}

// transfer repeats call until the socket is ready for it.
func transfer(whenReady func(func(uintptr) bool) error, call func(fd int) error) error {
	var err error
	if waitErr := whenReady(func(fd uintptr) bool {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = call(int(fd))
		}
		return !errors.Is(err, unix.EAGAIN)
	}); waitErr != nil {
		return waitErr
	}
	return err
}
