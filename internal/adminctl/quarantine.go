package adminctl

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) releaseCommand() *cobra.Command {
	var all bool
	cmd := command("release DIR [FILE]", "Put a quarantined file back, by its path or id (needs the passphrase)",
		"adminctl workspace release . .mcp.json\nadminctl workspace release . --all",
		c.inWorkspace(func(ctx context.Context, workspace string, rest []string) error {
			if all == (len(rest) == 1) {
				return fault.New(fault.InvalidArgument, "give either a file or --all").
					WithHint("%s lists what is in quarantine", fault.Command("adminctl", "workspace", "show", workspace))
			}
			if all {
				return c.releaseAll(ctx, workspace)
			}
			reply, err := c.admin.ReleaseFile(ctx, &pb.ReleaseFileRequest{Workspace: workspace, File: rest[0]})
			if err != nil {
				return err
			}
			return c.done(tool.JSON(reply.GetFile()), "%s is back in the workspace.", reply.GetFile().GetPath())
		}))
	cmd.Flags().BoolVar(&all, "all", false, "list every file that is held now, and put those back")
	return cmd
}

// releaseAll releases by id, so that nothing goes back that was not listed.
func (c *cli) releaseAll(ctx context.Context, workspace string) error {
	shown, err := c.admin.GetWorkspace(ctx, &pb.GetWorkspaceRequest{Workspace: workspace})
	if err != nil {
		return err
	}
	held, versions := shown.GetQuarantined(), map[string]int{}
	if len(held) == 0 && shown.GetProblem() != "" {
		return fault.New(fault.Unavailable, "%s", shown.GetProblem())
	}
	for _, file := range held {
		versions[file.GetPath()]++
	}
	c.preview().table(quarantined(nil, held))
	var (
		released []*pb.Quarantined
		left     []string
	)
	for _, file := range held {
		if versions[file.GetPath()] > 1 {
			left = append(left, fmt.Sprintf("%s (%s) is one of several versions", file.GetPath(), file.GetId()))
			continue
		}
		reply, err := c.admin.ReleaseFile(ctx, &pb.ReleaseFileRequest{Workspace: workspace, File: file.GetId()})
		switch {
		case fault.Is(err, fault.Conflict) || fault.Is(err, fault.NotFound):
			left = append(left, err.Error())
		case err != nil:
			return err
		default:
			released = append(released, reply.GetFile())
		}
	}
	if len(left) > 0 {
		return fault.New(fault.Conflict, "%d of %d files are back; %s", len(released), len(held), strings.Join(left, "; ")).
			WithHint("release the one that you want with %s", fault.Command("adminctl", "workspace", "release", workspace, "ID"))
	}
	return c.done(array(released), "%s", choose(len(held) == 0, "Nothing is in quarantine.", "All of these are back in the workspace."))
}

func quarantined(rows [][]string, files []*pb.Quarantined) [][]string {
	for _, file := range files {
		rows = labelled(rows, "quarantined", fmt.Sprintf("%s (%s): %s", file.GetPath(), file.GetId(), file.GetReason()), "kept at "+file.GetKeptAt())
	}
	return rows
}
