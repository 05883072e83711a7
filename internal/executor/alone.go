package executor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"paddock/internal/executor/git"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/registry"
	"paddock/internal/executor/site"
	"paddock/internal/fault"
)

// alone ends a workspace's jobs and other calls, and runs use before any new one starts.
func (e *executor) alone(p *passage, why string, use func(context.Context, *git.Runner, *guard.Guard) error) error {
	id := p.call.Workspace.GetId()
	allowed := func() error {
		ws := e.registry.Get(id)
		if ws.GetSettings().GetReadOnly() {
			return errReadOnly(ws)
		}
		return errors.Join(e.checkAdmitting(), registry.Usable(ws, time.Now()))
	}
	p.leave()
	return e.sites.Alone(id, fault.New(fault.Unavailable, "%s", why).WithHint("try again"), func(open *site.Site) error {
		if err := allowed(); err != nil {
			return err
		}
		// Whoever takes authority away cannot close this site, so it has to look for itself.
		ctx, cancel := context.WithCancelCause(guard.WithFence(context.Background(), p.fence()))
		defer cancel(nil)
		go func() {
			for ; ctx.Err() == nil; time.Sleep(tick) {
				if err := allowed(); err != nil {
					cancel(err)
				}
			}
		}()
		p.call.History = open.History
		err := use(ctx, open.Git, open.Guard)
		if err != nil && ctx.Err() != nil && !fault.Is(err, fault.OutcomeUnknown) {
			return context.Cause(ctx)
		}
		return err
	})
}

// initRepository runs alone, since a job could plant hooks in the new repository before it is pinned and masked.
func (e *executor) initRepository(p *passage, create func(context.Context, *git.Runner) error) error {
	ws := p.call.Workspace
	return e.alone(p, "git init gave the workspace a repository", func(ctx context.Context, runner *git.Runner, _ *guard.Guard) error {
		if _, err := os.Lstat(filepath.Join(ws.GetPath(), ".git")); !errors.Is(err, os.ErrNotExist) {
			return fault.New(fault.Conflict, "the workspace has a .git already").
				WithHint("the operator can pin it with %s", fault.Command("adminctl", "workspace", "add", ws.GetPath()))
		}
		if err := create(ctx, runner); err != nil {
			return err
		}
		_, err := e.registry.Pin(ws.GetId())
		return err
	})
}
