package job

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"paddock/internal/executor/job/output"
	"paddock/internal/executor/store"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

// stopGrace lies between SIGTERM and SIGKILL.
const stopGrace = 2 * time.Second

// Job is one command, running or finished.
type Job struct {
	record atomic.Pointer[pb.Job]
	log    *output.Log
	done   chan struct{}
	// started stands for the job's first record in the store.
	started store.Ticket
	// permitted may be nil.
	permitted func(*pb.Workspace) error

	mu sync.Mutex
	// cancelLaunch is set while the command starts, and process while it runs.
	cancelLaunch context.CancelFunc
	process      sandbox.Process
	// blocked may be set while the command runs.
	blocked func() []*pb.BlockedHost
	// asked is set once someone has asked for the job's end.
	asked *ending
}

// ending is how a job ended, as its reader is told.
type ending struct {
	state        pb.JobState
	reason, hint string
}

func newJob(record *pb.Job, log *output.Log) *Job {
	j := &Job{log: log, done: make(chan struct{})}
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

func (j *Job) setBlocked(blocked func() []*pb.BlockedHost) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.blocked = blocked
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

// attach sets the job's process, or clears it with nil, and returns any request for its end so far.
func (j *Job) attach(process sandbox.Process) *ending {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.cancelLaunch, j.process = nil, process
	return j.asked
}
