package site

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/git"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/history"
	"paddock/internal/executor/policy"
	"paddock/internal/executor/store"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

// Site is one open workspace.
type Site struct {
	Dir     *workspace.Dir
	Guard   *guard.Guard
	Git     *git.Runner
	History *history.Tracker

	config *Config
	// ws is the record that the site opened with; only its expiry and limits can have changed since.
	ws   *pb.Workspace
	root fs.FileInfo

	ctx    context.Context
	cancel context.CancelCauseFunc
	users  users

	network network
	head    head
	// soundTerms holds those, by their id.
	soundTerms sync.Map

	// mu orders the masks that reach a sandbox, so that an older set never follows a newer one.
	mu      sync.Mutex
	boxes   map[sandboxUse]*box
	closing *fault.Error
}

// A workspace has a sandbox for each use, and they share nothing but the workspace.
type sandboxUse string

const (
	forWriting sandboxUse = "rw"
	forReading sandboxUse = "ro"
	forGit     sandboxUse = "git"
)

func sandboxDir(state paths.State, ws *pb.Workspace, use sandboxUse) string {
	return filepath.Join(state.Sandboxes(), ws.GetId()+"-"+string(use))
}

// NeedsReopening reports whether a site that opened with one record cannot serve under the other.
func NeedsReopening(before, after *pb.Workspace) bool {
	a, b := before.GetSettings(), after.GetSettings()
	return a.GetReadOnly() != b.GetReadOnly() ||
		!slices.Equal(a.GetHide(), b.GetHide()) || !slices.Equal(a.GetUnhide(), b.GetUnhide()) ||
		!slices.Equal(a.GetExpose(), b.GetExpose()) ||
		!policy.SamePaths(a.GetRules(), b.GetRules()) || !proto.Equal(a.GetModelRuntimes(), b.GetModelRuntimes()) ||
		before.GetRepository().GetGitDir() != after.GetRepository().GetGitDir()
}

func open(config *Config, ws *pb.Workspace, root fs.FileInfo) (_ *Site, err error) {
	s := &Site{config: config, ws: ws, root: root, boxes: map[sandboxUse]*box{}}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	defer func() {
		if err != nil {
			s.cancel(err)
			s.closeParts()
		}
	}()
	s.Git = git.NewRunner(git.Config{
		Repository: ws.GetRepository(),
		Workspace:  ws.GetPath(),
		SandboxDir: sandboxDir(config.State, ws, forGit),
		Deny:       config.Host.Deny(),
		Locate: func(ctx context.Context) (string, []string, error) {
			return config.Host.Git(ctx, append(s.otherWorkspaces(), ws.GetPath()))
		},
	})
	s.report(s.Git.Recover())
	remembered, err := store.Guards.Get(config.Store, ws.GetId())
	if err != nil {
		return nil, err
	}
	s.Guard, err = guard.Open(guard.Config{
		Root:          ws.GetPath(),
		Repository:    ws.GetRepository(),
		Git:           s.Git,
		Getenv:        config.Host.Getenv,
		Hide:          ws.GetSettings().GetHide(),
		Unhide:        ws.GetSettings().GetUnhide(),
		Rules:         ws.GetSettings().GetRules(),
		Protect:       config.Binaries,
		QuarantineDir: config.State.Quarantine(ws.GetId()),
		State:         remembered,
		Save:          func(state *pb.GuardState) error { return config.Store.Write(store.Guards.Put(ws.GetId(), state)) },
		MasksChanged:  func() { go s.maskLiveJobs(nil) },
		Quarantined:   func(file *pb.Quarantined) { config.Quarantined(ws, file) },
	})
	if err != nil {
		return nil, err
	}
	s.History = history.Open(history.Config{Root: ws.GetPath(), Store: config.Histories.Of(ws.GetId()), Guard: s.Guard})
	s.Dir, err = workspace.Open(workspace.Config{Root: ws.GetPath(), Guard: s.Guard, Trash: config.State.Trash(ws.GetId())})
	return s, err
}

func (s *Site) otherWorkspaces() []string {
	var others []string
	for _, ws := range s.config.Workspaces() {
		if ws.GetId() != s.ws.GetId() {
			others = append(others, ws.GetPath())
		}
	}
	return others
}

// Release ends one Acquire.
func (s *Site) Release() { s.users.Done() }

// Bind returns a context that also ends when the site closes, with the reason as its cause.
func (s *Site) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, siteKey{}, s))
	stop := context.AfterFunc(s.ctx, func() { cancel(context.Cause(s.ctx)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

func (s *Site) close(why *fault.Error) {
	// Jobs first, so that they end with the true reason and not as abandoned by their calls.
	jobsEnded := s.config.EndJobs(s.ws.GetId(), why)
	s.cancel(why)
	s.closeNetwork()
	jobsEnded()

	s.mu.Lock()
	s.closing = why
	var boxes []sandbox.Box
	for _, b := range s.boxes {
		boxes = append(boxes, b.Box)
	}
	s.mu.Unlock()
	for _, b := range boxes {
		s.report(b.Close())
	}
	s.users.Wait()
	s.closeParts()
}

func (s *Site) closeParts() {
	var errs []error
	if s.Dir != nil {
		errs = append(errs, s.Dir.Close())
	}
	if s.Guard != nil {
		s.History.Close()
		errs = append(errs, s.Guard.Close())
	}
	s.report(errors.Join(append(errs, s.Git.Close())...))
}

func (s *Site) report(err error) {
	if err != nil {
		slog.Warn("workspace", "path", s.ws.GetPath(), "error", err)
	}
}
