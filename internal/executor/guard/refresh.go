package guard

import (
	"errors"
	"io/fs"
	"time"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/nofollow"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// pace is the guard's timing.
type pace struct {
	// scan does without events, as macOS must.
	scan bool
	// poll is the least time between looks while a job is live; retry, while a verdict is pending.
	poll, retry time.Duration
	// grace is how long the operator's editor or git may take over one change.
	grace time.Duration
	// idle is how long after the last job the saved state stops saying that jobs may run.
	idle time.Duration
	// doze is the least time between looks at events while no job is live.
	doze time.Duration
}

var usualPace = pace{
	poll: 200 * time.Millisecond, retry: 10 * time.Millisecond, grace: 5 * time.Second, idle: 5 * time.Second, doze: 2 * time.Second,
}

const (
	// A tree of up to smallTree directories and guarded paths is scanned for every View.
	smallTree = 256
	// maxRounds keeps a job that fights the guard from holding its lock.
	maxRounds = 4
)

// suspect reports whether a new file may be a job's.
func (g *Guard) suspect() bool { return g.jobs > 0 || g.unfinished }

// undecided reports whether looking again shortly may quarantine more.
func (g *Guard) undecided() bool { return g.unfinished || len(g.ledger.doubted) > 0 && g.stuck == nil }

func (g *Guard) update(strict bool) (*View, error) {
	g.mu.Lock()
	err := g.refresh(strict)
	view, unsaved := g.view, g.unsaved
	g.unlock()
	if unsaved {
		// The view is right regardless. The state stays unsaved, so BeginJob tries again and refuses.
		_ = g.save()
	}
	if err != nil {
		return nil, err
	}
	return view, nil
}

// unlock releases mu, with the next look scheduled, and reports what was quarantined.
func (g *Guard) unlock() {
	switch {
	case g.undecided():
		g.schedule(max(g.pace.retry, 4*g.cost))
	case g.jobs+g.readers > 0, g.stuck != nil:
		g.schedule(max(g.pace.poll, 10*g.cost))
	case g.jobsMayRun:
		g.schedule(max(g.pace.poll, g.pace.idle-time.Since(g.lastJob)))
	}
	records := g.unreported
	g.unreported = nil
	g.mu.Unlock()
	if g.config.Quarantined != nil {
		for _, record := range records {
			g.config.Quarantined(record)
		}
	}
}

func (g *Guard) schedule(after time.Duration) {
	due := time.Now().Add(after)
	if g.life.Err() != nil || !g.due.IsZero() && g.due.Before(due) {
		return
	}
	if g.due = due; g.timer == nil {
		g.timer = time.AfterFunc(after, g.tick)
	} else {
		g.timer.Reset(after)
	}
}

func (g *Guard) tick() {
	g.mu.Lock()
	g.due = time.Time{}
	g.quarantine.freeze(g.pace.grace)
	if time.Since(g.lastJob) >= g.pace.idle {
		g.rest()
	}
	g.mu.Unlock()
	_, _ = g.update(true) // The next caller meets the same error.
}

// rest notes that a crash from here on leaves nothing to quarantine.
func (g *Guard) rest() {
	if g.jobsMayRun && !g.suspect() && len(g.ledger.doubted) == 0 {
		g.jobsMayRun, g.unsaved = false, true
	}
}

// follow handles events as they come, pausing so that a flood takes only a share of one core.
func (g *Guard) follow() {
	for g.tree.Wait() {
		start := time.Now()
		_, err := g.update(true)
		pause := min(time.Millisecond+3*time.Since(start), g.pace.poll)
		if err != nil {
			pause = g.pace.poll
		}
		time.Sleep(pause)
		g.doze()
	}
}

// doze lets events gather while no job is live. Every call reads them first anyway,
// so the follower then only keeps the kernel's queue from overflowing.
func (g *Guard) doze() {
	g.mu.Lock()
	live := g.jobs+g.readers > 0
	g.mu.Unlock()
	if live {
		return
	}
	select {
	case <-g.busy:
	case <-g.life.Done():
	case <-time.After(g.pace.doze):
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (g *Guard) announce() {
	for {
		select {
		case <-g.life.Done():
			return
		case <-g.lapsed:
			if g.config.MasksChanged != nil {
				g.config.MasksChanged()
			}
		}
	}
}

// refresh brings the view up to date.
func (g *Guard) refresh(strict bool) error {
	if g.life.Err() != nil {
		return fault.New(fault.Unavailable, "the workspace is closed")
	}
	start := time.Now()
	if !strict && !g.tree.HasEvents() && g.tree.Size()+len(g.leads.sights) > smallTree && !g.leads.dirty {
		if start.Sub(g.refreshed) > max(time.Second, 10*g.cost) {
			g.schedule(0)
		}
		return nil
	}
	var err error
	again := true
	for range maxRounds {
		if again, err = g.round(); !again {
			break
		}
	}
	g.unfinished = g.suspect() && (again || err != nil)
	g.refreshed = time.Now()
	g.cost = g.refreshed.Sub(start)
	if errors.Is(err, fs.ErrNotExist) {
		g.unfinished = false
		return fault.New(fault.NotFound, "the workspace's directory %s is gone", g.rules.root)
	}
	return err
}

// round looks once. again means that it changed the tree, or needs a closer look.
func (g *Guard) round() (again bool, err error) {
	g.leads.hasEvents = g.tree.HasEvents()
	exact, err := g.tree.Refresh()
	if err != nil {
		return errors.Is(err, fs.ErrPermission) && g.suspect() && g.rules.unlock("") == nil, err
	}
	if !g.leads.stale(exact) && len(g.ledger.doubted) == 0 && !g.indexes.retryDue() {
		return false, nil
	}
	s := newSurvey(g)
	s.run()
	if g.leads.dirty = s.unlocked || s.err != nil; s.err != nil {
		return s.unlocked, s.err
	}

	g.takeOut(s)
	view := s.view()
	if g.view != nil && (g.leads.replaced || !view.sameMasks(g.view)) {
		signal(g.lapsed)
	}
	g.view, g.ledger, g.unsaved = view, s.next, true
	if g.leads.adopt(s, view) {
		g.leads.dirty = true
		return true, g.tree.Relist()
	}

	return s.unlocked, nil
}

// takeOut quarantines what a survey found to be a job's.
func (g *Guard) takeOut(s *survey) {
	g.stuck = nil
	for _, found := range s.planted {
		record, err := g.quarantine.take(found)
		if record != nil {
			g.unreported = append(g.unreported, record)
			g.unclaimed = keepLast(append(g.unclaimed, record), maxHeld)
			delete(s.marks, found.rel)
			continue
		}
		// It is judged again until it is out or gone, even once no job is live.
		s.doubt(found.rel)
		if !nofollow.Gone(err) {
			g.stuck = fault.New(fault.Unavailable, "%q appeared while a job ran and could not be quarantined: %v", found.rel, err).
				WithHint("%s; no job can start until the operator deletes it", found.reason)
		}
	}
}

// save makes the state durable if it changed.
func (g *Guard) save() error {
	g.saving.Lock()
	defer g.saving.Unlock()
	g.mu.Lock()
	if !g.unsaved || g.config.Save == nil {
		g.unsaved = false
		g.mu.Unlock()
		return nil
	}
	state := g.ledger.state(g.jobsMayRun)
	state.Quarantined = g.quarantine.list()
	g.unsaved = false
	g.mu.Unlock()
	if proto.Equal(state, g.saved) || g.saved == nil && proto.Size(state) == 0 {
		return nil
	}
	if err := g.config.Save(state); err != nil {
		g.mu.Lock()
		g.unsaved = true
		g.mu.Unlock()
		return err
	}
	g.saved = state
	return nil
}

func keepLast(records []*pb.Quarantined, n int) []*pb.Quarantined {
	return records[max(0, len(records)-n):]
}
