package browser

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/executor/call"
	"paddock/internal/executor/egress"
	"paddock/internal/fault"
)

const (
	// maxBrowsers bounds those of all callers together.
	maxBrowsers = 8
	// closePatience is how long a browser may take to end in order.
	closePatience = 1500 * time.Millisecond
)

// Kind says whose browser it is.
type Kind int

// The kinds.
const (
	// Fresh has a profile that starts empty and ends with it.
	Fresh Kind = iota
	// SignedIn has the workspace's lasting profile.
	SignedIn
	// Login shows that profile to the operator.
	Login
	// Attached is the operator's own browser.
	Attached
)

// Key names a browser. There is at most one for each.
type Key struct {
	Workspace, Caller string
	Kind              Kind
}

func (k Key) lasting() bool { return k.Kind == SignedIn || k.Kind == Login }

// Config is what a browser starts from.
type Config struct {
	// Life ends the browser, with its cause as the reason.
	Life context.Context
	// Release is called once nothing of the browser is left.
	Release func()
	// Permitted, if set, is asked before each use and now and then. An error ends the browser.
	Permitted func() error
	// Idle is how long it outlasts its last use. Zero is for ever.
	Idle time.Duration

	// Endpoint is all that an Attached one needs besides.
	Endpoint string

	Program string
	// Dir is the browser's own, among the sandboxes' directories. LastingProfile is the workspace's.
	Dir, LastingProfile string
	// Deny is for the sandbox, and Records for a browser outside one.
	Deny    []string
	Records string
	// Display holds the variables that lead a Login to the screen.
	Display     []string
	MemoryBytes uint64
	Network     *egress.Network
	Bounds      *egress.Bounds
	Grants      call.Grants
}

// Pool holds every browser. Its zero value is ready, and it is safe for concurrent use.
type Pool struct {
	mu       sync.Mutex
	browsers []*Browser
	// documents counts those of all browsers, so that no ref outlives its own browser either.
	documents atomic.Int64
}

// Get returns the key's browser. If there is none, it starts one with what configure
// returns; that runs with no lock held, and is not asked if the browser is there.
func (p *Pool) Get(ctx context.Context, key Key, configure func(context.Context) (Config, error)) (*Browser, error) {
	for {
		b, isNew, err := p.claim(key)
		if err != nil {
			return nil, err
		}
		if isNew {
			return b, p.start(ctx, b, configure)
		}
		if b.Key == key && waitFor(ctx, b.started) && b.usable() == nil {
			return b, nil
		}
		if !waitFor(ctx, b.gone) {
			return nil, context.Cause(ctx)
		}
	}
}

func waitFor(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// claim returns a new browser, or the one that has its place: the key's own, or one that is ending.
func (p *Pool) claim(key Key) (_ *Browser, isNew bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.browsers {
		sameProfile := key.lasting() && b.lasting() && b.Workspace == key.Workspace
		if b.Key == key && key.Kind != Login || sameProfile && b.ctx.Err() != nil {
			return b, false, nil
		}
		if sameProfile {
			return nil, false, fault.New(fault.Conflict, "the workspace's signed-in profile is in use by another client or a login window").
				WithHint("it is free once that browser closes")
		}
	}
	if len(p.browsers) >= maxBrowsers {
		return nil, false, fault.New(fault.RateLimited, "%d browsers are running", maxBrowsers).WithHint("try again when one has been closed, or has been idle")
	}
	b := &Browser{
		Key: key, started: make(chan struct{}), gone: make(chan struct{}), changed: make(chan struct{}),
		sessions: map[proto.TargetSessionID]*Tab{}, used: time.Now(), documents: &p.documents,
	}
	b.ctx, b.end = context.WithCancelCause(context.Background())
	p.browsers = append(p.browsers, b)
	return b, true, nil
}

func (p *Pool) start(ctx context.Context, b *Browser, configure func(context.Context) (Config, error)) (err error) {
	err = errGone // In case of a panic.
	defer func() {
		if err != nil {
			b.end(err)
		}
		// A slow start is no idleness.
		b.locked(func() { b.used = time.Now() })
		close(b.started)
		go p.bury(b)
	}()
	ctx, cancel := within(ctx, b.ctx)
	defer cancel(nil)
	config, failure := configure(ctx)
	if failure != nil {
		return failure
	}
	b.config = config
	stop := context.AfterFunc(config.Life, func() { b.end(context.Cause(config.Life)) })
	b.undo = append(b.undo, config.Release, func() { stop() })
	ctx, release := context.WithTimeoutCause(ctx, commandPatience, errSlow)
	defer release()
	if b.Kind == Attached {
		return b.explain(b.attach(ctx))
	}
	return b.explain(b.launch(ctx))
}

func (p *Pool) bury(b *Browser) {
	<-b.ctx.Done()
	for _, undo := range slices.Backward(b.undo) {
		undo()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.browsers = slices.DeleteFunc(p.browsers, func(other *Browser) bool { return other == b })
	close(b.gone)
}

func (p *Pool) matching(match func(Key) bool) []*Browser {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.browsers), func(b *Browser) bool { return !match(b.Key) })
}

// Running lists the browsers that have started and may be used.
func (p *Pool) Running(match func(Key) bool) []*Browser {
	return slices.DeleteFunc(p.matching(match), func(b *Browser) bool {
		select {
		case <-b.started:
			return b.usable() != nil
		default:
			return true
		}
	})
}

// usable needs the start to be over.
func (b *Browser) usable() error {
	if b.ctx.Err() == nil && b.config.Permitted != nil {
		if err := b.config.Permitted(); err != nil {
			b.end(err)
		}
	}
	return context.Cause(b.ctx)
}

// End ends browsers at once, and waits until they are gone.
func (p *Pool) End(match func(Key) bool, why error) {
	ending := p.matching(match)
	for _, b := range ending {
		b.end(why)
	}
	for _, b := range ending {
		<-b.gone
	}
}

// Sweep closes the browsers that are idle, or no longer permitted.
func (p *Pool) Sweep(now time.Time) {
	for _, b := range p.Running(func(Key) bool { return true }) {
		b.locked(func() {
			if idle := b.config.Idle; idle > 0 && b.calls == 0 && now.Sub(b.used) >= idle {
				b.used = now
				go b.Close()
			}
		})
	}
}

var errNoTab = fault.New(fault.NotFound, "no tab is open").WithHint("browser_open opens one")

// Tab finds one of a caller's tabs, or with an empty id the one that it used last.
func (p *Pool) Tab(workspaceID, caller, id string) (*Tab, error) {
	var found *Tab
	var used time.Time
	for _, b := range p.Running(func(k Key) bool { return k.Workspace == workspaceID && k.Caller == caller }) {
		b.locked(func() {
			for _, t := range b.tabs {
				if t.ID == id || id == "" && (t.used.After(used) || found == nil && t.ours) {
					found, used = t, t.used
				}
			}
		})
	}
	switch {
	case found != nil:
		return found, nil
	case id == "":
		return nil, errNoTab
	}
	return nil, fault.New(fault.NotFound, "there is no tab %q", id).
		WithHint("it was closed, or its browser has ended; browser_read with view tabs lists the open ones, and browser_open opens another")
}

// Close ends the browser in order, and waits until it is gone.
func (b *Browser) Close() {
	if b.lasting() {
		ctx, cancel := context.WithTimeout(b.ctx, 2*closePatience)
		defer cancel()
		// Cookies reach the disk only now and then, and when the browser quits.
		b.keepSessionCookies(ctx)
		b.conn.post("", proto.BrowserClose{})
		<-ctx.Done()
	}
	b.end(errGone)
	<-b.gone
}
