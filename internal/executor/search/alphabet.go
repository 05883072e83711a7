package search

import (
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// alphabet groups characters into classes that a program cannot tell apart, so
// that a state of the DFA needs one transition for each class.
type alphabet struct {
	// starts holds the first character of each class, in order.
	starts []rune
	// ofByte is the class of a byte that is a character by itself. Any other
	// byte, and a carriage return, has the class undecided.
	ofByte [256]int32
	// undecided is the class after the last. No transition is ever stored for it.
	undecided int32
}

func newAlphabet(program *syntax.Prog) *alphabet {
	a := &alphabet{starts: []rune{0, '\n', '\n' + 1}}
	// The copies of a repeated class share their ranges.
	seen := map[*rune]bool{}
	for _, inst := range program.Inst {
		switch {
		case inst.Op == syntax.InstEmptyWidth:
			a.starts = append(a.starts, '0', '9'+1, 'A', 'Z'+1, '_', '_'+1, 'a', 'z'+1)
		case len(inst.Rune) == 1:
			for _, char := range cases(inst.Rune[0], syntax.Flags(inst.Arg)&syntax.FoldCase != 0) {
				a.starts = append(a.starts, char, char+1)
			}
		case len(inst.Rune) > 1 && !seen[&inst.Rune[0]]:
			seen[&inst.Rune[0]] = true
			for i := 0; i < len(inst.Rune); i += 2 {
				a.starts = append(a.starts, inst.Rune[i], inst.Rune[i+1]+1)
			}
		}
	}
	slices.Sort(a.starts)
	a.starts = slices.Compact(a.starts)
	a.undecided = int32(len(a.starts))
	for b := range a.ofByte {
		a.ofByte[b] = a.undecided
		if b < utf8.RuneSelf && b != '\r' {
			a.ofByte[b] = a.class(rune(b))
		}
	}
	return a
}

func (a *alphabet) class(char rune) int32 {
	after, _ := slices.BinarySearch(a.starts, char+1)
	return int32(after - 1)
}

// next returns the class and width of the character that starts data. CRLF is one newline.
func (a *alphabet) next(data []byte) (class int32, width int) {
	if len(data) > 1 && data[0] == '\r' && data[1] == '\n' {
		return a.ofByte['\n'], 2
	}
	char, width := utf8.DecodeRune(data)
	return a.class(char), width
}
