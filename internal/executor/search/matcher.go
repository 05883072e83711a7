package search

import (
	"bytes"
	"iter"
)

// matcher finds the matching lines in a block of whole lines.
type matcher struct {
	dfa     *dfa
	needles []needle
	// ahead is where each needle next occurs in the block.
	ahead []int
}

// span is a line, with its newline, and where its first match ends.
type span struct{ start, end, at int }

func newMatcher(p *Pattern) matcher {
	return matcher{dfa: newDFA(p), needles: p.needles, ahead: make([]int, len(p.needles))}
}

func (m *matcher) matches(lines []byte) iter.Seq[span] {
	return func(yield func(span) bool) {
		for i := range m.ahead {
			m.ahead[i] = -1
		}
		for from := 0; from < len(lines); {
			next := m.candidates(lines, from)
			if next.start == next.end {
				return
			}
			state, at := m.dfa.run(lineStart, lines, next.start, next.end)
			if m.dfa.finish(state, lines[:next.end]) == matched {
				if next = lineAround(lines, at); !yield(next) {
					return
				}
			}
			from = next.end
		}
	}
}

// candidates returns the next lines that can match, or an empty span.
func (m *matcher) candidates(lines []byte, from int) span {
	if len(m.needles) == 0 {
		return span{start: from, end: len(lines)}
	}
	first := len(lines)
	for i := range m.needles {
		if m.ahead[i] < from {
			m.ahead[i] = m.needles[i].index(lines, from)
		}
		first = min(first, m.ahead[i])
	}
	if first == len(lines) {
		return span{}
	}
	return lineAround(lines, first)
}

func lineAround(lines []byte, at int) span {
	return span{start: bytes.LastIndexByte(lines[:at], '\n') + 1, end: at + len(firstLine(lines[at:])), at: at}
}

// firstLine includes the newline.
func firstLine(lines []byte) []byte {
	if end := bytes.IndexByte(lines, '\n'); end >= 0 {
		return lines[:end+1]
	}
	return lines
}
