// Package schedule keeps the commands that are to run later, and says when each is due. It runs
// nothing and decides nothing about authority: each run passes the pipeline as a call of its creator's.
//
// A run is crossed off durably before it starts, so a crash can lose one and never repeats one.
package schedule

import (
	"fmt"
	"maps"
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
	// MaxEach is for one caller in one workspace.
	MaxEach = 32
	maxAll  = 1000
	// lateness is how long after its time a run still starts.
	lateness = time.Minute
	// correction is the step back above which a cron is planned afresh, as in Vixie cron.
	correction = 3 * time.Hour
	// maxCounted bounds the work of counting a cron's missed runs.
	maxCounted = 10_000
)

// Book is safe for concurrent use. The records that it hands out never change.
type Book struct {
	store *store.Store

	mu        sync.Mutex
	schedules map[string]*pb.Schedule
}

// Open loads the schedules.
func Open(s *store.Store) (*Book, error) {
	b := &Book{store: s, schedules: map[string]*pb.Schedule{}}
	return b, store.Schedules.Each(s, "", func(id string, one *pb.Schedule) { b.schedules[id] = one })
}

// Add gives a planned schedule its id, and stores it.
func (b *Book) Add(s *pb.Schedule) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	own := 0
	for _, other := range b.schedules {
		if other.GetCaller() == s.GetCaller() && other.GetWorkspaceId() == s.GetWorkspaceId() {
			own++
		}
	}
	if own >= MaxEach || len(b.schedules) >= maxAll {
		return fault.New(fault.TooLarge, "there are too many schedules: %d for a caller in a workspace, or %d in all", MaxEach, maxAll).WithHint("remove one first")
	}
	s.Id = ident.New("s")
	if err := b.store.Write(store.Schedules.Put(s.GetId(), s)); err != nil {
		// The store will try the write again, so it must be followed by its undoing.
		b.store.Queue(store.Schedules.Delete(s.GetId()))
		return err
	}
	b.schedules[s.GetId()] = s
	return nil
}

// All lists them, oldest first.
func (b *Book) All() []*pb.Schedule {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.SortedFunc(maps.Values(b.schedules), func(a, b *pb.Schedule) int { return a.GetCreated().AsTime().Compare(b.GetCreated().AsTime()) })
}

func notFound(id string) error {
	return fault.New(fault.NotFound, "there is no schedule %q", tool.Clip(id, 40)).
		WithHint("give schedule_id; the action list, or `adminctl schedule list` for the operator, shows them")
}

// Remove ends a schedule that visible accepts. A run that has started goes on.
func (b *Book) Remove(id string, visible func(*pb.Schedule) bool) error {
	if b.RemoveAll(func(s *pb.Schedule) bool { return s.GetId() == id && visible(s) }) == 0 {
		return notFound(id)
	}
	return b.store.Flush()
}

// RemoveAll ends those that match, whether or not the disk takes that, and counts them.
func (b *Book) RemoveAll(match func(*pb.Schedule) bool) (removed int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, s := range b.schedules {
		if match(s) {
			removed++
			b.remove(id)
		}
	}
	return removed
}

func (b *Book) remove(id string) {
	delete(b.schedules, id)
	b.store.Queue(store.Schedules.Delete(id))
}

// change replaces a schedule's record. The lock is held.
func (b *Book) change(s *pb.Schedule, edit func(*pb.Schedule)) {
	s = proto.CloneOf(s)
	edit(s)
	b.schedules[s.GetId()] = s
	b.store.Queue(store.Schedules.Put(s.GetId(), s))
}

// PauseAll keeps every schedule from running until its own Resume.
func (b *Book) PauseAll() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.schedules {
		b.change(s, func(s *pb.Schedule) { s.Paused = true })
	}
}

// Resume lets a schedule run again, from its next time on. Whoever calls it has checked the passphrase.
func (b *Book) Resume(id string, now time.Time) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.schedules[id] == nil {
		return notFound(id)
	}
	b.change(b.schedules[id], func(s *pb.Schedule) {
		if following := next(s, now); s.GetPaused() && !following.IsZero() && s.GetNextRun().AsTime().Before(now) {
			s.NextRun = timestamppb.New(following)
		}
		s.Paused = false
	})
	return b.store.Flush()
}

// Due is a schedule whose time has come.
type Due struct {
	*pb.Schedule
	// Run says that it is to start now. Missed counts its runs whose time has passed, of which the first was at NextRun.
	Run    bool
	Missed uint64
}

// Shift follows a clock that was set back, to now. An interval keeps its length. A cron does not run
// again for the times that repeat, unless so many do that the clock must have been wrong.
func (b *Book) Shift(by time.Duration, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.schedules {
		if s.GetEvery() != nil {
			b.change(s, func(s *pb.Schedule) { s.NextRun = timestamppb.New(s.GetNextRun().AsTime().Add(by)) })
		} else if following := next(s, now); -by > correction && !following.IsZero() {
			b.change(s, func(s *pb.Schedule) { s.NextRun = timestamppb.New(following) })
		}
	}
}

// TakeDue crosses off and returns all that are due. After an error, none may run. One that runs
// once is given up as missed only when its time is before sure too, since the clock may be ahead.
func (b *Book) TakeDue(now, sure time.Time) (due []Due, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, s := range b.schedules {
		if s.GetPaused() || s.GetNextRun().AsTime().After(now) {
			continue
		}
		count, latest := occurrences(s, now)
		d := Due{Schedule: s, Run: now.Sub(latest) <= lateness, Missed: count}
		if d.Run {
			d.Missed--
		}
		following := next(s, now)
		if following.IsZero() && !d.Run && latest.After(sure) {
			continue
		}
		if due = append(due, d); following.IsZero() {
			b.remove(id)
		} else {
			b.change(s, func(s *pb.Schedule) { s.NextRun, s.Missed = timestamppb.New(following), s.GetMissed()+d.Missed })
		}
	}
	if len(due) > 0 {
		err = b.store.Flush()
	}
	return due, err
}

// occurrences counts a due schedule's times up to now.
func occurrences(s *pb.Schedule, now time.Time) (count uint64, latest time.Time) {
	latest = s.GetNextRun().AsTime()
	if interval := s.GetEvery().AsDuration(); interval > 0 {
		more := now.Sub(latest) / interval
		return uint64(more) + 1, latest.Add(more * interval)
	}
	for count = 1; count < maxCounted; count++ {
		following := next(s, latest)
		if following.IsZero() || following.After(now) {
			break
		}
		latest = following
	}
	return count, latest
}

// Started notes what came of a due run: a job, or else a problem.
func (b *Book) Started(id, jobID string, problem error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.schedules[id]; s != nil {
		b.change(s, func(s *pb.Schedule) {
			if problem == nil {
				s.LastJobId, s.Problem = jobID, ""
			} else {
				s.Missed, s.Problem = s.GetMissed()+1, fmt.Sprint("its last run did not start: ", tool.Clip(fault.From(problem).Line(), 400))
			}
		})
	}
}
