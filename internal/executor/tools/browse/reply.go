package browse

import (
	"context"
	"io"
	"strings"
	"time"

	"paddock/internal/executor/browser"
	"paddock/internal/executor/browser/outline"
	"paddock/internal/executor/call"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// A page chooses these texts, and must not fill the first line with them.
const (
	maxURLBytes   = 500
	maxTitleBytes = 150
	maxNoteBytes  = 1500
)

func replyOf(t *browser.Tab, r browser.Report) *pb.PageReply {
	reply := &pb.PageReply{
		TabId: t.ID, Url: tool.Clip(r.URL, maxURLBytes), Title: tool.Clip(r.Title, maxTitleBytes), Dialog: r.Dialog, OpenedTabs: r.Popups,
		ConsoleErrors: uint32(r.ConsoleErrors), FailedRequests: uint32(r.FailedRequests), Note: tool.Clip(strings.Join(r.Notes, "; "), maxNoteBytes),
	}
	if r.Status >= 400 {
		reply.Status = uint32(r.Status)
	}
	return reply
}

// conclude is replyOf for a call that may change the workspace, and so saves the downloads.
func conclude(ctx context.Context, c *call.Call, t *browser.Tab, r browser.Report, until time.Time) *pb.PageReply {
	var saved []string
	r.Notes = append(r.Notes, t.Browser().TakeDownloads(ctx, until, func(name string, content io.Reader) error {
		path, err := save(ctx, c, name, content)
		if err == nil {
			saved = append(saved, path)
		}
		return err
	})...)
	reply := replyOf(t, r)
	reply.Downloads = saved
	return reply
}

// narrowed is withLines for those that a read looks for.
func narrowed(reply *pb.PageReply, b *browser.Browser, lines []string, req *pb.ReadPageRequest) *pb.PageReply {
	if req.GetFind() != "" {
		if lines = outline.Find(lines, req.GetFind()); len(lines) == 0 {
			note(reply, "no line holds that text")
		}
	}
	return withLines(reply, b, lines, req.GetMaxBytes())
}

func withLines(reply *pb.PageReply, b *browser.Browser, lines []string, maxBytes uint32) *pb.PageReply {
	const more = "browser_read goes on with cursor, or narrows with ref or find"
	budget := tool.BodyBudget(maxBytes, len(tool.JSON(reply))+len(more))
	if reply.Content, reply.NextCursor = b.Shelf.First(strings.Join(lines, "\n"), budget); reply.GetNextCursor() != "" {
		note(reply, more)
	}
	return reply
}
