package bridge

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

// Past either bound a call is refused at once. Holding it back would stop the
// reading, and with it the cancellations that could make room.
const (
	maxCalls     = 4096
	maxCallBytes = 4 * tool.MaxRequestBytes
)

// stream is one client's connection, with a message on each line. mcp-go's own
// loop has no line limit, runs five calls at a time and drops them at end of input.
type stream struct {
	bridge *Bridge
	out    *output
	// idle hands a call to the standing worker, whose stack has already grown.
	idle    chan func()
	running sync.WaitGroup

	mu      sync.Mutex
	cancels map[string]context.CancelFunc
	calls   int
	bytes   int
}

// envelope is what the loop must know of a message before mcp-go sees it.
type envelope struct {
	ID     mcp.RequestId `json:"id"`
	Method mcp.MCPMethod `json:"method"`
}

// ServeStream serves one client. When in ends, it answers the calls that it has
// received and returns nil. It returns at once when ctx ends or out fails, and
// may then leave a read of in pending.
func (b *Bridge) ServeStream(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &stream{bridge: b, out: newOutput(ctx), idle: make(chan func()), cancels: map[string]context.CancelFunc{}}
	go func() {
		for call := range s.idle {
			call()
		}
	}()
	ended := make(chan error, 2)
	var readErr error
	go func() {
		readErr = s.read(b.server.WithContext(ctx, s.out), in)
		close(s.idle)
		s.running.Wait()
		close(s.out.replies)
	}()
	go func() {
		err := s.out.write(out)
		if err == nil {
			err = readErr
		}
		ended <- err
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *stream) read(ctx context.Context, in io.Reader) error {
	lines := bufio.NewReaderSize(in, 64<<10)
	for ctx.Err() == nil {
		line, tooLarge, err := readLine(lines)
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF")))
		if tooLarge {
			var request envelope
			_ = json.Unmarshal(line, &request) // With no id, the answer carries null.
			s.refuse(request, tool.TooLarge())
		} else if len(line) > 0 {
			s.receive(ctx, line)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// receive answers everything but a tool call before the next line is read.
func (s *stream) receive(ctx context.Context, line []byte) {
	message, arguments := detachArguments(line)
	var request envelope
	err := json.Unmarshal(message, &request)
	_, malformed := errors.AsType[*json.SyntaxError](err)
	switch {
	case malformed:
		s.out.send(notJSON(mcp.RequestId{}))
	case line[0] == '[':
		s.out.send(mcp.NewJSONRPCError(mcp.RequestId{}, mcp.INVALID_REQUEST, "batches are not supported: send one message a line", nil))
	case err != nil:
		s.out.send(mcp.NewJSONRPCError(request.ID, mcp.INVALID_REQUEST,
			"a message is an object, with a string for its method and a string or number for its id", nil))
	case request.Method == mcp.MethodToolsCall && !request.ID.IsNil():
		s.start(ctx, request, message, arguments)
	case request.Method == mcp.MethodNotificationCancelled && request.ID.IsNil():
		s.cancel(message)
	default:
		s.out.send(s.bridge.server.HandleMessage(ctx, line))
	}
}

// start registers a call before it returns, so that a cancellation on the next line finds it.
func (s *stream) start(ctx context.Context, request envelope, message, arguments []byte) {
	key, size := request.ID.String(), len(message)+len(arguments)
	ctx, cancel := context.WithCancel(context.WithValue(ctx, argumentsKey{}, arguments))
	s.mu.Lock()
	_, taken := s.cancels[key]
	full := s.calls == maxCalls || s.bytes+size > maxCallBytes
	if !taken && !full {
		s.cancels[key] = cancel
		s.calls++
		s.bytes += size
	}
	s.mu.Unlock()
	if taken {
		cancel()
		// An answer under that id would pass for the first call's.
		s.out.send(mcp.NewJSONRPCError(mcp.RequestId{}, mcp.INVALID_REQUEST, "a call that is still running has this id", nil))
		return
	}
	if full {
		cancel()
		s.refuse(request, fault.New(fault.RateLimited, "too many calls are running on this connection").
			WithHint("wait for some to end; the limit is %d calls, with %d MiB of arguments", maxCalls, maxCallBytes>>20))
		return
	}

	s.running.Add(1)
	call := func() {
		defer s.running.Done()
		defer cancel()
		reply := s.bridge.server.HandleMessage(ctx, message)
		// Decoding has checked the arguments of a call that succeeded.
		if arguments != nil && !succeeded(reply) && !json.Valid(arguments) {
			reply = notJSON(request.ID)
		}
		// The id is free before the client can learn that, and the room only once the reply has left.
		s.mu.Lock()
		delete(s.cancels, key)
		s.mu.Unlock()
		if ctx.Err() == nil {
			s.out.send(reply)
		}
		s.mu.Lock()
		s.calls--
		s.bytes -= size
		s.mu.Unlock()
	}
	select {
	case s.idle <- call:
	default:
		go call()
	}
}

func (s *stream) cancel(message []byte) {
	id, ok := cancelledID(message)
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.cancels[id]; ok && cancel != nil {
		cancel()
	}
}

// cancelledID is the request that a notifications/cancelled names.
func cancelledID(message []byte) (id string, ok bool) {
	var notification struct {
		Params struct {
			RequestID mcp.RequestId `json:"requestId"`
		} `json:"params"`
	}
	ok = json.Unmarshal(message, &notification) == nil
	return notification.Params.RequestID.String(), ok
}

// refuse answers a message that mcp-go never sees: as a tool's failure where it can, so that the model reads it.
func (s *stream) refuse(request envelope, err *fault.Error) {
	if request.Method != mcp.MethodToolsCall || request.ID.IsNil() {
		s.out.send(mcp.NewJSONRPCError(request.ID, mcp.INVALID_REQUEST, tool.Name(err.Code)+": "+err.Message, nil))
		return
	}
	failure := result(tool.Failed(err))
	// The newest revision requires this, and the older ones allow it.
	failure.ResultType = mcp.ResultTypeComplete
	s.out.send(mcp.NewJSONRPCResultResponse(request.ID, failure))
}

func notJSON(id mcp.RequestId) mcp.JSONRPCMessage {
	return mcp.NewJSONRPCError(id, mcp.PARSE_ERROR, "the line is not valid JSON", nil)
}

func succeeded(reply mcp.JSONRPCMessage) bool {
	response, _ := reply.(mcp.JSONRPCResponse)
	r, ok := response.Result.(*mcp.CallToolResult)
	return ok && !r.IsError
}
