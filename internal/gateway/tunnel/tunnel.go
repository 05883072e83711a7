// Package tunnel is the link between a computer and its relay: yamux in a WebSocket that
// the computer dials. The relay opens a stream for each visitor, and begins it with their address.
//
// Neither end trusts the other, and a stream carries only the visitor's own TLS.
package tunnel

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/coder/websocket"
	"github.com/hashicorp/yamux"

	"paddock/internal/device"
)

const (
	// A link that died in silence, as in sleep, is noticed within the sum of these.
	pingEvery, patience = 15 * time.Second, 20 * time.Second
	dialTimeout         = 20 * time.Second
	// addressBytes hold an IPv6 address, or a mapped IPv4 one, and a port.
	addressBytes = 16 + 2
	// A yamux frame's header is a version, a type, flags, a stream and a length.
	frameHeaderBytes, dataFrame, pingFrame = 12, 0, 2
)

// Tunnel is either end.
type Tunnel struct{ session *yamux.Session }

func open(socket *websocket.Conn, side func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) (*Tunnel, error) {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout, config.LogOutput = pingEvery, patience, io.Discard
	config.StreamOpenTimeout, config.StreamCloseTimeout = 2*patience, 3*patience
	session, err := side(&link{Reader: limitPings(websocket.NetConn(context.Background(), socket, websocket.MessageBinary)), socket: socket}, config)
	if err != nil {
		return nil, errors.Join(err, socket.CloseNow())
	}
	return &Tunnel{session}, nil
}

// Dial is the computer's end. It follows no redirect.
func Dial(ctx context.Context, transport http.RoundTripper, pairing device.Pairing) (*Tunnel, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, response, err := websocket.Dial(ctx, pairing.Relay+device.TunnelPath, &websocket.DialOptions{ //nolint:bodyclose // The library closes it.
		HTTPClient: &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		HTTPHeader: http.Header{"Authorization": {"Bearer " + pairing.Credential}},
	})
	switch {
	case err == nil:
		return open(socket, yamux.Client)
	case response != nil:
		return nil, device.Refusal(response)
	default:
		return nil, device.Unreachable(pairing.Relay, err)
	}
}

// Upgrade is the relay's end, for a request that has shown its credential. It has answered one that fails.
func Upgrade(w http.ResponseWriter, r *http.Request) (*Tunnel, error) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil, err
	}
	return open(socket, yamux.Server)
}

// Close cuts every stream.
func (t *Tunnel) Close() { _ = t.session.Close() }

// Hold returns when the relay's end is closed. It closes it if the computer opens a stream, which none has reason to.
func (t *Tunnel) Hold() {
	_, _ = t.session.AcceptStream()
	t.Close()
}

// Ended is closed with the tunnel.
func (t *Tunnel) Ended() <-chan struct{} { return t.session.CloseChan() }

// Open starts a visitor's stream with what they have sent so far. Closing it leaves the computer's answer to be read.
func (t *Tunnel) Open(visitor netip.AddrPort, sent []byte) (net.Conn, error) {
	stream, err := t.session.OpenStream()
	if err != nil {
		return nil, err
	}
	address := visitor.Addr().As16()
	if _, err := stream.Write(append(binary.BigEndian.AppendUint16(address[:], visitor.Port()), sent...)); err != nil {
		return nil, errors.Join(err, stream.Close())
	}
	return stream, nil
}

// Accept returns the next visitor, with the address that the relay claims for them.
func (t *Tunnel) Accept() (net.Conn, error) {
	stream, err := t.session.AcceptStream()
	if err != nil {
		return nil, err
	}
	var head [addressBytes]byte
	_ = stream.SetReadDeadline(time.Now().Add(patience)) // A stream's deadlines never fail.
	if _, err := io.ReadFull(stream, head[:]); err != nil {
		return nil, err
	}
	_ = stream.SetReadDeadline(time.Time{})
	return visit{stream, netip.AddrPortFrom(netip.AddrFrom16([16]byte(head[:16])).Unmap(), binary.BigEndian.Uint16(head[16:]))}, nil
}

type visit struct {
	net.Conn
	from netip.AddrPort
}

func (v visit) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(v.from) }

// Read gives the usual timeout. net/http causes one after each request, and crypto/tls takes yamux's own as final.
func (v visit) Read(p []byte) (int, error) {
	n, err := v.Conn.Read(p)
	if errors.Is(err, yamux.ErrTimeout) {
		err = os.ErrDeadlineExceeded
	}
	return n, err
}

// link is the WebSocket as yamux uses it, from one goroutine each way.
type link struct {
	io.Reader
	socket *websocket.Conn
	header []byte
}

// Write holds a frame's header until its body comes, which halves the packets of a call.
func (l *link) Write(p []byte) (int, error) {
	if l.header == nil && len(p) == frameHeaderBytes && p[1] == dataFrame && binary.BigEndian.Uint32(p[8:]) > 0 {
		l.header = append(l.header, p...)
		return len(p), nil
	}
	message := append(l.header, p...) //nolint:gocritic // The header is dropped next.
	l.header = nil
	return len(p), l.socket.Write(context.Background(), websocket.MessageBinary, message)
}

// Close waits for no farewell.
func (l *link) Close() error { return l.socket.CloseNow() }
