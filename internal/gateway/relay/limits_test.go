package relay

import (
	"net/netip"
	"testing"
)

func TestCensus(t *testing.T) {
	c := newCensus(2, 3)
	enter := func(address string, admitted bool) func() {
		t.Helper()
		leave := c.enter(netip.MustParseAddr(address))
		if (leave != nil) != admitted {
			t.Fatalf("%s: want admitted to be %v", address, admitted)
		}
		return leave
	}
	leave := enter("2001:db8::1", true)
	enter("2001:db8::2", true)
	enter("2001:db8::3", false)
	enter("192.0.2.1", true)
	enter("192.0.2.2", false)
	leave()
	leave()
	enter("192.0.2.2", true)
	enter("192.0.2.3", false)
}
