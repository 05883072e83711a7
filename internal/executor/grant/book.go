// Package grant keeps what the operator has allowed beyond a workspace's
// settings, and the requests for more.
//
// A grant counts only once it is durable, and so does a use of one. Taking a grant
// away counts at once, whether or not the disk takes it. Whoever calls Add or
// Approve has checked the passphrase.
package grant

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/ident"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	defaultTerm = 24 * time.Hour
	longestTerm = 366 * 24 * time.Hour
	maxGrants   = 10_000
)

// Book holds the grants and the requests. It is safe for concurrent use, and the
// records that it hands out never change.
type Book struct {
	store *store.Store

	mu        sync.Mutex
	grants    map[string]*entry
	bySubject map[Subject][]*entry
	requests  map[Subject]*request
}

// entry is a grant that has a use left, or that something running relies on.
type entry struct {
	grant   *pb.Grant
	expires time.Time
	holds   int
	ended   chan struct{}
}

func (e *entry) spent() bool { return e.grant.UsesLeft != nil && e.grant.GetUsesLeft() == 0 }

// Open loads the book.
func Open(s *store.Store) (*Book, error) {
	b := &Book{store: s, grants: map[string]*entry{}, bySubject: map[Subject][]*entry{}, requests: map[Subject]*request{}}
	return b, errors.Join(
		store.Grants.Each(s, "", func(_ string, g *pb.Grant) { b.insert(g) }),
		store.Requests.Each(s, "", func(_ string, r *pb.ApprovalRequest) { b.requests[subjectOf(r)] = newRequest(r) }),
	)
}

func (b *Book) insert(g *pb.Grant) {
	e := &entry{grant: g, expires: g.GetExpires().AsTime(), ended: make(chan struct{})}
	b.grants[g.GetId()] = e
	b.bySubject[subjectOf(g)] = append(b.bySubject[subjectOf(g)], e)
}

// end removes a grant, and tells whatever relies on it.
func (b *Book) end(e *entry) store.Ticket {
	delete(b.grants, e.grant.GetId())
	s := subjectOf(e.grant)
	if b.bySubject[s] = slices.DeleteFunc(b.bySubject[s], func(other *entry) bool { return other == e }); len(b.bySubject[s]) == 0 {
		delete(b.bySubject, s)
	}
	close(e.ended)
	return b.store.Queue(store.Grants.Delete(e.grant.GetId()))
}

// Add makes a grant. It answers any request that the grant covers.
func (b *Book) Add(s Subject, term *pb.Term, now time.Time) (*pb.Grant, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.add(s, term, now)
}

func (b *Book) add(s Subject, term *pb.Term, now time.Time) (*pb.Grant, error) {
	lasts := defaultTerm
	if term.GetDuration() != nil {
		lasts = term.GetDuration().AsDuration()
	}
	if lasts <= 0 || lasts > longestTerm {
		return nil, fault.New(fault.InvalidArgument, "a grant cannot last %s", lasts).WithHint("give a time of up to a year, such as 30m or 8h")
	}
	if len(b.grants) >= maxGrants {
		return nil, fault.New(fault.TooLarge, "there are %d grants already", maxGrants).WithHint("revoke some; `adminctl grant list` shows them")
	}
	g := &pb.Grant{
		Id: ident.New("g"), WorkspaceId: s.Workspace, Caller: s.Caller, Kind: s.Kind, Params: s.params(),
		Created: timestamppb.New(now), Expires: timestamppb.New(now.Add(lasts)),
	}
	if term.GetUses() > 0 {
		g.UsesLeft = new(term.GetUses())
	}
	if err := b.store.Write(store.Grants.Put(g.GetId(), g)); err != nil {
		// The store will try the write again, so it must be followed by its undoing.
		b.store.Queue(store.Grants.Delete(g.GetId()))
		return nil, err
	}
	b.insert(g)
	for asked := range b.requests {
		if asked == s || asked.forAnyone() == s {
			b.dropRequest(asked)
		}
	}
	return g, nil
}

func (s Subject) forAnyone() Subject {
	s.Caller = ""
	return s
}

// find returns a grant that covers s now, the caller's own first.
func (b *Book) find(s Subject, now time.Time) *entry {
	for _, subject := range [...]Subject{s, s.forAnyone()} {
		for _, e := range b.bySubject[subject] {
			if !e.spent() && now.Before(e.expires) {
				return e
			}
		}
	}
	return nil
}

// Covers reports whether a grant covers s, without using it.
func (b *Book) Covers(s Subject, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.find(s, now) != nil
}

// Use is one use of a grant.
type Use struct {
	// Ended is closed if the grant is revoked or expires before Release.
	Ended <-chan struct{}
	// Release may be called more than once.
	Release func()
	// Refund gives back a use with which nothing was done. It must come before Release.
	Refund func()
}

// Recorder queues the record of a use in one transaction with the changes.
type Recorder func(*pb.Grant, ...store.Change) store.Ticket

