package git

import (
	"context"
	"strings"

	"paddock/internal/pb"
)

// Head is what the pinned repository has checked out. It is nil outside a repository.
func (r *Runner) Head(ctx context.Context) (*pb.GitHead, error) {
	if r.config.Repository == nil {
		return nil, nil
	}
	ref, err := r.ask(ctx, "symbolic-ref", "--quiet", "HEAD")
	if err != nil {
		return nil, err
	}
	commit, err := r.ask(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	if err != nil {
		return nil, err
	}
	return &pb.GitHead{Branch: strings.ToValidUTF8(strings.TrimPrefix(ref, "refs/heads/"), "\uFFFD"), Commit: commit}, nil
}

// ask runs a command that prints one line, or exits with 1 if there is no answer.
func (r *Runner) ask(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	result, err := r.Run(ctx, Command{Args: args, Stdout: &out, MaxOutput: 4096, NoWorkTree: true})
	if err == nil && result.Code > 1 {
		err = result.Failure()
	}
	return strings.TrimSuffix(out.String(), "\n"), err
}
