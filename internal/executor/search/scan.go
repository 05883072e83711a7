package search

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"paddock/internal/executor/charset"
)

const (
	// bufferBytes fits a core's cache, and most source files.
	bufferBytes = 64 << 10
)

// Why a scan ended early.
var (
	ErrBinary  = errors.New("the file is binary")
	ErrStopped = errors.New("no more lines are wanted")
)

// Position is how far a text has been reported. The zero value is its start.
type Position struct {
	// Line is the last line that needs no more reporting.
	Line int64
	// Restart spares a scan that goes on from here the text before it. It holds
	// only while the text is unchanged; the zero value always does.
	Restart Mark
}

// Mark is the start of a line.
type Mark struct {
	Offset, LinesBefore int64
}

// Line is a matching line, or one near it. Its Position has its number.
type Line struct {
	Position
	// Text is valid UTF-8 with no control character but the tab.
	Text  string
	Match bool
}

// Scanner searches one text after another. It is not safe for concurrent use.
type Scanner struct {
	matcher
	context, width int
	buffer         []byte
	section        io.SectionReader
	scan
}

// scan is what a Scanner knows of the current text.
type scan struct {
	source io.Reader
	// decoded is set when offsets in the buffer are not those of the file.
	decoded bool
	yield   func(Line) bool
	// data is the filled part of the buffer, and offset is where that lies in the text.
	data   []byte
	offset int64
	atEnd  bool
	// passed counts the lines dealt with, and reported is the last one not to yield again.
	passed, reported int64
	// marks holds the starts of the latest blocks.
	marks []Mark
	// before holds the lines that the next match will need, and after counts those owed to the last.
	before  []Line
	after   int
	stopped bool
}

// Scanner makes a scanner that reports context lines on each side of a match,
// and cuts each line to about width bytes, which must be a few thousand at most.
func (p *Pattern) Scanner(context, width int) *Scanner {
	return &Scanner{matcher: newMatcher(p), context: context, width: width, buffer: make([]byte, bufferBytes)}
}

// Scan yields the lines of a file that lie after from, in order, until yield
// returns false. It returns how far it got, with an error unless that is the end.
func (s *Scanner) Scan(ctx context.Context, file io.ReaderAt, size int64, from Position, yield func(Line) bool) (Position, error) {
	start := from.Restart
	s.section = *io.NewSectionReader(file, start.Offset, max(size-start.Offset, 0))
	s.scan = scan{
		source: &s.section, yield: yield, data: s.buffer[:0], offset: start.Offset,
		passed: start.LinesBefore, reported: from.Line, marks: append(s.marks[:0], start), before: s.before[:0],
	}
	err := s.begin(ctx)
	for err == nil && len(s.data) > 0 {
		err = s.block(ctx)
	}
	return s.position(max(s.reported, s.passed-int64(s.context))), err
}

func (s *Scanner) begin(ctx context.Context) error {
	if err := s.refill(ctx, 0); err != nil || s.offset > 0 {
		return err
	}
	// The decoder would pass any other file through unchanged, in small reads that cannot seek.
	if hasBOM(s.data) {
		whole := io.NewSectionReader(&s.section, 0, s.section.Size())
		s.source = transform.NewReader(whole, unicode.BOMOverride(transform.Nop))
		s.data, s.atEnd, s.decoded = s.data[:0], false, true
		if err := s.refill(ctx, 0); err != nil {
			return err
		}
	}
	if charset.IsBinary(s.data) {
		return ErrBinary
	}
	return nil
}

func hasBOM(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\uFEFF")) || bytes.HasPrefix(data, []byte{0xFF, 0xFE}) || bytes.HasPrefix(data, []byte{0xFE, 0xFF})
}

// refill drops the first used bytes of the buffer, and fills it.
func (s *Scanner) refill(ctx context.Context, used int) error {
	if s.stopped {
		return ErrStopped
	}
	s.offset += int64(used)
	s.data = s.buffer[:copy(s.buffer, s.data[used:])]
	if s.atEnd {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	n, err := io.ReadFull(s.source, s.buffer[len(s.data):])
	s.data = s.buffer[:len(s.data)+n]
	if s.atEnd = errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); s.atEnd {
		return nil
	}
	return err
}

