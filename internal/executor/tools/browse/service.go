// Package browse implements the browser tools. The browser never sees the
// workspace: uploads and downloads pass through its file layer here.
package browse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"paddock/internal/executor/browser"
	"paddock/internal/executor/browser/outline"
	"paddock/internal/executor/call"
	"paddock/internal/executor/toolchain"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// maxChangeBytes keeps the answer to a step short, however much has changed.
const maxChangeBytes = 4000

// Service implements pb.BrowserServiceServer.
type Service struct {
	Pool     *browser.Pool
	State    paths.State
	Operator toolchain.Operator
	// Current returns a workspace's current record.
	Current func(id string) *pb.Workspace
	// Endpoint is the one that the caller's newest browser-attach grant names, or empty.
	Endpoint func(workspaceID, caller string) string
}

func deadline(waitMS *uint32) time.Time { return time.Now().Add(tool.Wait(waitMS)) }

func (s Service) tab(c *call.Call, id string) (*browser.Tab, error) {
	return s.Pool.Tab(c.Workspace.GetId(), c.Caller, id)
}

func (s Service) browsers(c *call.Call) []*browser.Browser {
	return s.Pool.Running(func(k browser.Key) bool { return k.Workspace == c.Workspace.GetId() && k.Caller == c.Caller })
}

// OpenPage implements browser_open.
func (s Service) OpenPage(ctx context.Context, req *pb.OpenPageRequest) (*pb.PageReply, error) {
	c, until := call.From(ctx), deadline(req.WaitMs)
	viewport, err := browser.ParseViewport(req.GetViewport())
	var address string
	if req.GetUrl() != "" && err == nil {
		address, err = browser.CheckURL(req.GetUrl())
	}
	if err != nil {
		return nil, err
	}
	b, t, err := s.choose(ctx, c, req)
	switch {
	case err != nil:
		return nil, err
	case t == nil && req.GetAttach() && address == "":
		return s.listTabs(ctx, c, &pb.ReadPageRequest{})
	case t == nil:
		if t, err = b.NewTab(ctx); err != nil {
			return nil, err
		}
	}
	report, err := t.Open(ctx, address, viewport, until)
	if blocked, is := errors.AsType[*browser.Blocked](err); is && blocked.Why.ApprovalID != "" {
		// The proxy has asked the operator. This gives the usual answer, or waits for theirs.
		var hold *call.Hold
		if hold, err = c.Grants.Require(ctx, call.Need{Kind: pb.GrantKind_GRANT_KIND_NETWORK, Values: []string{blocked.To.String()}}); err == nil {
			hold.Refund()
			hold.Release()
			report, err = t.Open(ctx, address, viewport, until)
		}
	}
	if err != nil {
		return nil, failedToOpen(t, req.GetTabId() == "", err)
	}
	return withLines(conclude(ctx, c, t, report, until), b, report.Lines, 0), nil
}

// failedToOpen leaves no new tab behind that the caller has not been told of.
func failedToOpen(t *browser.Tab, isNew bool, err error) error {
	if !fault.Is(err, fault.Timeout) {
		if isNew {
			t.Close()
		}
		return err
	}
	return fault.From(err).WithHint("%s; its tab_id is %s", fault.From(err).Hint, t.ID)
}

// choose returns the browser that a request means, and the tab if it names one.
func (s Service) choose(ctx context.Context, c *call.Call, req *pb.OpenPageRequest) (*browser.Browser, *browser.Tab, error) {
	kind := browser.Fresh
	switch {
	case req.GetAttach() && req.GetSignedIn():
		return nil, nil, fault.New(fault.InvalidArgument, "attach and signed_in are two different browsers").WithHint("set one of them")
	case req.GetAttach():
		kind = browser.Attached
	case req.GetSignedIn():
		kind = browser.SignedIn
	}
	if req.GetTabId() == "" {
		b, err := s.start(ctx, c, kind)
		return b, nil, err
	}
	t, err := s.tab(c, req.GetTabId())
	if err != nil {
		return nil, nil, err
	}
	if kind != browser.Fresh && kind != t.Browser().Kind {
		return nil, nil, fault.New(fault.InvalidArgument, "the tab %s is in another browser", t.ID).WithHint("leave tab_id out")
	}
	return t.Browser(), t, nil
}

// ReadPage implements browser_read.
func (s Service) ReadPage(ctx context.Context, req *pb.ReadPageRequest) (*pb.PageReply, error) {
	c, view := call.From(ctx), cmp.Or(req.GetView(), pb.PageView_PAGE_VIEW_SNAPSHOT)
	switch {
	case req.GetCursor() != "":
		return s.readOn(c, req)
	case req.GetRef() != "" && view > pb.PageView_PAGE_VIEW_HTML:
		return nil, fault.New(fault.InvalidArgument, "the view %s takes no ref", tool.Name(view)).WithHint("find narrows it")
	case view == pb.PageView_PAGE_VIEW_TABS:
		return s.listTabs(ctx, c, req)
	}
	t, err := s.tab(c, req.GetTabId())
	if err != nil {
		return nil, err
	}
	report, err := t.Read(ctx, view, req.GetRef(), deadline(req.WaitMs))
	if err != nil {
		return nil, err
	}
	return narrowed(replyOf(t, report), t.Browser(), report.Lines, req), nil
}

