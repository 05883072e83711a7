package job

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"paddock/internal/executor/history"
	"paddock/internal/executor/job/output"
	"paddock/internal/executor/job/plain"
	"paddock/internal/executor/job/screen"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

// stopGrace lies between SIGTERM and SIGKILL.
const stopGrace = 2 * time.Second

// replayBytes of output are enough to have drawn a whole screen.
const replayBytes = 256 << 10

// Job is one command, running or finished.
type Job struct {
	record atomic.Pointer[pb.Job]
	log    *output.Log
	done   chan struct{}
	// started stands for the job's first record in the store.
	started store.Ticket
	// permitted may be nil.
	permitted func(*pb.Workspace) error
	// Listening may be nil. It is set by the time that Start returns.
	Listening     func(port uint16) bool
	forgetBlocked func()
	// act, which may be nil, is set by then too.
	act *history.Act
	// Shown is the offset up to which the job's caller has been given its output.
	Shown atomic.Int64
	// detached is set once a call has answered that the job goes on.
	detached atomic.Bool
	// attended counts the calls that would tell its caller of its end.
	attended atomic.Int32

	mu sync.Mutex
	// cancelLaunch is set while the command starts, and process while it runs.
	cancelLaunch context.CancelFunc
	process      sandbox.Process
	// blocked may be set while the command runs.
	blocked func() []*pb.BlockedHost
	// terminal may be set while the command runs.
	terminal *Terminal
	// asked is set once someone has asked for the job's end.
	asked *ending
}

// ending is how a job ended, as its reader is told.
type ending struct {
	state        pb.JobState
	reason, hint string
}

func newJob(record *pb.Job, log *output.Log) *Job {
	j := &Job{log: log, done: make(chan struct{}), forgetBlocked: func() {}}
	j.record.Store(record)
	return j
}

// Record is the job as it is now. If that says it has ended, its log is complete.
func (j *Job) Record() *pb.Job { return j.record.Load() }

// Blocked lists the destinations that the job has been refused. Its receiver must not change them.
func (j *Job) Blocked() []*pb.BlockedHost {
	j.mu.Lock()
	blocked := j.blocked
	j.mu.Unlock()
	if blocked == nil {
		return j.Record().GetBlocked()
	}
	return blocked()
}

func (j *Job) setLive(blocked func() []*pb.BlockedHost, terminal *Terminal) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.blocked, j.terminal = blocked, terminal
}

// Terminal is the one that the job can be typed at. A shell's command has its shell's.
func (j *Job) Terminal() (*Terminal, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch record := j.Record(); {
	case record.GetState() != pb.JobState_JOB_STATE_RUNNING:
		return nil, errEnded
	case j.terminal != nil:
		return j.terminal, nil
	case record.GetShell() != "":
		return nil, fault.New(fault.InvalidArgument, "job %s is a shell itself", record.GetId()).WithHint("shell_run gives it commands, each a job of its own")
	}
	return nil, fault.New(fault.InvalidArgument, "job %s has no terminal", j.Record().GetId()).WithHint("start it with pty set, or give its input in stdin")
}

// Screen is what the job's terminal shows. Once it has ended, that is made anew of its last output.
func (j *Job) Screen() (screen.View, error) {
	record := j.Record()
	if record.GetCols() == 0 {
		return screen.View{}, fault.New(fault.InvalidArgument, "job %s has no screen", record.GetId()).WithHint("start a full-screen program with job_run and pty")
	}
	if t, err := j.Terminal(); err == nil {
		return t.View(), nil
	}
	printed, err := j.log.Last(replayBytes)
	last := screen.New(int(record.GetCols()), int(record.GetRows()))
	defer last.Rest()
	last.Write(printed)
	return last.View(), err
}

// Style is how the job's output is read.
func (j *Job) Style() plain.Style {
	if j.Record().GetCols() > 0 {
		return plain.Terminal
	}
	return plain.Piped
}

// Detach marks a job that outlives the call that started it, so that its end is news.
func (j *Job) Detach() {
	j.detached.CompareAndSwap(false, j.Record().GetState() == pb.JobState_JOB_STATE_RUNNING)
	if j.detached.Load() {
		j.act.Detach()
	}
}

// Attend marks a call that will report the job's state, so that an end meanwhile is no news.
func (j *Job) Attend() (leave func()) {
	j.attended.Add(1)
	return func() { j.attended.Add(-1) }
}

// Change is its latest change to the workspace's files, or nil.
func (j *Job) Change() *pb.ChangeSummary {
	if record := j.Record(); record.GetState() != pb.JobState_JOB_STATE_RUNNING {
		return record.GetChange()
	}
	return j.act.Summary()
}

// Log is what the job has printed.
func (j *Job) Log() *output.Log { return j.log }

// Done is closed once the job has ended.
func (j *Job) Done() <-chan struct{} { return j.done }

func (j *Job) isDone() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// logBytes is the most that a finished job's log takes on disk.
func (j *Job) logBytes() uint64 { return min(j.Record().GetOutputBytes(), j.Record().GetLogBytes()) }

// Stop ends the job and returns once nothing of it is left. If ctx ends first, the job is still ended.
func (j *Job) Stop(ctx context.Context, reason string) error {
	j.end(ending{state: pb.JobState_JOB_STATE_STOPPED, reason: reason}, stopGrace)
	select {
	case <-j.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// end asks for the job's end. The first request stands, unless a later one kills at once.
func (j *Job) end(how ending, grace time.Duration) {
	j.mu.Lock()
	if j.asked != nil && grace > 0 {
		j.mu.Unlock()
		return
	}
	j.asked = &how
	cancelLaunch, process := j.cancelLaunch, j.process
	j.mu.Unlock()
	if cancelLaunch != nil {
		cancelLaunch()
	}
	if process != nil {
		process.Stop(grace)
	}
}

// endUnlessAsked kills the job, and leaves it any reason that it has been given.
func (j *Job) endUnlessAsked(how ending) {
	j.mu.Lock()
	if j.asked != nil {
		how = *j.asked
	}
	j.mu.Unlock()
	j.end(how, 0)
}

// attach sets the job's process, or clears it with nil, and returns any request for its end so far.
func (j *Job) attach(process sandbox.Process) *ending {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.cancelLaunch, j.process = nil, process
	return j.asked
}
