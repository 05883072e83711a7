package search

import (
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

// maxNeedles is where a pass for each needle stops being cheaper than one pass of the DFA.
const maxNeedles = 12

// filter is a set of needles, one of which is in every match. With none, every
// line is a candidate.
type filter struct{ needles []needle }

// cost estimates the time to search with the filter, where the DFA alone takes 1.
func (f filter) cost() float64 {
	if len(f.needles) == 0 || len(f.needles) > maxNeedles {
		return 1
	}
	var total float64
	for i := range f.needles {
		total += f.needles[i].cost
	}
	return total
}

func (f filter) orCheaper(other filter) filter {
	if other.cost() < f.cost() {
		return other
	}
	return f
}

func (f *filter) add(needles ...needle) {
	for _, n := range needles {
		if !slices.ContainsFunc(f.needles, n.same) {
			f.needles = append(f.needles, n)
		}
	}
}

// required picks the cheapest filter that it can prove for re.
func required(re *syntax.Regexp) filter {
	var best filter
	switch re.Op {
	case syntax.OpLiteral:
		return ofLiteral(re.Rune, re.Flags&syntax.FoldCase != 0)
	case syntax.OpCharClass:
		return best.orCheaper(ofChars(members(re, maxNeedles)))
	case syntax.OpAlternate:
		var union filter
		for _, sub := range re.Sub {
			branch := required(sub)
			if len(branch.needles) == 0 {
				return best
			}
			union.add(branch.needles...)
		}
		return best.orCheaper(union)
	default:
		for _, sub := range mandatory(re) {
			best = best.orCheaper(required(sub))
		}
		return best
	}
}

// ofChars is the filter for any one of chars.
func ofChars(chars []rune) filter {
	var f filter
	for _, char := range chars {
		// This one also stands for any invalid byte.
		if char == utf8.RuneError {
			return filter{}
		}
		f.add(newNeedle(string(char), false))
	}
	return f
}

// ofLiteral splits a literal at each character that a needle cannot hold, and
// picks among the pieces and those characters.
func ofLiteral(chars []rune, fold bool) filter {
	var best filter
	start := 0
	for i, char := range chars {
		forms := cases(char, fold)
		if char == utf8.RuneError || char >= utf8.RuneSelf && len(forms) > 1 {
			best = best.orCheaper(ofRun(chars[start:i], fold)).orCheaper(ofChars(forms))
			start = i + 1
		}
	}
	return best.orCheaper(ofRun(chars[start:], fold))
}

// ofRun is the filter for characters that are ASCII or have one case.
func ofRun(chars []rune, fold bool) filter {
	var f filter
	if len(chars) == 0 {
		return f
	}
	chars = chars[:min(len(chars), maxNeedleChars)]
	f.add(newNeedle(string(chars), fold))
	// K and S also fold to the Kelvin sign and the long s.
	for _, char := range chars {
		for _, form := range cases(char, fold)[1:] {
			if form >= utf8.RuneSelf {
				f.add(newNeedle(string(form), false))
			}
		}
	}
	return f
}

// cases returns char and, if fold is set, its other cases.
func cases(char rune, fold bool) []rune {
	forms := []rune{char}
	for form := unicode.SimpleFold(char); fold && form != char; form = unicode.SimpleFold(form) {
		forms = append(forms, form)
	}
	return forms
}
