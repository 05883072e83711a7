package browser

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"

	"github.com/go-rod/rod/lib/cdp"
	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/fault"
)

const (
	// maxMessageBytes bounds what is kept of one message. A page can log a string of any length.
	maxMessageBytes = 48 << 20
	// maxQueued bounds the commands that wait for a browser which has stopped reading.
	maxQueued = 4096
	// firstPostID is where the ids of commands that nobody waits for begin. rod counts from 1.
	firstPostID = 1 << 30
)

// link carries whole messages. One goroutine reads, and one writes.
type link interface {
	read() ([]byte, error)
	write(message []byte) error
}

// pipe is the link to a browser that Paddock started. A NUL ends each message.
type pipe struct {
	from *bufio.Reader
	to   io.Writer
}

func (p pipe) read() ([]byte, error) {
	var message []byte
	for size := 0; ; {
		part, err := p.from.ReadSlice(0)
		if size += len(part); size <= maxMessageBytes {
			message = append(message, part...)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil:
			return nil, err
		case size > maxMessageBytes:
			message, size = nil, 0
		default:
			return message[:len(message)-1], nil
		}
	}
}

func (p pipe) write(message []byte) error {
	_, err := p.to.Write(append(message, 0))
	return err
}

// conn stands between rod's client and the link. That client panics on a malformed
// message, and blocks on a full pipe, so it gets only checked answers and a queue.
type conn struct {
	ctx context.Context
	// end takes the reason why the browser is lost.
	end  context.CancelCauseFunc
	link link
	// handle gets each event before any later answer is delivered. It must not wait for the browser.
	handle func(cdp.Event)

	client *cdp.Client
	queue  chan []byte
	posted atomic.Int64
}

func (c *conn) start() {
	c.queue, c.client = make(chan []byte, maxQueued), cdp.New()
	c.client.Start(c)
	go func() {
		for {
			select {
			case <-c.ctx.Done():
				return
			case message := <-c.queue:
				if c.link.write(message) != nil {
					c.end(errGone)
				}
			}
		}
	}()
}

var errGone = fault.New(fault.Unavailable, "the browser has ended").WithHint("browser_open starts it again")

func errGarbled(cause string) error {
	slog.Warn("the browser broke the DevTools protocol", "cause", cause)
	return fault.New(fault.Unavailable, "the browser broke the DevTools protocol, and was ended").WithHint("%s", errGone.Hint)
}

// Send implements cdp.WebSocketable.
func (c *conn) Send(message []byte) error {
	select {
	case c.queue <- message:
	default:
		c.end(fault.New(fault.Unavailable, "the browser stopped taking commands, and was ended").WithHint("%s", errGone.Hint))
	}
	return context.Cause(c.ctx)
}

// Read implements cdp.WebSocketable.
func (c *conn) Read() (message []byte, err error) {
	defer func() {
		// An event may lack a part that the protocol promises.
		if cause := recover(); cause != nil {
			err = errGarbled(fmt.Sprint(cause))
		}
		if err != nil {
			c.end(err)
		}
	}()
	for {
		if message, err = c.link.read(); err != nil {
			return nil, errGone
		}
		var parsed struct {
			cdp.Response
			cdp.Event
		}
		switch err := json.Unmarshal(message, &parsed); {
		case err != nil:
			return nil, errGarbled(err.Error())
		case parsed.ID == 0:
			c.handle(parsed.Event)
		case parsed.ID < firstPostID:
			return message, nil
		}
	}
}

// post sends a command whose answer does not matter. Commands go out in the order of their posting.
func (c *conn) post(id proto.TargetSessionID, commands ...proto.Request) {
	for _, command := range commands {
		message, err := json.Marshal(cdp.Request{
			ID: firstPostID + int(c.posted.Add(1)%firstPostID), SessionID: string(id), Method: command.ProtoReq(), Params: command,
		})
		if err == nil {
			_ = c.Send(message) // The next call meets the same end.
		}
	}
}

// on is the client for one target's commands, or with an empty id for the browser's own.
func (c *conn) on(ctx context.Context, id proto.TargetSessionID) session { return session{ctx, c, id} }

type session struct {
	ctx  context.Context
	conn *conn
	id   proto.TargetSessionID
}

// Call implements proto.Client. If the wait ends early, it fails with the cause.
func (s session) Call(_ context.Context, _, method string, params any) ([]byte, error) {
	if s.ctx.Err() != nil {
		return nil, context.Cause(s.ctx)
	}
	ctx, cancel := within(s.ctx, s.conn.ctx)
	defer cancel(nil)
	result, err := s.conn.client.Call(ctx, string(s.id), method, params)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return result, err
}

// within returns a context that also ends when life does, with its cause.
func within(ctx, life context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(life, func() { cancel(context.Cause(life)) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

// refused reports whether the browser answered a command with an error, as it does when a frame has just gone.
func refused(err error) bool {
	_, is := errors.AsType[*cdp.Error](err)
	return is
}

// on calls handle if the event is of its type. Newer browsers have changed the
// types of some fields that are of no use here, so those stay zero.
func on[E proto.Event](event cdp.Event, handle func(E)) {
	var params E
	if event.Method != params.ProtoEvent() {
		return
	}
	err := json.Unmarshal(event.Params, &params)
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); err == nil || mistyped {
		handle(params)
	}
}
