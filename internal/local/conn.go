package local

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"paddock/internal/fault"
	"paddock/internal/socket"
)

// The two ways in which a call ends when its executor has gone.
var (
	// ErrUnsent is that of a call which provably never reached it.
	ErrUnsent = fault.New(fault.Unavailable, "the executor exited before the call reached it").
			WithHint("nothing ran; try again, or run `adminctl doctor`")
	errUnanswered = fault.New(fault.Unavailable, "the executor exited before it answered").
			WithHint("try again, or run `adminctl doctor`")
)

// Lost reports whether a call on a Conn failed because its executor has gone.
func Lost(err error) bool { return errors.Is(err, ErrUnsent) || errors.Is(err, errUnanswered) }

// Leaving reports whether a call was refused, before anything ran, because its executor is exiting.
func Leaving(err error) bool { return fault.Is(err, fault.Unavailable) && fault.From(err).NeedsToken }

// Conn is a gRPC connection to one executor process.
type Conn struct {
	*grpc.ClientConn
	wire *wire
}

// Attach connects to a socket of a running executor, and starts none.
func Attach(socketPath string) (*Conn, error) {
	conn, err := socket.Connect(socketPath)
	if err != nil {
		return nil, err
	}
	return Over(conn)
}

// Over speaks to the executor at the other end of conn.
func Over(conn net.Conn) (*Conn, error) {
	w := &wire{Conn: conn}
	client, err := socket.Client(w)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &Conn{client, w}, nil
}

// settle waits until the executor has taken up the connection, or dropped it.
func (c *Conn) settle(ctx context.Context) bool {
	c.Connect()
	for {
		state := c.GetState()
		if state != connectivity.Connecting {
			return true
		}
		if !c.WaitForStateChange(ctx, state) {
			return false
		}
	}
}

// Invoke makes a call. If the executor has gone, the error says whether it may have seen the call.
func (c *Conn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	before := c.wire.written.Load()
	var reached peer.Peer
	err := c.ClientConn.Invoke(ctx, method, request, reply, append(options, grpc.Peer(&reached))...)
	// The executor's own errors are all Aborted.
	if code := status.Code(err); (code != codes.Unavailable && code != codes.Canceled) || ctx.Err() != nil {
		return err
	}
	// gRPC names no peer when it opened no stream, or only one that the executor disowned.
	if reached.Addr == nil || c.wire.sever() == before {
		return ErrUnsent
	}
	return errUnanswered
}

// Close ends the connection and the calls on it.
func (c *Conn) Close() {
	_ = c.ClientConn.Close()
	c.wire.sever()
}

// wire counts the bytes that a socket accepted. It accepts none once its other
// end has exited, even before gRPC has noticed that.
type wire struct {
	net.Conn
	writing sync.Mutex
	written atomic.Int64
}

func (w *wire) Write(data []byte) (int, error) {
	w.writing.Lock()
	defer w.writing.Unlock()
	n, err := w.Conn.Write(data)
	w.written.Add(int64(n))
	return n, err
}

// sever closes the socket and returns the final count.
func (w *wire) sever() int64 {
	_ = w.Close()
	w.writing.Lock()
	defer w.writing.Unlock()
	return w.written.Load()
}
