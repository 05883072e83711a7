package bridge

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"paddock/internal/fault"
	"paddock/internal/fault/faulttest"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func fuzzBridge(tb testing.TB, call func(*tool.Tool, proto.Message)) *Bridge {
	tb.Helper()
	b, err := New(Config{
		Scopes: func(context.Context) []pb.Scope { return nil },
		Call: func(_ context.Context, called *tool.Tool, request proto.Message) tool.Answer {
			call(called, request)
			return tool.Failed(fault.New(fault.Denied, "nothing runs here"))
		},
	})
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

// exchangeLines returns what a stream answers, all of which must be JSON-RPC.
func exchangeLines(t *testing.T, b *Bridge, input string) (replies []string) {
	t.Helper()
	var out bytes.Buffer
	if err := b.ServeStream(t.Context(), strings.NewReader(input), &out); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(out.String()) {
		var reply struct {
			JSONRPC, Method string
			Result, Error   json.RawMessage
		}
		if err := json.Unmarshal([]byte(line), &reply); err != nil || reply.JSONRPC != "2.0" || reply.Method == "" && (reply.Result == nil) == (reply.Error == nil) || bytes.Contains(reply.Error, []byte("panic recovered")) {
			t.Fatalf("%q was answered with %s", input, line)
		}
		replies = append(replies, line)
	}
	return replies
}

func addMessages(f *testing.F) {
	f.Helper()
	f.Add(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}`)
	f.Add(`{"params": {"_meta":{"progressToken":1,"arguments":2},"arguments" : {"path":"a\"}"},"name":"file_read"},"id":"x","method":"tools/call","jsonrpc":"2.0"}`)
	f.Add("\uFEFF" + `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}` + "\r\n[]\n" + `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`)
}

// Whatever came before it, the next line is answered.
func FuzzStream(f *testing.F) {
	addMessages(f)
	b := fuzzBridge(f, func(*tool.Tool, proto.Message) {})
	f.Fuzz(func(t *testing.T, input string) {
		replies := exchangeLines(t, b, input+"\n"+`{"jsonrpc":"2.0","id":"the last","method":"ping"}`)
		if !slices.ContainsFunc(replies, func(reply string) bool { return strings.Contains(reply, `"id":"the last","result"`) }) {
			t.Errorf("after %q the replies are %q", input, replies)
		}
	})
}

// Over HTTP, a message makes the call that it makes on a stream, or none, and is never the server's fault.
func FuzzHTTP(f *testing.F) {
	addMessages(f)
	calls := make(chan proto.Message, 2)
	b := fuzzBridge(f, func(_ *tool.Tool, request proto.Message) { calls <- request })
	transport := b.HTTP()
	f.Fuzz(func(t *testing.T, body string) {
		body = strings.ReplaceAll(body, "\n", " ")
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/mcp", strings.NewReader(body))
		r.Header.Set("Content-Type", "application/json")
		transport.Serve(w, r, "caller", func() bool { return true })
		if w.Code >= http.StatusInternalServerError || len(transport.callers) > 0 {
			t.Errorf("status %d, with %d callers left: %s", w.Code, len(transport.callers), w.Body)
		}
		if len(calls) > 0 {
			posted := <-calls
			if exchangeLines(t, b, body); len(calls) == 0 || !proto.Equal(posted, <-calls) {
				t.Errorf("only HTTP made the call %v", posted)
			}
		}
	})
}

// Every tool gets exactly what its decoder makes of the arguments, or the caller gets one refusal.
func FuzzArguments(f *testing.F) {
	for _, seed := range []string{`{}`, `null`, `{"path":"a","content":"\u00e9\n"}`, `{"args":["log"]}`, `{"edits":[{"path":"a","old":"b","new":"c"}]}`, `{"argv":["a"],"env":{"A":"b"},"wait_ms":1}`} {
		f.Add(seed)
	}
	calls := make(chan proto.Message, 1)
	b := fuzzBridge(f, func(_ *tool.Tool, request proto.Message) { calls <- request })
	f.Fuzz(func(t *testing.T, arguments string) {
		if arguments = strings.ReplaceAll(arguments, "\n", " "); !json.Valid([]byte(arguments)) {
			return
		}
		for _, each := range tool.All() {
			replies := exchangeLines(t, b, fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, each.GetName(), arguments))
			want, err := each.Decode([]byte(arguments))
			if len(replies) != 1 || faulttest.Refused(t, err) != (len(calls) == 0) || err == nil && !proto.Equal(<-calls, want) {
				t.Fatalf("%s: want %v, %v; the replies are %q", each.GetName(), want, err, replies)
			}
			if err == nil {
				faulttest.Refused(t, tool.Validate(want))
			}
		}
	})
}

// The two shortcuts through a message agree with encoding/json.
func FuzzShortcuts(f *testing.F) {
	addMessages(f)
	f.Fuzz(func(t *testing.T, message string) {
		rest, arguments := detachArguments([]byte(message))
		if valid := json.Valid([]byte(message)); valid != (json.Valid(rest) && (arguments == nil || json.Valid(arguments))) {
			t.Fatalf("%q, valid %v, is split into %q and %q", message, valid, rest, arguments)
		}
		var whole, short map[string]json.RawMessage
		if json.Unmarshal([]byte(message), &whole) != nil || len(message) > maxOutlineText {
			return
		}
		var o outline
		o.add([]byte(message))
		if err := json.Unmarshal(o.text, &short); err != nil || len(short) != len(whole) || !bytes.ContainsAny(whole["id"], "[{") && !bytes.Equal(short["id"], whole["id"]) {
			t.Errorf("%q has the outline %q: %v", message, o.text, err)
		}
	})
}
