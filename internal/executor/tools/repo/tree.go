package repo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"paddock/internal/executor/call"
	"paddock/internal/executor/git"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/site"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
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

// digest binds an approval to the command, the commits and what the guarded paths would become.
func (w *writer) digest(p *plan, guarded map[string]string) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %q", p.command.Args, w.cwd, w.head, p.commits)
	for _, c := range p.changes {
		if guarded[strings.TrimPrefix(c.path, w.prefix)] != "" {
			fmt.Fprintf(sum, " %q %q %q", c.path, c.mode, c.object)
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// hold notes the grant that the plan needs. The summary is made now, while the rehearsal's objects exist.
func (w *writer) hold(ctx context.Context, p *plan, guarded map[string]string, digest string) error {
	const maxPaths, maxLines = 40, 80
	rels := slices.Sorted(maps.Keys(guarded))
	if len(rels) > maxPaths {
		// The operator could not be shown them all.
		return fault.New(fault.TooLarge, "git %s would change %d protected paths, and one approval covers at most %d", w.Name, len(rels), maxPaths).
			WithHint("the operator can run the command")
	}
	lines := []string{
		fmt.Sprintf("git %s would change the protected %s", w.Name, some(rels)),
		"command: " + tool.Clip(fault.Command(append([]string{"git"}, w.Args()...)...), 500),
		"HEAD: " + cmp.Or(w.head, "unborn"),
	}
	if len(p.commits) > 0 {
		lines = append(lines, "from: "+tool.Clip(strings.Join(p.commits, " "), 500))
	}
	for _, rel := range rels {
		lines = append(lines, fmt.Sprintf("%q: %s", rel, guarded[rel]))
	}
	lines = append(lines, "The workspace's running jobs are ended first.")
	var patch clipped
	for _, span := range p.spans {
		command := w.git(slices.Concat([]string{"diff-tree", "-r", "-p", "--text", "--no-renames", span[0], span[1], "--"}, each(rels, w.literal))...)
		command.Env, command.Stdout, command.MaxOutput = p.rehearsal, &patch, tool.MaxReplyBytes
		if _, err := w.runner.Run(ctx, command); err != nil && !fault.Is(err, fault.TooLarge) {
			return err
		}
	}
	shown := slices.Collect(strings.Lines(strings.ToValidUTF8(string(patch.text), "\uFFFD")))
	for _, line := range shown[:min(len(shown), maxLines)] {
		lines = append(lines, "| "+tool.Clip(strings.TrimSuffix(line, "\n"), 200))
	}
	if len(shown) > maxLines || patch.total > len(patch.text) {
		lines = append(lines, "The rest of the diff is not shown.")
	}
	w.held = &call.Need{
		Kind: pb.GrantKind_GRANT_KIND_TOOL, Values: []string{"git_write", digest},
		Summary: func(context.Context) ([]string, error) { return lines, nil },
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
