package browser

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-rod/rod/lib/cdp"
	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/executor/egress"
	"paddock/internal/fault"
	"paddock/internal/tool"
)

const (
	// wantPatience is how long a connection waits for a page to own up to it. The two come by different ways.
	wantPatience = 5 * time.Second
	// maxTracked bounds the destinations, and the unfinished requests, that are remembered.
	maxTracked = 4096
)

// watchRequests keeps no bodies.
var watchRequests = proto.NetworkEnable{MaxTotalBufferSize: new(1), MaxResourceBufferSize: new(1), MaxPostDataSize: new(1)}

// traffic joins what pages ask for with what the proxy sees. It implements egress.Pages.
type traffic struct {
	mu sync.Mutex
	// wanted holds each destination that a page asked for, with why its last connection failed.
	wanted map[egress.Destination]*fault.Error
	// grown is closed, if anyone waits, when wanted gains one.
	grown chan struct{}

	// requests are the unfinished ones. The browser's lock guards them.
	requests map[proto.NetworkRequestID]*request
}

type request struct {
	// tab is nil for a worker that tabs share.
	tab         *Tab
	method, url string
	// awaited is set if the page may change once the request is answered.
	awaited bool
	began   time.Time
}

// set needs f.mu held.
func (f *traffic) set(to egress.Destination, failure *fault.Error) {
	if f.wanted == nil || len(f.wanted) >= maxTracked {
		f.wanted = map[egress.Destination]*fault.Error{}
	}
	f.wanted[to] = failure
}

func (f *traffic) announce(address string) {
	to, ok := destinationOf(address)
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, known := f.wanted[to]; !ok || known {
		return
	}
	if f.set(to, nil); f.grown != nil {
		close(f.grown)
		f.grown = nil
	}
}

// Want implements egress.Pages.
func (f *traffic) Want(ctx context.Context, to egress.Destination) bool {
	ctx, cancel := context.WithTimeout(ctx, wantPatience)
	defer cancel()
	for to.Host() != credentialHost {
		f.mu.Lock()
		_, wanted := f.wanted[to]
		if f.grown == nil {
			f.grown = make(chan struct{})
		}
		grown := f.grown
		f.mu.Unlock()
		if wanted || !waitFor(ctx, grown) {
			return wanted
		}
	}
	return false
}

// Dialled implements egress.Pages.
func (f *traffic) Dialled(to egress.Destination, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.set(to, nil); err != nil {
		f.set(to, fault.From(err))
	}
}

// Blocked is the proxy's failure to connect for a page.
type Blocked struct {
	Why *fault.Error
	To  egress.Destination
}

func (b *Blocked) Error() string { return b.Why.Error() }

func (b *Blocked) Unwrap() error { return b.Why }

// blocked is nil unless the proxy's last connection for the URL failed.
func (f *traffic) blocked(address string) *Blocked {
	to, _ := destinationOf(address)
	f.mu.Lock()
	defer f.mu.Unlock()
	if why := f.wanted[to]; why != nil {
		return &Blocked{why, to}
	}
	return nil
}

// denied lists the destinations whose last connection was refused.
func (f *traffic) denied() (hosts []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for to, why := range f.wanted {
		if why != nil && why.Code == fault.Denied {
			hosts = append(hosts, to.String())
		}
	}
	slices.Sort(hosts)
	return hosts
}

// followRequests needs b.mu held. t is nil for a worker that tabs share.
func (b *Browser) followRequests(t *Tab, event cdp.Event) {
	f := &b.traffic
	begin := func(id proto.NetworkRequestID, method, address string, awaited bool) {
		f.announce(address)
		if f.requests == nil || len(f.requests) >= maxTracked {
			f.requests = map[proto.NetworkRequestID]*request{}
		}
		f.requests[id] = &request{t, tool.Clip(method, 20), tool.Clip(address, maxEntryBytes), awaited, time.Now()}
	}
	on(event, func(e proto.NetworkRequestWillBeSent) {
		awaited := e.Type == proto.NetworkResourceTypeFetch || e.Type == proto.NetworkResourceTypeXHR ||
			e.Type == proto.NetworkResourceTypeScript || e.Type == proto.NetworkResourceTypeDocument
		begin(e.RequestID, e.Request.Method, e.Request.URL, awaited)
		if t != nil && e.Type == proto.NetworkResourceTypeDocument && e.FrameID == t.mainFrame() {
			t.load, t.navigationDue = load{request: e.RequestID, url: e.Request.URL, pending: true}, false
		}
	})
	on(event, func(e proto.NetworkWebSocketCreated) { begin(e.RequestID, "WebSocket", e.URL, false) })
	on(event, func(e proto.NetworkResponseReceived) {
		if t != nil && e.RequestID == t.load.request {
			t.load.status = e.Response.Status
		}
		if e.Response.Status >= 400 {
			b.requestFailed(e.RequestID, fmt.Sprintf("%d %s", e.Response.Status, e.Response.StatusText))
		}
	})
	on(event, func(e proto.NetworkLoadingFailed) {
		if t != nil && e.RequestID == t.load.request {
			t.load.pending, t.load.diverted = false, e.Canceled && t.load.status == http.StatusOK
		}
		switch {
		case e.CorsErrorStatus != nil:
			b.requestFailed(e.RequestID, "CORS: "+string(e.CorsErrorStatus.CorsError))
		case e.BlockedReason != "":
			b.requestFailed(e.RequestID, "blocked by the browser: "+string(e.BlockedReason))
		case !e.Canceled:
			b.requestFailed(e.RequestID, e.ErrorText)
		}
		delete(f.requests, e.RequestID)
	})
	on(event, func(e proto.NetworkWebSocketFrameError) { b.requestFailed(e.RequestID, e.ErrorMessage) })
	on(event, func(e proto.NetworkLoadingFinished) { delete(f.requests, e.RequestID) })
	on(event, func(e proto.NetworkWebSocketClosed) { delete(f.requests, e.RequestID) })
}

func (b *Browser) requestFailed(id proto.NetworkRequestID, why string) {
	r := b.traffic.requests[id]
	if r == nil {
		return
	}
	delete(b.traffic.requests, id)
	blocked := b.traffic.blocked(r.url)
	if blocked != nil {
		why = blocked.Why.Line()
	}
	if r.tab != nil && r.tab.load.request == id {
		r.tab.load.blocked = blocked
	}
	for _, t := range b.tabs {
		if r.tab == t || r.tab == nil {
			// The browser asks every site for an icon, and few dev servers have one.
			t.failures.add(fmt.Sprintf("%s %s: %s", r.method, r.url, why), !isFavicon(r.url))
		}
	}
}

// answered reports whether the tab has no request under way that began after since. It needs b.mu held.
func (f *traffic) answered(t *Tab, since time.Time) bool {
	for _, r := range f.requests {
		if r.tab == t && r.awaited && r.began.After(since) {
			return false
		}
	}
	return true
}
