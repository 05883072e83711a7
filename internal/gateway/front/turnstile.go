package front

import (
	"context"
	"net/netip"
	"time"

	"google.golang.org/grpc"

	"paddock/internal/fault"
	"paddock/internal/local"
	"paddock/internal/pb"
	"paddock/internal/throttle"
)

// verdictWait leaves time to start an executor, and keeps a hung one from using up the connections.
const verdictWait = local.Patience + 5*time.Second

type addressKey struct{}

// turnstile limits what strangers can make the executor do. Connected clients may share a
// stranger's address, and cannot be told from one before the executor has seen their token.
// So past the limit, requests with a token still go through, but one at a time.
type turnstile struct {
	grpc.ClientConnInterface
	strangers *throttle.Throttle
	narrow    chan struct{}
}

func newTurnstile(executor grpc.ClientConnInterface) turnstile {
	return turnstile{
		ClientConnInterface: executor, narrow: make(chan struct{}, 1),
		strangers: throttle.New(throttle.Rate{Burst: 200, Every: 20 * time.Millisecond}, throttle.Rate{Burst: 1000, Every: 5 * time.Millisecond}),
	}
}

func (t turnstile) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, verdictWait)
	defer cancel()
	address := ctx.Value(addressKey{}).(netip.Addr)
	switch request.(type) {
	case *pb.AuthenticateRequest, *pb.ExchangeCodeRequest, *pb.RefreshRequest, *pb.RevokeTokenRequest:
	default:
		if !t.strangers.Take(address, time.Now()) {
			return fault.New(fault.RateLimited, "there are too many requests").WithHint("wait a moment, then try again")
		}
		return t.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
	}
	if t.strangers.Exhausted(address, time.Now()) {
		select {
		case t.narrow <- struct{}{}:
			defer func() { <-t.narrow }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := t.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
	// Revocation succeeds whatever the token.
	if _, revokes := request.(*pb.RevokeTokenRequest); err != nil || revokes {
		t.strangers.Take(address, time.Now())
	}
	return err
}
