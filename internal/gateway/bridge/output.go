package bridge

import (
	"context"
	"encoding/json"
	"io"

	"github.com/mark3labs/mcp-go/mcp"
)

const queued = 256

// output writes a stream's messages, each notification ahead of the reply that
// ends its request. It is also the stream's session for mcp-go.
type output struct {
	ended         <-chan struct{}
	replies       chan mcp.JSONRPCMessage
	notifications chan mcp.JSONRPCNotification
}

func newOutput(ctx context.Context) *output {
	return &output{
		ended:         ctx.Done(),
		replies:       make(chan mcp.JSONRPCMessage, queued),
		notifications: make(chan mcp.JSONRPCNotification, queued),
	}
}

func (*output) Initialize()       {}
func (*output) Initialized() bool { return true }

// SessionID is empty, since the stream keeps its own table of running requests.
func (*output) SessionID() string { return "" }

func (o *output) NotificationChannel() chan<- mcp.JSONRPCNotification { return o.notifications }

func (o *output) send(reply mcp.JSONRPCMessage) {
	if reply == nil {
		return
	}
	select {
	case o.replies <- reply:
	case <-o.ended:
	}
}

// write runs until replies is closed or w fails.
func (o *output) write(w io.Writer) error {
	lines := json.NewEncoder(w)
	lines.SetEscapeHTML(false)
	for {
		select {
		case notification := <-o.notifications:
			if err := lines.Encode(notification); err != nil {
				return err
			}
		case reply, more := <-o.replies:
			if !more {
				return nil
			}
			for range len(o.notifications) {
				if err := lines.Encode(<-o.notifications); err != nil {
					return err
				}
			}
			if err := lines.Encode(plain(reply)); err != nil {
				return err
			}
		}
	}
}

// plainResult lacks CallToolResult's MarshalJSON, whose output the encoder would scan and copy again.
type plainResult mcp.CallToolResult

func plain(reply mcp.JSONRPCMessage) mcp.JSONRPCMessage {
	response, _ := reply.(mcp.JSONRPCResponse)
	r, ok := response.Result.(*mcp.CallToolResult)
	if !ok {
		return reply
	}
	response.Result = (*plainResult)(r)
	return response
}
