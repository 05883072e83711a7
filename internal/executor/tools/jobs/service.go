// Package jobs holds the handlers of the job tools and of shell_run.
//
// A job belongs to its caller: to anyone else it does not exist. What a job
// prints is untrusted, and can choose a hint but never a state.
package jobs

import (
	"context"
	"errors"
	"strconv"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/executor/job"
	"paddock/internal/executor/job/output"
	"paddock/internal/executor/job/plain"
	"paddock/internal/executor/toolchain"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// stopReplyBytes is enough for a job's last words.
const stopReplyBytes = 2500

// StoppedByCaller is the reason of a job whose end is no news to its caller.
const StoppedByCaller = "job_stop was called"

// Service implements pb.JobServiceServer.
type Service struct {
	Table *job.Table
	// Operator serves the jobs that run outside the sandbox, and HostDir holds their records for the kill switch.
	Operator toolchain.Operator
	HostDir  string
	// Current returns a workspace's record as it is now.
	Current func(id string) *pb.Workspace
}

// RunJob handles job_run.
func (s Service) RunJob(ctx context.Context, request *pb.RunJobRequest) (*pb.JobReply, error) {
	goal, err := newGoal(request.GetUntil(), request.GetUntilPort())
	if err != nil {
		return nil, err
	}
	j, err := s.start(ctx, call.From(ctx), request)
	if err != nil {
		return nil, err
	}
	return s.follow(ctx, j, goal, request.WaitMs, request.GetMaxBytes(), "")
}

// follow waits for a job that the call has just started, and answers. lostShell says why its shell is a new one, if so.
func (s Service) follow(ctx context.Context, j *job.Job, goal goal, waitMS *uint32, maxBytes uint32, lostShell string) (*pb.JobReply, error) {
	c := call.From(ctx)
	if c.KeepApproval != nil {
		hold := c.KeepApproval()
		go func() {
			defer hold.Release()
			j.EndOn(hold.Ended)
		}()
	}
	// Any wait for the operator's approval came out of the same budget.
	matched, err := goal.await(ctx, j, tool.Wait(waitMS)-time.Since(c.Started), 0)
	// A shell's command may have left the server in the background.
	if ended := j.Record(); err == nil && goal.port != 0 && !*matched && ended.GetShellJobId() != "" && ended.ExitCode != nil && ended.GetExitCode() == 0 {
		if shell, gone := s.Table.Find(ended.GetShellJobId(), visibleTo(c)); gone == nil {
			goal.matcher = nil
			matched, err = goal.await(ctx, shell, tool.Wait(waitMS)-time.Since(c.Started), 0)
		}
	}
	if ctx.Err() != nil && c.Keyed {
		err = nil // A repeat of the call gets this reply, and with it the job's id.
	}
	var reply *pb.JobReply
	if err == nil {
		var notes []string
		if lostShell != "" {
			notes = []string{"the shell was lost (" + lostShell + ") and has been restarted in the workspace's directory, without its variables, functions and background processes"}
		}
		j.Detach()
		if reply, err = report(ctx, j, maxBytes, matched, excerpt(j, 0), notes...); err == nil {
			reply.Restarted = lostShell != ""
		}
	}
	if reply.GetState() == pb.JobState_JOB_STATE_RUNNING {
		err = s.Table.Persist(j)
	}
	if err != nil {
		// The caller may never learn the job's id, and then nobody would stop it.
		_ = j.Stop(context.WithoutCancel(ctx), "the call that started it ended: "+fault.From(err).Message)
		// By itself, this code would have the caller run the command again.
		if why, closed := errors.AsType[*fault.Error](context.Cause(ctx)); closed && why.Code == fault.Unavailable {
			err = fault.CutShort(why, "the command").WithHint("before you repeat it, see what it did with job_read of job %s", j.Record().GetId())
		}
		return nil, err
	}
	return reply, nil
}

func excerpt(j *job.Job, from int64) func(budget int) (output.Text, error) {
	return func(budget int) (output.Text, error) { return j.Log().Excerpt(from, budget, j.Style()) }
}

func (s Service) start(ctx context.Context, c *call.Call, request *pb.RunJobRequest) (*job.Job, error) {
	spec, err := specify(ctx, c, request)
	switch {
	case err != nil:
		return nil, err
	case request.GetHost() != "":
		return s.startRemote(ctx, c, request, spec)
	case request.GetProfile() == pb.JobProfile_JOB_PROFILE_TRUSTED_HOST:
		return s.startTrusted(ctx, c, spec)
	}
	return s.Table.Start(ctx, spec)
}

// ReadJob handles job_read.
func (s Service) ReadJob(ctx context.Context, request *pb.ReadJobRequest) (*pb.JobReply, error) {
	j, err := s.Table.Find(request.GetJobId(), visibleTo(call.From(ctx)))
	if err != nil {
		return nil, err
	}
	goal, err := newGoal(request.GetUntil(), request.GetUntilPort())
	if err != nil {
		return nil, err
	} else if goal.port != 0 && j.Record().GetHost() != "" {
		return nil, errNoPort
	}
	defer j.Attend()()
	cursor, err := parseCursor(request.GetCursor(), j)
	if err != nil {
		return nil, err
	}
	from := cursor
	if cursor < 0 {
		from = max(j.Log().Size()+cursor, 0)
	}
	var matched *bool
	switch wait := tool.Wait(request.WaitMs) - time.Since(call.From(ctx).Started); {
	case request.GetScreen():
		return readScreen(ctx, j, request, goal, wait, from)
	case !goal.isSet() && request.GetCursor() != "":
		err = awaitOutput(ctx, j, wait, from)
	default:
		matched, err = goal.await(ctx, j, wait, from)
	}
	if err != nil {
		return nil, err
	}
	style := j.Style()
	if request.GetRaw() {
		style = plain.AsPrinted
	}
	return report(ctx, j, request.GetMaxBytes(), matched, func(budget int) (output.Text, error) { return j.Log().Page(cursor, budget, style) })
}

// StopJob handles job_stop.
func (s Service) StopJob(ctx context.Context, request *pb.StopJobRequest) (*pb.JobReply, error) {
	j, err := s.Table.Find(request.GetJobId(), visibleTo(call.From(ctx)))
	if err != nil {
		return nil, err
	}
	if err := j.Stop(ctx, StoppedByCaller); err != nil {
		return nil, err
	}
	return report(ctx, j, stopReplyBytes, nil, excerpt(j, 0))
}

func visibleTo(c *call.Call) func(*pb.Job) bool {
	return func(record *pb.Job) bool {
		return record.GetCaller() == c.Caller && (c.Workspace == nil || record.GetWorkspaceId() == c.Workspace.GetId())
	}
}

func parseCursor(cursor string, j *job.Job) (int64, error) {
	if cursor == "" {
		return 0, nil
	}
	at, err := strconv.ParseInt(cursor, 10, 64)
	size := j.Log().Size()
	// A crash can lose the last of the output after a cursor to it was given out.
	if err != nil || at > size && j.Record().GetState() != pb.JobState_JOB_STATE_INTERRUPTED {
		return 0, fault.New(fault.InvalidArgument, "cursor %q is no offset in this job's %d bytes of output", cursor, size).
			WithHint(`give this job's next_cursor, "0" for the start, or "-2000" for the last 2000 bytes`)
	}
	return at, nil
}
