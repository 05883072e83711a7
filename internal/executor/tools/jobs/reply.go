package jobs

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/call"
	"paddock/internal/executor/history"
	"paddock/internal/executor/job"
	"paddock/internal/executor/job/output"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// blockedShare keeps most of a reply for the output, however many destinations a job tries.
const blockedShare = 4

const maxCwdBytes = 1024

// report is a job's state, with the output that read cuts to a budget.
func report(ctx context.Context, j *job.Job, maxBytes uint32, matched *bool, read func(budget int) (output.Text, error), notes ...string) (*pb.JobReply, error) {
	// The record comes first: if it says that the job has ended, no output is still to come.
	record := j.Record()
	reply := &pb.JobReply{JobId: record.GetId(), State: record.GetState(), ExitCode: record.ExitCode, Profile: record.GetProfile(), Host: record.GetHost(), Matched: matched}
	if record.GetReason() != "" {
		notes = append(notes, record.GetReason())
	}
	if reply.Note = strings.Join(append(notes, record.GetNotes()...), "; "); record.GetShellJobId() != "" {
		reply.Cwd = tool.Clip(record.GetCwd(), maxCwdBytes)
	}
	history.Fill(reply, history.Fit(j.Change(), tool.BodyBudget(maxBytes, 0)/blockedShare))
	blocked := j.Blocked()
	reply.Blocked = fitBlocked(blocked, tool.BodyBudget(maxBytes, 0)/blockedShare)
	reply.BlockedOmitted = uint32(len(blocked) - len(reply.Blocked))

	text, err := read(bodyBudget(maxBytes, reply))
	if err != nil {
		return nil, err
	}
	reply.Hint = cmp.Or(record.GetHint(), circumstancesOf(call.From(ctx), record, blocked).diagnose(text.Body))
	if reply.Hint == "" && text.Dropped > 0 {
		reply.Hint = "the log keeps only a head and a tail; redirect output to a file, or the operator can raise the cap with " +
			fault.Command("adminctl", "workspace", "set", record.GetWorkspacePath(), "--log-size", "SIZE")
	}
	if budget := bodyBudget(maxBytes, reply); len(text.Body) > budget {
		if text, err = read(budget); err != nil {
			return nil, err
		}
	}

	j.Shown.Store(max(j.Shown.Load(), text.Next))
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

func fitBlocked(blocked []*pb.BlockedHost, room int) []*pb.BlockedHost {
	for i, b := range blocked {
		if room -= len(tool.JSON(b)) + len(","); room < 0 {
			return blocked[:i]
		}
	}
	return blocked
}

func bodyBudget(maxBytes uint32, reply *pb.JobReply) int {
	free := &pb.JobReply{
		Note: reply.GetNote(), Hint: reply.GetHint(), Profile: reply.GetProfile(), Host: reply.GetHost(), Cwd: reply.GetCwd(),
		Blocked: reply.GetBlocked(), BlockedOmitted: reply.GetBlockedOmitted(),
		ChangeId: reply.GetChangeId(), Changed: reply.GetChanged(), MoreChanged: reply.GetMoreChanged(), NotCovered: reply.GetNotCovered(), Unattributed: reply.GetUnattributed(), Shared: reply.GetShared(),
	}
	if proto.Size(free) == 0 {
		return tool.BodyBudget(maxBytes, 0)
	}
	// Measured as JSON, since escapes lengthen it.
	return tool.BodyBudget(maxBytes, len(tool.Answer{Reply: free}.Text()))
}
