package repo

import (
	"context"
	"slices"
	"strings"

	"paddock/internal/executor/git"
	"paddock/internal/fault"
)

// abortedRef and its log keep what each abort discarded.
const abortedRef = "refs/paddock/aborted"

func (w *writer) planAbort(ctx context.Context, p *plan) error {
	target := w.base
	if start := strings.TrimSpace(w.sequencer("head")); start != "" && !w.is("merge") {
		target = start
	}
	return w.planReset(ctx, p, target)
}

// planReset plans the `reset --merge` with which git gives a command up. That
// discards all that was staged or resolved since, so it is kept in a commit first.
func (w *writer) planReset(ctx context.Context, p *plan, target string) (err error) {
	stopped := w.inGitDir("MERGE_HEAD")
	if !w.is("merge") {
		stopped = w.inGitDir("CHERRY_PICK_HEAD") || w.inGitDir("REVERT_HEAD") || w.inGitDir("sequencer")
	}
	if !stopped {
		return fault.New(fault.Conflict, "no %s is in progress", w.Name).WithHint("git_read's status says what is")
	}
	p.commits = []string{target}
	if p.changes, err = w.diff(ctx, nil, "diff-index", "--cached", "-R", target, "--"); len(p.changes) == 0 {
		return err
	}
	var unmerged []string
	for _, c := range p.changes {
		if c.unmerged {
			unmerged = append(unmerged, w.literal(c.path))
		}
	}
	p.before = func(ctx context.Context) error {
		return w.drafted(ctx, func(draft *git.Draft) error { return w.keepAborted(ctx, draft, unmerged) })
	}
	return err
}

func (w *writer) keepAborted(ctx context.Context, draft *git.Draft, unmerged []string) (err error) {
	// A real date, by which the log expires.
	env := append(slices.DeleteFunc(slices.Clone(paddockIdentity), func(variable string) bool { return strings.Contains(variable, "DATE") }), draft.Env...)
	write := func(stdin string, args ...string) (out string) {
		if err == nil {
			command := w.writing(env, args...)
			command.Stdin = strings.NewReader(stdin)
			out, err = w.runner.Output(ctx, command)
		}
		return strings.TrimSpace(out)
	}
	if len(unmerged) > 0 {
		err = w.checked(ctx, draft, func() error {
			write(strings.Join(unmerged, "\x00"), "add", "--update", "--pathspec-from-file=-", "--pathspec-file-nul")
			return err
		})
	}
	message := "Before git " + strings.Join(w.Args(), " ")
	args := []string{"commit-tree", write("", "write-tree")}
	if w.head != "" {
		args = append(args, "-p", w.head)
	}
	commit := write(message, args...)
	write("", "update-ref", "--create-reflog", "-m", message, abortedRef, commit)
	w.note("what was staged or resolved is kept in the commit %s (%s)", commit, abortedRef)
	return err
}
