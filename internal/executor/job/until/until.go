// Package until finds a regular expression in output that is still arriving.
//
// Package regexp cannot: given a reader it looks ahead, and so would block at a
// prompt, and given bytes it would have to start over at each read. This runs the
// same compiled program as an automaton that it builds on demand, so that each
// byte is seen once, however the output is cut.
package until

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode/utf8"

	"paddock/internal/fault"
)

const (
	// maxInstructions bounds the work for one character.
	maxInstructions = 5000
	// maxCacheBytes bounds the automaton, which is thrown away when it gets there.
	maxCacheBytes = 2 << 20
	stateBytes    = 1200
	edgeBytes     = 50
	// nothing stands for the character before the output's start or after its end.
	nothing rune = -1
)

// Matcher follows one stream of output. ^ and $ match at every line, and a carriage return ends one too.
type Matcher struct {
	program *syntax.Prog
	at      *state
	matched *state // Where the automaton stays after a match.
	partial []byte // The start of a character whose rest is yet to come.

	states     map[string]*state
	wide       map[edge]*state
	cacheBytes int
	seen       []bool
}

// state is the instructions that wait for the next character, and the kind of the last one.
type state struct {
	threads []uint32
	last    rune
	ascii   [utf8.RuneSelf]*state
}

type edge struct {
	from *state
	r    rune
}

// Compile reads a pattern in the syntax of package regexp.
func Compile(pattern string) (*Matcher, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl&^syntax.OneLine)
	var program *syntax.Prog
	if err == nil {
		program, err = syntax.Compile(parsed.Simplify())
	}
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "until: %v", err).
			WithHint(`the syntax is RE2, with no look-around or back-references; \Q...\E matches text literally`)
	}
	if len(program.Inst) > maxInstructions {
		return nil, fault.New(fault.TooLarge, "until is too complex").WithHint("use a shorter pattern, or smaller repeat counts")
	}
	m := &Matcher{program: program, matched: &state{}, seen: make([]bool, len(program.Inst))}
	m.clearCache()
	m.at = m.intern(nil, nothing)
	return m, nil
}

// Feed takes the next output, and reports whether there has been a match that no later output can undo.
func (m *Matcher) Feed(data []byte) bool {
	if len(m.partial) > 0 {
		data, m.partial = append(m.partial, data...), nil
	}
	at := m.at
	for i := 0; i < len(data) && at != m.matched; {
		if b := data[i]; b < utf8.RuneSelf {
			if at.ascii[b] == nil {
				at.ascii[b] = m.step(at, rune(b))
			}
			at, i = at.ascii[b], i+1
			continue
		}
		if !utf8.FullRune(data[i:]) {
			m.partial = slices.Clone(data[i:])
			break
		}
		r, size := utf8.DecodeRune(data[i:])
		next := m.wide[edge{at, r}]
		if next == nil {
			next = m.step(at, r)
			m.wide[edge{at, r}] = next
			m.cacheBytes += edgeBytes
		}
		at, i = next, i+size
	}
	m.at = at
	return at == m.matched
}

// Matches reports whether the output matches if it ends here, as it does at a prompt.
func (m *Matcher) Matches() bool {
	next := nothing
	if len(m.partial) > 0 {
		next = utf8.RuneError
	}
	return m.at == m.matched || m.step(m.at, next) == m.matched
}

// Skip tells of output that was lost, so that no match spans it.
func (m *Matcher) Skip() {
	if m.at != m.matched {
		m.at, m.partial = m.intern(nil, kind(utf8.RuneError)), nil
	}
}

// step is the state after one more character. A match may start at any of them.
func (m *Matcher) step(from *state, r rune) *state {
	context := syntax.EmptyOpContext(from.last, kind(r))
	clear(m.seen)
	var threads []uint32
	for todo := append([]uint32{uint32(m.program.Start)}, from.threads...); len(todo) > 0; {
		pc := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		if m.seen[pc] {
			continue
		}
		m.seen[pc] = true
		switch inst := &m.program.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return m.matched
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			todo = append(todo, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^context == 0 {
				todo = append(todo, inst.Out)
			}
		default:
			if inst.MatchRune(r) {
				threads = append(threads, inst.Out)
			}
		}
	}
	if m.cacheBytes > maxCacheBytes {
		m.clearCache()
	}
	slices.Sort(threads)
	return m.intern(slices.Compact(threads), kind(r))
}

// kind reduces a character to what ^, $ and \b can tell of it.
func kind(r rune) rune {
	switch {
	case r == nothing:
		return nothing
	case r == '\n', r == '\r':
		return '\n'
	case syntax.IsWordChar(r):
		return 'a'
	}
	return ' '
}

func (m *Matcher) intern(threads []uint32, last rune) *state {
	key := []byte{byte(last)}
	for _, pc := range threads {
		key = binary.BigEndian.AppendUint16(key, uint16(pc))
	}
	known := m.states[string(key)]
	if known == nil {
		known = &state{threads: threads, last: last}
		m.states[string(key)] = known
		m.cacheBytes += stateBytes + len(key) + 4*cap(threads)
	}
	return known
}

func (m *Matcher) clearCache() {
	m.states, m.wide, m.cacheBytes = map[string]*state{}, map[edge]*state{}, 0
}
