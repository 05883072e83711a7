package jobs

import (
	"context"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/executor/job"
	"paddock/internal/executor/job/output"
	"paddock/internal/executor/job/screen"
	"paddock/internal/executor/secret"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// SendInput handles job_input.
func (s Service) SendInput(ctx context.Context, request *pb.SendInputRequest) (*pb.JobReply, error) {
	c := call.From(ctx)
	j, err := s.Table.Find(request.GetJobId(), visibleTo(c))
	if err != nil {
		return nil, err
	}
	terminal, err := j.Terminal()
	if err != nil {
		return nil, err
	}
	if request.GetScreen() && j.Record().GetCols() == 0 {
		_, err := j.Screen()
		return nil, err
	}
	defer j.Attend()()
	goal, err := newGoal(request.GetUntil(), 0)
	if err != nil {
		return nil, err
	}
	input := job.Input{Cols: int(request.GetCols()), Rows: int(request.GetRows()), Text: request.GetText(), EOF: request.GetEof()}
	for _, name := range request.GetKeys() {
		key, err := screen.ParseKey(name)
		if err != nil {
			return nil, err
		}
		input.Keys = append(input.Keys, key)
	}
	if input.Cols+input.Rows+len(input.Text)+len(input.Keys) == 0 && !input.EOF {
		return nil, fault.New(fault.InvalidArgument, "there is nothing to type").WithHint("give text, keys, eof, cols or rows; job_read only reads")
	}
	// The reply has all that the caller has not seen, but an earlier prompt must not end the wait.
	unseen, typedAt := j.Shown.Load(), j.Log().Size()
	if err := terminal.Type(input); err != nil {
		return nil, err
	}

	var matched *bool
	switch wait := tool.Wait(request.WaitMs) - time.Since(c.Started); {
	case !goal.isSet():
		err = awaitQuiet(ctx, j, wait, typedAt)
	case request.GetScreen():
		matched, err = goal.awaitScreen(ctx, j, wait)
	default:
		matched, err = goal.await(ctx, j, wait, typedAt)
	}
	// It has been typed, whatever became of the wait.
	if err != nil && !c.Keyed {
		return nil, err
	}
	if request.GetScreen() {
		return reportScreen(ctx, j, request.GetMaxBytes(), matched)
	}
	return report(ctx, j, request.GetMaxBytes(), matched, excerpt(j, unseen))
}

// readScreen is job_read for a screen, which shows the present and so need not wait for anything but a goal or a cursor.
func readScreen(ctx context.Context, j *job.Job, request *pb.ReadJobRequest, goal goal, wait time.Duration, from int64) (_ *pb.JobReply, err error) {
	var matched *bool
	if _, err := j.Screen(); err != nil {
		return nil, err
	}
	switch {
	case goal.matcher != nil:
		matched, err = goal.awaitScreen(ctx, j, wait)
	case goal.isSet():
		matched, err = goal.await(ctx, j, wait, from)
	case request.GetCursor() != "":
		err = awaitOutput(ctx, j, wait, from)
	case j.Log().Size() == 0:
		err = awaitQuiet(ctx, j, wait, 0)
	}
	if err != nil {
		return nil, err
	}
	return reportScreen(ctx, j, request.GetMaxBytes(), matched)
}

func screenText(j *job.Job) (string, screen.View, error) {
	view, err := j.Screen()
	if err != nil {
		return "", view, err
	}
	recent, err := j.Log().Last(2 * secret.MaxBytes)
	return view.Text(recent), view, err
}

func reportScreen(ctx context.Context, j *job.Job, maxBytes uint32, matched *bool) (*pb.JobReply, error) {
	var view screen.View
	cut := false
	reply, err := report(ctx, j, maxBytes, matched, func(budget int) (text output.Text, err error) {
		text.Size = j.Log().Size()
		var shown string
		shown, view, err = screenText(j)
		text.Body, text.Next, cut = tool.Prefix(shown, budget), text.Size, len(shown) > budget
		return text, err
	})
	if err != nil {
		return nil, err
	}
	if reply.CursorRow, reply.CursorCol = uint32(view.Row+1), uint32(view.Col+1); cut {
		reply.Hint = "the screen is cut short; raise max_bytes, or make it smaller with job_input"
	}
	return reply, nil
}
