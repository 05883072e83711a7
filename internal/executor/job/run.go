package job

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/ident"
	"paddock/internal/executor/job/output"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
	"paddock/internal/tool"
)

const (
	// clockCheck is how soon after the machine wakes a timeout that passed in its sleep is noticed.
	clockCheck = time.Second
	// maxNoteBytes keeps a job's notes from crowding its output out of a reply.
	maxNoteBytes = 2000
)

// Spec is a job to start.
type Spec struct {
	Caller, RequestID string
	// Workspace has every limit set.
	Workspace *pb.Workspace
	Launch    Launch
	Argv, Env []string
	// Dir is absolute, unless it is on Host.
	Dir   string
	Stdin string
	// HoldStdin keeps the input open after Stdin, until the job ends.
	HoldStdin bool
	// Terminal gives the command one in place of pipes, on which Stdin is typed.
	Terminal bool
	// ScheduleID names the schedule that started it, if one did.
	ScheduleID string
	// One of these two marks a job whose Launch has no sandbox.
	Profile pb.JobProfile
	Host    string
	// Permitted, if set, says why the job may not go on under a workspace's new settings.
	Permitted func(*pb.Workspace) error
	// Title is the command as it is stored and listed.
	Title string
	// Timeout is the workspace's default when zero.
	Timeout time.Duration

	// The rest is for shells. inShell is set for a command, which takes no place among the live jobs, and released follows its end.
	streams   streams
	shellName string
	inShell   *shell
	released  func()
}

func cannotOpen(err error) error {
	return fault.New(fault.Unavailable, "cannot make the job's pipes or terminal: %v", err).WithHint("stop some jobs, then try again")
}

// open returns the job's streams, and the terminal that it can be typed at, if any.
func (s *Spec) open() (streams, *Terminal, error) {
	switch {
	case s.inShell != nil:
		return s.streams, s.inShell.terminal, nil
	case s.streams != nil:
		return s.streams, nil, nil
	case !s.Terminal:
		p, err := openPipes(s.Stdin, s.HoldStdin)
		if err != nil {
			return nil, nil, cannotOpen(err)
		}
		return p, nil, nil
	case len(s.Stdin) > maxLineBytes:
		// Nothing may be reading yet.
		return nil, nil, fault.New(fault.TooLarge, "a terminal holds only %d bytes of stdin", maxLineBytes).WithHint("send the rest with job_input")
	}
	t, err := openTerminal(s.Stdin)
	if err != nil {
		return nil, nil, cannotOpen(err)
	}
	return t, t, nil
}

func (s *Spec) limits() *pb.Limits { return s.Workspace.GetSettings().GetLimits() }

// raise is the command that sets one of the workspace's limits.
func (s *Spec) raise(flag, value string) string {
	return fault.Command("adminctl", "workspace", "set", s.Workspace.GetPath(), flag, value)
}

// Check is what Start would refuse now, for a caller that has something to spend before it.
func (t *Table) Check(spec *Spec) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.check(spec)
}

// check is Check with the lock held.
func (t *Table) check(spec *Spec) error {
	if longest := spec.limits().GetMaxJobTimeout().AsDuration(); spec.Timeout > longest {
		return fault.New(fault.Denied, "a timeout of %v is more than this workspace's greatest, %v", spec.Timeout, longest).
			WithHint("ask for %d ms or less, or the operator can run %s", longest.Milliseconds(), spec.raise("--max-job-timeout", spec.Timeout.String()))
	}
	if live := t.live[spec.Workspace.GetId()]; live >= spec.limits().GetLiveJobs() && spec.inShell == nil {
		return fault.New(fault.RateLimited, "the workspace is at its limit of live jobs (%d)", spec.limits().GetLiveJobs()).
			WithHint("wait for one or end one with job_stop, or the operator can run %s", spec.raise("--live-jobs", strconv.Itoa(2*int(live))))
	}
	return nil
}

