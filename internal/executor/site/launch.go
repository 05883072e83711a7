package site

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"paddock/internal/executor/call"
	"paddock/internal/executor/egress"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/history"
	"paddock/internal/executor/job"
	"paddock/internal/executor/nofollow"
	"paddock/internal/executor/runtimes"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/native"
)

// box is a warm sandbox.
type box struct {
	sandbox.Box
	proxy *egress.Proxy
	terms Terms
	// writable has the directories that it may write, unless that is the whole workspace.
	writable []nofollow.ID
	// env is for a job with no network, and online, once known, for the others.
	env    []string
	online atomic.Pointer[[]string]
	jobs   atomic.Int32
}

func (b *box) alive() bool {
	select {
	case <-b.Done():
		return false
	default:
		return true
	}
}

// User is whom a command runs for.
type User struct {
	MayWrite bool
	Grants   call.Grants
	Origin   history.Origin
	Terms
}

// Launcher starts a user's commands. It must be used between Acquire and Release.
func (s *Site) Launcher(user User) (job.Launch, job.Attend) {
	launch := func(ctx context.Context, command sandbox.Command) (job.Launched, error) {
		return s.launch(ctx, user, command)
	}
	return launch, func(ctx context.Context) (job.Launched, error) {
		_, attended, err := s.attend(ctx, user)
		return attended, err
	}
}

// attend counts a job as live, from when its masks are current until it is settled.
func (s *Site) attend(ctx context.Context, user User) (_ *box, attended job.Launched, err error) {
	use := forReading
	if user.MayWrite && !s.ws.GetSettings().GetReadOnly() {
		use = forWriting
		if attended.Act, err = s.History.Begin(ctx, user.Origin); err != nil {
			return nil, attended, err
		}
	}
	act := attended.Act
	b, end, err := s.prepare(ctx, use, user.Terms)
	if end == nil {
		act.End()
		return nil, attended, err
	}
	// The guard stays open until it has judged what the job left.
	s.users.Add(1)
	attended.Settle = func() []string {
		defer s.Release()
		defer b.jobs.Add(-1)
		// What goes to quarantine is no part of the change.
		defer act.End()
		return end()
	}
	if err != nil {
		attended.Settle()
	}
	return b, attended, err
}

func (s *Site) launch(ctx context.Context, user User, command sandbox.Command) (job.Launched, error) {
	b, attended, err := s.attend(ctx, user)
	if err != nil {
		return job.Launched{}, err
	}
	settle := attended.Settle
	access, err := s.connect(ctx, b, user.Grants, &command)
	if err != nil {
		settle()
		return job.Launched{}, err
	}
	warnings := s.egress().Prepare()
	started, err := b.Start(ctx, command)
	if err != nil {
		access.release()
		settle()
		return job.Launched{}, err
	}
	process := &watched{Process: started}
	return job.Launched{
		Process: process, Blocked: access.Blocked, ForgetBlocked: access.ForgetBlocked, Listening: b.Listening,
		Revoked: access.revoked(), Warnings: warnings, Act: attended.Act,
		Settle: func() (notes []string) {
			access.release()
			if process.exit.LoopbackDenied && access.loopback == nil {
				notes = append(notes, access.askForLoopback(s.ctx))
			}
			return append(notes, settle()...)
		},
	}, nil
}

// prepare returns the sandbox with current masks. If end is set, even beside an
// error, the guard and the sandbox count a job as live until it is called.
func (s *Site) prepare(ctx context.Context, use sandboxUse, terms Terms) (b *box, end func() (notes []string), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if b, err = s.box(ctx, use, terms); err != nil {
		return nil, nil, err
	}
	var view *guard.View
	if use == forWriting {
		if view, err = s.Guard.BeginJob(ctx); err != nil {
			return nil, nil, err
		}
		end = s.endWritingJob
	} else {
		stop := s.Guard.Observe()
		end = func() []string { //nolint:unparam // A job that cannot write leaves nothing to report.
			stop()
			return nil
		}
		view, err = s.Guard.Sync(ctx)
	}
	b.jobs.Add(1)
	if err != nil {
		return b, end, err
	}
	// A failure closes the sandbox around other callers' jobs, so this call's cancellation must not cause one.
	return b, end, b.Mask(s.ctx, view.Within(terms.Fence).Masks())
}

