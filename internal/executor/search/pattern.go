// Package search finds the lines of a text that match a regular expression.
//
// Patterns and texts are untrusted. Time is linear in the text, and memory is
// bounded whatever the size of the text or of one line.
//
// A scan for literals that every match must hold picks candidate lines, and a
// lazy DFA decides. Package regexp has neither, and is tens of times slower.
package search

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"

	"golang.org/x/text/unicode/norm"

	"paddock/internal/fault"
)

// maxProgram bounds the work that one character can cost.
const maxProgram = 20_000

// Syntax says how a pattern is read.
type Syntax struct {
	Literal, IgnoreCase bool
}

// Pattern is a compiled expression. It is safe for concurrent use.
type Pattern struct {
	// NeedsReturn is set when every match holds a carriage return, which the
	// end of a line never offers.
	NeedsReturn bool

	program  *syntax.Prog
	alphabet *alphabet
	// needles is empty, or every matching line holds one of them.
	needles []needle
}

// Compile parses a pattern. Its errors are faults.
func Compile(text string, how Syntax) (*Pattern, error) {
	re, err := parse(text, how)
	if err != nil {
		reason := err.Error()
		if bad, ok := errors.AsType[*syntax.Error](err); ok {
			reason = bad.Code.String() + ": `" + bad.Expr + "`"
		}
		return nil, fault.New(fault.InvalidArgument, "the pattern is not a regular expression: %s", reason).
			WithHint("set `literal` to search for the text as it is; RE2 has no look-around and no back-references")
	}
	if needs(re, '\n') {
		return nil, fault.New(fault.InvalidArgument, "the pattern needs a newline, but each line is matched by itself").
			WithHint("search for one line and set `context` to see the rest; for a backslash followed by n, set `literal`")
	}
	// Composing can change what a pattern means, so the pattern as given stays.
	if composed := norm.NFC.String(text); composed != text {
		if other, err := parse(composed, how); err == nil {
			re = either(re, other)
		}
	}
	re = withDecomposed(re)
	if size(re) > maxProgram {
		return nil, fault.New(fault.TooLarge, "the pattern is too large once its repeats are written out").
			WithHint("use + or * in place of large counts")
	}
	program, err := syntax.Compile(re.Simplify())
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "the pattern does not compile: %v", err)
	}
	return &Pattern{
		NeedsReturn: needs(re, '\r'),
		program:     program, alphabet: newAlphabet(program), needles: required(re).needles,
	}, nil
}

func parse(text string, how Syntax) (*syntax.Regexp, error) {
	flags := syntax.Perl
	if how.IgnoreCase {
		flags |= syntax.FoldCase
	}
	if how.Literal {
		text = regexp.QuoteMeta(text)
	}
	return syntax.Parse(text, flags)
}

// needs reports whether every match holds char.
func needs(re *syntax.Regexp, char rune) bool {
	switch re.Op {
	case syntax.OpLiteral:
		return slices.Contains(re.Rune, char)
	case syntax.OpAlternate:
		return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !needs(sub, char) })
	default:
		return slices.ContainsFunc(mandatory(re), func(sub *syntax.Regexp) bool { return needs(sub, char) })
	}
}

// mandatory returns the direct parts of re that take part in every match.
func mandatory(re *syntax.Regexp) []*syntax.Regexp {
	if re.Op == syntax.OpConcat || re.Op == syntax.OpCapture || re.Op == syntax.OpPlus || re.Op == syntax.OpRepeat && re.Min > 0 {
		return re.Sub
	}
	return nil
}

// size estimates the length of the program, before any memory is spent on it.
func size(re *syntax.Regexp) int {
	total := 1
	if re.Op == syntax.OpLiteral {
		total = len(re.Rune)
	}
	for _, sub := range re.Sub {
		total += size(sub)
	}
	if re.Op == syntax.OpRepeat {
		total *= max(re.Min, re.Max, 1)
	}
	return total
}
