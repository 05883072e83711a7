package call

import (
	"context"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Need is a grant that an act needs.
type Need struct {
	Kind pb.GrantKind
	// Values are those of the kind's parameters, in their order and canonical form.
	Values []string
	// Summary tells the operator what would happen, from what the executor itself
	// found. Its first line can stand alone. It is asked for only when a new request
	// is filed, and its lines are escaped afterwards.
	Summary func(context.Context) ([]string, error)
}

// Hold is one use of a grant.
type Hold struct {
	// Ended is closed if the grant is revoked or expires before Release. Whatever relies on it must then end.
	Ended <-chan struct{}
	// Release may be called more than once.
	Release func()
	// Refund gives back a use with which nothing was done. It must come before Release.
	Refund func()
}

// Grants are one caller's, in one workspace. They outlive the call, for its job's sake.
type Grants struct {
	// Require uses a grant. Without one it files a request and fails with
	// `approval_required`, or with `denied` if the operator has just said no. While the
	// call lasts, a retry that gave wait_ms waits here for the decision. A handler
	// must change nothing before it, and return its error as it is.
	Require func(context.Context, Need) (*Hold, error)
	// Ask is Require that never waits.
	Ask func(context.Context, Need) (*Hold, error)
	// Try uses a grant if there is one, and otherwise returns nil and files nothing.
	Try func(Need) (*Hold, error)
	// Has reports whether there is a grant of the kind, without using it.
	Has func(pb.GrantKind) bool
}

// Bind returns a context that ends with the hold. stop also releases the hold.
func (h *Hold) Bind(ctx context.Context) (bound context.Context, stop func()) {
	bound, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-h.Ended:
			cancel(ErrGrantEnded)
		case <-bound.Done():
		}
	}()
	return bound, func() {
		cancel(nil)
		h.Release()
	}
}

// ErrGrantEnded is the cause of a context that ended with its hold.
var ErrGrantEnded = fault.New(fault.Denied, "the grant was revoked or expired while it was in use").
	WithHint("call again to ask the operator for a new one")
