package sandbox

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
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

// PortInUse reports whether anything listens on a port of the host's loopback.
// It binds without listening, which the firewall does not ask about. On macOS
// a wildcard listener does not conflict with a loopback one, so it tries each.
func PortInUse(port int) bool {
	return bound(syscall.AF_INET, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) ||
		bound(syscall.AF_INET, &syscall.SockaddrInet4{Port: port}) ||
		bound(syscall.AF_INET6, &syscall.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}}) ||
		bound(syscall.AF_INET6, &syscall.SockaddrInet6{Port: port})
}

func bound(family int, address syscall.Sockaddr) bool {
	// A command that was launched meanwhile must not inherit the socket.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return !errors.Is(err, syscall.EAFNOSUPPORT)
	}
	defer syscall.Close(fd) //nolint:errcheck // Nothing was written.
	// Without this, the last run's closed connections would count.
	_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	return errors.Is(syscall.Bind(fd, address), syscall.EADDRINUSE)
}
