package find

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"sync"
	"sync/atomic"

	"paddock/internal/executor/search"
	"paddock/internal/executor/search/walk"
	"paddock/internal/tool"
)

const (
	// maxWorkers is about where one walk can no longer feed more.
	maxWorkers = 8
	batchSize  = 32
	// maxBatches is how far the other workers may get ahead of one slow file.
	maxBatches = 512
)

// outcome is what became of an entry.
type outcome uint8

const (
	notReached outcome = iota
	alreadyGiven
	passedOver
	hidden
	link
	binaryFile
	searched
	// The last two are for a file that was searched in part.
	overBudget
	interrupted
	outcomeCount
)

// visit is one entry, and what was found there.
type visit struct {
	entry   walk.Entry
	outcome outcome
	version uint32
	lines   []search.Line
	reached search.Position
}

// within is a place inside the visit's file.
func (v *visit) within(at search.Position) cursor {
	c := after(&v.entry)
	c.inside, c.at = true, at
	if at.Restart.Offset > 0 {
		c.version = v.version
	}
	return c
}

// batch is a stretch of the walk, for one worker.
type batch struct {
	visits []visit
	// last is set when the walk ends here.
	last bool
	// next is the following stretch. It and done belong to the sweeper's pageMu.
	next *batch
	done bool
}

// sweeper searches a walk in parallel, and fills a page in the walk's order.
// Workers take turns to advance the walk, so no goroutine waits to be woken for work.
type sweeper struct {
	pattern         *search.Pattern
	start           cursor
	context, budget int
	// found is at most the bytes that the lines found so far will take.
	found atomic.Int64
	// ahead holds a token for each batch that is not yet on the page.
	ahead chan struct{}
	// spare holds the lists of batches that are on the page, for use again.
	spare chan []visit
	stop  context.CancelFunc

	walkMu sync.Mutex
	walker *walk.Walker
	walked bool

	pageMu sync.Mutex
	page   *matchPage
	// oldest and newest are the ends of the queue of batches that are not yet on the page.
	oldest, newest *batch
	closed         bool
}

// sweep fills the page until it is full, the walk ends or ctx is done.
func sweep(ctx context.Context, walker *walk.Walker, pattern *search.Pattern, p *matchPage) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &sweeper{
		pattern: pattern, start: p.start, context: p.context, budget: tool.BodyBudget(p.maxBytes, 0),
		ahead: make(chan struct{}, maxBatches), spare: make(chan []visit, maxBatches),
		stop: stop, walker: walker, page: p,
	}
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxWorkers) - 1 {
		workers.Go(func() { s.work(ctx) })
	}
	s.work(ctx)
	workers.Wait()
	p.full = p.full || s.found.Load() > int64(s.budget) && ctx.Err() == nil
}

func (s *sweeper) work(ctx context.Context) {
	var scanner *search.Scanner
	for b := s.take(ctx); b != nil; b = s.take(ctx) {
		if scanner == nil {
			scanner = s.pattern.Scanner(s.context, min(maxLineBytes, s.budget/2))
		}
		room := s.budget
		for i := range b.visits {
			v := &b.visits[i]
			if room >= 0 && ctx.Err() == nil {
				v.outcome = s.search(ctx, scanner, v, &room)
			}
			v.entry.Release()
		}
		s.found.Add(int64(s.budget - room))
		s.deliver(b)
	}
}

// take returns the next batch, or nil if the page needs no more.
func (s *sweeper) take(ctx context.Context) *batch {
	select {
	case s.ahead <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	b := &batch{}
	select {
	case b.visits = <-s.spare:
	default:
		b.visits = make([]visit, 0, batchSize)
	}
	s.walkMu.Lock()
	defer s.walkMu.Unlock()
	if s.walked || s.found.Load() > int64(s.budget) {
		return nil
	}
	// A batch keeps its directories open, so it spans few.
	for dirs := 0; dirs < 3 && len(b.visits) < batchSize && ctx.Err() == nil; {
		entry, ok := s.walker.Next()
		if !ok {
			s.walked, b.last = true, true
			break
		}
		if n := len(b.visits); n > 0 && entry.Dir() != b.visits[n-1].entry.Dir() {
			dirs++
		}
		entry.Hold()
		b.visits = append(b.visits, visit{entry: entry})
	}
	s.pageMu.Lock()
	defer s.pageMu.Unlock()
	if s.oldest == nil {
		s.oldest = b
	} else {
		s.newest.next = b
	}
	s.newest = b
	return b
}

// deliver puts on the page each finished batch whose turn has come.
func (s *sweeper) deliver(finished *batch) {
	s.pageMu.Lock()
	defer s.pageMu.Unlock()
	finished.done = true
	for ; !s.closed && s.oldest != nil && s.oldest.done; s.oldest = s.oldest.next {
		for i := range s.oldest.visits {
			if s.closed = !s.page.addVisit(&s.oldest.visits[i]); s.closed {
				s.stop()
				return
			}
		}
		s.page.complete = s.oldest.last
		s.spare <- s.oldest.visits[:0]
		<-s.ahead
	}
}

// search scans an entry, and takes the size of its lines from room.
func (s *sweeper) search(ctx context.Context, scanner *search.Scanner, v *visit, room *int) outcome {
	entry, here := &v.entry, after(&v.entry)
	switch {
	case entry.Seen && (!s.start.inside || !s.start.sameFile(&here)):
		return alreadyGiven
	case !entry.Chosen, entry.Unreadable:
		return passedOver
	case entry.Hidden:
		return hidden
	case entry.Type == fs.ModeSymlink:
		return link
	case !entry.Type.IsRegular():
		return passedOver
	}
	file, err := entry.Open()
	if err != nil {
		entry.Unreadable = !walk.Vanished(err)
		return passedOver
	}
	defer func() { _ = file.Close() }()
	stamp := file.ModTime.UnixNano() ^ file.Size<<20
	v.version = uint32(stamp) ^ uint32(stamp>>32)
	var from search.Position
	if entry.Seen {
		if from = s.start.at; v.version != s.start.version {
			from.Restart = search.Mark{}
		}
	}
	v.reached, err = scanner.Scan(ctx, file, file.Size, from, func(line search.Line) bool {
		v.lines = append(v.lines, line)
		*room -= len(file.Path) + len(":1:\n") + len(line.Text)
		return *room >= 0
	})
	switch {
	case err == nil:
		return searched
	case errors.Is(err, search.ErrBinary):
		return binaryFile
	case errors.Is(err, search.ErrStopped):
		return overBudget
	case ctx.Err() != nil:
		return interrupted
	}
	entry.Unreadable = true
	return passedOver
}
