package search

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
)

// maxCacheBytes is where a DFA forgets its states and starts to learn them again.
const maxCacheBytes = 2 << 20

// state is the offset of a row in a DFA's table.
type state int32

const (
	// unknown is a transition that has not been worked out.
	unknown state = 0
	// matched follows the first character after a match.
	matched state = -1
	// lineStart is the first row, and stays so when the cache is emptied.
	lineStart state = 1
)

// What came before a state, as a character of the kind. Assertions look at no more.
const (
	afterNewline = '\n'
	afterWord    = 'w'
	afterOther   = ' '
)

// dfa runs a program over lines, and builds each state when it is first met.
// It is not safe for concurrent use.
type dfa struct {
	program  *syntax.Prog
	alphabet *alphabet
	stride   int

	table []state
	// A key is what came before, then the instructions that wait, two bytes each.
	keys     []string
	states   map[string]state
	keyBytes int

	// Scratch space for one transition.
	visited        []bool
	stack, waiting []uint32
	key            []byte
}

func newDFA(p *Pattern) *dfa {
	d := &dfa{
		program: p.program, alphabet: p.alphabet, stride: int(p.alphabet.undecided) + 1,
		states: map[string]state{}, visited: make([]bool, len(p.program.Inst)),
	}
	d.forget()
	return d
}

func (d *dfa) forget() {
	clear(d.states)
	d.table, d.keys, d.keyBytes = append(d.table[:0], unknown), d.keys[:0], 0
	d.intern([]byte{afterNewline})
}

// run feeds data[at:end] to the DFA. It returns matched and where the first
// match ends, or the state reached and where it stopped, which is past end if
// a character lies across it.
func (d *dfa) run(s state, data []byte, at, end int) (state, int) {
	for {
		if s, at = follow(d.table, &d.alphabet.ofByte, s, data[:end], at); at >= end {
			return s, at
		}
		class, width := d.alphabet.next(data[at:])
		if s = d.step(s, class); s == matched {
			return s, at
		}
		at += width
	}
}

// follow takes known transitions for as long as there are any.
func follow(table []state, classes *[256]int32, s state, data []byte, at int) (state, int) {
	row := int(s)
	for ; at < len(data); at++ {
		next := table[row+int(classes[data[at]])]
		if next <= unknown {
			break
		}
		row = int(next)
	}
	return state(row), at
}

// finish ends the last of the lines just fed, if it has no newline of its own.
func (d *dfa) finish(s state, lines []byte) state {
	if s == matched || lines[len(lines)-1] == '\n' {
		return s
	}
	return d.step(s, d.alphabet.ofByte['\n'])
}

func (d *dfa) step(s state, class int32) state {
	slot := int(s) + int(class)
	if next := d.table[slot]; next != unknown {
		return next
	}
	next := matched
	if key := d.advance(d.keys[int(s-lineStart)/d.stride], d.alphabet.starts[class]); key != nil {
		if 4*len(d.table)+d.keyBytes > maxCacheBytes {
			d.forget()
			return d.intern(key)
		}
		next = d.intern(key)
	}
	d.table[slot] = next
	return next
}

// advance returns the key of the state that follows on char, or nil if a match ends before char.
func (d *dfa) advance(key string, char rune) []byte {
	// Each line is a whole text, whose edges package syntax writes as -1.
	before, after, kind := rune(key[0]), char, byte(afterOther)
	if before == afterNewline {
		before = -1
	}
	if char == '\n' {
		after, kind = -1, afterNewline
	} else if syntax.IsWordChar(char) {
		kind = afterWord
	}
	holds := syntax.EmptyOpContext(before, after)

	clear(d.visited)
	d.waiting = d.waiting[:0]
	d.stack = append(d.stack[:0], uint32(d.program.Start))
	for i := 1; i < len(key); i += 2 {
		d.stack = append(d.stack, uint32(key[i])|uint32(key[i+1])<<8)
	}
	for len(d.stack) > 0 {
		pc := d.stack[len(d.stack)-1]
		d.stack = d.stack[:len(d.stack)-1]
		if d.visited[pc] {
			continue
		}
		d.visited[pc] = true
		switch inst := &d.program.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return nil
		case syntax.InstAlt, syntax.InstAltMatch:
			d.stack = append(d.stack, inst.Out, inst.Arg)
		case syntax.InstNop, syntax.InstCapture:
			d.stack = append(d.stack, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^holds == 0 {
				d.stack = append(d.stack, inst.Out)
			}
		default:
			if char != '\n' && inst.MatchRune(char) {
				d.waiting = append(d.waiting, inst.Out)
			}
		}
	}
	slices.Sort(d.waiting)
	d.key = append(d.key[:0], kind)
	for _, pc := range slices.Compact(d.waiting) {
		d.key = binary.LittleEndian.AppendUint16(d.key, uint16(pc))
	}
	return d.key
}

func (d *dfa) intern(key []byte) state {
	if s, ok := d.states[string(key)]; ok {
		return s
	}
	const overhead = 64 // A key's place in the map and in the list.
	s, name := state(len(d.table)), string(key)
	d.table = append(d.table, make([]state, d.stride)...)
	d.states[name] = s
	d.keys = append(d.keys, name)
	d.keyBytes += len(key) + overhead
	return s
}
