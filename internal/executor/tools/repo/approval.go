package repo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"paddock/internal/executor/call"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	// maxApproved is as many changes as the operator can be shown.
	maxApproved = 40
	// diffBytes is shared among them, so that a long one cannot push another out of sight.
	diffBytes = 9000
)

// digest binds an approval to the command, the commits and what the guarded paths would become.
func (w *writer) digest(p *plan, guarded map[string]string) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q %q %q", p.command.Args, w.cwd, w.head, p.commits)
	for _, c := range w.among(p.changes, guarded) {
		fmt.Fprintf(sum, " %q %q %q", c.path, c.mode, c.object)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func (w *writer) among(changes []change, guarded map[string]string) []change {
	return slices.DeleteFunc(slices.Clone(changes), func(c change) bool {
		rel, _ := w.relOf(c)
		return guarded[rel] == ""
	})
}

// hold notes the grant that the plan needs. The summary is made now, while the rehearsal's objects exist.
func (w *writer) hold(ctx context.Context, p *plan, guarded map[string]string, digest string) error {
	rels, changes := slices.Sorted(maps.Keys(guarded)), w.among(p.changes, guarded)
	if len(changes) > maxApproved {
		return fault.New(fault.TooLarge, "git %s would make %d changes to protected paths, and one approval covers at most %d", w.Name, len(changes), maxApproved).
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
	lines = append(lines, "The workspace's running jobs are ended first.")
	for _, c := range changes {
		rel, _ := w.relOf(c)
		shown, err := w.describe(ctx, p, c, diffBytes/len(changes))
		if err != nil {
			return err
		}
		lines = append(append(lines, fmt.Sprintf("%q: %s", rel, guarded[rel])), shown...)
	}
	w.held = &call.Need{
		Kind: pb.GrantKind_GRANT_KIND_TOOL, Values: []string{"git_write", digest},
		Summary: func(context.Context) ([]string, error) { return lines, nil },
	}
	return nil
}

// describe shows how a change differs from the file that is there now.
func (w *writer) describe(ctx context.Context, p *plan, c change, budget int) (lines []string, err error) {
	if c.unmerged && len(p.commits) > 0 {
		// Giving up a conflict brings back the commit's own file, if it has one.
		if c.object, err = w.try(ctx, "rev-parse", "--quiet", "--verify", p.commits[0]+":"+c.path); err != nil {
			return nil, err
		}
	}
	switch {
	case strings.Trim(c.object, "0") == "":
		return []string{"  it is removed"}, nil
	case c.mode == modeSubmodule:
		return []string{"  it becomes a submodule at " + c.object}, nil
	case c.mode == modeLink:
		lines = []string{"  it becomes a symbolic link to this:"}
	}
	now, err := w.rehearseBlob(ctx, p, strings.TrimPrefix(c.path, w.prefix))
	if err != nil {
		return nil, err
	}
	var patch clipped
	command := w.git("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--text", "--unified=1", now, c.object)
	command.Env, command.Stdout, command.MaxOutput = p.rehearsal, &patch, tool.MaxReplyBytes
	if result, err := w.runner.Run(ctx, command); !fault.Is(err, fault.TooLarge) && cmp.Or(err, result.Failure()) != nil {
		return nil, cmp.Or(err, result.Failure())
	}
	_, hunks, differs := strings.Cut(strings.ToValidUTF8(string(patch.text), "\uFFFD"), "\n@@")
	if !differs {
		return append(lines, "  it gets no new text"), nil
	}
	for line := range strings.Lines("@@" + hunks) {
		// The budget counts what the operator sees, and an escape is longer than its character.
		line = "  | " + tool.Escape(strings.TrimSuffix(line, "\n"), "")
		if len(line) >= budget {
			return append(lines, tool.Clip(line, budget), "  THE REST IS NOT SHOWN: read this file at its source before you approve"), nil
		}
		lines, budget = append(lines, line), budget-len(line)-1
	}
	return lines, nil
}
