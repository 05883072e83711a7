// Package jobs holds the handlers of job_run, job_read, job_stop and job_list.
//
// A job belongs to its caller: to anyone else it does not exist. What a job
// prints is untrusted, and can choose a hint but never a state.
package jobs

import (
	"context"
	"strconv"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/executor/job"
	"paddock/internal/executor/job/output"
	"paddock/internal/executor/toolchain"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// stopReplyBytes is enough for a job's last words.
const stopReplyBytes = 2500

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
	c := call.From(ctx)
	pattern, err := compile(request.GetUntil())
	if err != nil {
		return nil, err
	}
	j, err := s.start(ctx, c, request)
	if err != nil {
		return nil, err
	}
	if c.KeepApproval != nil {
		hold := c.KeepApproval()
		go func() {
			defer hold.Release()
			j.EndOn(hold.Ended)
		}()
	}
	// Any wait for the operator's approval came out of the same budget.
	matched, err := await(ctx, j, tool.Wait(request.WaitMs)-time.Since(c.Started), pattern, 0)
	if ctx.Err() != nil && c.Keyed {
		err = nil // A repeat of the call gets this reply, and with it the job's id.
	}
	var reply *pb.JobReply
	if err == nil {
		reply, err = report(ctx, j, request.GetMaxBytes(), matched, j.Log().Excerpt)
	}
	if reply.GetState() == pb.JobState_JOB_STATE_RUNNING {
		err = s.Table.Persist(j)
	}
	if err != nil {
		// Nobody will learn the job's id, so nobody would stop it.
		_ = j.Stop(context.WithoutCancel(ctx), "the call that started it ended: "+fault.From(err).Message)
		return nil, err
	}
	return reply, nil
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
	pattern, err := compile(request.GetUntil())
	if err != nil {
		return nil, err
	}
	cursor, err := parseCursor(request.GetCursor(), j)
	if err != nil {
		return nil, err
	}
	from := cursor
	if cursor < 0 {
		from = max(j.Log().Size()+cursor, 0)
	}
	var matched *bool
	if wait := tool.Wait(request.WaitMs) - time.Since(call.From(ctx).Started); pattern == nil && request.GetCursor() != "" {
		err = awaitOutput(ctx, j, wait, from)
	} else {
		matched, err = await(ctx, j, wait, pattern, from)
	}
	if err != nil {
		return nil, err
	}
	return report(ctx, j, request.GetMaxBytes(), matched, func(budget int) (output.Text, error) { return j.Log().Page(cursor, budget) })
}

// StopJob handles job_stop.
func (s Service) StopJob(ctx context.Context, request *pb.StopJobRequest) (*pb.JobReply, error) {
	j, err := s.Table.Find(request.GetJobId(), visibleTo(call.From(ctx)))
	if err != nil {
		return nil, err
	}
	if err := j.Stop(ctx, "job_stop was called"); err != nil {
		return nil, err
	}
	return report(ctx, j, stopReplyBytes, nil, j.Log().Excerpt)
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
