package browser

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	// duePatience is how long a navigation or a popup that the page has announced may take to begin.
	duePatience = time.Second
	// requestPatience is how long a reply waits for the requests that the call set off.
	requestPatience = 1500 * time.Millisecond
	// quietPatience is how long it waits for the DOM to stop changing.
	quietPatience = 250 * time.Millisecond
)

// Viewport is a tab's size in CSS pixels. Its zero value leaves the size as it is.
type Viewport struct{ width, height int }

var defaultViewport = Viewport{1280, 720}

// ParseViewport reads WIDTHxHEIGHT, or nothing.
func ParseViewport(text string) (v Viewport, err error) {
	const least, most = 100, 4096
	width, height, _ := strings.Cut(strings.NewReplacer(" ", "", "X", "x", "×", "x").Replace(text), "x")
	v.width, _ = strconv.Atoi(width) // Zero is out of range.
	v.height, _ = strconv.Atoi(height)
	if text != "" && (min(v.width, v.height) < least || max(v.width, v.height) > most) {
		return v, fault.New(fault.InvalidArgument, "%q is not a viewport", text).WithHint("write WIDTHxHEIGHT, each from %d to %d, such as 390x844", least, most)
	}
	return v, nil
}

func (v Viewport) command() proto.EmulationSetDeviceMetricsOverride {
	return proto.EmulationSetDeviceMetricsOverride{Width: v.width, Height: v.height, DeviceScaleFactor: 1}
}

// Open loads a checked URL, unless that is empty, and returns a snapshot.
// If the proxy kept the tab from it, the error is a Blocked.
func (t *Tab) Open(ctx context.Context, address string, viewport Viewport, until time.Time) (r Report, err error) {
	err = t.use(ctx, until, func(ctx context.Context) error {
		began := time.Now()
		if t.browser.proxy != nil {
			t.browser.proxy.Renew()
		}
		if address != "" {
			if err := t.dismissDialog(ctx); err != nil {
				return err
			}
		}
		err := t.heeding(ctx, func(ctx context.Context) error {
			if viewport != (Viewport{}) {
				if err := viewport.command().Call(t.on(ctx)); err != nil {
					return err
				}
			}
			if address != "" {
				if err := t.navigate(ctx, address); err != nil {
					return err
				}
			}
			if err := t.settle(ctx, began, until, &r); err != nil {
				return err
			}
			return t.look(ctx, pb.PageView_PAGE_VIEW_SNAPSHOT, "", &r)
		})
		if err != nil && !errors.Is(err, errDialog) {
			return err
		}
		t.finish(&r)
		return nil
	})
	return r, err
}

func (t *Tab) navigate(ctx context.Context, address string) error {
	var before proto.NetworkRequestID
	t.browser.locked(func() { before = t.load.request })
	went, err := proto.PageNavigate{URL: address}.Call(t.on(ctx))
	if refused(err) {
		return fault.New(fault.InvalidArgument, "%q is not a URL that a browser can load", tool.Clip(address, 200))
	} else if err != nil {
		return err
	}
	var l load
	// The answer comes before the document does, and so may come before its status.
	t.browser.await(ctx, time.Now().Add(grace), func() bool {
		l = t.load
		return !l.pending
	})
	switch {
	case l.blocked != nil && l.request != before:
		return l.blocked
	// A download, a 204 and an error with no body are no failures to load.
	case went.ErrorText == "", went.ErrorText == "net::ERR_ABORTED", went.ErrorText == "net::ERR_HTTP_RESPONSE_CODE_FAILURE":
		return nil
	}
	return fault.New(fault.Unavailable, "%s could not be loaded: %s", tool.Clip(address, 200), went.ErrorText)
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// arrive waits for a navigation that is under way or due.
func (t *Tab) arrive(ctx context.Context, until time.Time) error {
	b := t.browser
	if !b.await(ctx, time.Now().Add(duePatience), func() bool { return !t.navigationDue && !t.popupDue }) {
		b.locked(func() { t.navigationDue, t.popupDue = false, false })
	}
	var l load
	if !b.await(ctx, until.Add(grace/2), func() bool { l = t.load; return !l.pending }) && ctx.Err() == nil {
		return errNoResponse(l.url)
	}
	return context.Cause(ctx)
}

// settle waits for what began after since to have its effect: a navigation, requests, and changes to the DOM.
func (t *Tab) settle(ctx context.Context, since, until time.Time, r *Report) error {
	b := t.browser
	var requestsUntil time.Time
	for {
		if err := t.arrive(ctx, until); err != nil {
			return err
		}
		complete, err := t.rest(ctx, until)
		if err != nil && !refused(err) {
			return err
		}
		if requestsUntil.IsZero() {
			requestsUntil = earlier(until, time.Now().Add(requestPatience))
		}
		var leaving, answered bool
		b.locked(func() {
			leaving, answered = t.navigationDue || t.popupDue || t.load.pending, b.traffic.answered(t, since)
		})
		switch {
		case (err != nil || leaving) && time.Now().Before(until.Add(grace/2)):
			pause(ctx)
		case !answered && b.await(ctx, requestsUntil, func() bool { return b.traffic.answered(t, since) }) && time.Now().Before(requestsUntil):
		default:
			if !complete || !answered {
				r.Notes = append(r.Notes, "the page is still loading")
			}
			return context.Cause(ctx)
		}
	}
}

// rest waits for the document to load and to stop changing, and reports whether it has loaded.
func (t *Tab) rest(ctx context.Context, until time.Time) (complete bool, _ error) {
	w, err := t.top(ctx)
	if err != nil {
		return false, err
	}
	a, err := w.ask(ctx, "rest", query{MS: max(time.Until(until).Milliseconds(), 0), QuietMS: quietPatience.Milliseconds()})
	b := t.browser
	var due bool
	if b.locked(func() { due, t.load.diverted = a.Downloading || t.load.diverted, false }); due && b.Kind != Attached {
		b.await(ctx, time.Now().Add(2*duePatience), func() bool { return len(b.downloads) > 0 })
	}
	return a.Done, err
}

// pause spaces out the looks at something that sends no event.
func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(20 * time.Millisecond):
	}
}

func (t *Tab) travel(ctx context.Context, how pb.Manner) error {
	history, err := proto.PageGetNavigationHistory{}.Call(t.on(ctx))
	if err != nil {
		return err
	}
	to := history.CurrentIndex + map[pb.Manner]int{pb.Manner_MANNER_BACK: -1, pb.Manner_MANNER_FORWARD: 1}[how]
	if to < 0 || to >= len(history.Entries) || !mayShow(history.Entries[to].URL) {
		return fault.New(fault.NotFound, "the tab has no web page to go %s to", tool.Name(how))
	}
	t.browser.locked(func() { t.navigationDue = true })
	if how == pb.Manner_MANNER_RELOAD {
		return proto.PageReload{IgnoreCache: true}.Call(t.on(ctx))
	}
	return proto.PageNavigateToHistoryEntry{EntryID: history.Entries[to].ID}.Call(t.on(ctx))
}
