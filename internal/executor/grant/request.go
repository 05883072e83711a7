package grant

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/ident"
	"paddock/internal/executor/secret"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	requestTerm = time.Hour
	// denialTerm is how long the operator's no answers for itself.
	denialTerm = 10 * time.Minute
	// maxEachKind is for one caller in one workspace, so that a job's blocked hosts cannot crowd out a push.
	maxEachKind     = 16
	maxRequests     = 128
	maxSummaryBytes = 16 << 10
)

type request struct {
	record *pb.ApprovalRequest
	// settled is closed once the request waits no longer.
	settled chan struct{}
}

func newRequest(record *pb.ApprovalRequest) *request {
	r := &request{record: record, settled: make(chan struct{})}
	if record.GetDenied() {
		close(r.settled)
	}
	return r
}

func (r *request) expired(now time.Time) bool { return !now.Before(r.record.GetExpires().AsTime()) }

func (b *Book) dropRequest(s Subject) {
	r := b.requests[s]
	delete(b.requests, s)
	if !r.record.GetDenied() {
		close(r.settled)
	}
	b.store.Queue(store.Requests.Delete(r.record.GetId()))
}

// Asked is where a request stands.
type Asked struct {
	// Request is nil if a grant has come to cover the subject.
	Request *pb.ApprovalRequest
	// New is set for the one call that filed it.
	New bool
	// Settled is closed once it is approved, denied or gone.
	Settled <-chan struct{}
}

// Ask files a request for s, or joins the one that there is. summarise runs only
// for a new one, with no lock held.
func (b *Book) Ask(s Subject, workspaceName string, now time.Time, summarise func() ([]string, error)) (Asked, error) {
	b.mu.Lock()
	asked, answered, err := b.join(s, now)
	b.mu.Unlock()
	if answered {
		return asked, err
	}
	summary, err := summarise()
	if err != nil {
		return Asked{}, err
	}
	record := &pb.ApprovalRequest{
		Id: ident.New("a"), WorkspaceId: s.Workspace, Workspace: workspaceName, Caller: s.Caller, Kind: s.Kind, Params: s.params(),
		Summary: present(s, summary), Created: timestamppb.New(now), Expires: timestamppb.New(now.Add(requestTerm)), Asked: 1,
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if asked, answered, err := b.join(s, now); answered {
		return asked, err
	}
	b.requests[s] = newRequest(record)
	b.store.Queue(store.Requests.Put(record.GetId(), record))
	return Asked{Request: record, New: true, Settled: b.requests[s].settled}, nil
}

// join answers Ask, unless that takes a new request and there is room for one.
func (b *Book) join(s Subject, now time.Time) (asked Asked, answered bool, err error) {
	if b.find(s, now) != nil {
		return Asked{}, true, nil
	}
	if r := b.requests[s]; r != nil && r.expired(now) {
		b.dropRequest(s)
	} else if r != nil {
		r.record = proto.CloneOf(r.record)
		r.record.Asked++
		return Asked{Request: r.record, Settled: r.settled}, true, nil
	}
	var waiting, alike int
	for other, r := range b.requests {
		if !r.record.GetDenied() && !r.expired(now) {
			waiting++
			if other.Workspace == s.Workspace && other.Caller == s.Caller && other.Kind == s.Kind {
				alike++
			}
		}
	}
	if waiting >= maxRequests || alike >= maxEachKind {
		return Asked{}, true, fault.New(fault.RateLimited, "this needs approval, and too many requests wait for the operator already").
			WithHint("the operator can decide them with `adminctl watch`; the rest expire within an hour")
	}
	return Asked{}, false, nil
}

// present makes a summary safe to show, and says if that left anything out.
func present(s Subject, summary []string) (lines []string) {
	if len(summary) == 0 {
		return []string{s.String()}
	}
	room := maxSummaryBytes
	for i, line := range summary {
		line = tool.Escape(secret.Mask(line), "")
		if len(line) > room {
			return append(lines, tool.Clip(line, room),
				fmt.Sprintf("(too long to show: the rest of that line and %d more lines are left out)", len(summary)-i-1))
		}
		lines, room = append(lines, line), max(room-len(line)-1, 0)
	}
	return lines
}

// Requests lists those that wait for a decision, oldest first.
func (b *Book) Requests(now time.Time) (waiting []*pb.ApprovalRequest) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range b.requests {
		if !r.record.GetDenied() && !r.expired(now) {
			waiting = append(waiting, r.record)
		}
	}
	slices.SortFunc(waiting, byAge)
	return waiting
}

func (b *Book) waiting(id string, now time.Time) (Subject, *request, error) {
	for s, r := range b.requests {
		switch {
		case r.record.GetId() != id || r.expired(now):
		case r.record.GetDenied():
			return s, nil, fault.New(fault.Conflict, "the request %s was denied", id).WithHint("to allow it after all, run %s", s.Command())
		default:
			return s, r, nil
		}
	}
	return Subject{}, nil, fault.New(fault.NotFound, "no request %q is waiting", tool.Clip(id, 40)).
		WithHint("it may be decided or have expired; `adminctl requests` lists the others")
}

// Command is the one that grants s once.
func (s Subject) Command() string {
	return fault.Command(slices.Concat([]string{"adminctl", "grant", "add"}, s.Words(), []string{"--workspace", s.Workspace, "--uses", "1"})...)
}

// Approve turns a request into a grant for exactly its subject. A nil term is one use.
func (b *Book) Approve(id string, term *pb.Term, now time.Time) (*pb.Grant, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s, _, err := b.waiting(id, now)
	if err != nil {
		return nil, err
	}
	if term.GetDuration() == nil && term.GetUses() == 0 {
		term = &pb.Term{Uses: 1}
	}
	return b.add(s, term, now)
}

// Deny answers a request, and the same one for a while after, with no.
func (b *Book) Deny(id string, now time.Time) (*pb.ApprovalRequest, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, r, err := b.waiting(id, now)
	if err != nil {
		return nil, err
	}
	r.record = proto.CloneOf(r.record)
	r.record.Denied, r.record.Expires = true, timestamppb.New(now.Add(denialTerm))
	close(r.settled)
	b.store.Queue(store.Requests.Put(id, r.record))
	return r.record, nil
}
