package executor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"paddock/internal/executor/guard"
	"paddock/internal/executor/policy"
	"paddock/internal/executor/registry"
	"paddock/internal/executor/runtimes"
	"paddock/internal/executor/site"
	"paddock/internal/executor/tools/notes"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

func (a admin) AddWorkspace(ctx context.Context, req *pb.AddWorkspaceRequest) (*pb.AddWorkspaceResponse, error) {
	before, after, err := a.registry.Add(req, a.review(ctx, req.GetChange()))
	if err != nil {
		return nil, err
	}
	a.settingsChanged(before, after)
	return &pb.AddWorkspaceResponse{Workspace: after, AlreadyRegistered: before != nil}, nil
}

func (a admin) UpdateWorkspace(ctx context.Context, req *pb.UpdateWorkspaceRequest) (*pb.UpdateWorkspaceResponse, error) {
	before, after, err := a.registry.Update(req.GetWorkspace(), req.GetChange(), a.review(ctx, req.GetChange()))
	// A narrowing holds even if the disk refused it.
	a.settingsChanged(before, a.registry.Get(after.GetId()))
	return &pb.UpdateWorkspaceResponse{Workspace: after}, err
}

func (a admin) review(ctx context.Context, change *pb.SettingsChange) registry.Review {
	return func(proposed *pb.Workspace, widenings []string) error {
		if err := a.sites.CheckHide(ctx, proposed, slices.Concat(change.GetHide(), policy.Unreadable(change.GetRules()))); err != nil || len(widenings) == 0 {
			return err
		}
		return a.checkPassphrase(ctx, strings.Join(widenings, " and "))
	}
}

// settingsChanged ends whatever relied on what a workspace no longer allows.
func (e *executor) settingsChanged(before, after *pb.Workspace) {
	if before == nil || after == nil {
		return
	}
	why := fault.New(fault.Unavailable, "the operator changed the settings of the workspace %s", after.GetName()).
		WithHint("workspace_info shows them; try again")
	if site.NeedsReopening(before, after) {
		e.sites.Close(after.GetId(), why)
		return
	}
	e.sites.Refresh(after.GetId())
	e.jobs.Review(after)
}

func (a admin) RemoveWorkspace(_ context.Context, req *pb.RemoveWorkspaceRequest) (*pb.RemoveWorkspaceResponse, error) {
	ws, err := a.removeWorkspace(req.GetWorkspace())
	return &pb.RemoveWorkspaceResponse{Workspace: ws}, err
}

func (e *executor) removeWorkspace(ref string) (*pb.Workspace, error) {
	ws, err := e.registry.Remove(ref)
	if ws == nil {
		return nil, err
	}
	e.sites.Close(ws.GetId(), fault.From(registry.Usable(ws, time.Now())))
	e.sweepGrants(time.Now())
	e.sweepConnections(time.Now())
	e.schedules.RemoveAll(func(s *pb.Schedule) bool { return s.GetWorkspaceId() == ws.GetId() })
	if ws.GetScratch() {
		err = errors.Join(err, notes.Forget(e.store, ws.GetId()))
	}
	return ws, errors.Join(err, e.sites.Discard(ws))
}

func (a admin) ListWorkspaces(context.Context, *pb.ListWorkspacesRequest) (*pb.ListWorkspacesResponse, error) {
	return &pb.ListWorkspacesResponse{Workspaces: a.registry.List()}, nil
}

func (a admin) GetWorkspace(ctx context.Context, req *pb.GetWorkspaceRequest) (*pb.GetWorkspaceResponse, error) {
	ws, err := a.registry.Find(req.GetWorkspace())
	if err != nil {
		return nil, err
	}
	reply := &pb.GetWorkspaceResponse{Workspace: ws, TrashDir: a.state.Trash(ws.GetId())}
	programs, hosts := runtimes.Denied(ws.GetSettings().GetModelRuntimes())
	reply.ModelRuntimes = slices.Concat(programs, hosts)
	problem := a.onSite(ws.GetId(), func(_ *pb.Workspace, open *site.Site) error {
		view, err := open.Guard.Sync(ctx)
		if err != nil {
			return err
		}
		reply.Protected, reply.Hidden, reply.Quarantined = view.Paths(guard.Protected), view.Paths(guard.Hidden), open.Guard.Held()
		return registry.Usable(ws, time.Now())
	})
	if problem != nil {
		reply.Problem = fault.From(problem).Line()
	}
	reply.Notices, err = a.notices.All(ws.GetId())
	return reply, err
}

func (a admin) ExplainPath(ctx context.Context, req *pb.ExplainPathRequest) (reply *pb.ExplainPathResponse, err error) {
	err = a.onSite(req.GetWorkspace(), func(ws *pb.Workspace, open *site.Site) error {
		if reply, err = open.Dir.Explain(ctx, req.GetPath()); err != nil {
			return err
		}
		var refusal *fault.Error
		if err := errors.Join(a.checkLatch(), registry.Usable(ws, time.Now())); err != nil {
			refusal, reply.Readable = fault.From(err), new(false)
		} else if reply.GetWritable() && ws.GetSettings().GetReadOnly() {
			refusal = errReadOnly(ws)
		}
		if refusal != nil {
			reply.Writable, reply.Reason, reply.Hint = new(false), refusal.Message, refusal.Hint
		}
		a.explainRules(ws, reply)
		return nil
	})
	return reply, err
}

func (a admin) ReleaseFile(ctx context.Context, req *pb.ReleaseFileRequest) (*pb.ReleaseFileResponse, error) {
	reply := &pb.ReleaseFileResponse{}
	return reply, a.onSite(req.GetWorkspace(), func(_ *pb.Workspace, open *site.Site) (err error) {
		reply.File, err = open.Guard.Release(ctx, req.GetFile())
		return err
	})
}

func (a admin) onSite(ref string, use func(*pb.Workspace, *site.Site) error) error {
	ws, err := a.registry.Find(ref)
	if err != nil {
		return err
	}
	open, err := a.sites.Acquire(ws.GetId())
	if err != nil {
		return err
	}
	defer open.Release()
	return use(ws, open)
}
