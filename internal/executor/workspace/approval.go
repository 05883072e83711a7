package workspace

import (
	"context"
	"slices"

	"paddock/internal/executor/guard"
	"paddock/internal/executor/nofollow"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Approval lets a call of a file tool be held by an ask rule, and then pass it.
// Without one in its context, whatever needs asking is denied.
type Approval struct {
	guard.Asker
	// Paths is nil at first, and then what the operator approved: a Held's.
	Paths []string
	// Held is set when the call fails with `approval_required`, having changed nothing.
	Held *Held
}

type approvalKey struct{}

// WithApproval attaches an Approval to a context. Nil takes it off.
func WithApproval(ctx context.Context, approval *Approval) context.Context {
	return context.WithValue(ctx, approvalKey{}, approval)
}

// Held is why a call needs the operator's approval.
type Held struct {
	Rule *pb.Rule
	// Path is the one that the rule covers. Paths are where the call's own paths lead, in their order.
	Path  string
	Paths []string
}

// mayRead holds back a read that a rule asks about.
func (s *scope) mayRead(rel string, st status) error { return s.ask(false, rel, st) }

// mayWrite is mayRead for a write, a creation or a removal.
func (s *scope) mayWrite(rel string, st status) error { return s.ask(true, rel, st) }

func (s *scope) ask(write bool, rel string, st status) error {
	var who guard.Asker
	if s.approval != nil {
		who = s.approval.Asker
	}
	var id nofollow.ID
	if st.isFile() && st.links > 1 {
		id = st.id
	}
	switch verdict := s.whole.Asks(who, write, rel, id); {
	case verdict.Class == guard.Ordinary:
		return nil
	case s.approval == nil, verdict.Source != guard.Asked:
		return refusal(rel, verdict)
	case s.approval.Paths == nil:
		s.approval.Held = &Held{Rule: verdict.Rule, Path: rel, Paths: s.named}
		return fault.New(fault.ApprovalRequired, "%s needs the operator's approval", rel)
	case !slices.Equal(s.approval.Paths, s.named):
		return changed(rel)
	}
	return nil
}

// asksAbout reports whether a rule on paths holds back a read or a write by anyone, jobs included.
func (s *scope) asksAbout(write bool, rel string) bool {
	return s.whole.Asks(guard.Asker{}, write, rel, nofollow.ID{}).Class != guard.Ordinary
}

// viewBeneath is the view for reading a tree whose top may be read. What an ask
// rule covers stays hidden in it, unless the call named such a path itself.
func (s *scope) viewBeneath(top string) *guard.View {
	if s.asksAbout(false, top) {
		return s.view
	}
	return s.whole
}

// mayRemove asks about all that would go with a place.
func (c *claim) mayRemove(p *place) error {
	if err := c.mayWrite(p.rel, p.status); err != nil || !c.whole.HasRules() || !p.status.isDir() {
		return err
	}
	return walkTree(c.ctx, p.node(), func(n node) error { return c.mayWrite(n.rel, n.status) })
}

// expect keeps a path that this call makes from being quarantined as a job's.
func (s *scope) expect(rel string) {
	if s.expectation != nil && s.asksAbout(true, rel) {
		s.expectation.Add(rel)
	}
}
