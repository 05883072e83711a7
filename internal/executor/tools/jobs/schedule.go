package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/executor/job"
	"paddock/internal/executor/schedule"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// Schedules implements pb.ScheduleServiceServer.
type Schedules struct {
	Book  *schedule.Book
	Table *job.Table
}

// ManageSchedules handles job_schedule.
func (s Schedules) ManageSchedules(ctx context.Context, request *pb.ManageSchedulesRequest) (*pb.ManageSchedulesResponse, error) {
	c := call.From(ctx)
	own := func(one *pb.Schedule) bool {
		return one.GetCaller() == c.Caller && one.GetWorkspaceId() == c.Workspace.GetId()
	}
	switch request.GetAction() {
	case pb.ScheduleAction_SCHEDULE_ACTION_ADD:
		return s.add(ctx, c, request)
	case pb.ScheduleAction_SCHEDULE_ACTION_REMOVE:
		return &pb.ManageSchedulesResponse{ScheduleId: request.GetScheduleId()}, s.Book.Remove(request.GetScheduleId(), own)
	}
	mine := slices.DeleteFunc(s.Book.All(), func(one *pb.Schedule) bool { return !own(one) })
	var text strings.Builder
	for _, one := range mine {
		text.WriteString(tool.Clip(scheduleLine(one), tool.BodyBudget(0, 0)/schedule.MaxEach-len("…\n")) + "\n")
	}
	return &pb.ManageSchedulesResponse{Schedules: new(uint32(len(mine))), Text: text.String()}, nil
}

func (s Schedules) add(ctx context.Context, c *call.Call, request *pb.ManageSchedulesRequest) (*pb.ManageSchedulesResponse, error) {
	if request.GetCommand() == "" {
		return nil, fault.New(fault.InvalidArgument, `argument "command" is missing or empty`).WithHint("add needs it, and one of at, every and cron")
	}
	// What would fail at every run fails now.
	spec, err := specify(ctx, c, &pb.RunJobRequest{Command: request.GetCommand(), Cwd: request.GetCwd(), TimeoutMs: request.GetTimeoutMs()})
	if err != nil {
		return nil, err
	}
	if err := s.Table.Check(&spec); err != nil && !fault.Is(err, fault.RateLimited) {
		return nil, err
	}
	one := &pb.Schedule{
		Caller: c.Caller, WorkspaceId: c.Workspace.GetId(), Command: request.GetCommand(), Title: spec.Title,
		Cwd: request.GetCwd(), TimeoutMs: request.GetTimeoutMs(), Cron: request.GetCron(), Timezone: request.GetTimezone(),
	}
	if !c.Remote {
		one.LocalScopes, one.LocalContract = c.Scopes, c.Contract
	}
	if err := schedule.Plan(one, request.GetAt(), request.GetEvery(), time.Now()); err != nil {
		return nil, err
	}
	if err := s.Book.Add(one); err != nil {
		return nil, err
	}
	return &pb.ManageSchedulesResponse{ScheduleId: one.GetId(), NextRun: schedule.NextRun(one)}, nil
}

func scheduleLine(one *pb.Schedule) string {
	line := fmt.Sprintf("%s %s next=%s", one.GetId(), schedule.Rhythm(one), schedule.NextRun(one))
	if one.GetPaused() {
		line = fmt.Sprintf("%s %s paused by the kill switch", one.GetId(), schedule.Rhythm(one))
	}
	if one.GetLastJobId() != "" {
		line += " last_job=" + one.GetLastJobId()
	}
	if one.GetMissed() > 0 {
		line += fmt.Sprintf(" missed=%d", one.GetMissed())
	}
	if line += ": " + one.GetTitle(); one.GetProblem() != "" {
		line += " (" + tool.Escape(one.GetProblem(), "") + ")"
	}
	return line
}
