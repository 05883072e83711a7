package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// maxListed finished jobs are as many as a reader still has in mind.
const maxListed = 50

// ListJobs handles job_list.
func (s Service) ListJobs(ctx context.Context, _ *pb.ListJobsRequest) (*pb.ListJobsResponse, error) {
	visible := visibleTo(call.From(ctx))
	var running, finished []*pb.Job
	for _, record := range s.Table.All() {
		switch {
		case !visible(record):
		case record.GetState() == pb.JobState_JOB_STATE_RUNNING:
			running = append(running, record)
		default:
			finished = append(finished, record)
		}
	}
	var text strings.Builder
	omitted := len(running) + len(finished)
	// Running jobs come first, so that an old server is never the one left out.
	for _, record := range slices.Concat(running, finished[:min(len(finished), maxListed)]) {
		line := listLine(record)
		if text.Len()+len(line) > tool.BodyBudget(0, 0) {
			break
		}
		text.WriteString(line)
		omitted--
	}
	return &pb.ListJobsResponse{Running: new(uint32(len(running))), Omitted: uint32(omitted), Text: text.String()}, nil
}

func listLine(record *pb.Job) string {
	state, started, ended := tool.Name(record.GetState()), record.GetStarted().AsTime(), time.Now()
	if record.ExitCode != nil {
		state += fmt.Sprintf(" exit_code=%d", record.GetExitCode())
	}
	if record.GetEnded() != nil {
		ended = record.GetEnded().AsTime()
	}
	if record.GetHost() != "" {
		state += " host=" + record.GetHost()
	} else if outside(record) {
		state += " profile=" + tool.Name(record.GetProfile())
	}
	for _, mark := range [][2]string{{" shell=", record.GetShell()}, {" schedule=", record.GetScheduleId()}} {
		if mark[1] != "" {
			state += mark[0] + mark[1]
		}
	}
	if record.GetCols() > 0 {
		state += " pty"
	}
	state += " started=" + started.Format(time.RFC3339)
	// After a crash, nobody knows when the job ended.
	if record.ExitCode != nil || record.GetEnded() == nil {
		state += fmt.Sprintf(" ran=%v", ended.Sub(started).Round(time.Millisecond))
	}
	return fmt.Sprintf("%s %s: %s\n", record.GetId(), state, record.GetCommand())
}
