package executor

import (
	"context"
	"log/slog"
	"slices"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/audit"
	"paddock/internal/executor/history"
	"paddock/internal/executor/ident"
	"paddock/internal/executor/site"
	"paddock/internal/executor/tools/changes"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// What one page of a change's diffs may take.
const (
	diffPageBytes = 4 << 20
	diffFileBytes = 1 << 20
)

// recorded runs a handler so that history has what it changes through the file layer, as a browser's download does too.
func recorded(ctx context.Context, p *passage, handler func(context.Context) (proto.Message, error)) (proto.Message, error) {
	if p.call.History == nil {
		return handler(ctx)
	}
	ctx, recorder := p.call.History.Record(ctx, p.call.Origin)
	reply, err := handler(ctx)
	if err == nil {
		history.Fill(reply, recorder.Summary())
	}
	return reply, err
}

// openSite acquires a workspace's site, with all that a crash left there put in order.
func (e *executor) openSite(ctx context.Context, workspaceID string) (*site.Site, error) {
	open, err := e.sites.Acquire(workspaceID)
	if err != nil {
		return nil, err
	}
	if err := e.recoverFiles(ctx, workspaceID, open); err != nil {
		open.Release()
		return nil, err
	}
	return open, nil
}

func (e *executor) pruneHistories() {
	for _, id := range e.histories.IDs() {
		// Without its record, a directory has no limits to go by.
		if e.registry.Get(id) == nil {
			continue
		}
		age := e.registry.Get(id).GetSettings().GetLimits().GetHistoryAge().AsDuration()
		if err := e.histories.Of(id).Prune(e.ageAt(age)); err != nil {
			slog.Warn("pruning a history", "workspace", id, "error", err)
		}
	}
}

// holderOf finds the workspace whose history has a change.
func (e *executor) holderOf(changeID string) (*pb.Workspace, error) {
	ids := e.histories.IDs()
	for _, ws := range e.registry.List() {
		if !slices.Contains(ids, ws.GetId()) {
			continue
		}
		if _, _, err := e.histories.Of(ws.GetId()).Read(changeID); !fault.Is(err, fault.NotFound) {
			return ws, err
		}
	}
	return nil, fault.New(fault.NotFound, "no workspace's history has a change %q", changeID).WithHint("`adminctl changes DIR` lists them")
}

func (a admin) ReadChanges(ctx context.Context, req *pb.ReadChangesRequest) (*pb.ReadChangesResponse, error) {
	ws, err := a.registry.Find(req.GetWorkspace())
	if err != nil {
		return nil, err
	}
	open, err := a.openSite(ctx, ws.GetId())
	if err != nil {
		return nil, err
	}
	defer open.Release()
	store := open.History.Store()
	if req.GetChangeId() == "" {
		open.History.Catch()
		all, err := store.Changes()
		all = slices.Clone(all)
		slices.Reverse(all)
		return &pb.ReadChangesResponse{Changes: all}, err
	}
	change, entries, err := store.Read(req.GetChangeId())
	if err != nil {
		return nil, err
	}
	// Any program of the operator's can ask this, so it shows no more than change_list.
	view, err := open.Guard.View(ctx)
	if err != nil {
		return nil, err
	}
	reply, room := &pb.ReadChangesResponse{Changes: []*pb.Change{change}}, diffPageBytes
	for _, entry := range entries[min(int(req.GetFrom()), len(entries)):] {
		diff := store.Describe(entry, view.Firm(), diffFileBytes, nil)
		if reply.Diffs, room = append(reply.Diffs, diff), room-proto.Size(diff); room < 0 {
			break
		}
	}
	return reply, nil
}

func (a admin) UndoAnyChange(ctx context.Context, req *pb.UndoAnyChangeRequest) (*pb.UndoAnyChangeResponse, error) {
	ws, err := a.holderOf(req.GetChangeId())
	if err != nil {
		return nil, err
	}
	open, err := a.openSite(ctx, ws.GetId())
	if err != nil {
		return nil, err
	}
	defer open.Release()
	ctx, unbind := open.Bind(ctx)
	defer unbind()
	origin := history.Origin{Tool: toolsByMethod()[pb.HistoryService_UndoChange_FullMethodName].GetName(), Caller: audit.Operator, RequestID: ident.New("r")}
	ctx, recorder := open.History.Record(ctx, origin)
	result, err := changes.Undo(ctx, origin.RequestID, changes.Workspace{Dir: open.Dir, Guard: open.Guard, History: open.History}, req.GetChangeId(), req.GetSince())
	if err != nil {
		return nil, err
	}
	history.Fill(result, recorder.Summary())
	return &pb.UndoAnyChangeResponse{Result: result, WorkspaceId: ws.GetId()}, nil
}

// withChange adds its change to the reply that an interrupted call journaled.
func (e *executor) withChange(attempt *pb.Attempt, t *tool.Tool) (proto.Message, error) {
	reply, err := storedReply(t, attempt)
	all, _ := e.histories.Of(attempt.GetWorkspaceId()).Changes() // The reply holds without it.
	for _, change := range all {
		if err == nil && change.GetRequestId() == attempt.GetRequestId() {
			history.Fill(reply, &pb.ChangeSummary{ChangeId: change.GetId()})
		}
	}
	return reply, err
}
