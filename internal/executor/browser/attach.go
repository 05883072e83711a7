package browser

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/coder/websocket"
	"github.com/go-rod/rod/lib/cdp"
	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/fault"
)

// socket is the link to the operator's own browser.
type socket struct{ *websocket.Conn }

// Neither has a deadline: closing the socket ends both.

func (s socket) read() ([]byte, error) {
	_, message, err := s.Read(context.Background())
	return message, err
}

func (s socket) write(message []byte) error {
	return s.Write(context.Background(), websocket.MessageText, message)
}

// attach connects to the granted endpoint, and to no other that it may name.
func (b *Browser) attach(ctx context.Context) error {
	client := &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	address := url.URL{Scheme: "ws", Host: b.config.Endpoint, Path: socketPath(ctx, client, b.config.Endpoint)}
	ws, _, err := websocket.Dial(ctx, address.String(), &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // Dial sees to it.
	if err != nil {
		return fault.New(fault.Unavailable, "no browser takes DevTools connections at %s", b.config.Endpoint).
			WithHint("the operator can start theirs with --remote-debugging-port and a --user-data-dir")
	}
	ws.SetReadLimit(maxMessageBytes)
	b.undo = append(b.undo, func() { b.leave(socket{ws}) })
	return b.connect(ctx, socket{ws})
}

// socketPath asks the endpoint. A browser whose debugging was turned on in its settings does not say, and uses the bare path.
func socketPath(ctx context.Context, client *http.Client, endpoint string) string {
	const bare = "/devtools/browser"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+endpoint+"/json/version", nil)
	if err != nil {
		return bare
	}
	response, err := client.Do(request)
	if err != nil {
		return bare
	}
	defer response.Body.Close()
	var version struct{ WebSocketDebuggerURL string }
	if json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(&version) != nil {
		return bare
	}
	if address, err := url.Parse(version.WebSocketDebuggerURL); err == nil && address.Path != "" {
		return address.Path
	}
	return bare
}

// leave closes the tabs that the caller opened. Dropping the connection then lets go of the operator's.
func (b *Browser) leave(s socket) {
	defer time.AfterFunc(closePatience, func() { _ = s.CloseNow() }).Stop()
	var own []proto.TargetTargetID
	b.locked(func() {
		for _, t := range b.tabs {
			if t.ours {
				own = append(own, t.target)
			}
		}
	})
	for i, target := range own {
		// The connection's queue has ended with the browser.
		command := proto.TargetCloseTarget{TargetID: target}
		if message, err := json.Marshal(cdp.Request{ID: firstPostID - 1 - i, Method: command.ProtoReq(), Params: command}); err == nil {
			_ = s.write(message) // If the browser has gone, so has the tab.
		}
	}
	_ = s.Close(websocket.StatusNormalClosure, "")
}
