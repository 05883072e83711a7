// Package executor is the process that decides everything. It alone holds the
// store, and every call passes its one pipeline before a handler sees it.
//
// The operator and this process are trusted. A request, a workspace's content and
// whatever a job does are not.
package executor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"paddock/internal/executor/alert"
	"paddock/internal/executor/audit"
	"paddock/internal/executor/auth"
	"paddock/internal/executor/browser"
	"paddock/internal/executor/clock"
	"paddock/internal/executor/contract"
	"paddock/internal/executor/egress"
	"paddock/internal/executor/grant"
	"paddock/internal/executor/history"
	"paddock/internal/executor/issuer"
	"paddock/internal/executor/job"
	"paddock/internal/executor/notice"
	"paddock/internal/executor/registry"
	"paddock/internal/executor/replay"
	"paddock/internal/executor/schedule"
	"paddock/internal/executor/service"
	"paddock/internal/executor/site"
	"paddock/internal/executor/store"
	"paddock/internal/executor/toolchain"
	"paddock/internal/executor/tools/jobs"
	"paddock/internal/executor/tools/notes"
	"paddock/internal/executor/tools/remote"
	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/latch"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/sandbox/native"
	"paddock/internal/tool"
	"paddock/internal/unconfined"
)

// executor is the running process's parts.
type executor struct {
	state    paths.State
	hostname string
	started  time.Time
	built    time.Time
	onDemand bool

	store      *store.Store
	latch      *latch.Latch
	audit      *audit.Log
	clock      *clock.Watch
	replay     *replay.Book
	tokens     auth.Tokens
	passphrase *auth.Passphrase
	issuer     *issuer.Issuer
	registry   *registry.Registry
	grants     *grant.Book
	desktop    *alert.Desktop
	notices    *notice.Board
	host       *toolchain.Host
	jobs       *job.Table
	schedules  *schedule.Book
	services   *service.Book
	notes      *notes.Service
	histories  *history.Shelf
	contracts  *contract.Book
	signer     signer
	sites      *site.Sites
	browsers   browser.Pool

	activity    activity
	rules       ruleSets
	killer      killer
	starting    starting
	live        liveCalls
	unrecovered unrecovered
	// serviceCalls counts those under way.
	serviceCalls atomic.Int32
	// sockets are the files that serve listens at, by path.
	sockets map[string]fs.FileInfo
	// lookingAround is set while lookAround runs.
	lookingAround atomic.Bool
	// floodLog thins out the records of calls that no caller's rate limit bounds.
	floodLog *rate.Limiter
	// strangerLog does the same, and far more, for what anyone on the network can cause.
	strangerLog *rate.Limiter
	// changingRemote is held from reading the remote settings until they are replaced.
	changingRemote sync.Mutex
}

// open builds the executor and finishes what a crash left. The caller holds the executor's lock.
func open(ctx context.Context, state paths.State, onDemand bool) (_ *executor, err error) {
	e := &executor{state: state, started: time.Now(), onDemand: onDemand, floodLog: rate.NewLimiter(10, 200)}
	e.strangerLog = rate.NewLimiter(rate.Every(time.Minute), 100)
	e.activity.start(e.started, e.catchUpWithClock)
	if e.hostname, err = os.Hostname(); err != nil {
		return nil, err
	}
	binaries, err := e.findBinaries()
	if err != nil {
		return nil, err
	}
	homes, err := homeDirectories()
	if err != nil {
		return nil, err
	}
	if e.store, err = openStore(state); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = e.store.Close()
		}
	}()
	if e.latch, err = latch.Open(state.Latch()); err != nil {
		return nil, err
	}
	e.signer.state, e.contracts = state, &contract.Book{Store: e.store}
	if e.audit, err = audit.Open(e.store, e.signer.key); err != nil {
		return nil, err
	}
	if err := e.distrustRollback(); err != nil {
		return nil, err
	}
	if e.clock, err = clock.Open(e.store, clock.Read); err != nil {
		return nil, err
	}
	packages := func() ([]string, error) { return e.host.Registries(ctx, e.operator().Workspaces()) }
	if e.registry, err = registry.Open(e.store, state, homes, packages); err != nil {
		return nil, err
	}
	if e.grants, err = grant.Open(e.store); err != nil {
		return nil, err
	}
	if e.schedules, err = schedule.Open(e.store); err != nil {
		return nil, err
	}
	if e.services, err = service.Open(e.store); err != nil {
		return nil, err
	}
	e.notes = &notes.Service{Store: e.store}
	e.replay, e.passphrase, e.notices = replay.New(e.store), auth.NewPassphrase(state.Passphrase()), notice.New(e.store)
	e.host = toolchain.Detect(ctx, toolchain.Config{Home: homes[0], State: state, Environ: os.Environ()})
	e.desktop = &alert.Desktop{Operator: e.operator(), Off: strings.EqualFold(os.Getenv("PADDOCK_NOTIFICATIONS"), "off")}
	e.histories = &history.Shelf{Dir: state.Histories(), Limits: func(id string) *pb.Limits { return e.registry.Get(id).GetSettings().GetLimits() }}
	e.sites = site.New(site.Config{
		Histories: e.histories, State: state, Store: e.store, Host: e.host, Binaries: binaries,
		Workspace: e.registry.Get, Workspaces: e.registry.List, EndJobs: e.endJobs, Quarantined: e.quarantined,
	})

	_, sandboxedErr := native.EndRecorded(state.Sandboxes())
	_, unconfinedErr := unconfined.EndRecorded(state.HostJobs())
	if err := errors.Join(sandboxedErr, unconfinedErr); err != nil {
		slog.Warn("ending what an earlier executor left running", "error", err)
	}
	if e.jobs, err = job.Open(job.Config{Store: e.store, LogDir: state.JobLogs(), Ended: e.jobEnded, Sure: e.ageAt}); err != nil {
		return nil, err
	}
	if e.issuer, err = issuer.Open(issuer.Config{Store: e.store, Dial: egress.Dial, Ended: e.connectionEnded}); err != nil {
		return nil, err
	}
	e.followClock()
	e.sweepGrants(e.started)
	e.sweepConnections(e.started)
	egress.ReserveOthers(func(port uint16) bool {
		return slices.ContainsFunc(ingress.Running(state), func(g ingress.Gateway) bool { return g.Listen.Port() == port })
	})
	return e, e.recoverAttempts(ctx)
}

