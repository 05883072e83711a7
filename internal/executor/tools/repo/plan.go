package repo

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/executor/guard"
	"paddock/internal/fault"
)

// between adds to a plan what differs between two trees.
func (w *writer) between(ctx context.Context, p *plan, from, to string) error {
	changes, err := w.diff(ctx, p.rehearsal, "diff-tree", from, to, "--")
	p.changes, p.spans = append(p.changes, changes...), append(p.spans, [2]string{from, to})
	return err
}

func (w *writer) planSwitch(ctx context.Context, p *plan) (err error) {
	args, name := w.Options(), append(w.Operands(), "")[0]
	var target string
	switch {
	case w.Has("--create") && name == "":
		return nil
	case w.Has("--create", "--detach"):
		target, err = w.resolve(ctx, cmp.Or(name, "HEAD"))
		args = append(args, target)
	default:
		var naming []string
		target, naming, err = w.findBranch(ctx, name)
		args = append(args, naming...)
	}
	if err != nil {
		return err
	}
	if w.head != "" && w.head != target {
		left, err := w.ask(ctx, nil, "rev-list", "-1", w.head, "--not", "--branches", "--tags", "--remotes", target, "--")
		if err != nil {
			return err
		}
		if left != "" {
			return fault.New(fault.Conflict, "HEAD is detached, and git switch would leave its commits on no branch").WithHint("keep them first with branch NAME")
		}
	}
	p.command.Args, p.commits = args, []string{target}
	return w.between(ctx, p, w.base, target)
}

