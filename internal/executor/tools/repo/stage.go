package repo

import (
	"cmp"
	"context"
	"path"
	"slices"

	"paddock/internal/executor/git"
	"paddock/internal/executor/guard"
	"paddock/internal/fault"
)

// stage runs add, or one of the ways to unstage.
func (w *writer) stage(ctx context.Context) error {
	given, options := w.Operands(), w.Options()
	if w.is("reset") {
		// With paths, reset can only unstage. Otherwise it lists what is changed in all of the tree.
		options = []string{"reset", "--quiet", "HEAD"}
		if before := w.Values(""); len(before) > 0 {
			if rel, _ := w.locate(before[0]); before[0] == "HEAD" {
				given = given[1:]
			} else if _, err := w.resolve(ctx, before[0]); err == nil && !w.exists(rel) {
				return fault.New(fault.Denied, "git reset only unstages, and takes no commit but HEAD").WithHint("revert undoes a commit, and switch -c starts a branch at one")
			}
		}
	} else if len(given) == 0 && !w.Has("--all", "--update", "--renormalize") {
		return fault.New(fault.InvalidArgument, "git %s needs a path", w.Name).WithHint(`"." is all beneath cwd`)
	}
	among := []string{"--cached"}
	if w.is("add") && !w.Has("--update", "--renormalize") {
		if among = append(among, "--others"); !w.Has("--force") {
			among = append(among, "--exclude-standard")
		}
	}
	pathspecs, err := w.visible(ctx, given, among...)
	if err != nil {
		return err
	}
	return w.drafted(ctx, func(draft *git.Draft) error {
		err := w.checked(ctx, draft, func() error { return w.run(ctx, w.writing(draft.Env, slices.Concat(options, pathspecs)...)) })
		if err != nil {
			return err
		}
		return draft.Keep()
	})
}

// visible gives "--" and the caller's pathspecs, or else the whole workspace, less
// the hidden paths that git would meet. To exclude an ignored one would make add fail.
func (w *writer) visible(ctx context.Context, given []string, among ...string) ([]string, error) {
	pathspecs, err := w.pathspecs(given, w.everything())
	if err != nil {
		return nil, err
	}
	hidden, err := w.hiddenAmong(ctx, among...)
	if len(hidden) > 0 && (len(given) == 0 || slices.Contains(given, ".")) {
		w.note("hidden paths are left out: %s", some(hidden))
	}
	return slices.Concat([]string{"--"}, pathspecs, each(hidden, w.excluded)), err
}

func (w *writer) drafted(ctx context.Context, use func(*git.Draft) error) error {
	draft, err := w.runner.Draft(ctx)
	if err != nil {
		return err
	}
	defer draft.Discard()
	return use(draft)
}

// checked runs act, and judges what it did to the draft. No list of files made
// beforehand would do, since a job can change the tree at any moment.
func (w *writer) checked(ctx context.Context, draft *git.Draft, act func() error) error {
	before, err := w.diff(ctx, draft.Env, "diff-index", "--cached", w.base, "--")
	if err != nil {
		return err
	}
	if err := act(); err != nil {
		return err
	}
	// Act may have moved HEAD or changed the tree, and then the index must follow.
	ctx = context.WithoutCancel(ctx)
	after, err := w.diff(ctx, draft.Env, "diff-index", "--cached", w.base, "--")
	if err != nil {
		return err
	}
	unstaged := map[string]change{}
	for _, c := range before {
		unstaged[c.path] = c
	}
	var staged []change
	for _, c := range after {
		if unstaged[c.path] != c {
			staged = append(staged, c)
			err = cmp.Or(err, w.mayStage(c))
		}
		delete(unstaged, c.path)
	}
	for _, c := range unstaged {
		if rel, verdict := w.verdict(c); verdict.Class == guard.Hidden && !w.onlyNamedLikeSecret(rel) {
			err = cmp.Or(err, refusal(rel, verdict))
		}
	}
	if err != nil {
		return err
	}
	return w.checkFilters(ctx, staged, nil)
}

func (w *writer) mayStage(c change) error {
	rel, verdict := w.verdict(c)
	switch {
	case verdict.Fenced(), verdict.Class == guard.Hidden && (c.mode != modeNone || !w.onlyNamedLikeSecret(rel)):
		return refusal(rel, verdict)
	case c.mode == modeSubmodule && c.was != modeSubmodule:
		// The operator's git would then obey the config in it.
		return errSubmodule(rel)
	case verdict.Class == guard.Protected && c.mode != modeNone && path.Base(rel) != "HEAD" &&
		!slices.ContainsFunc(w.view.Paths(guard.Protected), func(masked string) bool { return beneath(rel, masked) }):
		// The guard takes a file that matches the index for the operator's.
		return fault.New(fault.Denied, "%q is protected, and is not known to be the operator's: %s", rel, verdict.Reason).
			WithHint("if the operator has just made it, try again")
	}
	return nil
}

func (w *writer) commit(ctx context.Context) error {
	if err := w.mayCommit("commit.gpgsign"); err != nil {
		return err
	}
	args, given := w.Options("--all"), w.Operands()
	var pathspecs []string
	if w.Has("--all") || len(given) > 0 {
		var err error
		if pathspecs, err = w.visible(ctx, given, "--cached"); err != nil {
			return err
		}
	}
	return w.drafted(ctx, func(draft *git.Draft) error {
		// What commit would stage by itself is staged first, so that it is judged before there is a commit.
		if pathspecs != nil {
			err := w.checked(ctx, draft, func() error {
				return w.run(ctx, w.writing(draft.Env, append([]string{"add", "--update"}, pathspecs...)...))
			})
			if err != nil || w.result.Code != 0 {
				return err
			}
		}
		var err, cutShort error
		commit := func(args []string) error {
			err := w.run(ctx, w.writing(draft.Env, args...))
			// Git counts the changes after it has moved HEAD. If it is ended meanwhile, the index must still follow.
			if fault.Is(err, fault.OutcomeUnknown) {
				if head, _ := w.headNow(context.WithoutCancel(ctx)); head != "" && head != w.head {
					cutShort, err = err, nil
				}
			}
			return err
		}
		if len(given) > 0 && !w.Has("--include") {
			err = w.checked(ctx, draft, func() error { return commit(append(args, pathspecs...)) })
		} else if err = w.checkStagedInside(ctx, draft); err == nil {
			err = commit(slices.DeleteFunc(args, func(arg string) bool { return arg == "--include" }))
		}
		if err == nil && w.result.Code == 0 {
			return cmp.Or(cutShort, draft.Keep())
		}
		if w.prefix != "" && w.output.total > 0 {
			// It is the status of the whole tree.
			w.output = clipped{}
			w.note("there is nothing to commit")
		}
		return cmp.Or(cutShort, err)
	})
}

// checkStagedInside keeps a workspace that is part of a repository from committing the operator's work on the rest.
func (w *writer) checkStagedInside(ctx context.Context, draft *git.Draft) error {
	if w.prefix == "" {
		return nil
	}
	outside, err := w.diff(ctx, draft.Env, "diff-index", "--cached", w.base, "--", ":/", ":(top,literal,exclude)"+w.prefix)
	if err == nil && len(outside) > 0 {
		return fault.New(fault.Conflict, "changes outside the workspace are staged, and would be committed too").WithHint(`name the paths to commit, such as "."`)
	}
	return err
}
