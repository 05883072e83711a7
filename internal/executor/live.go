package executor

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/audit"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const maxLiveArguments = 400

// liveCalls holds a description of each call whose handler is running. One is made only if the console asks.
type liveCalls struct {
	mu    sync.Mutex
	calls map[string]func() *pb.LiveCall
}

func (l *liveCalls) add(p *passage) (remove func()) {
	id, workspaceID := p.call.ID, p.call.Workspace.GetId()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls == nil {
		l.calls = map[string]func() *pb.LiveCall{}
	}
	l.calls[id] = sync.OnceValue(func() *pb.LiveCall {
		return &pb.LiveCall{
			RequestId: id, Caller: p.call.Caller, WorkspaceId: workspaceID, Tool: p.tool.GetName(),
			Arguments: tool.Clip(audit.Arguments(p.request), maxLiveArguments), Started: timestamppb.New(p.call.Started),
		}
	})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.calls, id)
	}
}

func (l *liveCalls) list() (calls []*pb.LiveCall) {
	l.mu.Lock()
	describers := slices.Collect(maps.Values(l.calls))
	l.mu.Unlock()
	for _, describe := range describers {
		calls = append(calls, describe())
	}
	slices.SortFunc(calls, func(a, b *pb.LiveCall) int { return a.GetStarted().AsTime().Compare(b.GetStarted().AsTime()) })
	return calls
}

func (a admin) GetActivity(context.Context, *pb.GetActivityRequest) (*pb.GetActivityResponse, error) {
	running := slices.DeleteFunc(a.jobs.All(), func(j *pb.Job) bool { return j.GetState() != pb.JobState_JOB_STATE_RUNNING })
	slices.Reverse(running)
	return &pb.GetActivityResponse{
		Killed: a.latch.Thrown(), PassphraseSet: a.passphrase.IsSet(), Calls: a.live.list(), Jobs: running,
		Requests: a.grants.Requests(time.Now()), Workspaces: a.registry.List(), AuditRecords: a.audit.Len(),
	}, nil
}