// Start starts a job. ctx bounds only the start.
func (t *Table) Start(ctx context.Context, spec Spec) (*Job, error) {
	if spec.Timeout == 0 {
		spec.Timeout = min(spec.limits().GetJobTimeout().AsDuration(), spec.limits().GetMaxJobTimeout().AsDuration())
	}
	streams, terminal, err := spec.open()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	j, err := t.admit(&spec, cancel)
	if err != nil {
		streams.close()
		return nil, err
	}
	command := sandbox.Command{
		Argv: spec.Argv, Env: spec.Env, Dir: spec.Dir,
		Limits: sandbox.Limits{MemoryBytes: spec.limits().GetMemoryBytes(), Processes: spec.limits().GetProcesses()},
	}
	streams.connect(&command)
	launched, err := spec.Launch(ctx, command)
	if err != nil {
		streams.close()
		if asked := t.withdraw(j); asked != nil {
			err = fault.New(fault.Unavailable, "the job did not start: %s", asked.reason)
		}
		return nil, err
	}
	if j.attach(launched.Process) != nil {
		launched.Stop(0)
	}
	j.setLive(launched.Blocked, terminal)
	j.act = launched.Act
	j.act.Describe(j.Record().GetId(), spec.Title)
	if j.Listening = launched.Listening; launched.ForgetBlocked != nil {
		j.forgetBlocked = launched.ForgetBlocked
	}
	if len(launched.Warnings) > 0 {
		record := proto.CloneOf(j.Record())
		record.Notes = shorten(launched.Warnings)
		j.record.Store(record)
	}
	j.started = t.config.Store.Queue(store.Jobs.Put(j.Record().GetId(), j.Record()))
	streams.pump(j.log)
	// A long job must not pin its input.
	spec.Stdin, spec.Argv, spec.Env, spec.Launch = "", nil, nil, nil
	go t.supervise(j, &spec, launched, streams)
	return j, nil
}

// Persist returns once a crash can no longer make the table forget a job that Start returned.
func (t *Table) Persist(j *Job) error { return t.config.Store.Secure(j.started) }

// admit enters a job before it is launched, so that it counts towards the limit and EndAll finds it.
func (t *Table) admit(spec *Spec, cancelLaunch context.CancelFunc) (*Job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	workspace, limits := spec.Workspace, spec.limits()
	if err := t.check(spec); err != nil {
		return nil, err
	}
	id := ident.New("j")
	record := &pb.Job{
		Shell: spec.shellName, ScheduleId: spec.ScheduleID,
		Id: id, Caller: spec.Caller, RequestId: spec.RequestID, Command: spec.Title, Profile: spec.Profile, Host: spec.Host,
		WorkspaceId: workspace.GetId(), WorkspacePath: workspace.GetPath(), Cwd: spec.Dir, ReadOnly: workspace.GetSettings().GetReadOnly(),
		State: pb.JobState_JOB_STATE_RUNNING, Started: timestamppb.Now(), LogBytes: limits.GetLogBytes(),
	}
	if spec.Terminal {
		record.Cols, record.Rows = firstCols, firstRows
	}
	if spec.inShell != nil {
		record.ShellJobId = spec.inShell.job.Record().GetId()
	} else {
		t.live[workspace.GetId()]++
	}
	j := newJob(record, output.New(t.logPath(id), int64(limits.GetLogBytes())))
	j.cancelLaunch, j.permitted = cancelLaunch, spec.Permitted
	t.jobs[id] = j
	return j, nil
}

// withdraw takes back a job that could not be launched, and returns any request for its end.
func (t *Table) withdraw(j *Job) *ending {
	j.log.Close()
	record := j.ended(ending{state: pb.JobState_JOB_STATE_INTERRUPTED, reason: "it could not be started"})
	t.mu.Lock()
	t.release(j, record)
	delete(t.jobs, record.GetId())
	t.mu.Unlock()
	close(j.done)
	return j.attach(nil)
}

// release publishes a job's last record and frees its place in one step. The lock is held.
func (t *Table) release(j *Job, record *pb.Job) {
	if j.record.Store(record); record.GetShellJobId() != "" {
		return
	}
	if t.live[record.GetWorkspaceId()]--; t.live[record.GetWorkspaceId()] == 0 {
		delete(t.live, record.GetWorkspaceId())
	}
}

func (t *Table) supervise(j *Job, spec *Spec, launched Launched, streams streams) {
	t.enforceTimeout(j, spec, t.uptime()+spec.Timeout)
	if launched.Revoked != nil {
		go j.EndOn(launched.Revoked)
	}
	exit := launched.Wait()
	how := j.attach(nil)
	// An executor that was held up may find both that the time has passed and that the command has ended.
	if how == nil || how.state == pb.JobState_JOB_STATE_TIMED_OUT && !exit.Stopped && exit.Cause == sandbox.NoCause {
		how = spec.explain(exit.Cause)
	}
	streams.drain()
	j.log.Close()
	notes := slices.Concat(launched.Warnings, launched.Settle())

	record := j.ended(*how)
	record.ExitCode, record.Blocked, record.Change = new(int32(exit.Code)), j.Blocked(), launched.Act.Summary()
	if exit.Strays > 0 && how.state == pb.JobState_JOB_STATE_EXITED {
		notes = append(notes, strayNote(exit.Strays))
	}
	if terminal, ok := streams.(*Terminal); ok {
		cols, rows := terminal.Size()
		record.Cols, record.Rows = uint32(cols), uint32(rows)
	}
	if record.Notes = shorten(notes); launched.finish != nil {
		launched.finish(record)
	}
	news := (j.detached.Load() || spec.ScheduleID != "") && j.attended.Load() == 0
	t.config.Store.Queue(store.Jobs.Put(record.GetId(), record))
	t.mu.Lock()
	t.release(j, record)
	pruned := t.keep(j)
	t.mu.Unlock()
	j.setLive(nil, nil)
	t.forget(pruned)
	t.config.Ended(record, news)
	if spec.released != nil {
		spec.released()
	}
	close(j.done)
}

