// Package plain turns what a program printed for a terminal into text for a reader. It takes out
// escape sequences, and whatever a later part of the line, or of the lines just above, replaced.
//
// It only ever leaves bytes out, and says where each kept one came from, so a cursor into the output means the same in the text.
package plain

import (
	"bytes"
	"strconv"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

const (
	esc = '\x1b'
	// maxEscape keeps an escape that never ends, as in a binary file, from swallowing what follows.
	maxEscape = 4096
	// maxReach is how far back a cursor can go.
	maxReach = 64 << 10
)

// Style is how output is read.
type Style int

// The styles.
const (
	// Piped keeps a carriage return before a line feed, which is the program's own.
	Piped Style = iota
	// Terminal drops it, since the terminal added it.
	Terminal
	// AsPrinted only makes the text valid UTF-8.
	AsPrinted
)

// Text is valid UTF-8.
type Text struct {
	Bytes []byte
	// From has, for each byte, the offset in the output of the character that it belongs to. It never decreases.
	From []int32
	// Read is how much of the output this accounts for: all but an unfinished character or escape at its end.
	Read int
}

// Escape returns the length of the escape sequence that raw starts with, or zero if more of it is to come.
func Escape(raw []byte) int {
	bounded, _, endsLine := bytes.Cut(raw[:min(len(raw), maxEscape)], []byte("\n"))
	switch _, _, n, state := ansi.DecodeSequence(bounded, ansi.NormalState, nil); {
	case state == ansi.NormalState:
		return max(n, 1)
	case endsLine || len(raw) >= maxEscape:
		return 1
	}
	return 0
}

// Strip takes out the escapes only, for a search of output as it arrives. It returns how much of raw it has used.
func Strip(raw []byte, style Style) (text []byte, read int) {
	for read < len(raw) {
		at := bytes.IndexByte(raw[read:], esc)
		if at < 0 && read == 0 && style == Piped || style == AsPrinted {
			return raw, len(raw)
		} else if at < 0 {
			at = len(raw) - read
		}
		text, read = append(text, raw[read:read+at]...), read+at
		if read == len(raw) || Escape(raw[read:]) == 0 {
			break
		}
		read += Escape(raw[read:])
	}
	if style == Terminal {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	return text, read
}

// Bare only takes out the escapes, so that a word which colours or moves of the cursor have split is whole.
func Bare(raw []byte) Text {
	t := Text{Bytes: make([]byte, 0, len(raw)), From: make([]int32, 0, len(raw))}
	for t.Read < len(raw) {
		if raw[t.Read] == esc {
			t.Read += max(Escape(raw[t.Read:]), 1)
		} else {
			t.Bytes, t.From, t.Read = append(t.Bytes, raw[t.Read]), append(t.From, int32(t.Read)), t.Read+1
		}
	}
	return t
}

// folder has a cursor that may stand inside the text. Nothing is lost until something is written or erased there.
type folder struct {
	Text
	cursor int
}

// Fold reads raw. With ended, nothing more will follow it.
func Fold(raw []byte, style Style, ended bool) Text {
	f := folder{Text: Text{Bytes: make([]byte, 0, len(raw)), From: make([]int32, 0, len(raw))}}
	for invalid := false; f.Read < len(raw); {
		rest, size := raw[f.Read:], 1
		wasInvalid := invalid
		invalid = false
		switch b := rest[0]; {
		case b >= utf8.RuneSelf:
			var r rune
			if r, size = utf8.DecodeRune(rest); r != utf8.RuneError || size > 1 {
				f.write(rest[:size]...)
			} else if !ended && !utf8.FullRune(rest) {
				return f.Text
			} else if invalid = true; !wasInvalid {
				f.write([]byte("\uFFFD")...)
			}
		case b >= ' ' || style == AsPrinted:
			f.write(b)
		case b == esc:
			if size = Escape(rest); size == 0 && !ended {
				return f.Text
			}
			size = max(size, 1)
			f.escape(rest[:size])
		case b == '\n':
			f.newLine(style == Piped && f.Read > 0 && raw[f.Read-1] == '\r')
		case b == '\r':
			f.cursor = f.lineStart(f.cursor)
		case b == '\b':
			f.left(1)
		case style == Piped || b == '\t':
			f.write(b)
		}
		f.Read += size
	}
	return f.Text
}

func (f *folder) erase() { f.Bytes, f.From = f.Bytes[:f.cursor], f.From[:f.cursor] }

func (f *folder) write(character ...byte) {
	f.erase()
	for _, b := range character {
		f.Bytes, f.From = append(f.Bytes, b), append(f.From, int32(f.Read))
	}
	f.cursor = len(f.Bytes)
}

func (f *folder) lineStart(at int) int {
	floor := max(at-maxReach, 0)
	if found := bytes.LastIndexByte(f.Bytes[floor:at], '\n'); found >= 0 || floor == 0 {
		return floor + found + 1
	}
	return at
}

// newLine goes down to a line that is there already, or else ends the last one.
func (f *folder) newLine(afterReturn bool) {
	if next := bytes.IndexByte(f.Bytes[f.cursor:], '\n'); next >= 0 {
		f.cursor += next + 1
		return
	}
	if f.cursor = len(f.Bytes); afterReturn {
		f.write('\r')
	}
	f.write('\n')
}

func (f *folder) left(n int) {
	for ; n > 0 && f.cursor > 0 && f.Bytes[f.cursor-1] != '\n'; n-- {
		_, size := utf8.DecodeLastRune(f.Bytes[:f.cursor])
		f.cursor -= size
	}
}

func (f *folder) right(n int) {
	for ; n > 0 && f.cursor < len(f.Bytes) && f.Bytes[f.cursor] != '\n'; n-- {
		_, size := utf8.DecodeRune(f.Bytes[f.cursor:])
		f.cursor += size
	}
	if n > 0 && f.cursor == len(f.Bytes) {
		f.write(' ')
	}
}

// escape follows the sequences with which progress bars and line editors redraw.
func (f *folder) escape(sequence []byte) {
	if len(sequence) < len("\x1b[K") || sequence[1] != '[' {
		return
	}
	argument := string(sequence[2 : len(sequence)-1])
	n, _ := strconv.Atoi(argument) // The default is one.
	switch n = min(max(n, 1), 1000); sequence[len(sequence)-1] {
	case 'D':
		f.left(n)
	case 'C':
		f.right(n)
	case 'G':
		f.cursor = f.lineStart(f.cursor)
		f.right(n - 1)
	case 'A', 'F':
		for f.cursor = f.lineStart(f.cursor); n > 0 && f.cursor > max(len(f.Bytes)-maxReach, 0); n-- {
			f.cursor = f.lineStart(f.cursor - 1)
		}
	case 'B', 'E':
		for ; n > 0 && f.cursor < len(f.Bytes); n-- {
			f.newLine(false)
		}
	case 'K', 'J':
		if argument == "2" && sequence[len(sequence)-1] == 'K' {
			f.cursor = f.lineStart(f.cursor)
		}
		if argument != "1" {
			f.erase()
		}
	case 'H', 'f', 'd':
		// A full-screen program has no lines, and this at least keeps its pieces apart.
		if f.cursor = len(f.Bytes); f.cursor > 0 && f.Bytes[f.cursor-1] != '\n' {
			f.write('\n')
		}
	}
}
