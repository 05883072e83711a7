// Package changes handles change_list and change_undo.
//
// A workspace's history is shared by its callers, as its files are. A caller sees no other's
// commands in it, and nothing of a file that it could not read.
package changes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/history"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// listedLeft bounds the paths that an undo says it left.
const listedLeft = 10

// Service implements pb.HistoryServiceServer.
type Service struct{}

// ListChanges handles change_list.
func (Service) ListChanges(ctx context.Context, request *pb.ListChangesRequest) (*pb.ListChangesResponse, error) {
	c, budget := call.From(ctx), tool.BodyBudget(request.GetMaxBytes(), 0)
	view, err := c.Guard.View(ctx)
	if err != nil {
		return nil, err
	}
	if request.GetChangeId() != "" {
		return show(ctx, c.History.Store(), view, request, budget)
	}
	c.History.Catch()
	all, err := c.History.Store().Changes()
	if err != nil {
		return nil, err
	}
	reply := &pb.ListChangesResponse{Changes: new(uint32(len(all)))}
	if cursor := request.GetCursor(); cursor != "" {
		// A change that has been pruned had nothing older.
		all = all[:slices.IndexFunc(all, func(change *pb.Change) bool { return change.GetId() == cursor })+1]
		if !strings.HasPrefix(cursor, "ch_") {
			return nil, errCursor(cursor)
		}
	}
	var text strings.Builder
	for _, change := range slices.Backward(all) {
		line := tool.Clip(describe(change, c.Caller, view), budget-len("…\n")) + "\n"
		if text.Len()+len(line) > budget {
			reply.NextCursor = change.GetId()
			break
		}
		text.WriteString(line)
	}
	reply.Text = text.String()
	return reply, nil
}

func errCursor(cursor string) error {
	return fault.New(fault.InvalidArgument, "%q is no cursor of this call", cursor).WithHint("give the next_cursor of the last page, with the same change_id")
}

func describe(change *pb.Change, caller string, view *guard.View) string {
	words := []string{change.GetId(), change.GetTime().AsTime().Format(time.RFC3339)}
	for _, word := range []struct {
		holds bool
		text  string
	}{
		{change.GetUnattributed(), "unattributed"}, {change.GetInterrupted(), "interrupted"}, {change.GetTool() != "", change.GetTool()},
		{change.GetCaller() != caller && !change.GetUnattributed(), "(another caller)"},
		{change.GetTitle() != "" && (change.GetCaller() == caller || change.GetJobId() == ""), "(" + change.GetTitle() + ")"},
		{change.GetShared(), "(beside another command)"},
	} {
		if word.holds {
			words = append(words, word.text)
		}
	}
	line := strings.Join(words, " ") + ": " + strings.Join(history.AllVisible(view, change.GetSample()), ", ")
	if more := int(change.GetPaths()) - len(change.GetSample()); more > 0 {
		line += fmt.Sprintf(" and %d more", more)
	}
	return line
}

func show(ctx context.Context, store *history.Store, view *guard.View, request *pb.ListChangesRequest, budget int) (*pb.ListChangesResponse, error) {
	change, entries, err := store.Read(request.GetChangeId())
	if err != nil {
		return nil, err
	}
	from, err := strconv.Atoi(cmp.Or(request.GetCursor(), "0"))
	if err != nil || from < 0 || from >= len(entries) {
		return nil, errCursor(request.GetCursor())
	}
	reply := &pb.ListChangesResponse{Paths: change.GetPaths(), Unattributed: change.GetUnattributed()}
	for i, e := range entries[from:] {
		diff := store.Describe(e, view, budget, nil)
		text := tool.Clip(diff.GetPath(), budget/4) + ": " + diff.GetWhat() + "\n" + diff.GetHunks()
		if diff.GetNote() != "" {
			text += "(" + diff.GetNote() + ")\n"
		}
		if len(reply.GetText())+len(text) > budget && i > 0 {
			reply.NextCursor = strconv.Itoa(from + i)
			break
		}
		if cut := "\n(the rest of its diff is too long to show)\n"; len(text) > budget {
			text = tool.Prefix(text, budget-len(cut)) + cut
		}
		reply.Text += text
	}
	return reply, context.Cause(ctx)
}

// UndoChange handles change_undo.
func (Service) UndoChange(ctx context.Context, request *pb.UndoChangeRequest) (*pb.UndoChangeResponse, error) {
	c := call.From(ctx)
	return Undo(ctx, c.ID, Workspace{c.Dir, c.Guard, c.History}, request.GetChangeId(), request.GetSince())
}

// Workspace is what an undo needs of one.
type Workspace struct {
	Dir     *workspace.Dir
	Guard   *guard.Guard
	History *history.Tracker
}

// Undo is the operator's undo too. ctx carries a Recorder.
func Undo(ctx context.Context, requestID string, in Workspace, id string, since bool) (*pb.UndoChangeResponse, error) {
	view, err := in.Guard.View(ctx)
	if err != nil {
		return nil, err
	}
	in.History.Catch()
	plan, err := in.History.Store().Plan(id, since)
	if err != nil {
		return nil, err
	}
	// A caller's own changes were counted against its budget when they were made.
	recorder := history.RecorderOf(ctx)
	if !slices.ContainsFunc(plan.Undone, func(change *pb.Change) bool { return change.GetCaller() != recorder.Caller }) {
		recorder.Admit = nil
	}
	if recorder.Title = "undo of " + plan.Undone[0].GetId(); len(plan.Undone) > 1 {
		recorder.Title += fmt.Sprintf(" and %d later", len(plan.Undone)-1)
	}
	left, err := in.Dir.Restore(ctx, requestID, plan.Steps)
	if err != nil {
		return nil, err
	}
	reply := &pb.UndoChangeResponse{
		Undone: uint32(len(plan.Undone)), Skipped: uint32(plan.Skipped), Left: left[:min(len(left), listedLeft)], MoreLeft: uint32(max(len(left)-listedLeft, 0)),
	}
	var notes, uncovered []string
	if recorder.Summary().GetChangeId() == "" && len(left) == 0 {
		notes = append(notes, "the files were as before already")
	}
	for _, change := range plan.Undone {
		if uncovered = append(uncovered, history.AllVisible(view, change.GetNotCovered())...); change.GetTool() == "git_write" {
			notes = append(notes, "only files were put back; git's branches, commits and index are as they were")
		}
	}
	if len(uncovered) > 0 {
		notes = append(notes, "not in history: "+tool.Clip(strings.Join(uncovered, ", "), 1000))
	}
	reply.Note = strings.Join(slices.Compact(notes), "; ")
	return reply, nil
}
