package seatbelt

import (
	"context"
	"net"
	"slices"

	"paddock/internal/sandbox"
)

// Proxy hands out the listener that claims the block, so no other program can take its port while commands may reach it.
func (b *box) Proxy(context.Context) (net.Listener, error) {
	err := b.widen(func(pol *policy) {
		if pol.proxy == 0 {
			pol.proxy, b.refusals = b.block.claim.Addr().(*net.TCPAddr).Port, b.followRefusals()
		}
	})
	if err != nil {
		return nil, err
	}
	return b.block.claim, nil
}

func (b *box) Listen(_ context.Context, port uint16) (net.Listener, error) {
	return nil, b.widen(func(pol *policy) {
		if port != 0 && !slices.Contains(pol.ports, int(port)) {
			pol.ports = append(slices.Clone(pol.ports), int(port))
		}
	})
}

func (b *box) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	if b.closing.Err() != nil {
		return nil, errClosed()
	}
	return sandbox.DialLoopback(ctx, new(net.Dialer), port)
}

// Owns reports whether commands may listen on a port, where Dial reaches every port of the host's loopback.
func (b *box) Owns(port uint16) bool {
	b.gate.RLock()
	defer b.gate.RUnlock()
	return slices.Contains(b.policy.ports, int(port))
}

// widen changes the policy of later commands.
func (b *box) widen(change func(*policy)) error {
	b.gate.Lock()
	defer b.gate.Unlock()
	if b.closing.Err() != nil {
		return errClosed()
	}
	change(&b.policy)
	return nil
}

func (*box) Listening(port uint16) bool { return sandbox.ListeningOnHost(port) }
