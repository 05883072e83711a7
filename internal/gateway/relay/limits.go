package relay

import (
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"paddock/internal/throttle"
)

// What may be open at once. An address's share of a device is well under the whole, so that one stranger cannot fill it.
const (
	connectionsOfAddress, connectionsOfAll = 1024, 30000
	streamsOfAddress, streamsOfDevice      = 64, 256
)

const (
	// helloTimeout is for naming a host, and again for the rest of a handshake with the relay itself.
	helloTimeout = 10 * time.Second
	// stallTimeout ends a visitor who does not read, or a stream that the computer does not.
	stallTimeout = time.Minute
)

// How often something may begin.
var (
	handshakesOfAddress = throttle.Rate{Burst: 200, Every: 50 * time.Millisecond}
	handshakesOfAll     = throttle.Rate{Burst: 10000, Every: 200 * time.Microsecond}
	visitsToDevice      = throttle.Rate{Burst: 400, Every: 10 * time.Millisecond}
	dialsOfDevice       = throttle.Rate{Burst: 10, Every: 5 * time.Second}
	wrongCodesOfAddress = throttle.Rate{Burst: 5, Every: time.Minute}
	wrongCodesOfAll     = throttle.Rate{Burst: 500, Every: 100 * time.Millisecond}
)

func limiter(r throttle.Rate) *rate.Limiter { return rate.NewLimiter(rate.Every(r.Every), r.Burst) }

// census counts what is open, for each address and in all.
type census struct {
	each, all int

	mu        sync.Mutex
	total     int
	byAddress map[netip.Prefix]int
}

func newCensus(each, all int) *census {
	return &census{each: each, all: all, byAddress: map[netip.Prefix]int{}}
}

// enter returns nil past a limit. leave may be called again.
func (c *census) enter(address netip.Addr) (leave func()) {
	key := throttle.Network(address)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.total >= c.all || c.byAddress[key] >= c.each {
		return nil
	}
	c.total++
	c.byAddress[key]++
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.total--
		if c.byAddress[key]--; c.byAddress[key] == 0 {
			delete(c.byAddress, key)
		}
	})
}
