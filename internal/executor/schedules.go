package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/auth"
	"paddock/internal/executor/registry"
	"paddock/internal/executor/schedule"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// starting holds the ids of the schedules whose run is on its way through the pipeline.
type starting struct{ sync.Map }

// runSchedules starts what is due, and reports what was missed.
func (e *executor) runSchedules(now time.Time) {
	// Nothing is crossed off while no call could run.
	if e.checkAdmitting() != nil || e.store.Err() != nil {
		return
	}
	all, err := e.schedules.TakeDue(now, e.clock.Sure(secondThoughts))
	for _, due := range all {
		if due.Missed > 0 {
			e.reportMissed(due.Schedule, "late", fmt.Sprintf("missed %d of its runs from %s on, since Paddock was not running or the machine slept", due.Missed, schedule.NextRun(due.Schedule)))
		}
		if due.Run {
			go e.runSchedule(due.Schedule, err)
		}
	}
}

func (e *executor) runSchedule(s *pb.Schedule, err error) {
	if e.activity.begin() != nil {
		return
	}
	defer e.activity.end()
	_, busy := e.starting.LoadOrStore(s.GetId(), true)
	if !busy {
		defer e.starting.Delete(s.GetId())
	}
	_, ended := e.jobs.Find(s.GetLastJobId(), func(last *pb.Job) bool { return last.GetState() == pb.JobState_JOB_STATE_RUNNING })
	if busy || ended == nil {
		err = cmp.Or(err, error(fault.New(fault.Conflict, "the run before it had not ended").WithHint("job_list shows it")))
	}
	var reply proto.Message
	if err == nil {
		p := e.newPassage(toolsByMethod()[pb.JobService_RunJob_FullMethodName],
			&pb.RunJobRequest{Command: s.GetCommand(), Cwd: s.GetCwd(), TimeoutMs: s.GetTimeoutMs(), Workspace: s.GetWorkspaceId(), WaitMs: new(uint32(0))},
			func(context.Context) (*auth.Caller, error) { return e.creator(s) },
			func(ctx context.Context, request any) (any, error) {
				return e.jobService().RunJob(ctx, request.(*pb.RunJobRequest))
			})
		p.call.ScheduleID = s.GetId()
		reply, err = e.passAndRecord(context.Background(), p)
	}
	started, _ := reply.(*pb.JobReply)
	if e.schedules.Started(s.GetId(), started.GetJobId(), err); err != nil {
		e.reportMissed(s, "refused", "missed a run: "+fault.From(err).Line())
	}
}

// creator is a schedule's caller, with the authority that it has now.
func (e *executor) creator(s *pb.Schedule) (*auth.Caller, error) {
	if len(s.GetLocalScopes()) == 0 {
		return e.issuer.CallerOf(s.GetCaller())
	}
	return auth.Standing(s.GetCaller(), s.GetLocalScopes(), []string{s.GetWorkspaceId()}, s.GetLocalContract()), nil
}

func (e *executor) reportMissed(s *pb.Schedule, cause, what string) {
	text := fmt.Sprintf("schedule %s (%s) %s", s.GetId(), s.GetTitle(), what)
	e.audit.Append(&pb.AuditRecord{
		Kind: pb.AuditKind_AUDIT_KIND_EVENT, Caller: s.GetCaller(), WorkspaceId: s.GetWorkspaceId(), Action: "schedule_missed", Message: text,
	}, nil)
	e.notify(s.GetWorkspaceId(), &pb.Notice{Caller: s.GetCaller(), Topic: s.GetId() + " " + cause, Text: text})
}

// waitingSchedules counts those that could run, and so keep the executor from being idle.
func (e *executor) waitingSchedules(now time.Time) int {
	return len(slices.DeleteFunc(e.schedules.All(), func(s *pb.Schedule) bool {
		return s.GetPaused() || registry.Usable(e.registry.Get(s.GetWorkspaceId()), now) != nil
	}))
}

func (a admin) ListSchedules(context.Context, *pb.ListSchedulesRequest) (*pb.ListSchedulesResponse, error) {
	reply := &pb.ListSchedulesResponse{}
	for _, s := range a.schedules.All() {
		s = proto.CloneOf(s)
		s.Command, reply.Schedules = "", append(reply.Schedules, s)
	}
	return reply, nil
}

func (a admin) RemoveSchedule(_ context.Context, req *pb.RemoveScheduleRequest) (*pb.RemoveScheduleResponse, error) {
	return &pb.RemoveScheduleResponse{}, a.schedules.Remove(req.GetId(), func(*pb.Schedule) bool { return true })
}

func (a admin) ResumeSchedule(_ context.Context, req *pb.ResumeScheduleRequest) (*pb.ResumeScheduleResponse, error) {
	if err := a.checkLatch(); err != nil {
		return nil, err
	}
	return &pb.ResumeScheduleResponse{}, a.schedules.Resume(req.GetId(), time.Now())
}