func (e *executor) findBinaries() (binaries []string, err error) {
	for _, name := range paths.Programs {
		path, err := paths.Program(name)
		if err != nil {
			return nil, err
		}
		binaries = append(binaries, path)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(self)
	if err != nil {
		return nil, err
	}
	e.built = info.ModTime()
	return binaries, nil
}

// homeDirectories is HOME, and the account's own home where a client has pointed HOME elsewhere.
func homeDirectories() ([]string, error) {
	home, err := paths.Home()
	if err != nil {
		return nil, err
	}
	homes := []string{home}
	if account, err := user.Current(); err == nil && filepath.IsAbs(account.HomeDir) && account.HomeDir != "/" {
		homes = append(homes, filepath.Clean(account.HomeDir))
	}
	return slices.Compact(homes), nil
}

func (e *executor) operator() toolchain.Operator {
	return toolchain.Operator{Host: e.host, Workspaces: func() (dirs []string) {
		for _, ws := range e.registry.List() {
			dirs = append(dirs, ws.GetPath())
		}
		return dirs
	}}
}

func (e *executor) jobService() jobs.Service {
	operator := e.operator()
	operator.Withheld = e.services.Variables
	return jobs.Service{Table: e.jobs, Operator: operator, HostDir: e.state.HostJobs(), Current: e.registry.Get}
}

func (e *executor) remotes() remote.Service {
	return remote.Service{Operator: e.operator(), State: e.state}
}

func (e *executor) close() error {
	e.activity.stop()
	e.sites.CloseAll(errStopping)
	e.activity.running.Wait()
	e.issuer.Close()
	return errors.Join(e.store.Close(), e.latch.Close())
}

func (e *executor) endJobs(workspaceID string, why *fault.Error) (wait func() int) {
	state := pb.JobState_JOB_STATE_STOPPED
	if why == errStopping {
		state = pb.JobState_JOB_STATE_INTERRUPTED
	}
	return e.jobs.EndAll(func(j *pb.Job) bool { return j.GetWorkspaceId() == workspaceID }, state, why.Message)
}

func (e *executor) jobEnded(j *pb.Job, detached bool) {
	e.activity.touch()
	e.audit.Append(&pb.AuditRecord{
		Kind: pb.AuditKind_AUDIT_KIND_EVENT, Action: "job_ended",
		RequestId: j.GetRequestId(), Caller: j.GetCaller(), WorkspaceId: j.GetWorkspaceId(),
		Result: string(tool.JSON(&pb.JobReply{JobId: j.GetId(), State: j.GetState(), ExitCode: j.ExitCode, Profile: j.GetProfile(), Host: j.GetHost(), ChangeId: j.GetChange().GetChangeId()})),
	}, nil)
	if !detached || j.GetReason() == jobs.StoppedByCaller {
		return
	}
	what, outcome := "job "+j.GetId(), fmt.Sprintf("exited with %d", j.GetExitCode())
	if j.GetScheduleId() != "" {
		what += " of schedule " + j.GetScheduleId()
	}
	if j.GetState() != pb.JobState_JOB_STATE_EXITED {
		outcome = fmt.Sprintf("ended as %s: %s", tool.Name(j.GetState()), j.GetReason())
	}
	e.notify(j.GetWorkspaceId(), &pb.Notice{
		Caller: j.GetCaller(), Topic: j.GetScheduleId(), Text: fmt.Sprintf("%s (%s) %s; job_read has its output", what, j.GetCommand(), outcome),
	})
}

func (e *executor) quarantined(ws *pb.Workspace, file *pb.Quarantined) {
	note := site.QuarantineNote(ws, file)
	e.audit.Event("quarantine", ws.GetId(), note)
	e.notify(ws.GetId(), &pb.Notice{Text: note})
	// It may be the operator's own new file, saved while a job ran.
	e.desktop.Show("Paddock quarantined a file", tool.Escape(note, ""))
}

func (e *executor) notify(workspaceID string, n *pb.Notice) {
	if err := e.notices.Post(workspaceID, n); err != nil {
		slog.Warn("storing a notice", "error", err)
	}
}
