package relay

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/pires/go-proxyproto"

	"paddock/internal/tlshello"
)

const maxHello = 32 << 10

// The fatal TLS alerts that turn a visitor away. A device that is away gets the same as a name that is unknown.
var (
	unrecognizedName = []byte{21, 3, 3, 0, 2, 2, 112}
	accessDenied     = []byte{21, 3, 3, 0, 2, 2, 49}
)

// arrival is a connection, with what was read ahead of its user put back.
type arrival struct {
	net.Conn
	ahead []byte
	from  netip.AddrPort
	leave func()
}

func (a *arrival) Read(p []byte) (n int, err error) {
	if len(a.ahead) == 0 {
		a.ahead = nil
		return a.Conn.Read(p)
	}
	n = copy(p, a.ahead)
	a.ahead = a.ahead[n:]
	return n, nil
}

func (a *arrival) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(a.from) }

func (a *arrival) Close() error {
	if a.leave != nil {
		a.leave()
	}
	return a.Conn.Close()
}

// route reads as far as the host name, and passes the connection to the relay's own server or to a device.
func (s *server) route(conn net.Conn) {
	a := &arrival{Conn: conn, from: conn.RemoteAddr().(*net.TCPAddr).AddrPort()}
	_ = conn.SetDeadline(time.Now().Add(helloTimeout)) // Reading shows if it is closed.
	name, sent, ok := s.admit(a)
	if ok && name == s.domain {
		a.ahead = append(sent, a.ahead...)
		s.own.Offer(tls.Server(a, s.tls))
		return
	}
	defer a.Close() //nolint:errcheck // The visitor has had all that there was.
	if !ok {
		return
	}
	label, beneath := strings.CutSuffix(name, "."+s.domain)
	p := s.roster.reach(label)
	if !beneath || p.tunnel == nil {
		_, _ = conn.Write(unrecognizedName)
		return
	}
	leave := p.streams.enter(a.from.Addr())
	if leave != nil {
		defer leave()
	}
	if leave == nil || !p.visits.Allow() {
		_, _ = conn.Write(accessDenied)
		return
	}
	if stream, err := p.tunnel.Open(a.from, sent); err == nil {
		_ = conn.SetDeadline(time.Time{})
		join(a, stream)
	}
}

func (s *server) admit(a *arrival) (name string, sent []byte, ok bool) {
	balancer := slices.ContainsFunc(s.balancers, func(trusted netip.Prefix) bool { return trusted.Contains(a.from.Addr().Unmap()) })
	if balancer && !a.readProxyHeader() {
		return "", nil, false
	}
	a.from = netip.AddrPortFrom(a.from.Addr().Unmap(), a.from.Port())
	if a.leave = s.connections.enter(a.from.Addr()); a.leave == nil || !s.handshakes.Take(a.from.Addr(), time.Now()) {
		return "", nil, false
	}
	return readHello(a)
}

// readProxyHeader takes the visitor's address from a balancer's PROXY header.
func (a *arrival) readProxyHeader() bool {
	buffered := bufio.NewReader(a.Conn)
	header, err := proxyproto.Read(buffered)
	if err != nil {
		return false
	}
	source, _, ok := header.TCPAddrs()
	if ok {
		a.from = source.AddrPort()
		a.ahead, _ = buffered.Peek(buffered.Buffered()) // They are there.
	}
	return ok
}

func readHello(conn net.Conn) (name string, sent []byte, ok bool) {
	name, sent, ok = tlshello.Read(io.LimitReader(conn, maxHello))
	return strings.ToLower(name), sent, ok
}

// join copies both ways until the computer has said all, or the tunnel or the visitor is gone.
// It returns only when the stream has ended, so that the limits count all that holds memory.
func join(visitor *arrival, stream net.Conn) {
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		pump(stream, visitor)
		stream.Close()
	}()
	pump(visitor, stream)
	visitor.Conn.Close()
	// yamux cannot reset a stream. Left unread, it would hold a full window, and the computer's writer, until it timed out.
	_, _ = io.Copy(io.Discard, stream)
	<-sent
}

func pump(to, from net.Conn) {
	// One TLS record fits.
	buffer := make([]byte, 18<<10)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			_ = to.SetWriteDeadline(time.Now().Add(stallTimeout)) // Writing shows if it is closed.
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
		}
		if err != nil {
			return
		}
	}
}
