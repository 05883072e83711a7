package glob

import (
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"paddock/internal/fault"
)

const maxAlternatives = 256

// Glob is a caller's choice of paths. The nil Glob chooses every path.
type Glob struct {
	patterns []Pattern
	negated  bool
}

// Compile parses a glob for paths that are relative to one directory and in
// Unicode's composed form. Callers often spell that directory out, so a glob
// that starts with one of its spellings is also tried without it.
func Compile(text string, spellings ...string) (*Glob, error) {
	g := &Glob{}
	text, g.negated = strings.CutPrefix(norm.NFC.String(text), "!")
	alternatives, ok := expand(nil, text)
	if !ok {
		return nil, fault.New(fault.TooLarge, "the glob's braces give more than %d alternatives", maxAlternatives).
			WithHint("use wildcards in place of some braces")
	}
	for _, alternative := range alternatives {
		if strings.HasPrefix(alternative, "./") {
			alternative = alternative[1:]
		}
		forms := []string{alternative}
		for _, dir := range spellings {
			dir = norm.NFC.String(strings.TrimPrefix(dir, "/"))
			if rest, ok := strings.CutPrefix(strings.TrimPrefix(alternative, "/"), dir+"/"); ok {
				forms = append(forms, "/"+rest)
			}
		}
		for _, form := range forms {
			if pattern, ok := parse(form, ofCaller); ok {
				g.patterns = append(g.patterns, pattern)
			}
		}
	}
	if len(g.patterns) == 0 {
		return nil, fault.New(fault.InvalidArgument, "the glob %q is malformed", text).
			WithHint(`close each [, leave no empty name between slashes, and put \ before a character that is meant literally`)
	}
	return g, nil
}

// Match reports whether the glob chooses a path.
func (g *Glob) Match(path []string, isDir bool) bool {
	if g == nil {
		return true
	}
	for i := range g.patterns {
		if g.patterns[i].Match(path, isDir) {
			return !g.negated
		}
	}
	return g.negated
}

// Enters reports whether a directory can hold anything that the glob chooses.
func (g *Glob) Enters(dir []string) bool {
	if g == nil || g.negated {
		return g.Match(dir, true)
	}
	return slices.ContainsFunc(g.patterns, func(p Pattern) bool { return p.matchesBelow(dir) })
}

// expand appends each text that the braces stand for, and reports false if those are too many.
func expand(out []string, text string) ([]string, bool) {
	marks := firstChoice(text)
	if marks == nil {
		return append(out, text), len(out) < maxAlternatives
	}
	before, after := text[:marks[0]], text[marks[len(marks)-1]+1:]
	for i := range len(marks) - 1 {
		var ok bool
		if out, ok = expand(out, before+text[marks[i]+1:marks[i+1]]+after); !ok {
			return nil, false
		}
	}
	return out, true
}

// firstChoice finds the first pair of braces to close, and returns where its
// braces and commas are. Expanding from the inside out repeats a few
// alternatives, which changes no match.
func firstChoice(text string) []int {
	var open [][]int
	for i := 0; i < len(text); i++ {
		switch last := len(open) - 1; {
		case text[i] == '\\':
			i++
		case text[i] == '[':
			_, width := ofCaller.bracket(text[i:], 0)
			i += max(width-1, 0)
		case text[i] == '{':
			open = append(open, []int{i})
		case text[i] == ',' && last >= 0:
			open[last] = append(open[last], i)
		case text[i] == '}' && last >= 0:
			return append(open[last], i)
		}
	}
	return nil
}
