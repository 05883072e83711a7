package history

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/guard"
	"paddock/internal/executor/ident"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Origin is who makes a change.
type Origin struct {
	Tool, Caller, RequestID string
	// Fence, if set, is all that its commands can write.
	Fence *guard.Fence
	// Admit, if set, may refuse the paths that a file tool is about to change.
	Admit func(paths []string) error
	// Charge, if set, hears of the paths that were changed, or may have been.
	Charge func(paths []string)
}

func (o Origin) newChange() *pb.Change {
	return &pb.Change{Id: ident.New("ch"), Tool: o.Tool, Caller: o.Caller, RequestId: o.RequestID}
}

// charge leaves out directories.
func (o Origin) charge(entries []Entry) {
	if o.Charge != nil {
		o.Charge(pathsOf(slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !e.Before.isLeaf() && !e.After.isLeaf() })))
	}
}

func (s State) isLeaf() bool { return s.Kind == File || s.Kind == Link }

// Act is a command that may change the tree. All that changes while it is attached to its call counts as its work.
// A nil Act is one that cannot change anything.
type Act struct {
	Origin
	tracker *Tracker
	summary atomic.Pointer[pb.ChangeSummary]
	// job has its id and its title.
	job atomic.Pointer[[2]string]

	// The tracker's lock guards the rest.
	change    *pb.Change
	found     delta
	uncovered []string
	detached  bool
}

// Begin comes before a command starts. The first one in a workspace stores all its files. End must follow.
func (t *Tracker) Begin(ctx context.Context, origin Origin) (*Act, error) {
	t.config.Store.makeRoom()
	defer t.alone()()
	s, err := t.look(ctx)
	t.credit(s, nil)
	if t.saveIndex(s); err != nil {
		return nil, err
	}
	a := &Act{Origin: origin, tracker: t, change: origin.newChange(), found: delta{}}
	a.change.Started = timestamppb.Now()
	if err := t.config.Store.write(a.header(), true, nil); err != nil {
		return nil, err
	}
	t.acts = append(t.acts, a)
	return a, nil
}

// Describe names the command.
func (a *Act) Describe(jobID, title string) {
	if a != nil {
		a.job.Store(&[2]string{jobID, title})
	}
}

func (a *Act) header() *pb.Change {
	change := proto.CloneOf(a.change)
	if job := a.job.Load(); job != nil {
		change.JobId, change.Title = job[0], job[1]
	}
	return change
}

// Summary is of its latest change, or nil.
func (a *Act) Summary() *pb.ChangeSummary {
	if a == nil {
		return nil
	}
	return a.summary.Load()
}

func (a *Act) tell(summary *pb.ChangeSummary) {
	if summary.GetChangeId() != "" || len(summary.GetNotCovered()) > 0 && a.Summary() == nil {
		a.summary.Store(summary)
	}
}

// Detach closes the change of a command that outlives its call. What is seen later is unattributed.
func (a *Act) Detach() {
	if a == nil {
		return
	}
	defer a.tracker.alone()()
	if a.detached || !slices.Contains(a.tracker.acts, a) {
		return
	}
	a.conclude()
	// It stays open under another id, so that the next executor looks for its work after a crash.
	a.detached, a.change, a.found, a.uncovered = true, a.newChange(), delta{}, nil
	report(a.tracker.config.Store.write(a.header(), true, nil))
}

// End comes once the command can change nothing more.
func (a *Act) End() {
	if a == nil {
		return
	}
	defer a.tracker.alone()()
	a.conclude()
	a.tracker.acts = slices.DeleteFunc(a.tracker.acts, func(other *Act) bool { return other == a })
}

func (a *Act) conclude() {
	t := a.tracker
	s, err := t.look(context.Background())
	if err != nil {
		a.uncovered = append(a.uncovered, "all of it ("+fault.From(err).Message+")")
	}
	t.credit(s, a)
	a.tell(t.config.Store.finish(a.header(), a.found.entries(), a.uncovered))
	t.saveIndex(s)
}

// credit gives each thing that a look found to an act that could have done it, or else takes it for
// the operator's. ending is an act that is about to end or be detached, if any.
func (t *Tracker) credit(s *sweep, ending *Act) {
	if s == nil || len(t.acts) == 0 {
		return
	}
	// What no attached act could have done is under nil.
	shares := map[*Act][]Entry{}
	for _, e := range s.entries() {
		able := slices.DeleteFunc(slices.Clone(t.acts), func(a *Act) bool { return !a.could(e.Path) })
		if owner, shared := ownerAmong(able, ending); len(able) > 0 {
			if shares[owner] = append(shares[owner], e); shared {
				owner.change.Shared = true
			}
		}
	}
	missed, _ := ownerAmong(t.acts, ending)
	for _, a := range t.acts {
		if a == missed {
			a.uncovered = append(a.uncovered, a.own(s.uncovered)...)
		}
		for _, e := range shares[a] {
			a.found.add(e)
		}
		if len(shares[a]) > 0 && a != ending {
			report(t.config.Store.write(a.header(), true, &pb.JournalBody{Paths: encodeEntries(shares[a])}))
		}
		// Of two commands at once, either may have done it.
		for owner, entries := range shares {
			if a.detached == (owner == nil) {
				a.charge(slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !a.could(e.Path) }))
			}
		}
	}
	if missed != nil {
		s.uncovered = nil
	}
	if len(shares[nil])+len(s.uncovered) > 0 {
		t.unattributed(shares[nil], s.uncovered, ending)
	}
}

// ownerAmong is nil if no act is attached.
func ownerAmong(acts []*Act, ending *Act) (owner *Act, shared bool) {
	for _, a := range acts {
		if !a.detached {
			if shared = owner != nil; !shared || a == ending {
				owner = a
			}
		}
	}
	return owner, shared
}

func (a *Act) could(path string) bool { return a.Fence.Judge(path).Class == guard.Ordinary }

// own keeps those of a look's notes that start with a path which the act could have changed.
func (a *Act) own(notes []string) []string {
	return slices.DeleteFunc(slices.Clone(notes), func(note string) bool { return !a.could(strings.TrimSuffix(note[:strings.LastIndex(note, " (")], "/")) })
}

// unattributed records what only detached commands could have done.
func (t *Tracker) unattributed(entries []Entry, uncovered []string, ending *Act) {
	able := slices.DeleteFunc(slices.Clone(t.acts), func(a *Act) bool {
		return !a.detached || len(a.own(uncovered)) == 0 && !slices.ContainsFunc(entries, func(e Entry) bool { return a.could(e.Path) })
	})
	change := Origin{}.newChange()
	if len(able) == 1 {
		only := able[0].header()
		change.Caller, change.JobId, change.Title, uncovered = only.GetCaller(), only.GetJobId(), only.GetTitle(), able[0].own(uncovered)
	}
	change.Unattributed = true
	summary := t.config.Store.finish(change, entries, uncovered)
	for _, a := range able {
		// The summary may name what another could change, and this one cannot see.
		if len(able) == 1 || a == ending && a.Fence == nil {
			a.tell(summary)
		} else if a == ending {
			a.tell(&pb.ChangeSummary{ChangeId: summary.GetChangeId(), Unattributed: true})
		}
	}
}
