package jobs

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/executor/call"
	"paddock/internal/executor/job"
	"paddock/internal/executor/job/output"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// report is a job's state, with the output that read cuts to a budget.
func report(ctx context.Context, j *job.Job, maxBytes uint32, matched *bool, read func(budget int) (output.Text, error)) (*pb.JobReply, error) {
	// The record comes first: if it says that the job has ended, no output is still to come.
	record := j.Record()
	reply := &pb.JobReply{JobId: record.GetId(), State: record.GetState(), ExitCode: record.ExitCode, Matched: matched}
	notes := record.GetNotes()
	if record.GetReason() != "" {
		notes = append([]string{record.GetReason()}, notes...)
	}
	reply.Note = strings.Join(notes, "; ")

	text, err := read(bodyBudget(maxBytes, reply))
	if err != nil {
		return nil, err
	}
	mayWrite := slices.Contains(call.From(ctx).Scopes, pb.Scope_SCOPE_WRITE)
	reply.Hint = cmp.Or(record.GetHint(), diagnose(record, mayWrite, text.Body))
	if reply.Hint == "" && text.Dropped > 0 {
		reply.Hint = "the log keeps only a head and a tail; redirect output to a file, or the operator can raise the cap with " +
			fault.Command("adminctl", "workspace", "set", record.GetWorkspacePath(), "--log-size", "SIZE")
	}
	if budget := bodyBudget(maxBytes, reply); len(text.Body) > budget {
		if text, err = read(budget); err != nil {
			return nil, err
		}
	}

	reply.Output, reply.DroppedBytes = text.Body, uint64(text.Dropped)
	if text.Next < text.Size || record.GetState() == pb.JobState_JOB_STATE_RUNNING {
		reply.NextCursor = strconv.FormatInt(text.Next, 10)
	}
	if text.Omitted > 0 {
		reply.OmittedBytes, reply.OmittedCursor = uint64(text.Omitted), strconv.FormatInt(text.OmittedAt, 10)
	}
	if text.Omitted > 0 || text.Dropped > 0 || text.Next < text.Size {
		reply.OutputBytes = uint64(text.Size)
	}
	return reply, nil
}

func bodyBudget(maxBytes uint32, reply *pb.JobReply) int {
	if reply.GetNote() == "" && reply.GetHint() == "" {
		return tool.BodyBudget(maxBytes, 0)
	}
	// Measured as JSON, since escapes lengthen it.
	free := tool.Answer{Reply: &pb.JobReply{Note: reply.GetNote(), Hint: reply.GetHint()}}
	return tool.BodyBudget(maxBytes, len(free.Text()))
}
