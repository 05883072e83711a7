package local

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"paddock/internal/tool"
)

// An executor that is just exiting can still be reached for a moment, and runs nothing.
const (
	maxRedials = 8
	redialStep = 20 * time.Millisecond
)

// Redialer is a connection to whichever executor runs. It connects on first use, and is safe for concurrent use.
type Redialer struct {
	// The services have no streams, so the rest of the interface is never called.
	grpc.ClientConnInterface
	dial func(context.Context) (*Conn, error)
	// Desktop, if it is set before the first call, connects to desktopd.
	Desktop func() (net.Conn, error)

	// turn is a mutex over link, which a cancelled call can stop waiting for.
	turn chan struct{}
	link *link
}

// link is a connection, which stays open for the calls on it after its owner has moved on.
type link struct {
	conn  *Conn
	calls sync.WaitGroup
}

func (l *link) retire() {
	if l != nil {
		go func() {
			l.calls.Wait()
			l.conn.Close()
		}()
	}
}

// NewRedialer makes its connections with dial.
func NewRedialer(dial func(context.Context) (*Conn, error)) *Redialer {
	return &Redialer{dial: dial, turn: make(chan struct{}, 1)}
}

// Invoke sends a call again for as long as it provably has not run.
func (r *Redialer) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) (err error) {
	var stale *link
	for try := range maxRedials {
		time.Sleep(time.Duration(try) * redialStep)
		if stale, err = r.acquire(ctx, stale); err != nil {
			return err
		}
		err = stale.conn.Invoke(ctx, method, request, reply, options...)
		stale.calls.Done()
		if !errors.Is(err, ErrUnsent) && !Leaving(err) {
			break
		}
	}
	return err
}

// Call runs one tool with a token that outlasts the executor.
func (r *Redialer) Call(ctx context.Context, t *tool.Tool, token string, request proto.Message) tool.Answer {
	return deliver(t, request, func() (tool.Answer, bool) {
		answer := route(ctx, t, r, r.Desktop, token, request)
		return answer, answer.Err != nil && errors.Is(answer.Err, errUnanswered)
	})
}

// acquire returns a link other than stale, on which the caller must mark one call done.
func (r *Redialer) acquire(ctx context.Context, stale *link) (*link, error) {
	select {
	case r.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { <-r.turn }()
	if r.link == stale {
		r.link.retire()
		r.link = nil
	}
	if r.link == nil {
		conn, err := r.dial(ctx)
		if err != nil {
			return nil, err
		}
		r.link = &link{conn: conn}
	}
	r.link.calls.Add(1)
	return r.link, nil
}

// Close lets go of the connection, once the calls on it have ended.
func (r *Redialer) Close() {
	r.turn <- struct{}{}
	r.link.retire()
	r.link = nil
	<-r.turn
}
