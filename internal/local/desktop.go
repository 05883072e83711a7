package local

import (
	"context"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/socket"
	"paddock/internal/tool"
)

// desktopPatience is above the time that the executor gives a desktop call, so only a hung desktopd meets it.
const desktopPatience = tool.MaxWait + 12*time.Second

func (e Executor) connectDesktop() (net.Conn, error) { return socket.Connect(e.State.DesktopSocket()) }

// route sends a desktop call to desktopd, and any other to the executor. With no desktopd
// the executor gets that too, so that it is refused and recorded like the rest.
func route(
	ctx context.Context, t *tool.Tool, executor grpc.ClientConnInterface, desktop func() (net.Conn, error), token string, request proto.Message,
) tool.Answer {
	if t.GetScope() != pb.Scope_SCOPE_DESKTOP || desktop == nil {
		return t.Invoke(ctx, executor, token, request)
	}
	// A connection costs far less than any desktop call, so none is kept.
	plain, err := desktop()
	if err != nil {
		return t.Invoke(ctx, executor, token, request)
	}
	conn, err := Over(plain)
	if err != nil {
		return tool.Failed(err)
	}
	defer conn.Close()
	limited, cancel := context.WithTimeout(ctx, desktopPatience)
	defer cancel()
	answer := t.Invoke(limited, conn, token, request)
	switch {
	case answer.Err == nil || ctx.Err() != nil || !Lost(answer.Err) && limited.Err() == nil:
		return answer
	case t.Mutates() && !errors.Is(answer.Err, ErrUnsent):
		return tool.Failed(fault.New(fault.OutcomeUnknown, "desktopd exited or hung during the call, which may have taken effect in part").
			WithHint("observe the app before repeating it"))
	}
	return tool.Failed(fault.New(fault.Unavailable, "desktopd did not answer").WithHint("try again, or run `adminctl doctor`"))
}