// Use spends one use of a grant that covers s, or returns nil if there is none.
func (b *Book) Use(s Subject, now time.Time, record Recorder) (*Use, error) {
	b.mu.Lock()
	e := b.find(s, now)
	if e == nil {
		b.mu.Unlock()
		return nil, nil
	}
	var changes []store.Change
	if e.grant.UsesLeft != nil {
		e.grant = proto.CloneOf(e.grant)
		*e.grant.UsesLeft--
		if changes = append(changes, store.Grants.Put(e.grant.GetId(), e.grant)); e.spent() {
			changes[0] = store.Grants.Delete(e.grant.GetId())
		}
	}
	e.holds++
	ticket := record(e.grant, changes...)
	b.mu.Unlock()

	use := &Use{Ended: e.ended, Release: sync.OnceFunc(func() { b.release(e) }), Refund: sync.OnceFunc(func() { b.refund(e) })}
	if err := b.store.Wait(ticket); err != nil {
		use.Release()
		return nil, err
	}
	return use, nil
}

func (b *Book) refund(e *entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e.grant.UsesLeft != nil && b.grants[e.grant.GetId()] == e {
		e.grant = proto.CloneOf(e.grant)
		*e.grant.UsesLeft++
		b.store.Queue(store.Grants.Put(e.grant.GetId(), e.grant))
	}
}

func (b *Book) release(e *entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e.holds--; e.holds == 0 && e.spent() && b.grants[e.grant.GetId()] == e {
		b.end(e)
	}
}

// Revoke ends a grant.
func (b *Book) Revoke(id string) (*pb.Grant, error) {
	b.mu.Lock()
	e := b.grants[id]
	if e == nil {
		b.mu.Unlock()
		return nil, fault.New(fault.NotFound, "there is no grant %q", tool.Clip(id, 40)).
			WithHint("it may be used up or have expired; `adminctl grant list` shows the others")
	}
	revoked, ticket := e.grant, b.end(e)
	b.mu.Unlock()
	return revoked, b.store.Wait(ticket)
}

// Sweep ends the grants and requests whose time is over, and those that keep turns down.
func (b *Book) Sweep(now time.Time, keep func(workspaceID, caller string) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.grants {
		if !now.Before(e.expires) || !keep(e.grant.GetWorkspaceId(), e.grant.GetCaller()) {
			b.end(e)
		}
	}
	for s, r := range b.requests {
		if r.expired(now) || !keep(s.Workspace, s.Caller) {
			b.dropRequest(s)
		}
	}
}

// Grants lists the grants, oldest first.
func (b *Book) Grants() (grants []*pb.Grant) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.grants {
		grants = append(grants, e.grant)
	}
	slices.SortFunc(grants, byAge)
	return grants
}

// Held lists the grants that a caller can use in a workspace.
func (b *Book) Held(workspaceID, caller string) []*pb.Grant {
	return slices.DeleteFunc(b.Grants(), func(g *pb.Grant) bool {
		return g.GetWorkspaceId() != workspaceID || cmp.Or(g.GetCaller(), caller) != caller || g.UsesLeft != nil && g.GetUsesLeft() == 0
	})
}

// Has reports whether Held would list a grant of the kind.
func (b *Book) Has(workspaceID, caller string, kind pb.GrantKind, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for s := range b.bySubject {
		if s.Kind == kind && s.Workspace == workspaceID && cmp.Or(s.Caller, caller) == caller && b.find(s, now) != nil {
			return true
		}
	}
	return false
}

func byAge[T interface {
	GetId() string
	GetCreated() *timestamppb.Timestamp
}](a, b T) int {
	return cmp.Or(a.GetCreated().AsTime().Compare(b.GetCreated().AsTime()), cmp.Compare(a.GetId(), b.GetId()))
}

// Withdraw ends every grant and request for one thing, in any workspace and for any caller.
func (b *Book) Withdraw(kind pb.GrantKind, values ...string) {
	about := func(s Subject) bool { return s.Kind == kind && slices.Equal(s.values[:len(values)], values) }
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.grants {
		if about(subjectOf(e.grant)) {
			b.end(e)
		}
	}
	for s := range b.requests {
		if about(s) {
			b.dropRequest(s)
		}
	}
}

// Shift moves the end of every grant and request by as much as the clock was set back.
func (b *Book) Shift(by time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, e := range b.grants {
		e.expires, e.grant = e.expires.Add(by), proto.CloneOf(e.grant)
		if e.grant.Expires = timestamppb.New(e.expires); !e.spent() {
			b.store.Queue(store.Grants.Put(id, e.grant))
		}
	}
	for _, r := range b.requests {
		r.record = proto.CloneOf(r.record)
		r.record.Expires = timestamppb.New(r.record.GetExpires().AsTime().Add(by))
		b.store.Queue(store.Requests.Put(r.record.GetId(), r.record))
	}
}
