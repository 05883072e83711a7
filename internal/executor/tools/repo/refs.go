package repo

import (
	"context"
	"slices"
	"strings"

	"paddock/internal/executor/git"
	"paddock/internal/fault"
)

func (w *writer) branch(ctx context.Context) error {
	names := w.Operands()
	if !w.Has("--delete", "--move") {
		return w.run(ctx, w.writing(nil, w.Args()...))
	}
	if w.Has("--move") {
		if names = names[:1]; len(w.Operands()) == 1 {
			names[0] = "HEAD"
		}
	}
	var configured []string
	for _, name := range names {
		if name == "HEAD" || strings.Contains(name, "@{") {
			// What git cannot name has no settings.
			name, _ = w.ask(ctx, nil, "rev-parse", "--abbrev-ref", name)
		}
		if w.Has("--move") {
			if err := w.checkNotElsewhere(ctx, name); err != nil {
				return err
			}
		}
		if slices.ContainsFunc(w.settings.All, func(s git.Setting) bool { return s.Section == "branch" && s.Subsection == name && name != "" }) {
			configured = append(configured, name)
		}
	}
	if len(configured) > 0 && w.Has("--move") {
		return fault.New(fault.Denied, "git's config has settings for %s, such as its upstream, and only the operator changes that file", some(configured)).
			WithHint("switch -c makes a branch under the new name")
	}
	if err := w.run(ctx, w.writing(nil, w.Args()...)); err != nil {
		return err
	}
	// Git tries to rewrite its config even when that has nothing on the branch. By then the rest is done.
	var kept []string
	for line := range strings.Lines(w.result.Stderr) {
		switch lower := strings.ToLower(line); {
		case strings.HasPrefix(lower, "fatal: branch is renamed, but update of config-file failed"):
			w.result.Code = 0
		case strings.HasPrefix(lower, "warning: update of config-file failed"), strings.HasPrefix(line, "error: could not") && strings.Contains(line, "config"):
		default:
			kept = append(kept, line)
		}
	}
	if w.result.Stderr = strings.Join(kept, ""); len(configured) > 0 && w.result.Code == 0 {
		w.note("the settings for %s stay in git's config", some(configured))
	}
	return nil
}

// checkNotElsewhere refuses a branch that another worktree is on, whose HEAD git could not rename with it.
func (w *writer) checkNotElsewhere(ctx context.Context, branch string) error {
	out, err := w.ask(ctx, nil, "for-each-ref", "--format=%(if)%(HEAD)%(then)%(else)%(worktreepath)%(end)", "refs/heads/"+branch)
	if out = strings.TrimSpace(out); err == nil && out != "" && branch != "" {
		return fault.New(fault.Conflict, "the branch %q is checked out in the worktree %q", branch, out).WithHint("branch NEW OLD makes one under the new name")
	}
	return err
}

func (w *writer) tag(ctx context.Context) error {
	signedBy := []string{"tag.gpgsign"}
	if !w.Has("--annotate") {
		signedBy = append(signedBy, "tag.forcesignannotated")
	}
	if w.Has("--message") || w.settings.Bool("tag.gpgsign") {
		if err := w.mayCommit(signedBy...); err != nil {
			return err
		}
	}
	// A tag on a blob would show that blob wherever refs are listed.
	operands := append(w.Operands(), "HEAD")
	commit, err := w.resolve(ctx, operands[1])
	if err != nil {
		return err
	}
	return w.run(ctx, w.writing(nil, append(w.Options(), "--", operands[0], commit)...))
}

// noteHooks names the hooks that the operator's own git would have run.
func (w *writer) noteHooks() {
	var events []string
	switch {
	case w.Has("--abort", "--quit"):
	case w.is("commit"), w.Has("--continue"):
		events = []string{"pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"}
	case w.is("merge"):
		events = []string{"pre-merge-commit", "prepare-commit-msg", "commit-msg", "post-merge"}
	case w.is("cherry-pick", "revert"):
		events = []string{"prepare-commit-msg", "post-commit"}
	case w.is("switch"):
		events = []string{"post-checkout"}
	}
	if !w.is("branch", "tag") {
		events = append(events, "post-index-change")
	}
	if !w.is("add", "restore", "reset", "rm", "mv") {
		events = append(events, "reference-transaction")
	}
	events = slices.DeleteFunc(events, func(event string) bool { return !w.settings.HasHook(event) })
	if len(events) > 0 {
		w.note("hooks were skipped: %s", strings.Join(events, ", "))
	}
}
