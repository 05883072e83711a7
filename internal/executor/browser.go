package executor

import (
	"context"
	"errors"
	"slices"
	"time"

	"paddock/internal/executor/browser"
	"paddock/internal/executor/registry"
	"paddock/internal/executor/tools/browse"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

func (e *executor) browsing() browse.Service {
	return browse.Service{Pool: &e.browsers, State: e.state, Operator: e.operator(), Current: e.registry.Get, Endpoint: e.attachEndpoint}
}

func (e *executor) attachEndpoint(workspaceID, caller string) string {
	e.sweepGrants(time.Now())
	for _, g := range slices.Backward(e.grants.Held(workspaceID, caller)) {
		if g.GetKind() == pb.GrantKind_GRANT_KIND_BROWSER_ATTACH {
			return g.GetParams()[0].GetValue()
		}
	}
	return ""
}

// runningBrowsers keep an idle executor up, since a lasting profile needs its browser to end in order.
func (e *executor) runningBrowsers() int {
	return len(e.browsers.Running(func(browser.Key) bool { return true }))
}

// endBrowsers ends a caller's browsers, and waits for them. Those of a workspace end with its site.
func (e *executor) endBrowsers(caller string, why *fault.Error) {
	e.browsers.End(func(key browser.Key) bool { return key.Caller == caller }, why)
}

func (a admin) LoginBrowser(ctx context.Context, req *pb.LoginBrowserRequest) (*pb.LoginBrowserResponse, error) {
	ws, err := a.registry.Find(req.GetWorkspace())
	if err != nil {
		return nil, err
	}
	site, err := a.sites.Acquire(ws.GetId())
	if err != nil {
		return nil, err
	}
	defer site.Release()
	ws = a.registry.Get(ws.GetId())
	if err := errors.Join(a.checkAdmitting(), registry.Usable(ws, time.Now())); err != nil {
		return nil, err
	}
	ctx, unbind := site.Bind(ctx)
	defer unbind()
	return a.browsing().Login(ctx, ws, req)
}