// block deals with the whole lines in the buffer.
func (s *Scanner) block(ctx context.Context) error {
	if s.offset > 0 && !s.decoded {
		// A position lags by one context, and its restart by another.
		s.marks = append(slices.Delete(s.marks, 0, max(len(s.marks)-2*s.context-1, 0)), Mark{s.offset, s.passed})
	}
	lines := s.data
	if !s.atEnd {
		if bytes.IndexByte(lines, '\n') < 0 {
			return s.longLine(ctx)
		}
		lines = lines[:bytes.LastIndexByte(lines, '\n')+1]
	}
	at := 0
	for found := range s.matches(lines) {
		s.pass(lines[at:found.start])
		if s.take(true, func() string { return excerpt(lines[found.start:found.end], found.at-found.start, s.width) }); s.stopped {
			return ErrStopped
		}
		at = found.end
	}
	if !s.atEnd || s.after > 0 {
		s.pass(lines[at:])
	}
	return s.refill(ctx, len(lines))
}

// longLine streams a line that overflows the buffer through the DFA.
func (s *Scanner) longLine(ctx context.Context) error {
	// The margin on each side of what is fed keeps an excerpt, or a character, in the buffer.
	margin := reach(s.width)
	text := excerpt(s.data, 0, s.width)
	state, at := lineStart, 0
	for {
		line := firstLine(s.data)
		last := s.atEnd || line[len(line)-1] == '\n'
		end := len(line)
		if !last {
			end -= margin
		}
		if state != matched {
			if state, at = s.dfa.run(state, line, at, end); last {
				state = s.dfa.finish(state, line)
			}
			if state == matched {
				text = excerpt(line, at, s.width)
			}
		}
		if last {
			s.take(state == matched, func() string { return text })
			return s.refill(ctx, end)
		}
		at -= end - margin
		if err := s.refill(ctx, end-margin); err != nil {
			return err
		}
	}
}

// pass deals with lines that do not match. Only those at the two ends can be context.
func (s *Scanner) pass(lines []byte) {
	for s.after > 0 && len(lines) > 0 {
		lines = s.takeFirst(lines)
	}
	tail := len(lines)
	for i := 0; i < s.context && tail > 0; i++ {
		tail = bytes.LastIndexByte(lines[:tail-1], '\n') + 1
	}
	s.passed += int64(bytes.Count(lines[:tail], []byte{'\n'}))
	for lines = lines[tail:]; len(lines) > 0; {
		lines = s.takeFirst(lines)
	}
}

// takeFirst takes the first of lines that do not match, and returns the rest.
func (s *Scanner) takeFirst(lines []byte) []byte {
	line := firstLine(lines)
	s.take(false, func() string { return excerpt(line, 0, s.width) })
	return lines[len(line):]
}

// take deals with the next line.
func (s *Scanner) take(match bool, text func() string) {
	s.passed++
	line := Line{Position: Position{Line: s.passed}, Match: match}
	if line.Line > s.reported {
		line.Text = text()
	}
	switch {
	case match:
		for _, earlier := range s.before {
			s.report(earlier)
		}
		s.report(line)
		s.before, s.after = s.before[:0], s.context
	case s.after > 0:
		s.report(line)
		s.after--
	default:
		s.before = append(s.before, line)
		s.before = slices.Delete(s.before, 0, max(len(s.before)-s.context, 0))
	}
}

func (s *Scanner) report(line Line) {
	if s.stopped || line.Line <= s.reported {
		return
	}
	line.Position, s.reported = s.position(line.Line), line.Line
	s.stopped = !s.yield(line)
}

// position restarts early enough to meet any match whose context reaches past the line.
func (s *Scanner) position(line int64) Position {
	if s.stopped {
		line = s.reported
	}
	at := Position{Line: line}
	for _, mark := range s.marks {
		if mark.LinesBefore <= line-int64(s.context) {
			at.Restart = mark
		}
	}
	return at
}
