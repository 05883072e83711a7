package repo

import (
	"context"
	"slices"
	"strings"

	"paddock/internal/executor/git/allow"
	"paddock/internal/executor/guard"
	"paddock/internal/fault"
)

// hiddenInHistory gives the hidden paths that the index or a stash holds.
func (s *session) hiddenInHistory(ctx context.Context) ([]string, error) {
	hidden, err := s.hiddenInStashes(ctx)
	// Only the operator's own patterns and rules hide a tracked file.
	if err != nil || len(s.workspace.GetSettings().GetHide()) == 0 && !s.view.HasRules() {
		return hidden, err
	}
	tracked, err := s.hiddenAmong(ctx, "--cached")
	if err != nil {
		return nil, err
	}
	gone, err := s.ask(ctx, nil, "ls-files", "-z", "--full-name", "--deleted", "--", s.everything())
	for _, path := range records(gone) {
		if rel := strings.TrimPrefix(path, s.prefix); s.view.Classify(rel).Class == guard.Hidden && !s.onlyNamedLikeSecret(rel) {
			tracked = append(tracked, rel)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(append(hidden, tracked...)))), err
}

// hiddenInStashes finds what the operator's `git stash -u` has copied.
func (s *session) hiddenInStashes(ctx context.Context) ([]string, error) {
	hidden := s.view.Paths(guard.Hidden)
	if len(hidden) == 0 || s.Shape == allow.Files || s.Shape == allow.Refs || s.Shape == allow.Names {
		return nil, nil
	}
	stashes, err := s.ask(ctx, nil, "rev-list", "--walk-reflogs", "--ignore-missing", "refs/stash", "--")
	if err != nil || stashes == "" {
		return nil, err
	}
	command := s.git(append([]string{"diff-tree", "--stdin", "-m", "-r", "-z", "--name-only", "--no-commit-id", "--"}, each(hidden, s.anyCase)...)...)
	command.Stdin = strings.NewReader(stashes + "\n")
	out, err := s.runner.Output(ctx, command)
	return s.holding(hidden, out), err
}

// readArgs is the line for git, kept to the workspace and from what is hidden in it.
func (s *session) readArgs(ctx context.Context) ([]string, error) {
	hidden, err := s.hiddenInHistory(ctx)
	if err != nil {
		return nil, err
	}
	if s.prefix == "" && len(hidden) == 0 {
		return s.Args(), s.checkOperands()
	}
	if s.Shape == allow.Whole || s.Shape == allow.Names && s.prefix != "" || s.is("log") && s.Has("--follow", "-L") {
		what := "git " + strings.Replace(s.Name, "log", "log --follow or -L", 1) + " is refused"
		if s.prefix != "" {
			return nil, s.partOnly(what)
		}
		return nil, fault.New(fault.Denied, "the repository holds the hidden %s, so %s", some(hidden), what).WithHint("use diff, log or show with commits and paths")
	}
	if s.Shape == allow.Names {
		return s.Args(), nil
	}
	line, blobs, err := s.sortOperands(ctx)
	if err != nil || s.Shape != allow.Files && s.Shape != allow.History {
		return s.Args(), err
	}
	if blobs {
		return line.Args(), nil
	}
	whole := s.everything()
	if s.is("grep", "ls-files") {
		whole = "."
	}
	if s.prefix == "" && len(line.Paths) == 0 && s.is("log", "rev-list", "shortlog") {
		// A pathspec would otherwise drop the commits that change nothing in it.
		line.Words = append(line.Words, allow.Word{Option: "--full-history"}, allow.Word{Option: "--sparse"})
	}
	line.Paths, err = s.pathspecs(line.Paths, whole)
	line.Paths = append(line.Paths, each(hidden, s.excluded)...)
	return line.Args(), err
}

