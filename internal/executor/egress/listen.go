package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
)

// maxConnections bounds those of one sandbox, and those of one forward.
const maxConnections = 512

// slots bounds how many of something exist at once.
type slots chan struct{}

func (s slots) take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) free() { <-s }

// accepted is a connection that holds a slot until it is closed.
type accepted struct {
	net.Conn
	release func()
}

func (c *accepted) Close() error {
	c.release()
	return c.Conn.Close()
}

// CloseWrite lets net/http finish a refusal while the client is still sending.
func (c *accepted) CloseWrite() error { return closeWrite(c.Conn) }

// serve hands each connection to handle, which must see it closed. A connection past the limit is
// closed at once. stop closes the connections, as does the end of ctx; the listener is the caller's.
func serve(ctx context.Context, listener net.Listener, limit slots, handle func(context.Context, *accepted)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(50 * time.Millisecond) // Out of descriptors, most likely.
			case !limit.take():
				conn.Close()
			default:
				unwatch := context.AfterFunc(ctx, func() { conn.Close() })
				go handle(ctx, &accepted{conn, sync.OnceFunc(func() {
					unwatch()
					limit.free()
				})})
			}
		}
	}()
	return cancel
}

func portOf(listener net.Listener) uint16 { return listener.Addr().(*net.TCPAddr).AddrPort().Port() }

// listenOnHost listens on the operator's 127.0.0.1, and nowhere else.
func listenOnHost(ctx context.Context, port uint16) (net.Listener, error) {
	address := netip.AddrPortFrom(localhostAddrs[0], port)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp4", address.String())
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, taken(port)
	case err != nil:
		return nil, fault.New(fault.Unavailable, "cannot listen on %s: %v", address, errors.Unwrap(err))
	}
	return listener, nil
}

func taken(port uint16) error {
	return fault.New(fault.Conflict, "port %d of this machine's loopback is taken by another program or workspace", port)
}

func checkFree(port uint16) error {
	if sandbox.PortInUse(int(port)) {
		return taken(port)
	}
	return nil
}