func (s *Site) endWritingJob() (notes []string) {
	held, err := s.Guard.EndJob(context.Background())
	if err != nil {
		s.report(err)
		notes = append(notes, "the workspace could not be checked after the job: "+fault.From(err).Message)
	}
	for _, file := range held {
		notes = append(notes, QuarantineNote(s.ws, file))
	}
	return notes
}

// QuarantineNote tells a caller what became of a file.
func QuarantineNote(ws *pb.Workspace, file *pb.Quarantined) string {
	return fmt.Sprintf("%q was quarantined: %s; the operator can put it back with %s",
		file.GetPath(), file.GetReason(), fault.Command("adminctl", "workspace", "release", ws.GetPath(), file.GetId()))
}

// box returns the warm sandbox, and starts one if need be. s.mu is held.
func (s *Site) box(ctx context.Context, use sandboxUse, terms Terms) (*box, error) {
	if s.closing != nil {
		return nil, s.closing
	}
	writable, writableIDs, err := s.writable(ctx, use, terms)
	if err != nil {
		return nil, err
	}
	use = terms.sandbox(use)
	if b := s.boxes[use]; b != nil {
		// An idle sandbox starts afresh for a program that the operator has installed since, or a directory that it may write.
		if b.alive() && (b.jobs.Load() > 0 || slices.Equal(b.writable, writableIDs) && !s.config.Host.Outdated(ctx, sandboxDir(s.config.State, s.ws, use), s.otherWorkspaces())) {
			return b, nil
		}
		s.report(b.Close())
		delete(s.boxes, use)
	}
	exposed, err := s.surveyExposed()
	if err != nil {
		return nil, err
	}
	spec := sandbox.Spec{
		Dir:       sandboxDir(s.config.State, s.ws, use),
		Workspace: s.ws.GetPath(),
		Writable:  slices.Contains(writable, s.ws.GetPath()),
		ReadOnly:  slices.Clone(exposed.paths),
	}
	if !spec.Writable {
		spec.AlsoWritable = writable
	}
	// A linked worktree keeps its history elsewhere. A workspace that is only part of
	// a working tree does not get the history, which holds the rest of that tree.
	if repo := s.ws.GetRepository(); repo.GetWorkTree() == s.ws.GetPath() && !strings.HasPrefix(repo.GetCommonDir(), s.ws.GetPath()+"/") && !terms.Fence.HidesGit() {
		spec.ReadOnly = append(spec.ReadOnly, repo.GetCommonDir())
	}
	programs, _ := runtimes.Denied(s.ws.GetSettings().GetModelRuntimes())
	env, err := s.config.Host.Provision(ctx, &spec, s.otherWorkspaces(), programs)
	if err != nil {
		return nil, err
	}
	started, err := native.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	b := &box{Box: started, env: env, terms: terms, writable: writableIDs}
	if err = s.checkExposed(exposed); err == nil {
		b.proxy, err = s.egress().Attach(ctx, started, terms.Bounds)
	}
	if err != nil {
		s.report(started.Close())
		return nil, err
	}
	if s.boxes[use] = b; terms.Fence != nil {
		go s.refence(b)
	}
	return b, nil
}

// maskLiveJobs brings running jobs under the current masks, or ends them: those of one sandbox, or with nil of all.
func (s *Site) maskLiveJobs(only *box) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing != nil || len(s.boxes) == 0 {
		return
	}
	view, err := s.Guard.Sync(s.ctx)
	for _, b := range s.boxes {
		if !b.alive() || only != nil && b != only {
			continue
		}
		if err != nil {
			s.report(fmt.Errorf("ending jobs, since their masks cannot be made current: %w", err))
			s.report(b.Close())
		} else {
			s.report(b.Mask(s.ctx, view.Within(b.terms.Fence).Masks()))
		}
	}
}

// overlay is base with each variable of over set.
func overlay(base, over []string) []string {
	names := map[string]bool{}
	for _, variable := range over {
		name, _, _ := strings.Cut(variable, "=")
		names[name] = true
	}
	return append(slices.DeleteFunc(slices.Clone(base), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return names[name]
	}), over...)
}
