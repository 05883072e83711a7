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

const maxPicks = 200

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
