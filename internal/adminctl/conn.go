package adminctl

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"paddock/internal/fault"
	"paddock/internal/local"
	"paddock/internal/socket"
)

// An executor that is just exiting can still be reached for a moment, and runs nothing.
const (
	maxTries  = 5
	retryStep = 20 * time.Millisecond
)

// adminConn carries the admin service. It starts the executor on first use, and
// asks for the passphrase when the executor does.
type adminConn struct {
	// The service has no streams, so the rest of the interface is never called.
	grpc.ClientConnInterface
	*cli
}

func (a adminConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	send := func(ctx context.Context) (err error) {
		for try := range maxTries {
			time.Sleep(time.Duration(try) * retryStep)
			if a.conn == nil {
				if a.conn, err = a.executor.Dial(ctx, a.executor.State.AdminSocket()); err != nil {
					return err
				}
			}
			if err = a.conn.Invoke(ctx, method, request, reply, options...); !errors.Is(err, local.ErrUnsent) && !local.Leaving(err) {
				return err
			}
			a.conn.Close()
			a.conn = nil
		}
		return err
	}
	err := send(ctx)
	if err == nil || !fault.From(err).NeedsPassphrase {
		return err
	}
	if a.given == "" {
		passphrase, askErr := a.passphrase(ctx, a.passphraseFile, "Passphrase: ")
		if errors.Is(askErr, errNoTerminal) {
			return fault.From(err).WithHint("run this on a terminal, or add --passphrase-file FILE")
		} else if askErr != nil {
			return askErr
		}
		a.given = passphrase
	}
	return send(socket.WithPassphrase(ctx, a.given))
}
