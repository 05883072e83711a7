package guard

import (
	"slices"
	"strings"

	"paddock/internal/executor/pattern"
)

type patterns []pattern.Pattern

func parsePatterns(texts []string) (patterns, error) {
	parsed := make(patterns, len(texts))
	for i, text := range texts {
		var err error
		if parsed[i], err = pattern.Parse(text); err != nil {
			return nil, err
		}
	}
	return parsed, nil
}

// match finds a pattern for the folded path itself.
func (ps patterns) match(key string) (text string, ok bool) {
	for _, p := range ps {
		if p.Matches(key) {
			return p.Text, true
		}
	}
	return "", false
}

// cover reports whether a pattern matches the folded path or a directory above it.
func (ps patterns) cover(key string) bool {
	return slices.ContainsFunc(ps, func(p pattern.Pattern) bool { return p.Covers(key) })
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