// EndOn waits for the job's end, and brings it about if a grant that it relies on ends first.
func (j *Job) EndOn(revoked <-chan struct{}) {
	select {
	case <-revoked:
		j.end(ending{pb.JobState_JOB_STATE_STOPPED, "a grant that it relied on was revoked or expired", "run the command again to ask the operator for a new one"}, 0)
	case <-j.done:
	}
}

// ended is the job's last record, not yet published.
func (j *Job) ended(how ending) *pb.Job {
	record := proto.CloneOf(j.Record())
	record.State, record.Reason, record.Hint = how.state, how.reason, how.hint
	record.Ended, record.OutputBytes = timestamppb.Now(), uint64(j.log.Size())
	return record
}

// enforceTimeout waits in short steps, because timers stand still while the machine sleeps.
func (t *Table) enforceTimeout(j *Job, spec *Spec, deadline time.Duration) {
	if j.isDone() {
		return
	}
	if left := deadline - t.uptime(); left > 0 {
		time.AfterFunc(min(left, clockCheck), func() { t.enforceTimeout(j, spec, deadline) })
		return
	}
	longer := (2 * spec.Timeout).String()
	hint := "the operator can allow longer jobs with " + spec.raise("--max-job-timeout", longer)
	if longest := spec.limits().GetMaxJobTimeout().AsDuration(); spec.Timeout < longest {
		hint = fmt.Sprintf("timeout_ms may be up to %d", longest.Milliseconds())
		if spec.Timeout == spec.limits().GetJobTimeout().AsDuration() {
			hint += "; the operator can change the default with " + spec.raise("--job-timeout", min(2*spec.Timeout, longest).String())
		}
	}
	j.end(ending{pb.JobState_JOB_STATE_TIMED_OUT, fmt.Sprintf("it ran past its timeout of %v", spec.Timeout), hint}, stopGrace)
}

// uptime is a clock that nobody can set, and that counts time asleep.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(sleeplessClock, &now) // It fails only for an unknown clock.
	return time.Duration(now.Nano())
}

// explain is the ending of a job that nobody asked to end.
func (s *Spec) explain(cause sandbox.Cause) *ending {
	const stopped, raiseIt = pb.JobState_JOB_STATE_STOPPED, "the operator can raise it with "
	switch cause {
	case sandbox.OverMemory:
		limit := s.limits().GetMemoryBytes()
		return &ending{
			stopped, "it passed its memory limit of " + humanize.IBytes(limit),
			raiseIt + s.raise("--memory", strings.ReplaceAll(humanize.IBytes(2*limit), " ", "")),
		}
	case sandbox.OverProcesses:
		limit := int(s.limits().GetProcesses())
		return &ending{stopped, fmt.Sprintf("it passed its limit of %d processes", limit), raiseIt + s.raise("--processes", strconv.Itoa(2*limit))}
	case sandbox.MaskLapsed:
		return &ending{stopped, "a hidden or protected file changed, and could not be kept from the running job", "run the command again"}
	case sandbox.SandboxLost:
		if s.Host != "" || s.Profile == pb.JobProfile_JOB_PROFILE_TRUSTED_HOST {
			return &ending{state: pb.JobState_JOB_STATE_INTERRUPTED, reason: "the process that supervised it was ended"}
		}
		return &ending{pb.JobState_JOB_STATE_INTERRUPTED, "its sandbox ended around it", "run the command again; if this repeats, `adminctl doctor` checks the sandbox"}
	default:
		return &ending{state: pb.JobState_JOB_STATE_EXITED}
	}
}

func strayNote(count int) string {
	what := "1 background process was"
	if count > 1 {
		what = fmt.Sprintf("%d background processes were", count)
	}
	return what + " ended with the command; a server stays up as the foreground command of its own job"
}

func shorten(notes []string) (kept []string) {
	room := maxNoteBytes
	for i, note := range notes {
		note = tool.Clip(note, maxNoteBytes/2)
		if room -= len(note); room < 0 {
			return append(kept, fmt.Sprintf("and %d more", len(notes)-i))
		}
		kept = append(kept, note)
	}
	return kept
}
