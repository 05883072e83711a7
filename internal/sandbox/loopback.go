package sandbox

import (
	"context"
	"net"
	"net/netip"
)

// DialLoopback serves Box.Dial. If both addresses fail, it reports the first.
func DialLoopback(ctx context.Context, dialer *net.Dialer, port uint16) (net.Conn, error) {
	conn, err := dialer.DialContext(ctx, "tcp4", Loopback(port))
	if err != nil {
		if conn, err := dialer.DialContext(ctx, "tcp6", netip.AddrPortFrom(netip.IPv6Loopback(), port).String()); err == nil {
			return conn, nil
		}
	}
	return conn, err
}

// Loopback is the address of a port of 127.0.0.1.
func Loopback(port uint16) string {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port).String()
}
