package repo

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path"
	"slices"

	"paddock/internal/executor/git"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/site"
	"paddock/internal/fault"
)

// plan is a command that may change the working tree, and all that it could change there.
type plan struct {
	command git.Command
	changes []change
	// commits are those that it takes its changes from, and spans the pairs of trees between which they lie.
	commits []string
	spans   [][2]string
	// rehearsal is the environment in which those trees exist.
	rehearsal []string
	// before runs once the plan has passed.
	before func(context.Context) error
}

// changeTree runs switch, merge, cherry-pick, revert, stash or mv.
func (w *writer) changeTree(ctx context.Context) error {
	env, end, err := w.runner.Rehearsal(ctx)
	if err != nil {
		return err
	}
	defer end()
	p := &plan{command: w.writing(nil, w.Args()...), rehearsal: append(env, paddockIdentity...)}
	switch {
	case w.Has("--quit"):
	case w.Has("--abort"):
		err = w.planAbort(ctx, p)
	case w.is("switch"):
		err = w.planSwitch(ctx, p)
	case w.is("merge"):
		err = w.planMerge(ctx, p)
	case w.is("cherry-pick", "revert"):
		err = w.planPicks(ctx, p)
	case w.is("stash push"):
		err = w.planStash(ctx, p)
	case w.is("mv"):
		err = w.planMove(ctx, p)
	default:
		err = w.planUnstash(ctx, p)
	}
	if err != nil {
		return err
	}
	guarded, err := w.judge(ctx, p)
	if err != nil {
		return err
	}
	if digest := w.digest(p, guarded); w.approved != "" && w.approved != digest {
		return fault.New(fault.Stale, "the repository changed after the operator approved the command").WithHint("call again")
	} else if w.approved == "" && len(guarded) > 0 {
		return w.hold(ctx, p, guarded, digest)
	}
	return w.carryOut(ctx, p, slices.Collect(maps.Keys(guarded)))
}

// judge refuses what may not be done, and returns what needs approval, by rel.
func (w *writer) judge(ctx context.Context, p *plan) (guarded map[string]string, err error) {
	guarded = map[string]string{}
	var submodules []string
	for _, c := range p.changes {
		rel, verdict := w.verdict(c)
		switch {
		case verdict.IfKey && !w.exists(rel):
			// Most such files are certificates, and its contents can be read where they come from.
		case verdict.Source == guard.Denied, verdict.Class == guard.Hidden && (w.is("mv") || !w.onlyNamedLikeSecret(rel)):
			return nil, refusal(rel, verdict)
		case verdict.Class == guard.Protected:
			guarded[rel] = verdict.Reason
		case verdict.Class == guard.Ordinary && w.maskedAbove(rel, w.view.GitMasks().ReadOnly):
			guarded[rel] = "a rule holds writes to a directory above it"
		case verdict.Class == guard.Hidden && c.mode != modeNone:
			guarded[rel] = "it is named like a secret, and once git tracks it, it is not hidden"
		case c.mode == modeSubmodule && c.was != modeSubmodule && w.view.Classify(rel+"/.git").Class == guard.Ordinary:
			// The guard does not look at repositories among installed packages.
			return nil, errSubmodule(rel)
		case c.mode == modeSubmodule:
			submodules = append(submodules, rel)
		}
	}
	if len(submodules) > 0 {
		w.note("submodules are not updated: %s", some(submodules))
	}
	if err := cmp.Or(w.checkObstacles(ctx, p.changes), w.checkFilters(ctx, p.changes, nil)); err != nil {
		return nil, err
	}
	if len(p.spans) > 0 && slices.ContainsFunc(p.changes, func(c change) bool { return path.Base(c.path) == ".gitattributes" }) {
		if _, err := w.ask(ctx, p.rehearsal, "-c", "core.splitIndex=false", "read-tree", p.spans[len(p.spans)-1][1]); err != nil {
			return nil, err
		}
		return guarded, w.checkFilters(ctx, p.changes, p.rehearsal)
	}
	return guarded, nil
}

// checkObstacles refuses to write over a file that git does not track. Git itself does not spare an ignored one.
func (w *writer) checkObstacles(ctx context.Context, changes []change) error {
	if w.is("mv") {
		return nil // It replaces nothing.
	}
	// inTheWay also has the directories that were looked at.
	inTheWay := map[string]bool{}
	for _, c := range changes {
		if c.mode == modeNone || c.mode == modeSubmodule {
			continue
		}
		if info, err := os.Lstat(w.abs(c.path)); err == nil && (c.was == modeNone || info.IsDir()) {
			inTheWay[c.path] = true
		}
		for dir := path.Dir(c.path); dir != "."; dir = path.Dir(dir) {
			if _, seen := inTheWay[dir]; seen {
				break
			}
			info, err := os.Lstat(w.abs(dir))
			inTheWay[dir] = err == nil && !info.IsDir()
		}
	}
	maps.DeleteFunc(inTheWay, func(_ string, is bool) bool { return !is })
	for rels := range slices.Chunk(slices.Sorted(maps.Keys(inTheWay)), 200) {
		out, err := w.ask(ctx, nil, append([]string{"ls-files", "-z", "--full-name", "--others", "--"}, each(rels, w.anyCase)...)...)
		if err != nil {
			return err
		}
		// Stash takes those away that it stores.
		untracked := slices.DeleteFunc(records(out), func(found string) bool {
			return w.is("stash push") && slices.Contains(changes, change{path: found, mode: modeNone})
		})
		if len(untracked) > 0 {
			return fault.New(fault.Conflict, "git %s would overwrite %s, which git does not track", w.Name, some(untracked)).
				WithHint("move that aside with file_manage, or commit it, and call again")
		}
	}
	return nil
}

func (w *writer) carryOut(ctx context.Context, p *plan, approved []string) (err error) {
	if p.before != nil {
		if err := p.before(ctx); err != nil {
			return err
		}
	}
	if len(p.changes) == 0 {
		return w.run(ctx, p.command)
	}
	if w.approved == "" {
		// A job may slip a file into a directory that git is about to move, and end before that is seen.
		if _, err := w.guard.BeginJob(ctx); err != nil {
			return err
		}
		defer func() {
			held, endErr := w.guard.EndJob(context.WithoutCancel(ctx))
			if endErr != nil {
				w.note("the workspace could not be checked afterwards: %s", fault.From(endErr).Message)
			}
			for _, file := range held {
				w.note("%s", site.QuarantineNote(w.workspace, file))
			}
		}()
	} else {
		w.note("the operator approved the change to %s, and any job that was running has been ended", some(slices.Sorted(slices.Values(approved))))
	}
	p.command.Write, p.command.Masks = git.WriteTree, w.without(approved)
	if !w.is("stash push") {
		return w.run(ctx, p.command)
	}
	// Stash stages files on its way.
	return w.drafted(ctx, func(draft *git.Draft) error {
		p.command.Env = draft.Env
		if err := w.checked(ctx, draft, func() error { return w.run(ctx, p.command) }); err != nil {
			return err
		}
		return draft.Keep()
	})
}
