package browser

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-rod/rod/lib/cdp"
	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

// grace is how long past a call's wait a page may take to answer.
const grace = 5 * time.Second

var (
	errClosed  = fault.New(fault.NotFound, "the tab has closed").WithHint("browser_read with view tabs lists the open ones")
	errCrashed = fault.New(fault.Unavailable, "the page crashed, and its tab was closed").WithHint("browser_open opens another")
	errStuck   = errors.New("the page does not answer")
)

// Tab is one page of a browser. It is safe for concurrent use; calls on it take turns.
type Tab struct {
	ID string

	browser *Browser
	target  proto.TargetTargetID
	// family is the first of the tabs that opened one another, and so may share a process.
	family  proto.TargetTargetID
	session proto.TargetSessionID
	ctx     context.Context
	end     context.CancelCauseFunc

	// turn is held for a whole call, and guards seen.
	turn chan struct{}
	seen *reading

	// The browser's lock guards the rest.

	// ours is unset for a tab that the operator had open, which is watched only once it is used, and never closed.
	ours, watched bool
	used          time.Time
	url           string
	load          load
	// These two are set when the page has said that it will, and not yet begun.
	navigationDue, popupDue bool
	// frames holds the sessions of the frames that have a process of their own.
	frames            map[proto.PageFrameID]proto.TargetSessionID
	worlds            map[proto.PageFrameID]*world
	console, failures journal
	dialog            *proto.PageJavascriptDialogOpening
	// heldBy is a relative, since whose dialog opened this tab has not answered.
	heldBy *Tab
	// interrupt ends the running command, which an open dialog would hold up for ever.
	interrupt context.CancelCauseFunc
	chooser   *proto.PageFileChooserOpened
	dragged   *proto.InputDragData
}

// load is the latest request for the tab's own document.
type load struct {
	request proto.NetworkRequestID
	url     string
	pending bool
	status  int
	blocked *Blocked
	// diverted is set when the answer was no page, and so is likely to be a download.
	diverted bool
}

// Browser is the one that the tab is in.
func (t *Tab) Browser() *Browser { return t.browser }

func (t *Tab) mainFrame() proto.PageFrameID { return proto.PageFrameID(t.target) }

func (t *Tab) on(ctx context.Context) session { return t.browser.conn.on(ctx, t.session) }

// begin starts to watch the tab. It needs the browser's lock held.
func (t *Tab) begin() {
	if t.watched {
		return
	}
	t.watched = true
	t.watch(t.session)
	if kind := t.browser.Kind; kind != Login {
		t.browser.conn.post(t.session, proto.EmulationSetFocusEmulationEnabled{Enabled: true})
		if kind != Attached {
			t.browser.conn.post(t.session, defaultViewport.command())
		}
	}
}

// watch turns on the events of the tab's own session, or of a frame's.
func (t *Tab) watch(id proto.TargetSessionID) {
	c := t.browser.conn
	c.post(id, watchRequests, proto.PageEnable{}, watchChildren)
	// What the operator does while signing in is nobody's business.
	if t.browser.Kind != Login {
		c.post(id, proto.RuntimeEnable{}, proto.LogEnable{})
	}
	if t.browser.Kind == Fresh || t.browser.Kind == SignedIn {
		// With an overlay, which stays empty, a pointer's move is delivered at once and not with the next frame.
		c.post(id, proto.PageSetInterceptFileChooserDialog{Enabled: true}, proto.DOMEnable{}, proto.OverlayEnable{})
	}
}

// followPage needs the browser's lock held.
func (t *Tab) followPage(from proto.TargetSessionID, event cdp.Event) {
	on(event, func(e proto.PageFrameRequestedNavigation) {
		t.navigationDue = t.navigationDue || e.FrameID == t.mainFrame() && e.Disposition == proto.PageClientNavigationDispositionCurrentTab
	})
	on(event, func(e proto.PageFrameNavigated) {
		delete(t.worlds, e.Frame.ID)
		if e.Frame.ID != t.mainFrame() {
			return
		}
		clear(t.worlds)
		if t.url = e.Frame.URL + e.Frame.URLFragment; e.Frame.UnreachableURL != "" {
			t.url = e.Frame.UnreachableURL
		}
		if string(e.Frame.LoaderID) != string(t.load.request) {
			t.load = load{}
		}
		t.load.pending, t.navigationDue = false, false
	})
	on(event, func(e proto.PageNavigatedWithinDocument) {
		if e.FrameID == t.mainFrame() {
			t.url, t.navigationDue = e.URL, false
		}
	})
	// This comes from the browser's own process, and so even for a popup that outran Page.enable.
	on(event, func(e proto.PageFrameStoppedLoading) {
		t.load.pending = t.load.pending && (e.FrameID != t.mainFrame() || t.load.status == 0)
	})
	on(event, func(e proto.PageFrameDetached) { delete(t.worlds, e.FrameID) })
	on(event, func(e proto.PageWindowOpen) {
		t.popupDue = true
		t.browser.traffic.announce(e.URL)
	})
	on(event, t.dialogOpened)
	on(event, func(proto.PageJavascriptDialogClosed) { t.dialog = nil })
	on(event, func(e proto.PageFileChooserOpened) { t.chooser = &e })
	on(event, func(e proto.InputDragIntercepted) { t.dragged = e.Data })
	on(event, func(proto.InspectorTargetCrashed) {
		if from == t.session {
			t.close(errCrashed)
		}
	})
}

