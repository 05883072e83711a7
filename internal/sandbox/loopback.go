package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"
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

// ListeningIn reports whether something listens on a TCP port, in the network of the process whose /proc
// directory is given. It does not connect, which would use up a server that accepts only once.
func ListeningIn(procDir string, port uint16) bool {
	const listening = "0A"
	for _, table := range []string{"/net/tcp", "/net/tcp6"} {
		text, _ := os.ReadFile(procDir + table) // A process that has gone has no listener.
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); len(fields) > 3 && fields[3] == listening && strings.HasSuffix(fields[1], fmt.Sprintf(":%04X", port)) {
				return true
			}
		}
	}
	return false
}

// ListeningOnHost is ListeningIn for this process's own network. macOS has no such table, so there it connects.
func ListeningOnHost(port uint16) bool {
	if runtime.GOOS == "linux" {
		return ListeningIn("/proc/self", port)
	}
	conn, err := DialLoopback(context.Background(), &net.Dialer{Timeout: time.Second}, port)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
