// Package pattern matches the operator's path patterns. Patterns and paths are both
// folded, so that no letter case or Unicode form gets a path past a pattern.
package pattern

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"paddock/internal/fault"
)

// Pattern is read as a line of .gitignore is. Its methods take a folded path, relative to the workspace.
type Pattern struct {
	// Text is as it was written.
	Text string
	// glob is folded.
	glob string
	// anchored patterns match the whole path; the others match a name at any depth.
	anchored bool
}

// Parse refuses a pattern that no path in a workspace could match.
func Parse(text string) (Pattern, error) {
	glob := strings.TrimSuffix(Fold(text), "/")
	p := Pattern{Text: text, anchored: strings.Contains(glob, "/")}
	p.glob = strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
	unreachable := func(part string) bool { return part == "" || part == "." || part == ".." }
	if strings.HasPrefix(glob, "!") || !doublestar.ValidatePattern(p.glob) ||
		slices.ContainsFunc(strings.Split(p.glob, "/"), unreachable) {
		return p, fault.New(fault.InvalidArgument, "%q is not a pattern for paths in the workspace", text).
			WithHint("write it relative to the workspace, like `*.sqlite` or `config/secrets/**`; for an exception use --unhide or --allow, not `!`")
	}
	return p, nil
}

// Matches judges the path itself.
func (p Pattern) Matches(key string) bool {
	if !p.anchored {
		key = key[strings.LastIndexByte(key, '/')+1:]
	}
	return doublestar.MatchUnvalidated(p.glob, key)
}

// Covers reports whether the pattern matches the path or a directory above it.
func (p Pattern) Covers(key string) bool {
	for ; key != ""; key = key[:max(strings.LastIndexByte(key, '/'), 0)] {
		if p.Matches(key) {
			return true
		}
	}
	return false
}

// outline is the pattern with * as its only special character. It matches at least as much.
func (p Pattern) outline() string {
	glob := p.glob
	if start := strings.IndexAny(glob, `\[{`); start >= 0 {
		end := strings.LastIndexAny(glob, "]}") + 1
		if strings.Contains(glob, `\`) || end < start {
			end = len(glob)
		}
		glob = glob[:start] + "*" + glob[end:]
	}
	return strings.ReplaceAll(glob, "?", "*")
}

// Base is the folded path at or beneath which every match lies. It is empty if that is the workspace.
func (p Pattern) Base() string {
	if !p.anchored {
		return ""
	}
	literal, _, wild := strings.Cut(p.outline(), "*")
	if !wild {
		return literal
	}
	return literal[:max(strings.LastIndexByte(literal, '/'), 0)]
}
