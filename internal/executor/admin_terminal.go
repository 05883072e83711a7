package executor

import (
	"context"
	"errors"
	"time"

	"paddock/internal/executor/job"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// watchWait is well within the life of a lease, which each watch renews.
const watchWait = 5 * time.Second

func (a admin) anyJob(id string) (*job.Job, error) {
	return a.jobs.Find(id, func(*pb.Job) bool { return true })
}

func (a admin) terminal(jobID string) (*job.Terminal, error) {
	j, err := a.anyJob(jobID)
	if err != nil {
		return nil, err
	}
	return j.Terminal()
}

func (a admin) WatchTerminal(ctx context.Context, req *pb.WatchTerminalRequest) (*pb.WatchTerminalResponse, error) {
	j, err := a.anyJob(req.GetJobId())
	if err != nil {
		return nil, err
	}
	if terminal, err := j.Terminal(); err == nil && req.GetLease() != "" {
		if err := terminal.Keep(req.GetLease(), true); err != nil {
			return nil, err
		}
	}
	version := func() uint64 { return uint64(j.Log().Size()) + 1 }
	if changed := j.Log().Changed(); version() == req.GetVersion() {
		select {
		case <-changed:
		case <-j.Done():
		case <-time.After(watchWait):
		case <-ctx.Done():
		}
	}
	reply := &pb.WatchTerminalResponse{Job: j.Record(), Version: version()}
	view, err := j.Screen()
	if err != nil && reply.GetJob().GetShellJobId() == "" {
		return nil, err
	}
	reply.Rows, reply.CursorRow, reply.CursorCol, reply.ApplicationKeys = view.Rows, uint32(view.Row), uint32(view.Col), view.ApplicationKeys
	return reply, nil
}

func (a admin) TakeTerminal(_ context.Context, req *pb.TakeTerminalRequest) (*pb.TakeTerminalResponse, error) {
	terminal, err := a.terminal(req.GetJobId())
	if err != nil {
		return nil, err
	}
	return &pb.TakeTerminalResponse{Lease: terminal.Take()}, nil
}

func (a admin) UseTerminal(_ context.Context, req *pb.UseTerminalRequest) (*pb.UseTerminalResponse, error) {
	if req.GetLease() == "" {
		return nil, fault.New(fault.Denied, "typing needs a lease on the terminal").WithHint("run `adminctl job attach`")
	}
	terminal, err := a.terminal(req.GetJobId())
	if err != nil {
		return nil, err
	}
	err = terminal.Type(job.Input{Lease: req.GetLease(), Cols: int(req.GetCols()), Rows: int(req.GetRows()), Bytes: req.GetTyped()})
	if req.GetRelease() {
		err = errors.Join(err, terminal.Keep(req.GetLease(), false))
	}
	return &pb.UseTerminalResponse{}, err
}
