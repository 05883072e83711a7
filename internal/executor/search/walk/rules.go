package walk

import (
	"context"
	"errors"
	"io"

	"paddock/internal/executor/ignore"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
)

const gitDir = ".git"

// inheritedRules reads the ignore files of the directories above the walk's start.
func (w *Walker) inheritedRules(ctx context.Context, root *workspace.Dir) ignore.Rules {
	var rules ignore.Rules
	if w.options.IncludeIgnored || w.base == 0 {
		return rules
	}
	// The call did not name the workspace itself, so no rule on its tool may hold this.
	folder, err := root.Folder(workspace.WithApproval(ctx, nil), "")
	for depth, name := range split(w.Path) {
		if err != nil {
			w.UnusedIgnoreFiles++
			return rules
		}
		// Trying three names costs less than listing a directory that may be wide.
		rules = w.addRules(rules, folder, depth, func(string) bool { return true })
		folder, err = descend(folder, name)
	}
	if err == nil {
		_ = folder.Close()
	}
	return rules
}

// addRules reads the ignore files of a directory that is depth names below the root.
func (w *Walker) addRules(rules ignore.Rules, folder *workspace.Folder, depth int, mayHold func(name string) bool) ignore.Rules {
	if w.options.IncludeIgnored {
		return rules
	}
	read := func(from *workspace.Folder, name string, add func(ignore.Rules, int, io.Reader) (ignore.Rules, error)) {
		file, err := from.Open(name)
		if err == nil {
			rules, err = add(rules, depth, file)
			_ = file.Close()
		}
		if err != nil && !Vanished(err) && !errors.Is(err, workspace.ErrIsDirectory) {
			w.UnusedIgnoreFiles++
		}
	}
	if mayHold(gitDir) {
		git, err := folder.Sub(gitDir)
		// In a submodule or a linked worktree, .git is a file.
		if !fault.Is(err, fault.NotFound) {
			rules = rules.InRepository()
		}
		if err == nil {
			if info, err := descend(git, "info"); err == nil {
				read(info, "exclude", ignore.Rules.WithGit)
				_ = info.Close()
			}
		}
	}
	if mayHold(".gitignore") {
		read(folder, ".gitignore", ignore.Rules.WithGit)
	}
	if mayHold(".ignore") {
		read(folder, ".ignore", ignore.Rules.WithPlain)
	}
	return rules
}

// descend opens a directory, and closes its parent.
func descend(parent *workspace.Folder, name string) (*workspace.Folder, error) {
	child, err := parent.Sub(name)
	_ = parent.Close()
	return child, err
}
