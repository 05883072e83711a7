package adminctl

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/display"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) changesCommand() *cobra.Command {
	var last int
	var diffs bool
	cmd := command("changes DIR [ID]", "List what tools and commands changed in a workspace, or show one change's diff",
		"adminctl changes ~/src/shop\nadminctl changes shop ch_4k7qzm2xw5ab\nadminctl changes shop --diff -n 3",
		c.inWorkspace(func(ctx context.Context, workspace string, rest []string) error {
			if len(rest) > 0 {
				return c.showChange(ctx, workspace, rest[0])
			}
			reply, err := c.admin.ReadChanges(ctx, &pb.ReadChangesRequest{Workspace: workspace})
			if err != nil {
				return err
			}
			changes := reply.GetChanges()
			if last > 0 {
				changes = changes[:min(last, len(changes))]
			}
			if !diffs || len(changes) == 0 {
				return c.listChanges(changes, len(reply.GetChanges()))
			}
			for _, change := range changes {
				if err := c.showChange(ctx, workspace, change.GetId()); err != nil {
					return err
				}
			}
			return nil
		}))
	cmd.Flags().IntVarP(&last, "last", "n", 20, "only the newest `N`; 0 for all")
	cmd.Flags().BoolVar(&diffs, "diff", false, "show each one's diff")
	return cmd
}

func (c *cli) listChanges(changes []*pb.Change, total int) error {
	if c.json || total == 0 {
		return c.done(array(changes), "Nothing has been changed.")
	}
	rows := [][]string{{"ID", "WHEN", "BY", "PATHS"}}
	for _, change := range changes {
		paths := strings.Join(change.GetSample(), ", ")
		if more := int(change.GetPaths()) - len(change.GetSample()); more > 0 {
			paths += fmt.Sprintf(" and %d more", more)
		}
		rows = append(rows, []string{change.GetId(), display.When(change.GetTime()), tool.Clip(author(change), 50), paths})
	}
	if c.out.table(rows); total > len(changes) {
		c.out.line("and %d older; -n 0 lists all", total-len(changes))
	}
	return nil
}

func author(change *pb.Change) string {
	who := change.GetTool()
	switch {
	case change.GetInterrupted():
		who = "interrupted " + who
	case change.GetUnattributed():
		who = "unattributed"
	case change.GetCaller() == "operator":
		who = "you"
	case change.GetShared():
		who += ", beside another command"
	}
	return strings.TrimSuffix(who+": "+change.GetTitle(), ": ")
}

func (c *cli) showChange(ctx context.Context, workspace, id string) error {
	whole := &pb.ReadChangesResponse{}
	for from := uint32(0); from == 0 || from < whole.GetChanges()[0].GetPaths(); {
		page, err := c.admin.ReadChanges(ctx, &pb.ReadChangesRequest{Workspace: workspace, ChangeId: id, From: from})
		if err != nil {
			return err
		}
		if whole.Changes = page.GetChanges(); c.json {
			whole.Diffs = append(whole.Diffs, page.GetDiffs()...)
		} else {
			c.printDiffs(page, from == 0)
		}
		from += uint32(len(page.GetDiffs()))
	}
	if c.json {
		c.out.json(withMember(tool.JSON(whole.GetChanges()[0]), "diffs", array(whole.GetDiffs())))
	}
	return nil
}

var diffColours = map[byte]tint{'+': green, '-': red, '@': cyan}

func (c *cli) printDiffs(page *pb.ReadChangesResponse, first bool) {
	if change := page.GetChanges()[0]; first {
		c.out.coloured(yellow, fmt.Sprintf("%s  %s  %s", change.GetId(), display.When(change.GetTime()), author(change)))
		for _, path := range change.GetNotCovered() {
			c.out.line("not covered: %s", path)
		}
	}
	for _, diff := range page.GetDiffs() {
		c.out.coloured(bold, diff.GetPath()+": "+diff.GetWhat())
		for line := range strings.Lines(diff.GetHunks()) {
			c.out.coloured(diffColours[line[0]], strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
		}
		if diff.GetNote() != "" {
			c.out.line("(%s)", diff.GetNote())
		}
	}
}

func (c *cli) undoCommand() *cobra.Command {
	request := &pb.UndoAnyChangeRequest{}
	cmd := command("undo ID", "Put files back as they were before a change", "adminctl undo ch_4k7qzm2xw5ab\nadminctl undo ch_4k7qzm2xw5ab --since",
		func(ctx context.Context, args []string) error {
			request.ChangeId = args[0]
			defer c.progress.Start("Putting files back")()
			reply, err := c.admin.UndoAnyChange(ctx, request)
			if err != nil {
				return err
			}
			result := reply.GetResult()
			if c.json {
				c.out.json(tool.JSON(result))
				return nil
			}
			for _, list := range []struct {
				label string
				paths []string
				more  uint32
			}{{"undone", result.GetChanged(), result.GetMoreChanged()}, {"left", result.GetLeft(), result.GetMoreLeft()}} {
				for _, path := range list.paths {
					c.out.line("%s: %s", list.label, path)
				}
				if list.more > 0 {
					c.out.line("%s: %d more", list.label, list.more)
				}
			}
			if result.GetSkipped() > 0 {
				c.out.line("Skipped %s.", display.Count(int(result.GetSkipped()), "unattributed change"))
			}
			if result.GetNote() != "" {
				c.out.line("Note: %s.", result.GetNote())
			}
			if result.GetChangeId() != "" {
				c.out.line("Undid %s. `adminctl undo %s` takes that back.", display.Count(int(result.GetUndone()), "change"), result.GetChangeId())
			}
			return nil
		})
	cmd.Flags().BoolVar(&request.Since, "since", false, "also undo every later change, but for unattributed ones")
	return cmd
}
