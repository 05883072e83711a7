// Package throttle limits how often strangers may do something, each address
// by itself and all of them together, in bounded memory.
package throttle

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// maxAddresses is how many are told apart. Past it, the rest share one allowance.
const maxAddresses = 4096

// Rate is an allowance of Burst, which gains one every Every.
type Rate struct {
	Burst int
	Every time.Duration
}

func (r Rate) limiter() *rate.Limiter { return rate.NewLimiter(rate.Every(r.Every), r.Burst) }

// Throttle is safe for concurrent use.
type Throttle struct {
	each, all Rate

	mu        sync.Mutex
	overall   *rate.Limiter
	byAddress map[netip.Prefix]*rate.Limiter
	pruned    time.Time
}

// New gives each address one allowance, and all of them together another.
func New(each, all Rate) *Throttle {
	t := &Throttle{each: each, all: all}
	t.Reset()
	return t
}

// Reset forgets all that was spent.
func (t *Throttle) Reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.overall, t.byAddress = t.all.limiter(), map[netip.Prefix]*rate.Limiter{}
}

// Exhausted reports whether Take would refuse.
func (t *Throttle) Exhausted(address netip.Addr, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := t.byAddress[Network(address)]
	if own == nil && len(t.byAddress) >= maxAddresses {
		own = t.byAddress[netip.Prefix{}]
	}
	return t.overall.TokensAt(now) < 1 || own != nil && own.TokensAt(now) < 1
}

// Take spends one, if there is one. An address that is over its own limit spends none of the overall allowance.
func (t *Throttle) Take(address netip.Addr, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.overall.TokensAt(now) >= 1 && t.of(Network(address), now).AllowN(now, 1) && t.overall.AllowN(now, 1)
}

func (t *Throttle) of(key netip.Prefix, now time.Time) *rate.Limiter {
	if t.byAddress[key] == nil && len(t.byAddress) >= maxAddresses {
		if now.Sub(t.pruned).Abs() > time.Second {
			t.pruned = now
			maps.DeleteFunc(t.byAddress, func(_ netip.Prefix, l *rate.Limiter) bool { return l.TokensAt(now) >= float64(l.Burst()) })
		}
		if len(t.byAddress) >= maxAddresses {
			key = netip.Prefix{}
		}
	}
	if t.byAddress[key] == nil {
		t.byAddress[key] = t.each.limiter()
	}
	return t.byAddress[key]
}

// Network is what one stranger holds: an IPv4 address, or an IPv6 /64.
func Network(address netip.Addr) netip.Prefix {
	address = address.Unmap()
	prefix, _ := address.Prefix(min(address.BitLen(), 64)) // The length fits.
	return prefix
}
