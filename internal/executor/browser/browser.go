// Package browser drives a Chromium-family browser over the DevTools protocol.
//
// Pages are untrusted, and so is the browser, which a page may have taken over:
// its messages are checked and bounded, and its files are opened only beneath a
// root. It never sees a workspace, and its only way out is the egress proxy.
// Whether a caller may have one is decided before.
package browser

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-rod/rod/lib/cdp"
	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/executor/browser/outline"
	"paddock/internal/executor/egress"
	"paddock/internal/executor/ident"
	"paddock/internal/fault"
)

const (
	// maxTabs bounds those that a caller and its pages have opened.
	maxTabs = 20
	// commandPatience bounds a command that no page can hold up.
	commandPatience = 20 * time.Second
)

var errSlow = fault.New(fault.Timeout, "the browser did not answer").WithHint("browser_close with no tab_id ends it")

// Browser is one running browser, or one connection to the operator's. It is safe for concurrent use.
type Browser struct {
	Key
	// Shelf holds the long replies.
	Shelf outline.Shelf

	config Config
	ctx    context.Context
	end    context.CancelCauseFunc
	// started is closed once the start is over, and gone once nothing of the browser is left.
	started, gone chan struct{}
	// undo is run backwards at the end.
	undo []func()

	conn      *conn
	proxy     *egress.Browsing
	traffic   traffic
	passwords passwords
	documents *atomic.Int64

	mu sync.Mutex
	// changed is closed, and replaced, after each event.
	changed chan struct{}
	tabs    []*Tab
	// sessions leads from each attached target to its tab, or to nil for a worker that tabs share.
	sessions  map[proto.TargetSessionID]*Tab
	popups    []*Tab
	downloads []*download
	calls     int
	used      time.Time
}

// connect takes over the link, and has the browser hold each new target until it is watched.
func (b *Browser) connect(ctx context.Context, l link) error {
	b.conn = &conn{ctx: b.ctx, end: b.end, link: l, handle: b.handle}
	b.conn.start()
	// The operator's own new tabs must not wait for Paddock.
	return proto.TargetSetAutoAttach{AutoAttach: true, WaitForDebuggerOnStart: b.Kind != Attached, Flatten: true}.Call(b.conn.on(ctx, ""))
}

// handle runs on the connection's reader.
func (b *Browser) handle(event cdp.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.wake()
	from := proto.TargetSessionID(event.SessionID)
	t := b.sessions[from]
	on(event, func(e proto.TargetAttachedToTarget) { b.attached(t, e) })
	on(event, func(e proto.TargetDetachedFromTarget) { b.detached(e.SessionID) })
	on(event, b.authenticate)
	on(event, func(e proto.FetchRequestPaused) { b.conn.post("", proto.FetchContinueRequest{RequestID: e.RequestID}) })
	on(event, b.downloadBegan)
	on(event, b.downloadProgressed)
	b.followRequests(t, event)
	if t != nil {
		t.followConsole(event)
		t.followPage(from, event)
	}
}

// wake needs b.mu held.
func (b *Browser) wake() {
	close(b.changed)
	b.changed = make(chan struct{})
}

// await reports whether done, which runs with b.mu held, came to hold in time.
func (b *Browser) await(ctx context.Context, until time.Time, done func() bool) bool {
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	for {
		b.mu.Lock()
		holds, changed := done(), b.changed
		b.mu.Unlock()
		if holds {
			return true
		}
		select {
		case <-changed:
			continue
		case <-timer.C:
		case <-ctx.Done():
		case <-b.ctx.Done():
		}
		return false
	}
}

// locked runs change with b.mu held.
func (b *Browser) locked(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
}

var watchChildren = proto.TargetSetAutoAttach{AutoAttach: true, WaitForDebuggerOnStart: true, Flatten: true}

// attached takes in a new target. parent is the tab that it is a part of, if any.
func (b *Browser) attached(parent *Tab, e proto.TargetAttachedToTarget) {
	defer b.conn.post(e.SessionID, proto.RuntimeRunIfWaitingForDebugger{})
	switch info := e.TargetInfo; {
	case info.Type == proto.TargetTargetInfoTypePage && parent == nil:
		b.addTab(e.SessionID, info)
	case info.Type == "iframe" && parent != nil:
		b.sessions[e.SessionID], parent.frames[proto.PageFrameID(info.TargetID)] = parent, e.SessionID
		parent.watch(e.SessionID)
	case parent != nil || b.Kind != Attached && isWeb(info.URL):
		b.sessions[e.SessionID] = parent
		b.conn.post(e.SessionID, watchRequests, proto.RuntimeEnable{}, watchChildren)
	}
}

