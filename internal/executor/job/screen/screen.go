// Package screen keeps what a terminal shows, on charmbracelet's emulator. It is the only user of that.
//
// An emulator takes megabytes, and most terminals are idle or are never looked at. So a screen
// keeps only the output that would rebuild it, and has an emulator for as long as one is being used.
package screen

import (
	"bytes"
	"fmt"
	"regexp"
	"sync"
	"time"
	"unicode/utf8"

	"paddock/internal/executor/job/plain"
)

const (
	// maxBacklog is the most output that waits for an emulator.
	maxBacklog = 32 << 10
	// An emulator is put away when it has been unused for idleFor, or has taken maxFed bytes, since it keeps lines that scroll off.
	idleFor = 2 * time.Second
	maxFed  = 1 << 20
)

// query matches the sequences that a program waits for an answer to.
var query = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[\d;?>=]*(?:[cn]|\$p)|\x1b\]\d+;\?`) })

// Screen is safe for concurrent use.
type Screen struct {
	mu         sync.Mutex
	cols, rows int
	// backlog rebuilds the screen while there is no emulator.
	backlog []byte
	// unfinished is the start of an escape or a character, whose rest is to come.
	unfinished []byte
	emulator   *emulator
	idle       *time.Timer
}

// New makes an empty screen.
func New(cols, rows int) *Screen { return &Screen{cols: cols, rows: rows} }

// Write takes output, and returns the answers to any questions in it.
func (s *Screen) Write(data []byte) (answers []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.unfinished) > 0 {
		data = append(s.unfinished, data...)
	}
	whole := finished(data)
	data, s.unfinished = data[:whole], bytes.Clone(data[whole:])
	if s.emulator == nil && len(s.backlog)+len(data) <= maxBacklog && (bytes.IndexByte(data, '\x1b') < 0 || !query().Match(data)) {
		s.backlog = append(s.backlog, data...)
		return nil
	}
	answers = s.use(func(e *emulator) { e.feed(data) })
	if s.emulator != nil && s.emulator.fed > maxFed {
		s.putAway()
	}
	return answers
}

func finished(data []byte) int {
	if at := bytes.LastIndexByte(data, '\x1b'); at >= 0 && plain.Escape(data[at:]) == 0 {
		return at
	}
	for at := len(data) - 1; at >= max(len(data)-utf8.UTFMax, 0); at-- {
		if !utf8.FullRune(data[at:]) {
			return at
		}
	}
	return len(data)
}

// use returns what act had the terminal send to its program. The lock is held.
func (s *Screen) use(act func(*emulator)) []byte {
	// A job chooses the input, and must not be able to bring the executor down with it.
	defer func() {
		if recover() != nil && s.emulator != nil {
			s.emulator.close()
			s.emulator, s.backlog = nil, nil
		}
	}()
	if s.emulator == nil {
		s.emulator = newEmulator(s.cols, s.rows)
		s.emulator.feed(s.backlog)
		s.emulator.sent()
		s.backlog = nil
	}
	if s.idle == nil {
		s.idle = time.AfterFunc(idleFor, s.Rest)
	}
	s.idle.Reset(idleFor)
	act(s.emulator)
	return s.emulator.sent()
}

// Rest puts the emulator away, if there is one.
func (s *Screen) Rest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.putAway()
}

func (s *Screen) putAway() {
	if s.emulator != nil {
		s.use(func(e *emulator) { s.backlog = e.snapshot() })
	}
	if s.emulator != nil {
		s.emulator.close()
		s.emulator = nil
	}
	if s.idle != nil {
		s.idle.Stop()
	}
}

// Resize changes the size.
func (s *Screen) Resize(cols, rows int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.use(func(e *emulator) {
		// The emulator would cut off the bottom, where the latest output is.
		if over := e.CursorPosition().Y + 1 - rows; over > 0 && !e.IsAltScreen() {
			e.feed(fmt.Appendf(nil, "\x1b[%dS\x1b[%[1]dA", over))
		}
		e.Resize(cols, rows)
		e.margins = ""
	})
	s.cols, s.rows = cols, rows
}

// Size is the current one.
func (s *Screen) Size() (cols, rows int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cols, s.rows
}

// Press returns what keys send, in the modes that the program has set.
func (s *Screen) Press(keys []Key) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.use(func(e *emulator) {
		for _, key := range keys {
			e.SendKey(key.event)
		}
	})
}

// View is a screen at one moment.
type View struct {
	// Rows have their colour codes, and no space at the end.
	Rows []string
	Cols int
	// The cursor counts from 0.
	Row, Col int
	// ApplicationKeys is the mode in which the arrow keys have their other form.
	ApplicationKeys bool
}

// View returns the screen as it is now.
func (s *Screen) View() (v View) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.use(func(e *emulator) { v = e.view() })
	return v
}
