package executor

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/executor/grant"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/prompt"
)

const (
	accessObserve = "observe"
	accessControl = "control"
	accessRead    = "read"
	accessWrite   = "write"
)

// desktopGrants are those that one desktop call has used.
type desktopGrants struct {
	*executor
	call *call.Call
	// stop ends the call.
	stop  context.CancelCauseFunc
	holds []*call.Hold
	// acted is set once desktopd has been let to change something.
	acted bool
}

func (g *desktopGrants) answer(ctx context.Context, q *pb.DesktopQuestion) *pb.DesktopAnswer {
	answer := &pb.DesktopAnswer{}
	err := g.stillAllowed(ctx)
	switch {
	case err != nil:
	case q.GetNeed() != pb.DesktopAccess_DESKTOP_ACCESS_UNSPECIFIED:
		// The wait for an approval can outlast any of that.
		if err = g.require(ctx, q); err == nil {
			err = g.stillAllowed(ctx)
		}
	case len(q.GetSort()) > 0:
		for _, app := range q.GetSort() {
			answer.Standings = append(answer.Standings, g.standing(app))
		}
	default:
		g.acted = true
	}
	if err != nil {
		answer.Refusal = fault.From(err).Proto()
	}
	return answer
}

// stillAllowed looks at each source itself, since what cancels the call lags behind them.
func (g *desktopGrants) stillAllowed(ctx context.Context) error {
	if err := cmp.Or(g.checkLatch(), context.Cause(ctx)); err != nil {
		return err
	}
	for _, hold := range g.holds {
		select {
		case <-hold.Ended:
			return call.ErrGrantEnded
		default:
		}
	}
	if g.call.Contract != "" {
		meter, err := g.contracts.Meter(g.call.Caller, g.call.Contract)
		if err == nil {
			err = meter.Overdue(time.Now())
		}
		if err != nil {
			return err
		}
	}
	if prompt.Showing(g.state) {
		return errPrompting
	}
	return nil
}

func (g *desktopGrants) covers(app, access string) bool {
	subject, err := grant.NewSubject(g.call.Workspace.GetId(), g.call.Caller, pb.GrantKind_GRANT_KIND_DESKTOP, []string{app, access})
	return err == nil && g.grants.Covers(subject, time.Now())
}

func (g *desktopGrants) standing(name string) pb.AppStanding {
	switch app, err := grantableApp(name); {
	case err != nil:
		return pb.AppStanding_APP_STANDING_UNSPECIFIED
	case g.covers(app, accessControl):
		return pb.AppStanding_APP_STANDING_CONTROL
	case g.covers(app, accessObserve):
		return pb.AppStanding_APP_STANDING_OBSERVE
	}
	return pb.AppStanding_APP_STANDING_NO_GRANT
}

func (g *desktopGrants) require(ctx context.Context, q *pb.DesktopQuestion) error {
	need, err := g.need(q)
	if err != nil {
		return err
	}
	use := g.call.Grants.Require
	if g.acted {
		// Require would wait with keys held, and its refusal would let the call's key run the earlier steps again.
		use = g.call.Grants.Ask
	}
	hold, err := use(ctx, need)
	if err != nil {
		// Otherwise each retry of a call that needs two would spend one while it asked for the other.
		for _, earlier := range g.holds {
			if !g.acted {
				earlier.Refund()
			}
		}
		return err
	}
	g.holds = append(g.holds, hold)
	go func() {
		select {
		case <-hold.Ended:
			g.stop(call.ErrGrantEnded)
		case <-ctx.Done():
		}
	}()
	return nil
}

func (g *desktopGrants) need(q *pb.DesktopQuestion) (call.Need, error) {
	need := func(kind pb.GrantKind, values []string, summary ...string) (call.Need, error) {
		return call.Need{Kind: kind, Values: values, Summary: func(context.Context) ([]string, error) { return summary, nil }}, nil
	}
	switch q.GetNeed() {
	case pb.DesktopAccess_DESKTOP_ACCESS_SCREEN:
		return need(pb.GrantKind_GRANT_KIND_DESKTOP_SCREEN, nil, "take screenshots of the whole screen",
			"That shows every app, granted or not, except password managers, system settings and authentication dialogs.")
	case pb.DesktopAccess_DESKTOP_ACCESS_CLIPBOARD_READ:
		return need(pb.GrantKind_GRANT_KIND_DESKTOP_CLIPBOARD, []string{accessRead}, "read or paste the clipboard",
			"It holds whatever you last copied, in any app.")
	case pb.DesktopAccess_DESKTOP_ACCESS_CLIPBOARD_WRITE:
		return need(pb.GrantKind_GRANT_KIND_DESKTOP_CLIPBOARD, []string{accessWrite}, "replace the clipboard",
			"What you paste next may then be the client's text.")
	case pb.DesktopAccess_DESKTOP_ACCESS_OBSERVE, pb.DesktopAccess_DESKTOP_ACCESS_CONTROL:
		app, err := grantableApp(q.GetApp())
		if err != nil {
			return call.Need{}, err
		}
		if what := classOf(hostApps, app); what != "" && g.call.Contract != "" && q.GetNeed() == pb.DesktopAccess_DESKTOP_ACCESS_CONTROL {
			return call.Need{}, fault.New(fault.Denied, "the contract could not bind %s, which is %s", app, what).
				WithHint("it can only be observed; the operator can connect without a contract")
		}
		access := accessControl
		// Control includes observing, but a grant for just that is spent first.
		if q.GetNeed() == pb.DesktopAccess_DESKTOP_ACCESS_OBSERVE && (g.covers(app, accessObserve) || !g.covers(app, accessControl)) {
			access = accessObserve
		}
		return need(pb.GrantKind_GRANT_KIND_DESKTOP, []string{app, access}, describeAppAccess(app, access)...)
	}
	return call.Need{}, fault.New(fault.Denied, "desktopd asked for access that this executor does not know").WithHint("run `adminctl stop`")
}

func (g *desktopGrants) release() {
	for _, hold := range g.holds {
		hold.Release()
	}
}

// canonicaliseDesktop is canonicalise for the kinds whose last value is an access.
func canonicaliseDesktop(kind pb.GrantKind, values []string) (err error) {
	accesses := []string{accessRead, accessWrite}
	if kind == pb.GrantKind_GRANT_KIND_DESKTOP {
		accesses = []string{accessObserve, accessControl}
		if values[0], err = grantableApp(values[0]); err != nil {
			return err
		}
	}
	last := len(values) - 1
	if values[last] = strings.ToLower(values[last]); !slices.Contains(accesses, values[last]) {
		return fault.New(fault.InvalidArgument, "there is no access %q", values[last]).WithHint("it is %s", strings.Join(accesses, " or "))
	}
	return nil
}

// desktopWarning is what a request would have told the operator, for a grant that is full host access.
func desktopWarning(kind pb.GrantKind, values []string) string {
	if kind != pb.GrantKind_GRANT_KIND_DESKTOP || values[1] != accessControl || classOf(hostApps, values[0]) == "" {
		return ""
	}
	return "This lets a client " + strings.Join(describeAppAccess(values[0], values[1]), ". ")
}