func (s Service) readOn(c *call.Call, req *pb.ReadPageRequest) (_ *pb.PageReply, err error) {
	err = fault.New(fault.Stale, "the browser that the cursor came from has ended").WithHint("open the page again")
	for _, b := range s.browsers(c) {
		reply := &pb.PageReply{}
		reply.Content, reply.NextCursor, err = b.Shelf.Next(req.GetCursor(), tool.BodyBudget(req.GetMaxBytes(), 0))
		if !fault.Is(err, fault.Stale) {
			return reply, err
		}
	}
	return nil, err
}

func (s Service) listTabs(ctx context.Context, c *call.Call, req *pb.ReadPageRequest) (*pb.PageReply, error) {
	browsers := s.browsers(c)
	var lines []string
	for _, b := range browsers {
		tabs, err := b.Tabs(ctx)
		if err != nil {
			return nil, err
		}
		whose := map[browser.Kind]string{browser.SignedIn: " signed_in", browser.Attached: " attached"}[b.Kind]
		for _, t := range tabs {
			lines = append(lines, fmt.Sprintf("%s%s %s %q", t.ID, whose, tool.Clip(t.URL, maxURLBytes), tool.Clip(t.Title, maxTitleBytes)))
		}
	}
	if len(lines) == 0 {
		return &pb.PageReply{Note: "no tab is open"}, nil
	}
	return narrowed(&pb.PageReply{}, browsers[0], lines, req), nil
}

// ActOnPage implements browser_act.
func (s Service) ActOnPage(ctx context.Context, req *pb.ActOnPageRequest) (*pb.PageReply, error) {
	c, until := call.From(ctx), deadline(req.WaitMs)
	if err := browser.CheckSteps(req.GetSteps()); err != nil {
		return nil, err
	}
	t, err := s.tab(c, req.GetTabId())
	if err != nil {
		return nil, err
	}
	steps, err := withUploads(ctx, c, req.GetSteps())
	if err != nil {
		return nil, err
	}
	report, err := t.Act(ctx, steps, until)
	if err != nil {
		return nil, err
	}
	reply := conclude(ctx, c, t, report, until)
	reply.CompletedSteps = new(uint32(report.Completed))
	if report.Before == nil {
		return withLines(reply, t.Browser(), report.Lines, 0), nil
	}
	if reply.Content = outline.Changes(report.Before, report.Lines, maxChangeBytes); reply.GetContent() == "" {
		note(reply, "the snapshot has not changed")
	}
	return reply, nil
}

// CapturePage implements browser_screenshot.
func (s Service) CapturePage(ctx context.Context, req *pb.CapturePageRequest) (*pb.CapturePageResponse, error) {
	if byRef, bySelector := req.GetRef() != "", req.GetSelector() != ""; byRef && bySelector || (byRef || bySelector) && req.GetTile() > 0 {
		return nil, fault.New(fault.InvalidArgument, "ref, selector and tile each choose what to capture").WithHint("give one, or none for the viewport")
	}
	t, err := s.tab(call.From(ctx), req.GetTabId())
	if err != nil {
		return nil, err
	}
	return t.Capture(ctx, req.GetRef(), req.GetSelector(), int(req.GetTile()), deadline(req.WaitMs))
}

// EvaluateInPage implements browser_eval.
func (s Service) EvaluateInPage(ctx context.Context, req *pb.EvaluateInPageRequest) (*pb.PageReply, error) {
	c, until := call.From(ctx), deadline(req.WaitMs)
	t, err := s.tab(c, req.GetTabId())
	if err != nil {
		return nil, err
	}
	report, err := t.Evaluate(ctx, req.GetExpression(), req.GetRef(), until)
	if err != nil {
		return nil, err
	}
	return withLines(conclude(ctx, c, t, report, until), t.Browser(), report.Lines, 0), nil
}

// ClosePage implements browser_close.
func (s Service) ClosePage(ctx context.Context, req *pb.ClosePageRequest) (*pb.ClosePageResponse, error) {
	c := call.From(ctx)
	if req.GetTabId() == "" {
		var unsaved int
		for _, b := range s.browsers(c) {
			unsaved += b.Unsaved()
			b.Close()
		}
		if unsaved > 0 {
			return &pb.ClosePageResponse{Note: fmt.Sprintf("downloads that no call had saved, and that ended with the browser: %d", unsaved)}, nil
		}
		return &pb.ClosePageResponse{}, nil
	}
	t, err := s.tab(c, req.GetTabId())
	if err != nil {
		return nil, err
	}
	if !t.Close() {
		return &pb.ClosePageResponse{Note: "the tab is the operator's, so it was let go of, and stays open"}, nil
	}
	return &pb.ClosePageResponse{}, nil
}

func note(reply *pb.PageReply, text string) {
	reply.Note = strings.TrimPrefix(reply.GetNote()+"; "+text, "; ")
}
