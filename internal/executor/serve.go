package executor

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"

	"paddock/internal/executor/registry"
	"paddock/internal/executor/replay"
	"paddock/internal/executor/tools/changes"
	"paddock/internal/executor/tools/content"
	"paddock/internal/executor/tools/find"
	"paddock/internal/executor/tools/host"
	"paddock/internal/executor/tools/info"
	"paddock/internal/executor/tools/jobs"
	"paddock/internal/executor/tools/manage"
	"paddock/internal/executor/tools/repo"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/socket"
)

const (
	// tick bounds how long a latch thrown without a word, or an expiry, goes unseen.
	tick = 250 * time.Millisecond
	// idleSite is how long an unused workspace keeps its sandboxes and its watches, of which a user has few.
	idleSite = 30 * time.Minute
	// lastReplies is how long clients get to read the answers to their last calls.
	lastReplies = 2 * time.Second
)

// localServer is all that a client of the operator's own user may ask.
func (e *executor) localServer() *grpc.Server {
	server := socket.Server(e.interceptLocal)
	pb.RegisterSessionServiceServer(server, sessions{e})
	return e.withTools(server)
}

// publicServer is all that the confined gateway may ask.
func (e *executor) publicServer() *grpc.Server {
	server := socket.Server(e.interceptPublic)
	pb.RegisterOAuthServiceServer(server, oauth{e})
	return e.withTools(server)
}

func (e *executor) withTools(server *grpc.Server) *grpc.Server {
	pb.RegisterInfoServiceServer(server, info.Service{Sites: e.sites, Notices: e.notices, Grants: e.grants, Services: e.services, Hostname: e.hostname})
	pb.RegisterContentServiceServer(server, content.Service{})
	pb.RegisterFindServiceServer(server, find.Service{})
	pb.RegisterManageServiceServer(server, manage.Service{})
	pb.RegisterJobServiceServer(server, e.jobService())
	pb.RegisterScheduleServiceServer(server, jobs.Schedules{Book: e.schedules, Table: e.jobs})
	pb.RegisterHistoryServiceServer(server, changes.Service{})
	pb.RegisterStateServiceServer(server, e.notes)
	pb.RegisterGitServiceServer(server, repo.Service{Operator: e.operator()})
	pb.RegisterRemoteServiceServer(server, e.remotes())
	pb.RegisterBrowserServiceServer(server, e.browsing())
	pb.RegisterHttpServiceServer(server, e.serviceCaller())
	pb.RegisterHostServiceServer(server, host.Service{Mask: e.maskVariables})
	pb.RegisterDesktopServiceServer(server, noDesktopd{})
	return server
}

// adminServer is all that the operator may ask.
func (e *executor) adminServer() *grpc.Server {
	server := socket.Server(e.interceptAdmin)
	pb.RegisterAdminServiceServer(server, admin{e})
	return server
}

func (e *executor) serve(ctx context.Context, idleExit time.Duration, ready func()) error {
	servers := map[string]*grpc.Server{
		e.state.LocalSocket(): e.localServer(), e.state.PublicSocket(): e.publicServer(), e.state.AdminSocket(): e.adminServer(),
		e.state.AdmissionSocket(): e.admissionServer(),
	}
	defer e.stop(servers)
	// A stop does not wait for the pruning of a large store.
	ctx, endPruning := context.WithCancel(ctx)
	defer endPruning()
	failed := make(chan error, len(servers))
	e.sockets = map[string]fs.FileInfo{}
	for path, server := range servers {
		listener, err := socket.Listen(path)
		if err == nil {
			e.sockets[path], err = os.Lstat(path)
		}
		if err != nil {
			return fault.New(fault.Unavailable, "cannot listen at %s: %v", path, err).
				WithHint("set PADDOCK_HOME to a directory on a local disk")
		}
		go func() { failed <- server.Serve(listener) }()
	}
	ready()

	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var pruned time.Time
	expired := map[string]bool{}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-e.activity.stopping:
			return nil
		case err := <-failed:
			return err
		case <-ticker.C:
			e.followLatch()
			now := time.Now()
			e.followClock()
			e.lookAround()
			e.endExpired(now, expired)
			e.sweepGrants(now)
			e.sweepConnections(now)
			e.sweepContracts(now)
			e.browsers.Sweep(now)
			e.sites.CloseIdle(idleSite)
			e.runSchedules(now)
			if e.mayLeave() {
				e.activity.stopIfIdle(idleExit, func() int { return e.jobs.Running() + e.waitingSchedules(now) + e.runningBrowsers() })
			}
			if now.Sub(pruned) > time.Hour {
				pruned = now
				// This loop must go on following the latch.
				e.activity.running.Go(func() {
					if err := e.replay.Prune(ctx, e.ageAt(replay.Retention)); err != nil && ctx.Err() == nil {
						slog.Warn("forgetting old request keys", "error", err)
					}
					e.pruneHistories()
					e.pruneAudit(ctx)
				})
			}
		}
	}
}

// stop refuses new calls, ends the running ones and lets their answers out.
func (e *executor) stop(servers map[string]*grpc.Server) {
	e.activity.stop()
	for path := range e.sockets {
		// One that is no longer ours may be the next executor's.
		if !e.lostSocket(path) {
			_ = os.Remove(path)
		}
	}
	e.sites.CloseAll(errStopping)
	var stopping sync.WaitGroup
	for _, server := range servers {
		stopping.Go(func() {
			defer time.AfterFunc(lastReplies, server.Stop).Stop()
			server.GracefulStop()
		})
	}
	stopping.Wait()
	e.activity.running.Wait()
}

// endExpired ends what relied on each workspace whose time is over. ended holds
// those that it has dealt with.
func (e *executor) endExpired(now time.Time, ended map[string]bool) {
	for _, ws := range e.registry.List() {
		if !registry.Expired(ws, now) {
			delete(ended, ws.GetId())
			continue
		}
		if !ended[ws.GetId()] {
			ended[ws.GetId()] = true
			e.sites.Close(ws.GetId(), fault.From(registry.Usable(ws, now)))
			if ws.GetSettings().GetExpires().AsTime().After(e.started) || ws.GetScratch() {
				e.audit.Event("workspace_expired", ws.GetId(), ws.GetPath())
			}
		}
		if ws.GetScratch() && registry.Expired(ws, e.ageAt(secondThoughts)) {
			if _, err := e.removeWorkspace(ws.GetId()); err != nil {
				slog.Warn("deleting an expired scratch workspace", "error", err)
			}
		}
	}
}
