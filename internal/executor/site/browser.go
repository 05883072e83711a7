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
	Bounds  *egress.Bounds
	// Leave must be called once. Closing the site waits for it.
	Leave func()
}

// Stay keeps the site open for a browser, under the terms with that id, if any. It must be used between Acquire and Release.
func (s *Site) Stay(termsID string) Tenancy {
	s.users.Add(1)
	stay := Tenancy{Context: s.ctx, Network: s.egress(), Leave: s.Release}
	if termsID != "" {
		terms, _ := s.soundTerms.Load(termsID)
		stay.Bounds = terms.(soundTerms).Bounds
	}
	return stay
}
