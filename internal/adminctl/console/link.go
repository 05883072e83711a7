package console

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"

	"paddock/internal/fault"
	"paddock/internal/local"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	pollEvery = 250 * time.Millisecond
	pollWait  = 3 * time.Second
)

var (
	errGone = fault.New(fault.Unavailable, "no executor is running").WithHint("the next call starts one, as does `adminctl status`")
	errHung = fault.New(fault.Timeout, "the executor is not answering").WithHint("the kill switch still works")
)

// link carries the admin service to whichever executor runs. Only its first
// call starts one, so that watching does not undo `adminctl stop`.
type link struct {
	// The service has no streams, so the rest of the interface is never called.
	grpc.ClientConnInterface
	executor local.Executor

	mu      sync.Mutex
	conn    *local.Conn
	started bool
}

func (l *link) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	conn, err := l.connect(ctx)
	if err != nil {
		return err
	}
	wait := local.Patience
	if method == pb.AdminService_GetActivity_FullMethodName || method == pb.AdminService_ReadAudit_FullMethodName {
		wait = pollWait
	}
	deadline := time.Now().Add(wait)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err = conn.Invoke(ctx, method, request, reply, options...)
	switch {
	case err != nil && !time.Now().Before(deadline):
		return errHung
	case local.Lost(err) || local.Leaving(err):
		l.drop(conn)
		return errGone
	}
	return err
}

func (l *link) connect(ctx context.Context) (_ *local.Conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	socket := l.executor.State.AdminSocket()
	if !l.started {
		l.started = true
		l.conn, err = l.executor.Dial(ctx, socket)
	} else if l.conn == nil {
		if l.conn, err = local.Attach(socket); err != nil {
			err = errGone
		}
	}
	return l.conn, err
}

func (l *link) drop(conn *local.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	conn.Close()
	if l.conn == conn {
		l.conn = nil
	}
}

func (l *link) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil {
		l.conn.Close()
	}
}

// Stream emits the executor's activity as JSON, at once and after each change,
// until ctx ends or emit fails. While no executor answers, that is an error object.
func Stream(ctx context.Context, executor local.Executor, emit func(encoded []byte) error) error {
	l := &link{executor: executor}
	defer l.close()
	var last []byte
	for {
		activity, err := pb.NewAdminServiceClient(l).GetActivity(ctx, &pb.GetActivityRequest{})
		next := tool.JSON(activity)
		switch {
		case ctx.Err() != nil:
			return nil // An interrupt is how a stream ends.
		case err != nil && last == nil && !errors.Is(err, errGone):
			return err
		case err != nil:
			next = tool.JSON(fault.From(err).Proto())
		}
		if !bytes.Equal(next, last) {
			if err := emit(next); err != nil {
				return err
			}
		}
		last = next
		select {
		case <-ctx.Done():
		case <-time.After(pollEvery):
		}
	}
}
