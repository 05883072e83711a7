package history

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"paddock/internal/executor/guard"
	"paddock/internal/executor/nofollow"
	"paddock/internal/executor/watch"
)

// Config is what a Tracker needs.
type Config struct {
	// Root is the workspace's directory.
	Root  string
	Store *Store
	Guard *guard.Guard
	// Scan does without events, as macOS must.
	Scan bool
}

// Tracker follows one open workspace. It reads the tree only once a command is to run. It is safe for concurrent use.
type Tracker struct {
	config Config

	// mu guards the rest. The store's tree lock comes before it.
	mu      sync.Mutex
	index   *index
	watches watches
	// current is false while the leads would not show all that differs.
	current bool
	// looked is when the last whole look began.
	looked time.Time
	// acts are the live ones, oldest first.
	acts []*Act

	recovering sync.Mutex
	recovered  bool
}

// Open reads nothing yet. A store has one open Tracker at most.
func Open(config Config) *Tracker { return &Tracker{config: config} }

// Store is the one that it fills.
func (t *Tracker) Store() *Store { return t.config.Store }

// Close comes after every act has ended.
func (t *Tracker) Close() {
	defer t.alone()()
	if t.index != nil {
		t.index.close()
	}
	t.watches.close()
	t.index, t.config.Store.tracked = nil, false
	t.config.Store.rest()
}

// alone waits for the file tools that are at work, and holds off others.
func (t *Tracker) alone() (unlock func()) {
	t.config.Store.tree.Lock()
	t.mu.Lock()
	return func() {
		t.mu.Unlock()
		t.config.Store.tree.Unlock()
	}
}

func (t *Tracker) looker() (looker, error) {
	// Not a call's context, whose view may be narrower than the workspace's.
	view, err := t.config.Guard.View(context.Background())
	if err != nil {
		return looker{}, err
	}
	// The journal says how much is stored.
	s := t.config.Store
	return looker{store: s, view: view.Firm(), quota: s.quota()}, s.with(func(*journal) error { return nil })
}

func (t *Tracker) newSweep(ctx context.Context) (*sweep, error) {
	l, err := t.looker()
	s := &sweep{looker: l, index: t.index, ctx: ctx, watches: &t.watches, found: delta{}, moved: map[uint64]string{}, freed: map[uint64]bool{}, since: t.looked}
	if at := slices.IndexFunc(t.acts, func(a *Act) bool { return !a.detached }); at >= 0 {
		s.since = t.acts[at].change.GetStarted().AsTime()
	}
	// File times move in ticks.
	s.since = s.since.Add(-20 * time.Millisecond)
	return s, err
}

func (t *Tracker) load() error {
	index, path := newIndex(), t.config.Store.indexPath()
	err := t.config.Store.with(func(*journal) error {
		if err := index.load(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return index.rewrite(path)
	})
	if err != nil {
		index.close()
		return err
	}
	t.index, t.config.Store.tracked = index, true
	if !t.config.Scan {
		t.watches = watches{source: watch.OpenSource(t.config.Root), dirs: map[int]*directory{}}
	}
	return nil
}

// look returns all that has changed since the last look, or nil if nothing has. It needs alone.
func (t *Tracker) look(ctx context.Context) (*sweep, error) {
	if t.index == nil {
		if err := t.load(); err != nil {
			return nil, err
		}
	}
	root, top, watched := t.config.Root, t.index.top, t.watches.source != nil
	var found leads
	defer func(began time.Time) { t.looked = began }(time.Now())
	if watched {
		var complete bool
		if found, complete = t.watches.drain(); !complete {
			t.current = false
		}
		t.index.addLinked(root, found)
		if t.current && len(found) == 0 {
			return nil, nil
		}
	}
	s, err := t.newSweep(ctx)
	if err != nil {
		t.current = false
		return nil, err
	}
	follow := func(found leads, how manner) {
		for _, d := range slices.SortedFunc(maps.Keys(found), func(a, b *directory) int { return strings.Compare(a.rel, b.rel) }) {
			// Where letter case is ignored, a name that a listing has just dropped still leads to its file.
			names := slices.DeleteFunc(found[d], func(name string) bool { return !how.deep && d.children[name] == nil })
			if !d.removed && len(names) > 0 {
				s.within(root, d, names, how)
			}
		}
	}
	switch {
	case !t.current:
		s.within(root, top.dir, nil, manner{deep: true})
	case watched:
		// A directory with an event may be a new one with the old one's inode number, and so with no watch.
		follow(found, manner{deep: true})
	default:
		if stamp, err := nofollow.Lstat(root); err == nil && !top.matches(stamp) {
			if top.inode, top.changed = stamp.Ino, 0; stamp.Settled(time.Now()) {
				top.changed = stamp.Changed
			}
			s.within(root, top.dir, nil, manner{})
		}
		follow(t.index.scan(root), manner{})
	}
	if watched && s.wroteLinked {
		follow(t.index.scan(root), manner{})
	}
	// If the watches were given up on the way, their last events are lost.
	t.current = ctx.Err() == nil && watched == (t.watches.source != nil)
	return s, context.Cause(ctx)
}

// lookAt is look for a few paths, which a file tool holds.
func (t *Tracker) lookAt(roots []Root) (*sweep, error) {
	s, err := t.newSweep(context.Background())
	if err != nil {
		return nil, err
	}
	for _, root := range roots {
		parent, name, _ := t.index.deepest(root.Path)
		s.within(t.config.Root, parent, []string{name}, manner{deep: root.Deep})
	}
	return s, nil
}

// saveIndex comes after a look's findings are in the journal. Were the index ahead at a crash, the earlier states would be lost.
func (t *Tracker) saveIndex(s *sweep) {
	if s != nil {
		report(t.index.flush(t.config.Store.indexPath()))
	}
}

// Catch records what the jobs that outlived their calls have changed so far.
func (t *Tracker) Catch() {
	t.mu.Lock()
	idle := len(t.acts) == 0
	t.mu.Unlock()
	if idle {
		return
	}
	defer t.alone()()
	s, err := t.look(context.Background())
	report(err)
	t.credit(s, nil)
	t.saveIndex(s)
}