// Close closes the tab, or lets go of it if it was the operator's. It waits for nothing that the page could hold up.
func (t *Tab) Close() (closed bool) {
	t.browser.locked(func() {
		closed = t.ours
		t.close(errClosed)
	})
	return closed
}

// close needs the browser's lock held.
func (t *Tab) close(why error) {
	if t.forget(why); t.ours {
		t.browser.conn.post("", proto.TargetCloseTarget{TargetID: t.target})
	} else {
		t.browser.conn.post("", proto.TargetDetachFromTarget{SessionID: t.session})
	}
}

func (t *Tab) forget(why error) {
	t.end(why)
	is := func(other *Tab) bool { return other == t }
	t.browser.tabs, t.browser.popups = slices.DeleteFunc(t.browser.tabs, is), slices.DeleteFunc(t.browser.popups, is)
}

// use gives a call the tab to itself, until shortly after its wait.
func (t *Tab) use(ctx context.Context, until time.Time, do func(context.Context) error) error {
	b := t.browser
	ctx, cancel := within(ctx, t.ctx)
	defer cancel(nil)
	ctx, stop := context.WithTimeoutCause(ctx, max(time.Until(until), 0)+grace, errStuck)
	defer stop()
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return b.explain(t.diagnose(context.Cause(ctx)))
	}
	var first bool
	b.locked(func() {
		b.calls, t.used, first = b.calls+1, time.Now(), t.used.IsZero()
		t.begin()
	})
	defer b.locked(func() { b.calls, b.used = b.calls-1, time.Now() })
	if first {
		info, err := proto.TargetGetTargetInfo{TargetID: t.target}.Call(b.conn.on(ctx, ""))
		if err != nil {
			return b.explain(t.diagnose(err))
		}
		b.locked(func() { t.url = cmp.Or(info.TargetInfo.URL, t.url) })
	}
	err := t.checkShown()
	if err == nil {
		err = do(ctx)
	}
	if refusal := t.checkShown(); refusal != nil {
		return refusal
	}
	return b.explain(t.diagnose(err))
}

// checkShown refuses a tab that shows a file or a page of the browser's own, however it came to.
func (t *Tab) checkShown() error {
	t.browser.mu.Lock()
	defer t.browser.mu.Unlock()
	if !mayShow(t.url) {
		return fault.New(fault.Denied, "the tab shows something other than a web page").WithHint("open another")
	}
	return nil
}

// diagnose says why a page gave no answer.
func (t *Tab) diagnose(err error) error {
	t.browser.mu.Lock()
	defer t.browser.mu.Unlock()
	switch {
	case errors.Is(err, errDialog):
		return fault.New(fault.Conflict, "the page waits for an answer to its dialog: %s", t.dialogText()).
			WithHint(`answer it with the browser_act step {"action":"dialog","how":"accept"}, or dismiss`)
	case !errors.Is(err, errStuck):
		return err
	case t.load.pending:
		return errNoResponse(t.load.url)
	}
	if i := slices.IndexFunc(t.browser.tabs, func(other *Tab) bool { return other.dialog != nil }); i >= 0 {
		return fault.New(fault.Timeout, "the page does not answer, perhaps because tab %s has a dialog open", t.browser.tabs[i].ID).WithHint("answer that first")
	}
	return fault.New(fault.Timeout, "the page does not answer: a script keeps it busy, perhaps in an endless loop").
		WithHint("wait longer with wait_ms, or end it with browser_close")
}

func errNoResponse(address string) *fault.Error {
	return fault.New(fault.Timeout, "%s has not answered yet", tool.Clip(address, 200)).WithHint("the tab goes on waiting; look at the server's output, or close the tab")
}

// Report is what a call found, with no password in it.
type Report struct {
	URL, Title string
	// Status is the document's HTTP status.
	Status int
	// Lines are the page as it was asked for. Before is set if only the difference from it is of interest.
	Lines, Before []string
	// Completed counts steps.
	Completed                     int
	Dialog                        string
	Popups                        []string
	ConsoleErrors, FailedRequests int
	Notes                         []string
}

// finish adds what has happened since the tab's last report.
func (t *Tab) finish(r *Report) {
	b := t.browser
	b.mu.Lock()
	defer b.mu.Unlock()
	r.URL, r.Title, r.Status, r.Dialog = b.passwords.hide(t.url), b.passwords.hide(r.Title), t.load.status, t.dialogText()
	r.ConsoleErrors, r.FailedRequests, t.console.news, t.failures.news = t.console.news, t.failures.news, 0, 0
	for _, popup := range b.popups {
		r.Popups = append(r.Popups, popup.ID)
	}
	b.popups = nil
	for i, note := range r.Notes {
		r.Notes[i] = b.passwords.hide(note)
	}
}
