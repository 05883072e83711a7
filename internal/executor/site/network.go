package site

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"paddock/internal/executor/call"
	"paddock/internal/executor/egress"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

// network is the site's proxies and forwards. Its zero value is ready.
type network struct {
	once sync.Once
	made *egress.Network
}

func (s *Site) egress() *egress.Network {
	s.network.once.Do(func() {
		s.network.made = egress.NewNetwork(s.ctx, runtime.GOOS, func() *pb.Settings { return s.config.Workspace(s.ws.GetId()).GetSettings() })
	})
	return s.network.made
}

// refresh brings the network in line with the workspace's current record.
func (s *Site) refresh() { s.egress().Refresh() }

func (s *Site) closeNetwork() { s.egress().Close() }

// access is one job's use of the network.
type access struct {
	*egress.Session
	grants call.Grants
	// loopback is set while the job may use all of the host's.
	loopback *call.Hold
}

// connect lays the command's environment over the sandbox's, with the way to the network between them.
func (s *Site) connect(ctx context.Context, b *box, grants call.Grants, command *sandbox.Command) (_ *access, err error) {
	a := &access{Session: b.proxy.Begin(grants), grants: grants}
	env := b.env
	if command.Online = a.Online(); command.Online {
		env, err = s.onlineEnv(ctx, b)
	}
	if err == nil && runtime.GOOS == "darwin" && grants.Try != nil {
		a.loopback, err = grants.Try(loopbackNeed())
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	command.OpenLoopback = a.loopback != nil
	command.Env = overlay(slices.Concat(env, a.Env(command.Online)), command.Env)
	return a, nil
}

// onlineEnv is found when a sandbox's first job with a network starts.
func (s *Site) onlineEnv(ctx context.Context, b *box) ([]string, error) {
	if env := b.online.Load(); env != nil {
		return *env, nil
	}
	online, err := s.config.Host.Online(ctx, append(s.otherWorkspaces(), s.ws.GetPath()))
	if err != nil {
		return nil, err
	}
	env := overlay(b.env, online)
	b.online.Store(&env)
	return env, nil
}

func (a *access) revoked() <-chan struct{} {
	if a.loopback == nil {
		return nil
	}
	return a.loopback.Ended
}

func (a *access) release() {
	a.Close()
	if a.loopback != nil {
		a.loopback.Release()
	}
}

// askForLoopback files the request for a job that was refused a port, and says how that went.
func (a *access) askForLoopback(ctx context.Context) string {
	const refused = "the job seems to have been refused a port of the loopback, of which it has only a block that starts at $PORT; "
	hold, err := a.grants.Ask(ctx, loopbackNeed())
	if err != nil {
		return refused + fault.From(err).Line()
	}
	hold.Release()
	return refused + "the operator has since granted all of it, so run the command again"
}

func loopbackNeed() call.Need {
	return call.Need{Kind: pb.GrantKind_GRANT_KIND_LOOPBACK, Summary: func(context.Context) ([]string, error) {
		return []string{
			"let a job use every port of this machine's loopback, which exposes its local services",
			"databases, dev servers and local models would be within reach, whatever the deny list says",
		}, nil
	}}
}

// watched is a process whose exit is kept for Settle.
type watched struct {
	sandbox.Process
	exit sandbox.Exit
}

func (w *watched) Wait() sandbox.Exit {
	w.exit = w.Process.Wait()
	return w.exit
}
