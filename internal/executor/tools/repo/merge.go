package repo

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/executor/git"
	"paddock/internal/fault"
)

const (
	maxPicks = 200
	// abortedRef and its log keep what each abort discarded.
	abortedRef = "refs/paddock/aborted"
	// usage is git's exit code for an option that it does not know.
	usage = 129
)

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

// pick is one step of a cherry-pick or revert.
type pick struct {
	commit string
	revert bool
}

func (w *writer) planPicks(ctx context.Context, p *plan) error {
	if !w.Has("--no-commit") {
		if err := w.mayCommit("commit.gpgsign"); err != nil {
			return err
		}
	}
	picks, mainline, err := w.picks(ctx, p)
	if err != nil {
		return err
	}
	tree := w.base
	if w.Has("--skip") {
		err = w.planReset(ctx, p, w.base)
	} else {
		tree, err = w.indexTree(ctx, p)
	}
	empty, emptyErr := w.emptyTree(ctx)
	if err := cmp.Or(err, emptyErr); err != nil {
		return err
	}
	var config []string
	if len(picks) > 1 {
		// Past a conflict that git settles by itself, a rehearsal cannot tell where a renamed directory would take a file.
		config = []string{"-c", "merge.directoryRenames=false"}
		p.command.Args = append(slices.Clone(config), p.command.Args...)
	}
	exact := true
	for _, step := range picks {
		parents, err := w.parents(ctx, step.commit)
		if err != nil {
			return err
		}
		from, to := empty, step.commit
		if len(parents) > 1 && (mainline < 1 || mainline > len(parents)) {
			return fault.New(fault.InvalidArgument, "%s is a merge of %d commits", step.commit, len(parents)).WithHint("say which side is the mainline, as in -m 1")
		} else if len(parents) > 0 {
			from = parents[max(min(mainline, len(parents)), 1)-1]
		}
		if step.revert {
			from, to = to, from
		}
		if !exact {
			if err := w.between(ctx, p, from, to); err != nil {
				return err
			}
		}
		var clean bool
		if tree, clean, err = w.rehearsePick(ctx, p, tree, from, to, config...); err != nil {
			return err
		}
		exact, p.commits = exact && clean, append(p.commits, step.commit)
	}
	return nil
}

// picks lists the commits that the command would apply, and makes it name them by id.
func (w *writer) picks(ctx context.Context, p *plan) (picks []pick, mainline int, err error) {
	if w.Has("--continue", "--skip") {
		return w.picksLeft(ctx)
	}
	p.command.Args = w.Options()
	for _, operand := range w.Operands() {
		var ids string
		if !strings.Contains(operand, "..") {
			ids, err = w.resolve(ctx, operand)
		} else if ids, err = w.ask(ctx, nil, "rev-list", "--max-count="+strconv.Itoa(maxPicks+1), operand, "--"); err != nil || ids == "" {
			err = fault.New(fault.NotFound, "the range %q holds no commit", operand).WithHint("git_read's log shows what a range holds")
		}
		if err != nil {
			return nil, 0, err
		}
		commits := strings.Fields(ids)
		if w.is("cherry-pick") {
			slices.Reverse(commits)
		}
		for _, commit := range commits {
			if step := (pick{commit, w.is("revert")}); !slices.Contains(picks, step) {
				picks, p.command.Args = append(picks, step), append(p.command.Args, commit)
			}
		}
		if len(picks) > maxPicks {
			return nil, 0, fault.New(fault.TooLarge, "git %s takes at most %d commits in a call", w.Name, maxPicks).WithHint("give it fewer")
		}
	}
	if w.Has("--mainline") {
		if mainline, err = strconv.Atoi(w.Value("--mainline")); err != nil || strconv.Itoa(mainline) != w.Value("--mainline") {
			return nil, 0, fault.New(fault.InvalidArgument, "--mainline takes the number of a parent")
		}
	}
	return picks, mainline, nil
}

// sequencer reads a file of a sequence that has stopped, and gives "" if there is none.
func (w *writer) sequencer(name string) string {
	content, _ := os.ReadFile(filepath.Join(w.repository.GetGitDir(), "sequencer", name))
	return string(content)
}

// picksLeft lists the commits after the one at which a sequence stopped.
func (w *writer) picksLeft(ctx context.Context) (picks []pick, mainline int, err error) {
	options, err := git.ParseConfig([]byte(w.sequencer("opts")))
	for _, option := range options {
		switch {
		case option.Name == "mainline":
			mainline, err = strconv.Atoi(option.Value)
		case option.Name == "strategy", option.Name == "gpg-sign", strings.Contains(option.Value, "subtree"), strings.Contains(option.Value, "rename"):
			return nil, 0, fault.New(fault.Denied, "the sequence was started with the option %s, which is not supported", option.Name).WithHint("the operator can finish it")
		}
	}
	for line := range strings.Lines(w.sequencer("todo")) {
		if words := strings.Fields(line); len(words) > 1 && words[0][0] != '#' && err == nil {
			var commit string
			commit, err = w.resolve(ctx, words[1])
			picks = append(picks, pick{commit, words[0] == "revert"})
		}
	}
	return picks[min(len(picks), 1):], mainline, err
}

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
