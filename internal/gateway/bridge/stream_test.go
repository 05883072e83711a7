package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"google.golang.org/protobuf/proto"

	"paddock/internal/pb"
	"paddock/internal/tool"
)

const modernMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`

// message is anything that a client receives.
type message struct {
	ID     json.RawMessage
	Method string
	Params struct {
		ProgressToken string
		Progress      int
	}
	Error  struct{ Code int }
	Result struct {
		ProtocolVersion, ResultType, Instructions, CacheScope string
		SupportedVersions                                     []string
		TTLMs                                                 int
		Tools                                                 []tool.Listing
		Content                                               []struct{ Type, Text, Data, MimeType string }
		IsError                                               bool
		StructuredContent                                     json.RawMessage
		Meta                                                  map[string]json.RawMessage `json:"_meta"`
	}
}

func (m message) text() string {
	if len(m.Result.Content) == 0 {
		return ""
	}
	return m.Result.Content[0].Text
}

// client talks to a bridge whose file_read gives back its path. The path "wait"
// blocks until release is closed or the call is cancelled.
type client struct {
	t                  *testing.T
	in                 *io.PipeWriter
	out                *io.PipeReader
	replies            *json.Decoder
	release, cancelled chan struct{}
	ended              chan error
}

func connect(t *testing.T) *client {
	t.Helper()
	c := &client{t: t, release: make(chan struct{}), cancelled: make(chan struct{}, maxCalls), ended: make(chan error, 1)}
	b, err := New(Config{
		Scopes: func(context.Context) []pb.Scope { return []pb.Scope{pb.Scope_SCOPE_READ} },
		Call:   c.answer,
	})
	if err != nil {
		t.Fatal(err)
	}
	in, inWriter := io.Pipe()
	outReader, out := io.Pipe()
	c.in, c.out, c.replies = inWriter, outReader, json.NewDecoder(outReader)
	go func() {
		c.ended <- b.ServeStream(t.Context(), in, out)
		_ = out.Close()
	}()
	t.Cleanup(func() { _, _ = c.in.Close(), c.out.Close() })
	return c
}

func (c *client) answer(ctx context.Context, t *tool.Tool, request proto.Message) tool.Answer {
	read, ok := request.(*pb.ReadFileRequest)
	if !ok {
		return tool.Failed(errors.New("the executor got " + t.GetName()))
	}
	reply := &pb.ReadFileResponse{Path: read.GetPath()}
	switch read.GetPath() {
	case "picture":
		reply.Image = &pb.Image{MimeType: "image/png", Data: []byte("png")}
	case "wait":
		select {
		case <-c.release:
		case <-ctx.Done():
			c.cancelled <- struct{}{}
		}
	}
	return tool.Answer{Reply: reply, Receipt: &pb.Receipt{RequestId: "r_1"}}
}

func (c *client) send(line string) {
	c.t.Helper()
	if _, err := io.WriteString(c.in, line+"\n"); err != nil {
		c.t.Fatal(err)
	}
}

func (c *client) next() (m message) {
	c.t.Helper()
	if err := c.replies.Decode(&m); err != nil {
		c.t.Fatal(err)
	}
	return m
}

func (c *client) ask(line string) message {
	c.t.Helper()
	c.send(line)
	return c.next()
}

// ping shows that the connection lives, and that nothing else was waiting to be read.
func (c *client) ping() {
	c.t.Helper()
	if m := c.ask(`{"jsonrpc":"2.0","id":"ping","method":"ping"}`); string(m.ID) != `"ping"` || m.Error.Code != 0 {
		c.t.Fatalf("a ping got %+v", m)
	}
}

// finish ends the input and returns all that still comes.
func (c *client) finish() (rest []message) {
	c.t.Helper()
	_ = c.in.Close()
	for c.replies.More() {
		rest = append(rest, c.next())
	}
	if err := <-c.ended; err != nil {
		c.t.Fatal(err)
	}
	return rest
}

func request(id int, method string, params ...string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, id, method, strings.Join(params, ","))
}

func read(id int, path string, params ...string) string {
	return request(id, "tools/call", append(params, `"name":"file_read"`, `"arguments":{"path":"`+path+`"}`)...)
}

func cancellation(id string) string {
	return `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + id + `}}`
}

