package tunnel

import (
	"context"
	"math/rand/v2"
	"net"
	"time"

	"paddock/internal/fault"
)

const (
	firstRetry, lastRetry = 500 * time.Millisecond, 30 * time.Second
	// A revoked computer still asks now and then, in case the relay was only started with the wrong state.
	revokedRetry = 10 * time.Minute
	// A tunnel that lasted this long starts the delays afresh.
	steady = 10 * time.Second
)

// Keep dials until ctx ends, and gives each visitor to serve. It reports nil when the tunnel is up, and why when it is not.
func Keep(ctx context.Context, dial func(context.Context) (*Tunnel, error), serve func(net.Conn), report func(error)) {
	for failures := 0; ; failures++ {
		t, err := dial(ctx)
		if err == nil {
			report(nil)
			since := time.Now()
			if t.drain(serve); time.Since(since) > steady {
				failures = 0
			}
			err = fault.New(fault.Unavailable, "the tunnel to the relay was cut").WithHint("it is dialled again by itself, unless this computer's operator cut it")
		}
		if ctx.Err() != nil {
			return
		}
		report(err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay(failures, err)):
		}
	}
}

// drain outlasts Keep's context, so that calls can still be answered while the process ends.
func (t *Tunnel) drain(serve func(net.Conn)) {
	defer t.Close()
	for visitor, err := t.Accept(); err == nil; visitor, err = t.Accept() {
		serve(visitor)
	}
}

// delay is random, so that a relay's computers do not all return at once.
func delay(failures int, err error) time.Duration {
	most := min(firstRetry<<min(failures, 16), lastRetry)
	if fault.Is(err, fault.Denied) {
		most = revokedRetry
	}
	return most/4 + rand.N(most-most/4) //nolint:gosec // It is no secret.
}
