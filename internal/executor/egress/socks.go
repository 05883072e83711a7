package egress

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"paddock/internal/fault"
)

// From RFC 1928 and, for passwords, RFC 1929.
const (
	socksVersion    = 5
	passwordVersion = 1

	methodNone     = 0
	methodPassword = 2
	methodRefused  = 0xff

	commandConnect = 1

	kindIPv4 = 1
	kindName = 3
	kindIPv6 = 4

	replyOK          = 0
	replyNotAllowed  = 2
	replyUnreachable = 4
	replyBadCommand  = 7
	replyBadAddress  = 8
)

// socksClient keeps its first error, after which it reads zeros and writes nothing.
// It never reads ahead, so what follows the handshake is still on the connection.
type socksClient struct {
	conn net.Conn
	err  error
}

func (c *socksClient) read(n int) []byte {
	bytes := make([]byte, n)
	if c.err == nil {
		_, c.err = io.ReadFull(c.conn, bytes)
	}
	return bytes
}

func (c *socksClient) readCounted() []byte { return c.read(int(c.read(1)[0])) }

func (c *socksClient) write(bytes ...byte) {
	if c.err == nil {
		_, c.err = c.conn.Write(bytes)
	}
}

func (c *socksClient) reply(code byte) { c.write(socksVersion, code, 0, kindIPv4, 0, 0, 0, 0, 0, 0) }

// serveSOCKS starts after the version byte.
func (p *Proxy) serveSOCKS(conn net.Conn, anonymous *Session) {
	c := &socksClient{conn: conn}
	s := p.authenticate(c, anonymous)
	if s == nil {
		return
	}
	to, code := c.readRequest()
	if c.err != nil || code != replyOK || conn.SetDeadline(time.Time{}) != nil {
		c.reply(code)
		return
	}
	server, err := s.connect(s.ctx, to)
	switch {
	case fault.Is(err, fault.Denied):
		c.reply(replyNotAllowed)
	case err != nil:
		c.reply(replyUnreachable)
	default:
		defer server.Close()
		c.reply(replyOK)
		s.tunnel(conn, server, nil)
	}
}

func (p *Proxy) authenticate(c *socksClient, anonymous *Session) *Session {
	switch methods := c.readCounted(); {
	case slices.Contains(methods, methodPassword):
		c.write(socksVersion, methodPassword)
		version, _, secret := c.read(1)[0], c.readCounted(), c.readCounted()
		if s := p.session(string(secret)); s != nil && version == passwordVersion {
			c.write(passwordVersion, replyOK)
			return s
		}
		c.write(passwordVersion, replyNotAllowed)
	case slices.Contains(methods, methodNone) && anonymous != nil:
		c.write(socksVersion, methodNone)
		return anonymous
	default:
		c.write(socksVersion, methodRefused)
	}
	return nil
}

func (c *socksClient) readRequest() (Destination, byte) {
	header := c.read(4)
	version, command, kind := header[0], header[1], header[3]
	var host string
	switch kind {
	case kindIPv4:
		host = netip.AddrFrom4([4]byte(c.read(4))).String()
	case kindIPv6:
		host = netip.AddrFrom16([16]byte(c.read(16))).String()
	case kindName:
		host = string(c.readCounted())
	default:
		return Destination{}, replyBadAddress
	}
	to, err := ParseDestination(net.JoinHostPort(host, strconv.Itoa(int(binary.BigEndian.Uint16(c.read(2))))))
	switch {
	case version != socksVersion || command != commandConnect:
		return Destination{}, replyBadCommand
	case err != nil:
		return Destination{}, replyBadAddress
	}
	return to, replyOK
}
