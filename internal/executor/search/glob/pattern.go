// Package glob matches paths against the wildcards of git's ignore files, and
// against the globs that a caller writes, which add braces.
//
// Patterns are untrusted. A match only ever backs up to the latest star, so it
// takes at most the product of the two lengths.
package glob

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// anyDepth is the segment that stands for any number of names.
const anyDepth = "**"

// Pattern is one wildcard. A path is given to it as the list of its names.
type Pattern struct {
	segments []string
	// suffix is what the last name must end with.
	suffix string
	// floating is set when there is no slash, so that only the last name counts.
	floating bool
	dirOnly  bool
	dialect  dialect
}

type dialect uint8

const (
	// ofGit takes a byte for a character.
	ofGit dialect = iota
	// ofCaller reads UTF-8, and lets [id] match a name that is spelt so.
	ofCaller
)

// Git parses a line of an ignore file, less its negation. It reports false for
// one that can match nothing.
func Git(text string) (Pattern, bool) { return parse(text, ofGit) }

func parse(text string, d dialect) (Pattern, bool) {
	p := Pattern{dialect: d}
	text, p.dirOnly = strings.CutSuffix(text, "/")
	p.floating = !strings.Contains(text, "/")
	text = strings.TrimPrefix(text, "/")
	start := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '/':
			p.add(text[start:i])
			start = i + 1
		case '\\':
			if i++; i == len(text) {
				return p, false
			}
			if text[i] == '/' {
				p.add(text[start : i-1])
				start = i + 1
			}
		case '[':
			_, width := d.bracket(text[i:], 0)
			if width == 0 {
				return p, false
			}
			i += width - 1
		}
	}
	last := text[start:]
	p.add(last)
	if p.segments[len(p.segments)-1] == anyDepth {
		// a/** is what lies inside a, and not a itself.
		p.segments = append(p.segments, "*")
	}
	p.suffix = last[strings.LastIndexAny(last, `*?]\`)+1:]
	return p, !slices.Contains(p.segments, "")
}

func (p *Pattern) add(segment string) {
	if len(segment) > 1 && strings.Trim(segment, "*") == "" {
		segment = anyDepth
	}
	p.segments = append(p.segments, segment)
}

// LastByte is the byte that ends every match, if there is one.
func (p *Pattern) LastByte() (byte, bool) {
	if p.suffix == "" {
		return 0, false
	}
	return p.suffix[len(p.suffix)-1], true
}

// Match reports whether the pattern matches a path, which must not be empty.
func (p *Pattern) Match(path []string, isDir bool) bool {
	if p.dirOnly && !isDir || !strings.HasSuffix(path[len(path)-1], p.suffix) {
		return false
	}
	if p.floating {
		path = path[len(path)-1:]
	}
	star, retry := -1, 0
	s, n := 0, 0
	for n < len(path) {
		switch {
		case s < len(p.segments) && p.segments[s] == anyDepth:
			star, retry = s, n
			s++
		case s < len(p.segments) && p.dialect.matchName(p.segments[s], path[n]):
			s, n = s+1, n+1
		case star < 0:
			return false
		default:
			retry++
			s, n = star+1, retry
		}
	}
	return s == len(p.segments)
}

// matchesBelow reports whether anything inside a directory could match.
func (p *Pattern) matchesBelow(dir []string) bool {
	if p.floating {
		return true
	}
	for i, name := range dir {
		if p.segments[i] == anyDepth {
			return true
		}
		if i == len(p.segments)-1 || !p.dialect.matchName(p.segments[i], name) {
			return false
		}
	}
	return true
}

func (d dialect) matchName(segment, name string) bool {
	if d == ofCaller && segment == name {
		return true
	}
	star, retry := -1, 0
	s, n := 0, 0
	for n < len(name) {
		if s < len(segment) && segment[s] == '*' {
			if s++; s == len(segment) {
				return true
			}
			star, retry = s, n
			continue
		}
		char, size := d.char(name[n:])
		if width := d.matchChar(segment[s:], char); width > 0 {
			s, n = s+width, n+size
			continue
		}
		if star < 0 {
			return false
		}
		_, size = d.char(name[retry:])
		retry += size
		s, n = star, retry
	}
	return strings.TrimLeft(segment[s:], "*") == ""
}

// matchChar returns the width of the segment's first item if that matches char, else 0.
func (d dialect) matchChar(segment string, char rune) int {
	switch {
	case segment == "":
	case segment[0] == '?':
		return 1
	case segment[0] == '[':
		if in, width := d.bracket(segment, char); in {
			return width
		}
	default:
		if want, width := d.escapedChar(segment); want == char {
			return width
		}
	}
	return 0
}

func (d dialect) char(text string) (rune, int) {
	if d == ofGit && text != "" {
		return rune(text[0]), 1
	}
	return utf8.DecodeRuneInString(text)
}

func (d dialect) escapedChar(text string) (rune, int) {
	if text[0] != '\\' {
		return d.char(text)
	}
	char, size := d.char(text[1:])
	return char, size + 1
}
