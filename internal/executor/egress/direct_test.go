package egress

import (
	"context"
	"net"
	"net/netip"
	"testing"
)

func TestTheExecutorsOwnDialMeetsTheSameChecks(t *testing.T) {
	for _, each := range []struct {
		list, resolvesTo string
		dialled          bool
	}{
		{"client.test", "8.8.8.8", true}, {"other.test", "8.8.8.8", false}, {"client.test:8443", "8.8.8.8", false},
		{"client.test", "127.0.0.1", false}, {"client.test", "10.0.0.1", false}, {"client.test", "169.254.169.254", false},
	} {
		// Nothing is looked up or dialled.
		dialled := false
		m := machine{
			lookUp: func(context.Context, string) ([]netip.Addr, error) {
				return []netip.Addr{netip.MustParseAddr(each.resolvesTo)}, nil
			},
			interfaces: func() (interfaces, error) { return nil, nil },
			dial: func(context.Context, netip.AddrPort) (net.Conn, error) {
				dialled = true
				return nil, nil
			},
		}
		if _, err := m.dialListed(t.Context(), []string{each.list}, "client.test:443"); dialled != each.dialled || dialled != (err == nil) {
			t.Errorf("%+v: dialled is %t, with %v", each, dialled, err)
		}
	}
}