func TestHandshakes(t *testing.T) {
	c := connect(t)
	for _, revision := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"} {
		got := c.ask(request(1, "initialize", `"protocolVersion":"`+revision+`"`, `"capabilities":{"roots":{}}`)).Result
		if got.ProtocolVersion != revision || got.Instructions == "" {
			t.Errorf("%s: got %+v", revision, got)
		}
	}
	// Roots grant nothing, so they are never asked for.
	c.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	c.send(`{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)
	if got := c.ask(request(2, "server/discover", modernMeta)).Result; !slices.Contains(got.SupportedVersions, "2026-07-28") {
		t.Errorf("discover got %+v", got)
	}
	c.send(request(3, "subscriptions/listen", modernMeta, `"notifications":{"toolsListChanged":true}`))
	if rest := c.finish(); len(rest) != 2 || rest[0].Method != "notifications/subscriptions/acknowledged" {
		t.Errorf("listen got %+v", rest)
	}
}

func TestScopesShortenTheListOnly(t *testing.T) {
	c := connect(t)
	want, err := tool.Listings([]pb.Scope{pb.Scope_SCOPE_READ})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		got := c.ask(request(1, "tools/list", modernMeta)).Result
		if got.TTLMs == 0 || got.CacheScope != "private" || !slices.EqualFunc(got.Tools, want, func(a, b tool.Listing) bool {
			return a.Name == b.Name && a.Description == b.Description && a.Annotations == b.Annotations
		}) {
			t.Errorf("got %+v", got)
		}
	}
	if m := c.ask(request(2, "tools/call", `"name":"job_list"`)); !m.Result.IsError || !strings.Contains(m.text(), "the executor got job_list") {
		t.Errorf("got %+v", m)
	}
}

func TestResults(t *testing.T) {
	c := connect(t)
	for resultType, line := range map[string]string{"": read(1, "picture"), "complete": read(1, "picture", modernMeta)} {
		got := c.ask(line).Result
		want := `[{text {"request_id":"r_1","path":"picture"}  } {image  cG5n image/png}]`
		if fmt.Sprint(got.Content) != want || got.IsError || got.StructuredContent != nil || got.ResultType != resultType ||
			string(got.Meta[receiptKey]) != `{"request_id":"r_1"}` {
			t.Errorf("got %+v", got)
		}
	}
}

func TestOddLines(t *testing.T) {
	for _, test := range []struct {
		name, line, id string
		code           int
		text           string
	}{
		{"a BOM and CRLF", "\uFEFF" + read(1, "a") + "\r", "1", 0, `"path":"a"`},
		{"blank lines", "\n \r\n" + read(1, "a"), "1", 0, `"path":"a"`},
		{"an escaped name", request(1, "tools/call", `"name":"file_read"`, `"\u0061rguments":{"path":"a"}`), "1", 0, `"path":"a"`},
		{"a large id", read(9007199254740993, "a"), "9007199254740993", 0, `"path":"a"`},
		{"words", "hello", "null", mcp.PARSE_ERROR, ""},
		{"cut short", read(1, "a")[:85], "null", mcp.PARSE_ERROR, ""},
		{"broken arguments", read(1, `\x`), "1", mcp.PARSE_ERROR, ""},
		{"a batch", "[" + read(1, "a") + "]", "null", mcp.INVALID_REQUEST, ""},
		{"a number", "42", "null", mcp.INVALID_REQUEST, ""},
		{"null", "null", "null", mcp.INVALID_REQUEST, ""},
		{"a number for a method", `{"jsonrpc":"2.0","id":1,"method":5}`, "1", mcp.INVALID_REQUEST, ""},
		{"an object for an id", `{"jsonrpc":"2.0","id":{},"method":"ping"}`, "null", mcp.INVALID_REQUEST, ""},
		{"two sets of arguments", read(1, "a", `"arguments":{}`), "1", mcp.INVALID_REQUEST, ""},
		{"no such method", request(1, "nothing"), "1", mcp.METHOD_NOT_FOUND, ""},
		{"no such tool", request(1, "tools/call", `"name":"nothing"`), "1", mcp.INVALID_PARAMS, ""},
		{"text for arguments", request(1, "tools/call", `"name":"file_read"`, `"arguments":"a,b"`), "1", 0, "invalid_argument"},
		{"an unknown argument", read(1, `a","colour":"red`), "1", 0, "invalid_argument"},
		{"not UTF-8", read(1, "caf\xe9"), "1", 0, "not UTF-8"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := connect(t)
			if m := c.ask(test.line); string(m.ID) != test.id || m.Error.Code != test.code || !strings.Contains(m.text(), test.text) {
				t.Errorf("got id %s, code %d, text %q", m.ID, m.Error.Code, m.text())
			}
			c.ping()
		})
	}
}

func TestOversizedLines(t *testing.T) {
	c := connect(t)
	padding := strings.Repeat("x", tool.MaxRequestBytes)
	for _, line := range []string{
		read(5, padding),
		`{"method":"tools/call","params":{"id":4,"arguments":{"path":"` + padding + `"}},"jsonrpc":"2.0","id":5}`,
	} {
		if m := c.ask(line); string(m.ID) != "5" || !m.Result.IsError || !strings.Contains(m.text(), `"too_large"`) {
			t.Errorf("got %+v", m)
		}
	}
	if m := c.ask(padding + "x"); string(m.ID) != "null" || m.Error.Code != mcp.INVALID_REQUEST {
		t.Errorf("got %+v", m)
	}
	// The longest line allowed is read.
	ping := request(6, "ping")
	if m := c.ask(ping + strings.Repeat(" ", tool.MaxRequestBytes-len(ping))); string(m.ID) != "6" || m.Error.Code != 0 {
		t.Errorf("got %+v", m)
	}
}

func TestCancelledCallGetsNoAnswer(t *testing.T) {
	c := connect(t)
	c.send(strings.Join([]string{read(1, "wait"), read(2, "wait"), cancellation("1"), cancellation(`"2"`), cancellation("3")}, "\n"))
	<-c.cancelled
	if m := c.ask(read(2, "a")); string(m.ID) != "null" || m.Error.Code != mcp.INVALID_REQUEST {
		t.Errorf("an id in use got %+v", m)
	}
	close(c.release)
	if rest := c.finish(); len(rest) != 1 || string(rest[0].ID) != "2" {
		t.Errorf("got %+v", rest)
	}
}

func TestFullConnectionStillListens(t *testing.T) {
	c := connect(t)
	for id := range maxCalls {
		c.send(read(id, "wait"))
	}
	if m := c.ask(read(-1, "a")); !strings.Contains(m.text(), "rate_limited") {
		t.Errorf("got %+v", m)
	}
	c.ping()
	c.send(cancellation("0"))
	<-c.cancelled
	// The calls outlast the input.
	_ = c.in.Close()
	close(c.release)
	if rest := c.finish(); len(rest) != maxCalls-1 {
		t.Errorf("got %d answers", len(rest))
	}
}

func TestProgress(t *testing.T) {
	c := connect(t)
	c.send(read(1, "wait"))
	c.send(read(2, "wait", `"_meta":{"progressToken":"p"}`))
	for want := 1; want <= 2; want++ {
		if m := c.next(); m.Method != "notifications/progress" || m.Params.ProgressToken != "p" || m.Params.Progress != want {
			t.Errorf("got %+v", m)
		}
	}
	close(c.release)
	if rest := c.finish(); len(rest) < 2 || rest[len(rest)-1].Method != "" {
		t.Errorf("got %+v", rest)
	}
}

func TestLastLineNeedsNoNewline(t *testing.T) {
	c := connect(t)
	if _, err := io.WriteString(c.in, read(1, "a")); err != nil {
		t.Fatal(err)
	}
	if rest := c.finish(); len(rest) != 1 {
		t.Errorf("got %+v", rest)
	}
}

func TestClosedOutputEndsTheStreamAndItsCalls(t *testing.T) {
	c := connect(t)
	c.send(read(1, "wait"))
	_ = c.out.Close()
	c.send(request(2, "ping"))
	if err := <-c.ended; !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
	<-c.cancelled
}
