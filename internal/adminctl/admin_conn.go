package adminctl

import (
	"context"
	"errors"

	"google.golang.org/grpc"

	"paddock/internal/fault"
	"paddock/internal/local"
	"paddock/internal/socket"
)

// adminConn carries the admin service, and asks for the passphrase when the executor does.
type adminConn struct {
	*local.Redialer
	*cli
}

func (a adminConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	send := func(ctx context.Context) error { return a.Redialer.Invoke(ctx, method, request, reply, options...) }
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
