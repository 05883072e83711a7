package tunnel

import (
	"net"
	"sync"
)

// Listener gives an HTTP server connections that were accepted elsewhere.
type Listener struct {
	next   chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// NewListener makes an open one.
func NewListener() *Listener {
	return &Listener{next: make(chan net.Conn), closed: make(chan struct{})}
}

// Offer returns once conn is accepted, or closed.
func (l *Listener) Offer(conn net.Conn) {
	select {
	case l.next <- conn:
	case <-l.closed:
		conn.Close()
	}
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.next:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (l *Listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// Addr implements net.Listener.
func (l *Listener) Addr() net.Addr { return &net.TCPAddr{} }
