// Package socket carries gRPC over Unix sockets that only the operator's own
// user can reach: each lies in a 0700 directory, and both ends check the other's uid.
package socket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	// maxPath is the longest socket path on macOS; Linux allows four bytes more.
	maxPath = 103
	// maxMessage is above the request limit, which is checked where it can be explained.
	maxMessage = 33 << 20
	// A fixed window turns off gRPC's bandwidth probe, a ping on nearly every call.
	window = 1 << 20
)

// Listen serves at path. The caller must hold the lock that makes the path its
// own, since whatever is there is removed.
func Listen(path string) (net.Listener, error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, 0o700); err != nil { //nolint:gosec // A directory needs its search bit.
		return nil, err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	inner, err := byShortPath(path, func(short string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: short, Net: "unix"})
	})
	if err != nil {
		return nil, err
	}
	inner.SetUnlinkOnClose(false)
	return listener{inner}, nil
}

type listener struct{ *net.UnixListener }

func (l listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if checkPeer(conn) == nil {
			return conn, nil
		}
		_ = conn.Close()
	}
}

// Connect opens a plain connection to the socket at path.
func Connect(path string) (net.Conn, error) {
	conn, err := byShortPath(path, func(short string) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, &net.UnixAddr{Name: short, Net: "unix"})
	})
	if err != nil {
		return nil, err
	}
	if err := checkPeer(conn); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// Client speaks gRPC over conn. It never reconnects, so there is no back-off,
// and what was learnt of the other end stays true.
func Client(conn net.Conn) (*grpc.ClientConn, error) {
	var used atomic.Bool
	return grpc.NewClient("passthrough:///paddock",
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, net.ErrClosed
			}
			return conn, nil
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		grpc.WithIdleTimeout(0),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
	)
}

// Server makes a gRPC server on which every call passes through intercept.
func Server(intercept grpc.UnaryServerInterceptor) *grpc.Server {
	return grpc.NewServer(
		grpc.UnaryInterceptor(intercept),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
		// Reused goroutines keep their grown stacks; a call beyond these gets its own.
		grpc.NumStreamWorkers(4),
	)
}

// StreamServer makes a gRPC server for a service that has only streams, and checks them itself.
func StreamServer() *grpc.Server {
	return grpc.NewServer(grpc.MaxRecvMsgSize(maxMessage), grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window))
}

// byShortPath calls use with a name for path that fits a socket address,
// through a passing link to its directory if it has to.
func byShortPath[T any](path string, use func(string) (T, error)) (result T, err error) {
	if len(path) <= maxPath {
		return use(path)
	}
	// TMPDIR may itself be too long.
	temp, err := os.MkdirTemp("/tmp", "paddock-")
	if err != nil {
		return result, err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	link := filepath.Join(temp, "d")
	if err := os.Symlink(filepath.Dir(path), link); err != nil {
		return result, err
	}
	return use(filepath.Join(link, filepath.Base(path)))
}

func checkPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var uid uint32
	var readErr error
	if err := raw.Control(func(fd uintptr) { uid, readErr = peerUID(int(fd)) }); err != nil {
		return err
	}
	if readErr != nil {
		return readErr
	}
	if int(uid) != os.Geteuid() {
		return fmt.Errorf("the socket's other end belongs to user %d", uid)
	}
	return nil
}

// Pair makes two connected sockets: one that does not block, for this process, and one for a child.
func Pair() (ours, theirs *os.File, err error) {
	// macOS cannot make them close-on-exec at once.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	_ = syscall.SetNonblock(fds[0], true) // It fails only for a descriptor that is not open.
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}