// findBranch gives a branch's commit, and the words that switch to it. One that only a remote has is made.
func (w *writer) findBranch(ctx context.Context, name string) (commit string, naming []string, err error) {
	if name == "-" {
		if name, err = w.ask(ctx, nil, "rev-parse", "--abbrev-ref", "@{-1}"); err != nil {
			return "", nil, fault.New(fault.NotFound, "there is no earlier branch to switch to").WithHint("name one")
		}
	}
	out, err := w.ask(ctx, nil, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads/"+name, "refs/remotes/*/"+name)
	if err != nil {
		return "", nil, err
	}
	var remote []string
	for line := range strings.Lines(out) {
		ref, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		if ref == "refs/heads/"+name {
			return id, []string{name}, nil
		}
		if strings.HasPrefix(ref, "refs/remotes/") && strings.HasSuffix(ref, "/"+name) {
			commit, remote = id, append(remote, ref)
		}
	}
	if len(remote) != 1 {
		return "", nil, fault.New(fault.NotFound, "%q is no branch here, and %d remotes have one of that name", name, len(remote)).
			WithHint("switch -c NAME [START] makes a branch, and switch --detach goes to a commit")
	}
	w.note("the branch starts at %s, and has no upstream, since only the operator changes git's config", remote[0])
	return commit, []string{"--create=" + name, commit}, nil
}

func (w *writer) planStash(ctx context.Context, p *plan) error {
	if w.head == "" {
		return nil // Git refuses.
	}
	among := []string{"--cached"}
	if w.Has("--include-untracked") {
		among = append(among, "--others", "--exclude-standard")
	}
	pathspecs, err := w.visible(ctx, w.Operands(), among...)
	if err != nil {
		return err
	}
	// With no pathspec git resets the whole tree, which is the better-trodden way.
	if p.command.Args = w.Options(); !slices.Equal(pathspecs, []string{"--", w.everything()}) {
		p.command.Args = append(p.command.Args, pathspecs...)
	}
	if p.changes, err = w.diff(ctx, nil, "diff-index", append([]string{"--cached", "-R", w.head}, pathspecs...)...); err != nil || w.Has("--staged") {
		return err
	}
	// Unlike diff-index, diff looks into a file whose time has changed.
	edited, err := w.diff(ctx, nil, "diff", append([]string{"--no-ext-diff", "--no-textconv", "--no-relative", "-R"}, pathspecs...)...)
	if p.changes = append(p.changes, edited...); err != nil || !w.Has("--include-untracked") {
		return err
	}
	out, err := w.ask(ctx, nil, append([]string{"ls-files", "-z", "--full-name", "--others", "--exclude-standard"}, pathspecs...)...)
	if err != nil {
		return err
	}
	var stored []change
	for _, path := range records(out) {
		if dir, nested := strings.CutSuffix(path, "/"); nested {
			return errSubmodule(dir)
		}
		p.changes, stored = append(p.changes, change{path: path, mode: modeNone}), append(stored, change{path: path, mode: modeFile})
	}
	return w.checkFilters(ctx, stored, nil)
}

func (w *writer) planUnstash(ctx context.Context, p *plan) error {
	name := append(w.Operands(), "0")[0]
	if _, err := strconv.ParseUint(name, 10, 16); err == nil {
		name = "stash@{" + name + "}"
	}
	stash, err := w.resolve(ctx, name)
	if err != nil {
		return err
	}
	// A stash's parents are the commit that it was made on, its index, and any untracked files.
	parents, err := w.parents(ctx, stash)
	if err != nil {
		return err
	}
	if p.command.Args, p.commits = append(w.Options(), name), []string{stash}; len(parents) < 2 {
		return nil // Git refuses.
	}
	if len(parents) > 2 {
		empty, err := w.emptyTree(ctx)
		if err := cmp.Or(err, w.between(ctx, p, empty, parents[2])); err != nil {
			return err
		}
	}
	if w.Has("--index") {
		if err := w.between(ctx, p, parents[0], parents[1]); err != nil {
			return err
		}
	}
	index, err := w.indexTree(ctx, p)
	if err == nil {
		_, _, err = w.rehearsePick(ctx, p, index, parents[0], stash)
	}
	return err
}

func (w *writer) planMove(ctx context.Context, p *plan) error {
	var rels []string
	for _, operand := range w.Operands() {
		if err := w.checkPath(operand); err != nil {
			return err
		}
		rel, _ := w.locate(operand)
		if dir, err := filepath.EvalSymlinks(w.abs(filepath.Dir(rel))); err == nil && dir != w.abs(filepath.Dir(rel)) {
			return fault.New(fault.Denied, "%q leads through a symbolic link", operand).WithHint("give the path that it leads to")
		}
		rels = append(rels, rel)
	}
	sources, target := rels[:len(rels)-1], rels[len(rels)-1]
	info, err := os.Lstat(w.abs(target))
	if err == nil && !info.IsDir() {
		return fault.New(fault.Conflict, "%q exists", target).WithHint("git mv replaces nothing; choose another name")
	}
	for _, source := range sources {
		to := target
		if info != nil {
			to = filepath.Join(target, filepath.Base(source))
		}
		if err := w.planOneMove(ctx, p, source, to); err != nil {
			return err
		}
	}
	return nil
}

// planOneMove takes in what git tracks at source, and what lies there untracked and would move with it.
func (w *writer) planOneMove(ctx context.Context, p *plan, source, to string) error {
	modes := map[string]string{}
	out, err := w.ask(ctx, nil, "ls-files", "-z", "--full-name", "--stage", "--", w.literal(source))
	if err != nil || out == "" {
		return err // Git refuses what it does not track.
	}
	for _, entry := range records(out) {
		about, path, _ := strings.Cut(entry, "\t")
		modes[strings.TrimPrefix(path, w.prefix+source)] = about[:len(modeNone)]
	}
	err = filepath.WalkDir(w.abs(source), func(path string, entry fs.DirEntry, err error) error {
		tail := path[len(w.abs(source)):]
		switch {
		case errors.Is(err, fs.ErrNotExist): // Git says so itself.
		case err != nil:
			return err
		case strings.EqualFold(entry.Name(), ".git"):
			return errSubmodule(filepath.Dir(source + tail))
		case entry.Type() == fs.ModeSymlink:
			modes[tail] = modeLink
		case !entry.IsDir():
			modes[tail] = modeFile
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, tail := range slices.Sorted(maps.Keys(modes)) {
		arrival := change{path: w.prefix + to + tail, was: modeNone, mode: modes[tail]}
		if arrival.mode == modeSubmodule {
			return errSubmodule(source + tail)
		}
		if rel, verdict := w.verdict(arrival); strings.Contains(strings.ToLower("/"+rel+"/"), "/.git/") || beneath(w.abs(rel), w.repository.GetCommonDir()) {
			return refusal(rel, verdict)
		} else if verdict.Class == guard.Protected || w.maskedAbove(rel, w.view.GitMasks().ReadOnly) {
			// An approval is for these contents, which a job could still change.
			if arrival.object, err = w.rehearseBlob(ctx, p, source+tail); err != nil {
				return err
			}
		}
		p.changes = append(p.changes, change{path: w.prefix + source + tail, mode: modeNone}, arrival)
	}
	return nil
}

// rehearseBlob stores a file, or a link's target, among the rehearsal's objects. A missing one is empty.
func (w *writer) rehearseBlob(ctx context.Context, p *plan, rel string) (id string, err error) {
	command := w.git("hash-object", "-w", "--no-filters", "--", w.abs(rel))
	if info, err := os.Lstat(w.abs(rel)); err != nil || !info.Mode().IsRegular() {
		target, _ := os.Readlink(w.abs(rel))
		command.Args, command.Stdin = append(command.Args[:3], "--stdin"), strings.NewReader(target)
	}
	command.Env = p.rehearsal
	id, err = w.runner.Output(ctx, command)
	return strings.TrimSpace(id), err
}
