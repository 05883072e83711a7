package guard

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"paddock/internal/fault"
)

// pattern is one of the operator's globs, read as a line of .gitignore is.
type pattern struct {
	text string
	// glob is folded.
	glob string
	// anchored patterns match the whole path; the others match a name at any depth.
	anchored bool
}

func parsePattern(text string) (pattern, error) {
	glob := strings.TrimSuffix(fold(text), "/")
	p := pattern{text: text, anchored: strings.Contains(glob, "/")}
	p.glob = strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
	unreachable := func(part string) bool { return part == "" || part == "." || part == ".." }
	if strings.HasPrefix(glob, "!") || !doublestar.ValidatePattern(p.glob) ||
		slices.ContainsFunc(strings.Split(p.glob, "/"), unreachable) {
		return p, fault.New(fault.InvalidArgument, "%q is not a pattern for paths in the workspace", text).
			WithHint("write it relative to the workspace, like `*.sqlite` or `config/secrets/**`; for an exception use --unhide, not `!`")
	}
	return p, nil
}

type patterns []pattern

func parsePatterns(texts []string) (patterns, error) {
	parsed := make(patterns, len(texts))
	for i, text := range texts {
		var err error
		if parsed[i], err = parsePattern(text); err != nil {
			return nil, err
		}
	}
	return parsed, nil
}

// match finds a pattern for the folded path itself.
func (ps patterns) match(key string) (text string, ok bool) {
	_, name := split(key)
	for _, p := range ps {
		subject := name
		if p.anchored {
			subject = key
		}
		if doublestar.MatchUnvalidated(p.glob, subject) {
			return p.text, true
		}
	}
	return "", false
}

// cover reports whether a pattern matches the folded path or a directory above it.
func (ps patterns) cover(key string) bool {
	for ; len(ps) > 0 && key != ""; key, _ = split(key) {
		if _, ok := ps.match(key); ok {
			return true
		}
	}
	return false
}

// literalPattern is the pattern that matches rel alone.
func literalPattern(rel string) string {
	var b strings.Builder
	b.WriteByte('/')
	for _, c := range []byte(rel) {
		if strings.IndexByte(`\*?[]{}`, c) >= 0 {
			b.WriteByte('\\')
		}
		b.WriteByte(c)
	}
	return b.String()
}
