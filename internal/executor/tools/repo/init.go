package repo

import (
	"cmp"
	"context"
	"math"
	"os"

	"paddock/internal/executor/call"
	"paddock/internal/executor/git"
	"paddock/internal/executor/git/allow"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// init makes the workspace itself a repository, and pins it.
func (service Service) init(ctx context.Context, command *allow.Command, cwd string) (*pb.WriteGitResponse, error) {
	c := call.From(ctx)
	w := &writer{session: &session{workspace: c.Workspace}}
	if rel, _ := w.locate(cwd); rel != "." {
		return nil, fault.New(fault.Denied, "git init makes the workspace itself a repository, and takes no cwd").WithHint("job_run can make one beneath it")
	}
	if found, _ := git.Discover(c.Workspace.GetPath()); found != nil || c.Workspace.GetRepository() != nil || w.exists(".git") {
		refusal := fault.New(fault.Conflict, "the workspace is in a git repository already")
		if c.Workspace.GetRepository() != nil {
			return nil, refusal.WithHint("the git tools work on it as it is")
		}
		return nil, refusal.WithHint("it is not pinned, which the operator can do with %s", fault.Command("adminctl", "workspace", "add", c.Workspace.GetPath()))
	}
	settings, err := service.settings(ctx, nil)
	if err != nil {
		return nil, err
	}
	err = c.Init(func(ctx context.Context, runner *git.Runner) (err error) {
		w.result, err = runner.Init(ctx, git.Command{Args: command.Options()[1:], Settings: settings, Stdout: &w.output, MaxOutput: math.MaxInt64})
		if err == nil && w.result.Code != 0 {
			// No job is live, so what is there is git's unfinished work.
			return cmp.Or(os.RemoveAll(w.abs(".git")), error(fault.New(fault.InvalidArgument, "git init failed: %s", w.result.Stderr)))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	w.note("the repository is pinned, and any job that was running has been ended")
	return w.reply(), nil
}
