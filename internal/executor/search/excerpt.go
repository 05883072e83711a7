package search

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"paddock/internal/tool"
)

const ellipsis = "…"

// reach is how much of a line an excerpt looks at on each side. It is more than
// can be shown, so a character that it splits is never shown.
func reach(width int) int { return width + 2*utf8.UTFMax }

// excerpt shows up to width bytes of a line, around the place where a match ends.
func excerpt(line []byte, at, width int) string {
	if text, ok := bytes.CutSuffix(line, []byte("\n")); ok {
		line = bytes.TrimSuffix(text, []byte("\r"))
	}
	left := strings.Map(visible, string(line[max(at-reach(width), 0):at]))
	right := strings.Map(visible, string(line[at:min(at+reach(width), len(line))]))
	// The match itself lies to the left, so that side gets more.
	shown := tool.Prefix(right, max(width/3, width-len(left)))
	if cut := len(left) + len(shown) - width; cut > 0 {
		for cut < len(left) && !utf8.RuneStart(left[cut]) {
			cut++
		}
		left = ellipsis + left[cut:]
	}
	if len(shown) < len(right) {
		shown += ellipsis
	}
	return left + shown
}

// visible replaces whatever could start a new line or steer a terminal.
func visible(char rune) rune {
	switch {
	case char == '\t':
		return char
	case char < ' ':
		return '␀' + char
	case unicode.IsControl(char), char == '\u2028', char == '\u2029':
		return utf8.RuneError
	}
	return char
}