func (b *Browser) addTab(id proto.TargetSessionID, info *proto.TargetTargetInfo) {
	t := &Tab{
		ID: ident.New("t"), browser: b, target: info.TargetID, family: info.TargetID, session: id, turn: make(chan struct{}, 1), url: info.URL,
		frames: map[proto.PageFrameID]proto.TargetSessionID{}, worlds: map[proto.PageFrameID]*world{},
	}
	t.ctx, t.end = context.WithCancelCause(b.ctx)
	opener := b.find(info.OpenerID)
	if opener != nil && info.CanAccessOpener {
		t.family = opener.family
	}
	t.ours = b.Kind != Attached || opener != nil && (opener.ours || opener.interrupt != nil)
	if t.ours && b.ownTabs() >= maxTabs {
		b.conn.post("", proto.TargetCloseTarget{TargetID: t.target})
		return
	}
	b.tabs, b.sessions[id] = append(b.tabs, t), t
	if !t.ours {
		return
	}
	t.begin()
	if opener != nil {
		b.popups, opener.popupDue = append(b.popups, t), false
	}
}

func (b *Browser) ownTabs() (count int) {
	for _, t := range b.tabs {
		if t.ours {
			count++
		}
	}
	return count
}

func (b *Browser) find(target proto.TargetTargetID) *Tab {
	if i := slices.IndexFunc(b.tabs, func(t *Tab) bool { return t.target == target }); i >= 0 {
		return b.tabs[i]
	}
	return nil
}

func (b *Browser) detached(id proto.TargetSessionID) {
	t := b.sessions[id]
	delete(b.sessions, id)
	if t == nil {
		return
	}
	if t.session == id {
		t.forget(errClosed)
		maps.DeleteFunc(b.sessions, func(_ proto.TargetSessionID, of *Tab) bool { return of == t })
	}
	for frame, session := range t.frames {
		if session == id {
			delete(t.frames, frame)
			delete(t.worlds, frame)
		}
	}
}

// NewTab opens a blank tab.
func (b *Browser) NewTab(ctx context.Context) (t *Tab, err error) {
	errFull := fault.New(fault.RateLimited, "the browser has %d tabs open", maxTabs).WithHint("close one, or pass its tab_id to use it again")
	var full bool
	if b.locked(func() { full = b.ownTabs() >= maxTabs }); full {
		return nil, errFull
	}
	ctx, cancel := context.WithTimeoutCause(ctx, commandPatience, errSlow)
	defer cancel()
	// A tab behind another in the same window would draw nothing.
	made, err := proto.TargetCreateTarget{URL: blank, NewWindow: b.Kind != Attached}.Call(b.conn.on(ctx, ""))
	if err != nil {
		return nil, b.explain(err)
	}
	if !b.await(ctx, time.Now().Add(time.Second), func() bool { t = b.find(made.TargetID); return t != nil }) {
		return nil, errFull
	}
	b.locked(func() {
		t.ours = true
		t.begin()
	})
	// A navigation that overtook the commands which watch the tab would send no events.
	if _, err := (proto.PageGetFrameTree{}).Call(t.on(ctx)); err != nil {
		t.Close()
		return nil, b.explain(err)
	}
	return t, nil
}

// TabInfo describes a tab.
type TabInfo struct{ ID, URL, Title string }

// Tabs lists the tabs that may be used, oldest first.
func (b *Browser) Tabs(ctx context.Context) (tabs []TabInfo, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, commandPatience, errSlow)
	defer cancel()
	all, err := proto.TargetGetTargets{}.Call(b.conn.on(ctx, ""))
	if err != nil {
		return nil, b.explain(err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, t := range b.tabs {
		i := slices.IndexFunc(all.TargetInfos, func(info *proto.TargetTargetInfo) bool { return info != nil && info.TargetID == t.target })
		if i >= 0 && mayShow(all.TargetInfos[i].URL) {
			tabs = append(tabs, TabInfo{t.ID, b.passwords.hide(all.TargetInfos[i].URL), b.passwords.hide(all.TargetInfos[i].Title)})
		}
	}
	return tabs, nil
}

// explain makes a fault, with no password in it, of whatever a command failed with.
func (b *Browser) explain(err error) error {
	if err == nil {
		return nil
	}
	known, ok := errors.AsType[*fault.Error](err)
	if blocked, is := errors.AsType[*Blocked](err); is {
		return blocked
	} else if answer, is := errors.AsType[*cdp.Error](err); is {
		known = fault.New(fault.Unavailable, "the browser refused: %s", answer.Message).WithHint("the page may have changed meanwhile; try again")
	} else if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	} else if !ok {
		known = fault.New(fault.Unavailable, "the browser's answer cannot be used: %v", err)
	}
	hidden := *known
	hidden.Message, hidden.Hint = b.passwords.hide(known.Message), b.passwords.hide(known.Hint)
	return &hidden
}
