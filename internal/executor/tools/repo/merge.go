package repo

import (
	"cmp"
	"context"
	"strings"

	"paddock/internal/fault"
)

// usage is git's exit code for an option that it does not know.
const usage = 129

// paddockIdentity makes the commits that are not the operator's, the same each time.
var paddockIdentity = []string{
	"GIT_AUTHOR_NAME=Paddock", "GIT_AUTHOR_EMAIL=", "GIT_AUTHOR_DATE=@0 +0000",
	"GIT_COMMITTER_NAME=Paddock", "GIT_COMMITTER_EMAIL=", "GIT_COMMITTER_DATE=@0 +0000",
}

func (w *writer) planMerge(ctx context.Context, p *plan) error {
	if w.Has("--continue") {
		return w.mayCommit("commit.gpgsign")
	}
	name := w.Operands()[0]
	if strings.EqualFold(name, "FETCH_HEAD") {
		return fault.New(fault.Denied, "FETCH_HEAD may name several commits, and a merge takes one").WithHint("name the branch, such as origin/main")
	}
	if w.settings.Bool("merge.verifysignatures") {
		return fault.New(fault.Denied, "merge.verifySignatures requires signatures to be checked, which git_write does not support").WithHint("the operator can run the command")
	}
	theirs, err := w.resolve(ctx, name)
	if p.commits = []string{theirs}; err != nil || w.head == "" {
		return cmp.Or(err, w.between(ctx, p, w.base, theirs))
	}
	// When a merge declines, having changed nothing, git resets the tree and puts the
	// uncommitted work back from a stash. A mask would stop that halfway, and lose the work.
	p.command.NoChildren = true
	common, err := w.try(ctx, "merge-base", w.head, theirs)
	onlyForward := w.Has("--ff-only") || w.settings.Get("merge.ff") == "only" && !w.Has("--ff", "--no-ff")
	if err != nil || common == theirs || onlyForward && common != w.head {
		return err
	}
	never := w.Has("--no-ff") || !w.Has("--ff", "--ff-only") && w.settings.Get("merge.ff") != "" && !w.settings.Bool("merge.ff")
	if (common != w.head || never) && !w.Has("--no-commit", "--squash") {
		if err := w.mayCommit("commit.gpgsign"); err != nil {
			return err
		}
	}
	if common == w.head {
		return w.between(ctx, p, w.head, theirs)
	}
	_, _, err = w.rehearse(ctx, p, w.head, theirs)
	return err
}

// rehearse merges two commits away from the repository, and adds the outcome to the
// plan. Their diffs would not do: renames can carry a change to any other path.
func (w *writer) rehearse(ctx context.Context, p *plan, ours, theirs string, config ...string) (tree string, clean bool, err error) {
	var out strings.Builder
	command := w.git(append(config, "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories", ours, theirs)...)
	command.Dir, command.Env, command.Stdout, command.MaxOutput = "", p.rehearsal, &out, 64<<20
	result, err := w.runner.Run(ctx, command)
	found := records(out.String())
	switch {
	case err != nil:
		return "", false, err
	case strings.Contains(result.Stderr, "/.merge_file_"), strings.Contains(result.Stderr, "cannot run"):
		// Git failed to make a driver's input files in the tree, or to run the blank that stands for it.
		var drivers []string
		for _, s := range w.settings.All {
			if s.Key() == "merge.*.driver" {
				drivers = append(drivers, s.Subsection)
			}
		}
		return "", false, fault.New(fault.Denied, "a file needs a merge driver (%s), which is not supported", some(drivers)).WithHint("the operator can run the command")
	case result.Code == usage:
		return "", false, fault.New(fault.Unavailable, "git %s needs git 2.38 or later here", w.Name).WithHint("the operator can install it")
	case result.Code > 1 || len(found) == 0:
		return "", false, result.Failure()
	}
	for _, path := range found[1:] {
		p.changes = append(p.changes, change{path: path, was: modeFile, mode: modeFile, unmerged: true})
	}
	return found[0], result.Code == 0, w.between(ctx, p, ours, found[0])
}

// rehearsePick is rehearse for three trees. Before git 2.40, merge-tree finds a base only in history.
func (w *writer) rehearsePick(ctx context.Context, p *plan, ours, base, theirs string, config ...string) (tree string, clean bool, err error) {
	commits := []string{base, ours, theirs}
	var parent []string
	for i, commit := range commits {
		if commits[i], err = w.ask(ctx, p.rehearsal, append([]string{"commit-tree", "-m", "rehearsal", commit + "^{tree}"}, parent...)...); err != nil {
			return "", false, err
		}
		parent = []string{"-p", commits[0]}
	}
	return w.rehearse(ctx, p, commits[1], commits[2], config...)
}

func (w *writer) parents(ctx context.Context, commit string) ([]string, error) {
	out, err := w.ask(ctx, nil, "rev-parse", commit+"^@")
	return strings.Fields(out), err
}

// indexTree is what is staged.
func (w *writer) indexTree(ctx context.Context, p *plan) (string, error) {
	tree, err := w.ask(ctx, p.rehearsal, "-c", "core.splitIndex=false", "write-tree")
	if err != nil && strings.Contains(err.Error(), "unmerged") {
		return "", fault.New(fault.Conflict, "there are unresolved conflicts").WithHint("git_read's status lists them: edit each file and add it, or use --abort")
	}
	return tree, err
}