// checkOperands is all that a whole repository with nothing tracked hidden needs.
func (s *session) checkOperands() error {
	if s.Shape != allow.History && !s.is("blame", "cat-file") {
		return nil
	}
	for i, operand := range s.Operands() {
		if i == 0 && s.is("grep") && !s.Has("-e") {
			continue
		}
		// With a path outside the repository, diff would compare any two files.
		if err := s.checkPath(operand); err != nil {
			return err
		}
		if _, path, ok := splitObject(operand); ok {
			if err := s.checkObjectPath(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// splitObject splits COMMIT:PATH. For the index's :PATH and :STAGE:PATH the commit is empty.
func splitObject(operand string) (commit, path string, ok bool) {
	commit, path, ok = strings.Cut(operand, ":")
	if commit == "" && len(path) > 2 && path[1] == ':' && '0' <= path[0] && path[0] <= '3' {
		path = path[2:]
	}
	return commit, path, ok && !strings.HasPrefix(path, "/")
}

// checkObjectPath checks the PATH of COMMIT:PATH, which starts at the top unless it starts with a dot.
func (s *session) checkObjectPath(path string) error {
	if !strings.HasPrefix(path, "./") && !strings.HasPrefix(path, "../") {
		path = s.repository.GetWorkTree() + "/" + path
	}
	return s.checkPath(path)
}

// sortOperands lets through only commits, and files named as COMMIT:PATH, since any
// other object could be from anywhere in the tree. The rest move behind "--".
func (s *session) sortOperands(ctx context.Context) (line allow.Command, blobs bool, err error) {
	line = *s.Command
	line.Words, line.Paths = nil, slices.Clone(s.Paths)
	// The first operand of grep, and of cat-file's long form, names no object.
	skip := s.is("grep") && !s.Has("-e") || s.is("cat-file") && len(s.Operands()) == 2
	commits := false
	for _, word := range s.Words {
		if word.Option != "" || skip {
			line.Words, skip = append(line.Words, word), skip && word.Option != ""
			continue
		}
		kind, err := s.kindOf(ctx, word.Value)
		switch {
		case err != nil:
			return line, false, err
		case kind == pathOperand:
			line.Paths = append(line.Paths, word.Value)
		default:
			line.Words, blobs, commits = append(line.Words, word), blobs || kind == blobOperand, commits || kind == commitOperand
		}
	}
	// Git would take the first path for the pattern, or a word behind "--" for an object.
	if skip || blobs && (commits || len(line.Paths) > 0) || s.is("cat-file") && len(line.Paths) > 0 || s.is("blame") && len(line.Paths) != 1 {
		return line, false, fault.New(fault.Denied, "only a part of the tree may be read here, and git %s cannot be kept to it with these operands", s.Name).
			WithHint("give commits and then paths, or only files as COMMIT:PATH")
	}
	if s.Shape == allow.Exact {
		for _, path := range line.Paths {
			if err := s.checkPath(path); err != nil {
				return line, false, err
			}
		}
	}
	return line, blobs, nil
}

// operandKind is what git would take an operand for.
type operandKind int

const (
	pathOperand operandKind = iota
	// commitOperand may be a range too.
	commitOperand
	// blobOperand is a file in a commit, which may be shown.
	blobOperand
)

func (s *session) kindOf(ctx context.Context, operand string) (operandKind, error) {
	if s.Shape == allow.Files || s.is("check-ignore", "check-attr") || excludes(operand) || s.Shape == allow.Refs && !strings.Contains(operand, ":") {
		return pathOperand, nil
	}
	commit, path, isObject := splitObject(operand)
	ends := []string{commit}
	if !isObject {
		bare := strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(operand, "^"), "^!"), "^@")
		ends = strings.SplitN(strings.Replace(bare, "...", "..", 1), "..", 2)
	}
	var query, want strings.Builder
	for _, end := range ends {
		if end != "" {
			query.WriteString(end + "^{commit}\n")
			want.WriteString("commit\n")
		}
	}
	if isObject {
		if err := s.checkObjectPath(path); err != nil {
			return 0, err
		}
		query.WriteString(operand + "\n")
		want.WriteString("blob\n")
	}
	command := s.git("cat-file", "--batch-check=%(objecttype)")
	command.Stdin = strings.NewReader(query.String())
	got, err := s.runner.Output(ctx, command)
	rel, _ := s.locate(operand)
	switch known := got == want.String() && got != ""; {
	case err != nil:
		return 0, err
	case known && isObject:
		return blobOperand, nil
	case known && !strings.Contains(operand, ":"):
		return commitOperand, nil
	case !strings.Contains(operand, ":") && s.Paths == nil && (s.exists(rel) || strings.ContainsAny(operand, "*?[")):
		return pathOperand, nil
	}
	return 0, fault.New(fault.NotFound, "%q is no commit, no path in the workspace and no file in a commit", operand).
		WithHint(`only those can be named here; a path that is gone goes after "--"`)
}
