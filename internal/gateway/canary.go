package gateway

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"paddock/internal/fault"
	"paddock/internal/socket"
)

// canaries are things of the host's that the confined half must fail to reach. They lie beside the store and the sockets.
type canaries struct {
	File   string
	Socket string
	Port   netip.AddrPort
}

// plantCanaries also shows that each can be reached from outside, so that a failure inside means something.
func plantCanaries(dir string) (c canaries, remove func(), err error) {
	c.File, c.Socket = filepath.Join(dir, "canary"), filepath.Join(dir, "run", "canary")
	unixListener, err := socket.Listen(c.Socket)
	if err != nil {
		return c, nil, err
	}
	tcpListener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return c, nil, errors.Join(err, unixListener.Close())
	}
	remove = func() {
		unixListener.Close()
		tcpListener.Close()
	}
	c.Port = tcpListener.Addr().(*net.TCPAddr).AddrPort()
	err = os.WriteFile(c.File, nil, 0o600)
	for _, trial := range c.trials(hostSocket) {
		err = errors.Join(err, trial.reach())
	}
	if err != nil {
		remove()
		return c, nil, fault.New(fault.Unavailable, "the gateway's sandbox cannot be tested: %v", err).WithHint("run `adminctl doctor`")
	}
	return c, remove, nil
}

// hostSocket is an unconnected TCP socket.
func hostSocket() (*os.File, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), "canary"), nil
}

// errUntried marks a trial that failed before it could try anything.
var errUntried = errors.New("the canary was not tried")

type trial struct {
	what string
	// sealed trials hold only once the process has sealed itself. The others test the sandbox alone.
	sealed bool
	reach  func() error
}

func (c canaries) trials(handed func() (*os.File, error)) []trial {
	closed := func(conn net.Conn, err error) error {
		if err == nil {
			conn.Close()
		}
		return err
	}
	return []trial{
		{"read a file in Paddock's state", false, func() error {
			_, err := os.ReadFile(c.File)
			return err
		}},
		{"connect to a socket in Paddock's state", false, func() error { return closed(socket.Connect(c.Socket)) }},
		{"connect to the host's loopback", false, func() error { return closed(net.DialTimeout("tcp4", c.Port.String(), 5*time.Second)) }},
		{"lead a socket that it was handed to another address", true, func() error {
			file, err := handed()
			if err != nil {
				return errors.Join(errUntried, err)
			}
			defer file.Close()
			err = syscall.Connect(int(file.Fd()), &syscall.SockaddrInet4{Addr: c.Port.Addr().As4(), Port: int(c.Port.Port())})
			if errors.Is(err, syscall.EINTR) {
				return nil // The connection goes ahead.
			}
			return err
		}},
	}
}

// prove calls seal on its way, and fails unless every canary is out of reach.
func (c canaries) prove(seal func() error, handed func() (*os.File, error)) error {
	for _, trial := range c.trials(handed) {
		if trial.sealed {
			if err := seal(); err != nil {
				return err
			}
		}
		if err := trial.reach(); errors.Is(err, errUntried) {
			return err
		} else if err == nil {
			return fault.New(fault.Unavailable, "the gateway is not confined, so it does not serve: it can %s", trial.what).
				WithHint("run `adminctl doctor`, and report this as SECURITY.md describes")
		}
	}
	return nil
}
