package bridge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

const (
	// maxRequests is how many one caller may have under way, so that it cannot take all the connections.
	maxRequests = 512
	// uploadTime is for a whole request, and writeTime for each part of a reply.
	uploadTime = 5 * time.Minute
	writeTime  = time.Minute
)

var errBusy = fault.New(fault.RateLimited, "too many requests of this client are under way").
	WithHint("wait for some to end; the limit is %d, with %d MiB of arguments", maxRequests, maxCallBytes>>20)

// HTTP is the streamable HTTP transport. mcp-go checks the headers and frames the replies, and keeps no session.
type HTTP struct {
	transport *server.StreamableHTTPServer

	mu sync.Mutex
	// callers has those with a request under way.
	callers map[string]map[*exchange]bool
	ended   endedSessions
}

// exchange is one request. HTTP.mu guards bytes and id.
type exchange struct {
	http.ResponseWriter
	control *http.ResponseController
	wrote   bool

	caller, session string
	cancel          context.CancelFunc
	bytes           int
	id              string
}

// HTTP makes a transport for callers that someone else authenticates.
func (b *Bridge) HTTP() *HTTP {
	return &HTTP{transport: server.NewStreamableHTTPServer(b.server, server.WithStateLess(true)), callers: map[string]map[*exchange]bool{}}
}

// Serve answers one request of a caller. Once it has read the body, it goes on only if proceed, which has otherwise answered, says so.
func (h *HTTP) Serve(w http.ResponseWriter, r *http.Request, caller string, proceed func() bool) {
	modern := mcp.IsModernProtocol(r.Header.Get(mcp.HeaderProtocolVersion))
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	x := &exchange{ResponseWriter: w, control: http.NewResponseController(w), caller: caller, cancel: cancel}
	if !modern {
		x.session = r.Header.Get(server.HeaderKeySessionID)
	}
	switch {
	case r.Method != http.MethodPost && (r.Method != http.MethodDelete || x.session == ""):
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "Paddock sends nothing unasked, so there is no stream to open: use POST", http.StatusMethodNotAllowed)
	case x.session != "" && !h.isOpen(caller, x.session):
		http.Error(w, "there is no such session: initialize again", http.StatusNotFound)
	case r.Method == http.MethodDelete:
		h.endSession(x)
	default:
		h.post(ctx, x, r, proceed)
	}
}

func (h *HTTP) post(ctx context.Context, x *exchange, r *http.Request, proceed func() bool) {
	defer h.leave(x)
	body, err := h.enter(x, r)
	if err == nil && bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		err = fault.New(fault.InvalidArgument, "batches are not supported").WithHint("send one message a request")
	}
	if err != nil {
		x.refuse(fault.From(err))
		return
	}
	if !proceed() {
		return
	}
	message, arguments := detachArguments(body)
	var request envelope
	_ = json.Unmarshal(message, &request) // mcp-go says what is wrong with it.
	switch {
	case request.Method == mcp.MethodNotificationCancelled && request.ID.IsNil():
		// mcp-go would cancel any caller's request of that id.
		if id, ok := cancelledID(message); ok {
			h.cancel(x, func(other *exchange) bool { return other.id == id })
		}
		x.WriteHeader(http.StatusAccepted)
		return
	case request.Method == mcp.MethodInitialize && !mcp.IsModernProtocol(r.Header.Get(mcp.HeaderProtocolVersion)):
		x.Header().Set(server.HeaderKeySessionID, newSession(x.caller))
	case request.Method == mcp.MethodToolsCall && (arguments == nil || json.Valid(arguments)):
		h.mu.Lock()
		x.id = request.ID.String()
		h.mu.Unlock()
		ctx, body = context.WithValue(ctx, argumentsKey{}, arguments), message
	}
	x.Header().Set("X-Accel-Buffering", "no")
	_ = x.control.SetWriteDeadline(time.Time{}) // Write sets its own.
	h.transport.Handle(x, &server.HTTPRequest{Method: r.Method, URL: r.URL, Header: r.Header, Body: body, Context: ctx})
	if !x.wrote {
		// A cancelled call gets no response, which only a stream can say.
		x.Header().Set("Content-Type", "text/event-stream")
	}
}

// enter counts a request and reads its body, within the caller's limits.
func (h *HTTP) enter(x *exchange, r *http.Request) ([]byte, error) {
	if r.ContentLength > tool.MaxRequestBytes {
		return nil, tool.TooLarge()
	}
	h.mu.Lock()
	if h.callers[x.caller] == nil {
		h.callers[x.caller] = map[*exchange]bool{}
	}
	h.callers[x.caller][x] = true
	full := len(h.callers[x.caller]) > maxRequests
	h.mu.Unlock()
	if full {
		return nil, errBusy
	}
	_ = x.control.SetReadDeadline(time.Now().Add(uploadTime)) // Otherwise the server's shorter one holds.
	body, err := io.ReadAll(metered{http.MaxBytesReader(x.ResponseWriter, r.Body, tool.MaxRequestBytes), h, x})
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tool.TooLarge()
	}
	return body, err
}

// metered counts a body against its caller as it arrives, since a proxy may not state its length.
type metered struct {
	io.Reader
	h *HTTP
	x *exchange
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.h.mu.Lock()
	defer m.h.mu.Unlock()
	// Small requests, cancellations among them, always get through.
	if m.x.bytes += n; m.x.bytes > 64<<10 {
		total := 0
		for other := range m.h.callers[m.x.caller] {
			total += other.bytes
		}
		if total > maxCallBytes {
			return n, errBusy
		}
	}
	return n, err
}

func (h *HTTP) leave(x *exchange) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if delete(h.callers[x.caller], x); len(h.callers[x.caller]) == 0 {
		delete(h.callers, x.caller)
	}
}

// cancel ends the matching requests of x's caller and session, and no other's.
func (h *HTTP) cancel(x *exchange, match func(*exchange) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for other := range h.callers[x.caller] {
		if other != x && other.session == x.session && match(other) {
			other.cancel()
		}
	}
}

func (x *exchange) refuse(err *fault.Error) {
	status := http.StatusBadRequest
	switch err.Code {
	case fault.TooLarge:
		status = http.StatusRequestEntityTooLarge
	case fault.RateLimited:
		status = http.StatusTooManyRequests
		x.Header().Set("Retry-After", "1")
	}
	x.Header().Set("Content-Type", "application/json")
	x.WriteHeader(status)
	// It fails only if the client has gone.
	_ = json.NewEncoder(x).Encode(mcp.NewJSONRPCError(mcp.RequestId{}, mcp.INVALID_REQUEST, tool.Name(err.Code)+": "+err.Line(), nil))
}

func (x *exchange) WriteHeader(status int) {
	x.wrote = true
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (int, error) {
	x.wrote = true
	_ = x.control.SetWriteDeadline(time.Now().Add(writeTime)) // A real connection takes it.
	return x.ResponseWriter.Write(p)
}

func (x *exchange) Flush() { _ = x.control.Flush() }

func (*exchange) CanStream() bool { return true }
