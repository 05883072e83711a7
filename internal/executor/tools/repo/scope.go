package repo

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"paddock/internal/executor/guard"
	"paddock/internal/fault"
	"paddock/internal/paths"
)

// literal is the pathspec of rel alone.
func (s *session) literal(rel string) string { return ":(top,literal)" + s.prefix + rel }

// anyCase is literal for a disk that may ignore letter case, and excluded leaves that out.
func (s *session) anyCase(rel string) string  { return ":(top,literal,icase)" + s.prefix + rel }
func (s *session) excluded(rel string) string { return ":(top,literal,icase,exclude)" + s.prefix + rel }

func each(rels []string, spec func(string) string) (specs []string) {
	for _, rel := range rels {
		specs = append(specs, spec(rel))
	}
	return specs
}

// everything is the pathspec of the whole workspace.
func (s *session) everything() string {
	if s.prefix == "" {
		return ":/"
	}
	return strings.TrimSuffix(s.literal(""), "/")
}

func excludes(pathspec string) bool {
	return strings.HasPrefix(pathspec, ":!") || strings.HasPrefix(pathspec, ":^") || strings.HasPrefix(pathspec, ":(exclude)")
}

// pathspecs checks a caller's, and adds whole if they select nothing by themselves.
func (s *session) pathspecs(given []string, whole string) ([]string, error) {
	for _, spec := range given {
		if excludes(spec) || s.prefix == "" && strings.HasPrefix(spec, ":") {
			continue
		}
		if strings.HasPrefix(spec, ":") {
			return nil, s.partOnly("pathspec magic other than :! is refused")
		}
		if err := s.checkPath(spec); err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(given, func(spec string) bool { return !excludes(spec) }) {
		return append(slices.Clone(given), whole), nil
	}
	return given, nil
}

// checkPath refuses a path from cwd that is outside the workspace, or hidden.
func (s *session) checkPath(path string) error {
	rel, inside := s.locate(path)
	if !inside {
		return fault.New(fault.Denied, "%q is outside the workspace", path).WithHint("give a path in %s", s.workspace.GetPath())
	}
	if verdict := s.classify(rel); verdict.Class == guard.Hidden && !s.onlyNamedLikeSecret(rel) {
		return refusal(rel, verdict)
	}
	return nil
}

// classify also hides what an allow rule excepts from a directory that git's sandbox masks whole.
func (s *session) classify(rel string) guard.Verdict {
	verdict := s.view.Classify(rel)
	if verdict.Class != guard.Hidden && s.maskedAbove(rel, s.view.GitMasks().Hidden) {
		return guard.Verdict{
			Class: guard.Hidden, Source: guard.Denied,
			Reason: "a rule holds reads of a directory above it, and git cannot be shown a part of that", Hint: "the operator can run the command, or ask about narrower paths",
		}
	}
	return verdict
}

func (s *session) maskedAbove(rel string, masks []string) bool {
	if !s.view.HasRules() {
		return false
	}
	_, masked := s.view.MaskedAbove(rel)
	return masked && slices.ContainsFunc(masks, func(mask string) bool { return paths.Within(s.abs(rel), mask) })
}

// onlyNamedLikeSecret reports whether a path that the guard calls hidden has no
// file, and none of the operator's patterns, which would hide a directory too.
func (s *session) onlyNamedLikeSecret(rel string) bool {
	return !s.exists(rel) && s.view.ClassifyDir(rel).Class != guard.Hidden && !s.maskedAbove(rel, s.view.GitMasks().Hidden)
}

func (s *session) partOnly(what string) error {
	return fault.New(fault.Denied, "the workspace is only a part of its repository, so %s", what).
		WithHint("the operator can offer all of it with %s", fault.Command("adminctl", "workspace", "add", s.repository.GetWorkTree()))
}

// hiddenAmong gives the hidden paths in which ls-files, with the options, finds a file.
func (s *session) hiddenAmong(ctx context.Context, options ...string) ([]string, error) {
	hidden := s.view.Paths(guard.Hidden)
	if len(hidden) == 0 {
		return nil, nil
	}
	// A hidden directory cannot be listed, so it must count by itself.
	out, err := s.ask(ctx, nil, slices.Concat([]string{"ls-files", "-z", "--full-name", "--directory"}, options, []string{"--"}, each(hidden, s.anyCase))...)
	return s.holding(hidden, out), err
}

// holding keeps the rels at or beneath which a listing of git's has a file.
func (s *session) holding(rels []string, listing string) []string {
	found := map[string]bool{}
	for _, path := range records(listing) {
		for ; path != ""; path = path[:max(strings.LastIndexByte(path, '/'), 0)] {
			found[folded(path)] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(rels), func(rel string) bool { return !found[folded(s.prefix+rel)] })
}

// composed is a path as git spells it on macOS, where the disk may hold it decomposed.
func composed(path string) string { return norm.NFC.String(path) }

func folded(path string) string { return strings.ToLower(composed(path)) }

// beneath is paths.Within on a disk that may ignore letter case and Unicode form.
func beneath(path, dir string) bool { return paths.Within(folded(path), folded(dir)) }
