package repo

import (
	"context"
	"slices"
	"strings"

	"paddock/internal/executor/git"
	"paddock/internal/executor/guard"
	"paddock/internal/fault"
)

// The modes of git's entries.
const (
	modeNone      = "000000"
	modeFile      = "100644"
	modeLink      = "120000"
	modeSubmodule = "160000"
)

// change is what becomes of one path, which starts at the top.
type change struct {
	path string
	// was and mode are from before and after.
	was, mode string
	object    string
	unmerged  bool
}

// diff runs diff-tree or diff-index.
func (w *writer) diff(ctx context.Context, env []string, program string, args ...string) ([]change, error) {
	out, err := w.ask(ctx, env, slices.Concat([]string{program, "-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=dirty"}, args)...)
	var changes []change
	for pair := range slices.Chunk(records(out), 2) {
		// Each is ":MODE MODE OBJECT OBJECT STATUS", and then the path.
		if about := strings.Fields(pair[0][1:]); len(about) == 5 && len(pair) == 2 {
			c := change{path: pair[1], was: about[0], mode: about[1], object: about[3], unmerged: about[4] == "U"}
			if c.unmerged {
				c.was, c.mode = modeFile, modeFile
			}
			changes = append(changes, c)
		}
	}
	return changes, err
}

// relOf is the path by which a change is judged. Git and the disk may spell the prefix in different Unicode forms.
func (w *writer) relOf(c change) (rel string, inside bool) {
	if w.prefix == "" {
		return c.path, true
	}
	return strings.CutPrefix(composed(c.path), composed(w.prefix))
}

// verdict judges the path of a change. A file that is shown without its credentials counts as hidden.
func (w *writer) verdict(c change) (rel string, verdict guard.Verdict) {
	rel, inside := w.relOf(c)
	if !inside {
		return "", guard.Verdict{Class: guard.Hidden, Reason: "it is outside the workspace", Hint: "name only paths in the workspace"}
	}
	if verdict = w.classify(rel); c.mode == modeLink && verdict.Class != guard.Hidden {
		verdict = w.view.ClassifyLink(rel)
	}
	if _, scrubbed := w.view.Scrubbed(rel); scrubbed && verdict.Class != guard.Hidden {
		verdict = guard.Verdict{Class: guard.Hidden, Reason: "it holds credentials", Hint: "the operator can run the command"}
	}
	return rel, verdict
}

func errSubmodule(rel string) error {
	return fault.New(fault.Denied, "%q is a repository of its own, and adding or moving a submodule is not supported", rel).
		WithHint("leave it out with the pathspec %q, or list it in .gitignore", ":!"+rel)
}

// checkFilters refuses files that the operator's git would pass through a filter.
// With env, the attributes are those of its index and not the tree's.
func (w *writer) checkFilters(ctx context.Context, changes []change, env []string) error {
	var paths strings.Builder
	for _, c := range changes {
		if c.mode != modeNone && c.mode != modeLink && c.mode != modeSubmodule {
			paths.WriteString(w.repository.GetWorkTree() + "/" + c.path + "\x00")
		}
	}
	if paths.Len() == 0 {
		return nil
	}
	command := w.git("check-attr", "-z", "--stdin", "filter")
	if command.Stdin, command.Env = strings.NewReader(paths.String()), env; env != nil {
		command.Args = append(command.Args, "--cached")
	}
	out, err := w.runner.Output(ctx, command)
	var filtered []string
	var name string
	for answer := range slices.Chunk(strings.Split(out, "\x00"), 3) {
		if len(answer) == 3 && (name == "" || name == answer[2]) && w.isFilter(answer[2]) {
			name, filtered = answer[2], append(filtered, strings.TrimPrefix(answer[0], w.workspace.GetPath()+"/"))
		}
	}
	if len(filtered) == 0 {
		return err
	}
	what := "the git filter " + some([]string{name})
	if name == "lfs" {
		what = "Git LFS"
	}
	return fault.New(fault.Denied, "%s would have to pass through %s, which is not supported", some(filtered), what).
		WithHint("the operator can run the command; add, commit and stash can leave a file out with a pathspec such as %q", ":!"+filtered[0])
}

// isFilter takes LFS for one even where it is not installed, since the repository's other users have it.
func (w *writer) isFilter(name string) bool {
	return name == "lfs" || slices.ContainsFunc(w.settings.All, func(s git.Setting) bool { return s.Section == "filter" && s.Subsection == name })
}
