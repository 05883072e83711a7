package search

import (
	"regexp/syntax"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// maxSpeltOut is the largest class whose letters get their decomposed forms.
// The parser turns é|è into a class, so small ones must behave as literals do.
const maxSpeltOut = 64

// withDecomposed makes each accented letter of re also match the letter
// followed by its combining marks. It changes re in place.
func withDecomposed(re *syntax.Regexp) *syntax.Regexp {
	switch re.Op {
	case syntax.OpLiteral:
		whole := &syntax.Regexp{Op: syntax.OpConcat}
		start := 0
		for i, char := range re.Rune {
			if parts := decomposed(char); parts != nil {
				whole.Sub = append(whole.Sub, literal(re, re.Rune[start:i]), either(literal(re, re.Rune[i:i+1]), literal(re, parts)))
				start = i + 1
			}
		}
		whole.Sub = append(whole.Sub, literal(re, re.Rune[start:]))
		return whole
	case syntax.OpCharClass:
		choice := either(re)
		for _, char := range members(re, maxSpeltOut) {
			if parts := decomposed(char); parts != nil {
				choice.Sub = append(choice.Sub, literal(re, parts))
			}
		}
		return choice
	default:
		for i, sub := range re.Sub {
			re.Sub[i] = withDecomposed(sub)
		}
		return re
	}
}

// decomposed returns the letter and marks that char is composed of, or nil.
func decomposed(char rune) []rune {
	if char < utf8.RuneSelf {
		return nil
	}
	if parts := []rune(norm.NFD.String(string(char))); len(parts) > 1 {
		return parts
	}
	return nil
}

// members lists a class, or returns nil if it holds more than limit characters.
func members(class *syntax.Regexp, limit int) []rune {
	var chars []rune
	for i := 0; i < len(class.Rune); i += 2 {
		for char := class.Rune[i]; char <= class.Rune[i+1]; char++ {
			if chars = append(chars, char); len(chars) > limit {
				return nil
			}
		}
	}
	return chars
}

// literal matches chars, with the flags of like.
func literal(like *syntax.Regexp, chars []rune) *syntax.Regexp {
	return &syntax.Regexp{Op: syntax.OpLiteral, Flags: like.Flags, Rune: chars}
}

func either(choices ...*syntax.Regexp) *syntax.Regexp {
	return &syntax.Regexp{Op: syntax.OpAlternate, Sub: choices}
}
