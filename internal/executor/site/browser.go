package site

import (
	"context"

	"paddock/internal/executor/egress"
)

type siteKey struct{}

// From returns the site that ctx is bound to. It panics if there is none.
func From(ctx context.Context) *Site { return ctx.Value(siteKey{}).(*Site) }

// Tenancy is a stay in a site that outlasts the call which began it.
type Tenancy struct {
	// Context ends when the site closes, with the reason as its cause.
	Context context.Context
	Network *egress.Network
	// Leave must be called once. Closing the site waits for it.
	Leave func()
}

// Stay keeps the site open for a browser. It must be used between Acquire and Release.
func (s *Site) Stay() Tenancy {
	s.users.Add(1)
	return Tenancy{Context: s.ctx, Network: s.egress(), Leave: s.Release}
}
