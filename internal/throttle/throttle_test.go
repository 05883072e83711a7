package throttle

import (
	"net/netip"
	"testing"
	"time"
)

func TestOneAddressCannotSpendTheOthersAllowance(t *testing.T) {
	now, limit := time.Now(), New(Rate{2, time.Minute}, Rate{5, time.Minute})
	taken := func(addresses ...string) (n int) {
		for range 10 {
			for _, text := range addresses {
				address := netip.MustParseAddr(text)
				exhausted := limit.Exhausted(address, now)
				if limit.Take(address, now) == exhausted {
					t.Errorf("%s: Exhausted said %t", text, exhausted)
				} else if !exhausted {
					n++
				}
			}
		}
		return n
	}
	got := [...]int{taken("192.0.2.1", "::ffff:192.0.2.1"), taken("2001:db8::1", "2001:db8::2"), taken("192.0.2.2"), taken("192.0.2.3")}
	if got != [...]int{2, 2, 1, 0} {
		t.Errorf("got %v", got)
	}
	if now = now.Add(time.Minute); taken("192.0.2.1") != 1 {
		t.Error("a minute did not give one back")
	}
	if limit.Reset(); taken("192.0.2.1") != 2 {
		t.Error("a reset did not give all back")
	}
}

func TestManyAddressesTakeBoundedMemory(t *testing.T) {
	now, limit := time.Now(), New(Rate{1, time.Minute}, Rate{1 << 20, time.Second})
	address, taken := netip.MustParseAddr("198.18.0.0"), 0
	for range 3 * maxAddresses {
		if address = address.Next(); limit.Take(address, now) {
			taken++
		}
	}
	if taken != maxAddresses+1 || len(limit.byAddress) != taken || !limit.Exhausted(address.Next(), now) {
		t.Errorf("%d were let through, and %d are kept", taken, len(limit.byAddress))
	}
	if !limit.Take(address, now.Add(time.Minute)) || len(limit.byAddress) != 1 {
		t.Errorf("%d are kept after their time", len(limit.byAddress))
	}
}
