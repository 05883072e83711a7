//go:build linux

package bubblewrap

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/wire"
)

// loopback is what the executor holds open in the sandbox's network.
type loopback struct {
	mu     sync.Mutex
	closed bool
	proxy  net.Listener
	// byPort has the newest listener of each port; an older one has been closed.
	byPort map[uint16]net.Listener
}

func (l *loopback) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for _, listener := range l.byPort {
		listener.Close()
	}
}

// keep returns the listener to use, which is the earlier one if the proxy has one.
func (l *loopback) keep(listener net.Listener, isProxy bool) (net.Listener, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		listener.Close()
		return nil, lost()
	case isProxy && l.proxy != nil:
		listener.Close()
		return l.proxy, nil
	case isProxy:
		l.proxy = listener
	}
	if l.byPort == nil {
		l.byPort = map[uint16]net.Listener{}
	}
	l.byPort[listener.Addr().(*net.TCPAddr).AddrPort().Port()] = listener
	return listener, nil
}

func (b *box) Proxy(ctx context.Context) (net.Listener, error) { return b.listen(ctx, 0, true) }

func (b *box) Listen(ctx context.Context, port uint16) (net.Listener, error) {
	return b.listen(ctx, port, false)
}

func (b *box) listen(ctx context.Context, port uint16, isProxy bool) (net.Listener, error) {
	listener, err := (&net.ListenConfig{Control: b.moveInside}).Listen(ctx, "tcp4", sandbox.Loopback(port))
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, fault.New(fault.Unavailable, "port %d is in use in the sandbox", port).WithHint("stop the job that listens on it")
	} else if err != nil {
		return nil, err
	}
	return b.loopback.keep(listener, isProxy)
}

func (b *box) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	return sandbox.DialLoopback(ctx, &net.Dialer{Control: b.moveInside}, port)
}

func (b *box) Listening(port uint16) bool {
	// The pid is the spawner's for as long as that is alive.
	return sandbox.ListeningIn("/proc/"+strconv.Itoa(b.firstPid), port) && b.first.Alive()
}

// moveInside replaces a new socket by one of the sandbox's. A socket stays in the
// network where it was made, so the executor binds or connects it, and the spawner never waits.
func (b *box) moveInside(network, _ string, conn syscall.RawConn) error {
	family := unix.AF_INET
	if strings.HasSuffix(network, "6") {
		family = unix.AF_INET6
	}
	fds, err := b.askSocket(family)
	if err != nil {
		return err
	}
	defer wire.CloseAll(fds)
	controlErr := conn.Control(func(own uintptr) {
		if len(fds) != 1 || !isForeignSocket(fds[0], int(own)) {
			err = fault.New(fault.Unavailable, "the sandbox answered with something other than a socket of its own network").WithHint("run `adminctl doctor`")
			return
		}
		// Where BBR is the default, it would pace even the loopback, with a timer for each packet. Reno is always there.
		_ = unix.SetsockoptString(fds[0], unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") // Only speed depends on it.
		err = errors.Join(unix.SetNonblock(fds[0], true), unix.SetsockoptInt(fds[0], unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
			unix.Dup3(fds[0], int(own), unix.O_CLOEXEC))
	})
	return errors.Join(controlErr, err)
}

func (b *box) askSocket(family int) ([]int, error) {
	b.talk.Lock()
	defer b.talk.Unlock()
	_, fds, err := b.ask(wire.Request{Socket: family})
	if _, refused := errors.AsType[*fault.Error](err); err != nil && !refused {
		err = b.fail(err)
	}
	return fds, err
}

// isForeignSocket reports whether fd is an unused TCP socket, of the family of own and in another network.
func isForeignSocket(fd, own int) bool {
	family, err := unix.GetsockoptInt(own, unix.SOL_SOCKET, unix.SO_DOMAIN)
	if err != nil {
		return false
	}
	for option, want := range map[int]int{unix.SO_DOMAIN: family, unix.SO_TYPE: unix.SOCK_STREAM, unix.SO_PROTOCOL: unix.IPPROTO_TCP} {
		if got, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, option); err != nil || got != want {
			return false
		}
	}
	if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err != nil || info.State != unix.BPF_TCP_CLOSE {
		return false
	}
	ours, err := unix.GetsockoptUint64(own, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	if errors.Is(err, unix.ENOPROTOOPT) {
		return true // Linux tells networks apart from 5.14 on.
	}
	theirs, theirErr := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	return err == nil && theirErr == nil && theirs != ours
}
