package egress

import (
	"context"
	"slices"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	// maxRefusals bounds the destinations that one job reports, and so the requests that it files.
	maxRefusals = 20
	// askAgain keeps a client that retries from asking the operator as often.
	askAgain = time.Minute
)

// refusal is what a job was last told about a destination.
type refusal struct {
	to  Destination
	why *fault.Error
	// asked is when the operator last was, if ever.
	asked time.Time
}

// Blocked lists the destinations that the job was refused.
func (s *Session) Blocked() (blocked []*pb.BlockedHost) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.refusals {
		host := &pb.BlockedHost{Host: r.to.String(), ApprovalId: r.why.ApprovalID, Reason: r.why.Line()}
		if s.held[r.to] {
			host.ApprovalId, host.Reason = "", "it was refused until the operator granted it"
		}
		blocked = append(blocked, host)
	}
	return blocked
}

// ForgetBlocked starts that list afresh.
func (s *Session) ForgetBlocked() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusals = nil
}

// refuse records a refusal that no approval lifts, and returns it.
func (s *Session) refuse(to Destination, why error) error {
	s.record(&refusal{to: to, why: fault.From(why)})
	return why
}

func (s *Session) record(r *refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.find(r.to); i >= 0 {
		s.refusals[i] = r
	} else if len(s.refusals) < maxRefusals {
		s.refusals = append(s.refusals, r)
	}
}

// find needs s.mu held.
func (s *Session) find(to Destination) int {
	return slices.IndexFunc(s.refusals, func(r *refusal) bool { return r.to == to })
}

func need(to Destination) call.Need {
	return call.Need{Kind: pb.GrantKind_GRANT_KIND_NETWORK, Values: []string{to.String()}}
}

// try reports whether the job holds a grant, and takes one if there is one.
func (s *Session) try(to Destination) bool {
	s.asking.Lock()
	defer s.asking.Unlock()
	return s.take(to)
}

// take is try with s.asking held.
func (s *Session) take(to Destination) bool {
	s.mu.Lock()
	held := s.held[to]
	s.mu.Unlock()
	if held || s.grants.Try == nil {
		return held
	}
	hold, _ := s.grants.Try(need(to)) // Asking meets the same error, and reports it.
	if hold != nil {
		s.keep(to, hold)
	}
	return hold != nil
}

// acquire takes a grant, or else asks the operator for one. why says what the settings lack.
func (s *Session) acquire(to Destination, why string) error {
	s.asking.Lock()
	defer s.asking.Unlock()
	if s.take(to) {
		return nil
	}
	denial := fault.New(fault.Denied, "%s is blocked: %s", to, why)
	s.mu.Lock()
	var last *refusal
	if i := s.find(to); i >= 0 {
		last = s.refusals[i]
	}
	full := len(s.refusals) == maxRefusals
	s.mu.Unlock()
	switch {
	case s.grants.Ask == nil:
		return denial
	case last == nil && full:
		return denial.WithHint("the operator was not asked, since this job has been refused %d destinations already", maxRefusals)
	case last != nil && time.Since(last.asked) < askAgain:
		return last.why
	}
	request := need(to)
	request.Summary = func(context.Context) ([]string, error) {
		if s.browsing != nil {
			return []string{"let the browser connect to " + to.String(), "refused because " + why, "a page could send there anything that the caller can read"}, nil
		}
		return []string{"let a job connect to " + to.String(), "refused because " + why, "the job could send there anything that it can read"}, nil
	}
	hold, err := s.grants.Ask(s.ctx, request)
	if err == nil {
		s.keep(to, hold)
		return nil
	}
	answer := fault.From(err)
	denial.Hint, denial.ApprovalID = answer.Line(), answer.ApprovalID
	if answer.ApprovalID != "" {
		denial = denial.WithHint("the operator can allow it with %s; then try again", fault.Command("adminctl", "approve", answer.ApprovalID))
	}
	s.record(&refusal{to: to, why: denial, asked: time.Now()})
	return denial
}

// keep holds a grant until it, or the job, ends.
func (s *Session) keep(to Destination, hold *call.Hold) {
	s.mu.Lock()
	s.held[to] = true
	s.mu.Unlock()
	go func() {
		defer hold.Release()
		select {
		case <-s.ctx.Done():
		case <-hold.Ended:
			s.mu.Lock()
			delete(s.held, to)
			s.mu.Unlock()
			s.record(&refusal{to: to, why: fault.New(fault.Denied, "the grant for %s was revoked or expired while the job used it", to)})
			s.sweep()
		}
	}()
}
