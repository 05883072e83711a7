package adminctl

import (
	"context"
	"path/filepath"
	"strings"

	"paddock/internal/adminctl/display"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

func (c *cli) workspaces(ctx context.Context) ([]*pb.Workspace, error) {
	reply, err := c.admin.ListWorkspaces(ctx, &pb.ListWorkspacesRequest{})
	return reply.GetWorkspaces(), err
}

func (c *cli) workspaceNames(ctx context.Context) (func(id string) string, error) {
	registered, err := c.workspaces(ctx)
	return display.Names(registered), err
}

// resolve turns what the operator typed for a workspace into an absolute path.
// A word that is no workspace's name or id, and no file here, stays as it is.
func (c *cli) resolve(ctx context.Context, word string) (string, error) {
	path, err := paths.Abs(word)
	if err != nil {
		return "", err
	}
	linkFree, err := filepath.EvalSymlinks(path)
	if err == nil {
		path = linkFree
	}
	if strings.Contains(word, "/") || word == "." || word == ".." || word == "~" {
		return path, nil
	}
	registered, err := c.workspaces(ctx)
	if err != nil {
		return "", err
	}
	var named, here *pb.Workspace
	for _, w := range registered {
		if w.GetName() == word || w.GetId() == word {
			named = w
		}
		if w.GetPath() == path {
			here = w
		}
	}
	switch {
	case named != nil && here != nil && named != here:
		return "", fault.New(fault.Conflict, "%q is the name of the workspace at %s, and the path of another", word, named.GetPath()).
			WithHint("write %s for the first, or ./%s for the second", named.GetId(), word)
	case named != nil:
		return named.GetPath(), nil
	case here != nil || linkFree != "":
		return path, nil
	}
	return word, nil
}

// resolveFlag resolves a --workspace in place, if it was given.
func (c *cli) resolveFlag(ctx context.Context, word *string) (err error) {
	if *word != "" {
		*word, err = c.resolve(ctx, *word)
	}
	return err
}

// inWorkspace adapts a command whose first argument is a workspace.
func (c *cli) inWorkspace(run func(ctx context.Context, workspace string, rest []string) error) func(context.Context, []string) error {
	return func(ctx context.Context, args []string) error {
		workspace, err := c.resolve(ctx, args[0])
		if err != nil {
			return err
		}
		return run(ctx, workspace, args[1:])
	}
}
