package egress

import (
	"context"
	"net"

	"paddock/internal/fault"
)

// Dial connects the executor itself to HOST:PORT, under the checks that a job with that host list would meet.
// No grant counts here.
func Dial(ctx context.Context, hosts []string, address string) (net.Conn, error) {
	return thisMachine().dialListed(ctx, hosts, address)
}

func (m machine) dialListed(ctx context.Context, hosts []string, address string) (net.Conn, error) {
	to, err := ParseDestination(address)
	if err != nil {
		return nil, err
	}
	allow, broken := parseEntries(hosts)
	rules := &policy{allow: allow, broken: broken}
	if !rules.allowsName(to) {
		return nil, fault.New(fault.Denied, "%s is not on the list of hosts", to)
	}
	return m.dialSifted(ctx, to, func(r route) error {
		needs, err := rules.judge(r)
		if len(needs) > 0 {
			return fault.New(fault.Denied, "%s is refused: %s", r.grant(), rules.unopened(r))
		}
		return err
	})
}
