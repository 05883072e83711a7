package egress

import (
	"context"

	"paddock/internal/executor/call"
	"paddock/internal/pb"
)

// Check refuses a destination that no grant can allow.
func Check(settings *pb.Settings, to Destination) error { return newPolicy(settings).forbid(to) }

// Tunnel starts a proxy on the host's loopback for a program of Paddock's own. It reaches
// only to, which the operator has granted and so may be private, and ends with stop or ctx.
// proxyURL holds a credential, so it belongs in an environment and not on a command line.
func Tunnel(ctx context.Context, settings *pb.Settings, to Destination) (proxyURL string, stop func(), err error) {
	rules := newPolicy(settings)
	rules.public, rules.allow, rules.only = false, nil, to
	if err := rules.forbid(to); err != nil {
		return "", nil, err
	}
	listener, err := listenOnHost(ctx, 0)
	if err != nil {
		return "", nil, err
	}
	p := newProxy(thisMachine(), rules, false)
	p.start(ctx, listener)
	stop = func() {
		listener.Close()
		p.close()
	}
	context.AfterFunc(p.ctx, stop)
	return p.Begin(call.Grants{}).url(), stop, nil
}
