package egress

import (
	"context"
	"net"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

// IsLoopback reports whether a destination is this machine's loopback by its very name, with no lookup.
func (d Destination) IsLoopback() bool { return d.name == localhost || d.addr.IsLoopback() }

// servicePolicy keeps the deny list and drops the model APIs, since the operator has named this host.
func servicePolicy(settings *pb.Settings) *policy {
	deny, broken := parseEntries(settings.GetDenyHosts())
	return &policy{deny: deny, broken: broken}
}

// CheckService refuses a service's host that a workspace may never reach.
func CheckService(settings *pb.Settings, to Destination) error {
	return servicePolicy(settings).forbid(to)
}

// DialService connects the executor itself to a service that the operator has added, which may be on a private network.
func DialService(ctx context.Context, settings *pb.Settings, to Destination) (net.Conn, error) {
	rules := servicePolicy(settings)
	if err := rules.forbid(to); err != nil {
		return nil, err
	}
	return thisMachine().dialSifted(ctx, to, rules.forbidService)
}

func (p *policy) forbidService(r route) error {
	if class, _ := r.own.classify(r.addr); class.what == metadata {
		return fault.New(fault.Denied, "%s leads to %s, which no service may be", r.to, metadata)
	}
	return p.forbid(r.to.at(r.addr))
}
