package console

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"paddock/internal/tool"
)

// maxCell is more bytes than one row can show.
const maxCell = 2048

// The terminal's own sixteen colours suit its background. No meaning rests on colour alone.
var (
	plain  = lipgloss.NewStyle()
	bold   = plain.Bold(true)
	faint  = plain.Faint(true)
	good   = plain.Foreground(lipgloss.Green)
	warn   = bold.Foreground(lipgloss.Yellow)
	bad    = plain.Foreground(lipgloss.Red)
	accent = bold.Foreground(lipgloss.Cyan)
	alarm  = bad.Bold(true).Reverse(true)
)

// cell is text, which may be a model's, and how to show it.
type cell struct {
	text  string
	style *lipgloss.Style
}

// table lines up rows within width, and marks the selected one. No column but the last takes over a quarter.
func table(rows [][]cell, selected, width int) []string {
	widths := map[int]int{}
	for _, row := range rows {
		for i := range row {
			row[i].text = tool.Escape(tool.Clip(row[i].text, maxCell), "")
			widths[i] = min(max(widths[i], ansi.StringWidth(row[i].text)), width/4)
		}
	}
	lines := make([]string, len(rows))
	for r, row := range rows {
		line := "  "
		if r == selected {
			line = accent.Render("▸ ")
		}
		for i, c := range row {
			style := c.style.Bold(c.style.GetBold() || r == selected)
			if i == len(row)-1 {
				line += style.Render(c.text)
			} else if widths[i] > 0 {
				text := ansi.Truncate(c.text, widths[i], "…")
				line += style.Render(text) + strings.Repeat(" ", widths[i]-ansi.StringWidth(text)+2)
			}
		}
		lines[r] = ansi.Truncate(line, width, "…")
	}
	return lines
}

// wrap escapes text and breaks it, after a space where there is one near, and drops nothing.
// Terminals differ over what joins into one character, so every rune counts for itself.
func wrap(text string, width int) (lines []string) {
	for text = tool.Escape(text, ""); ; {
		end, used, afterSpace := 0, 0, 0
		for end < len(text) {
			r, size := utf8.DecodeRuneInString(text[end:])
			if used += max(ansi.StringWidth(text[end:end+size]), 1); used > width && end > 0 {
				break
			}
			if end += size; r == ' ' && used > width/2 {
				afterSpace = end
			}
		}
		if end == len(text) {
			return append(lines, text)
		}
		if afterSpace > 0 {
			end = afterSpace
		}
		lines, text = append(lines, text[:end]), text[end:]
	}
}

// brief words a JSON object as name=value pairs. Other text, such as a shortened object, stays as it is.
func brief(object string) string {
	decoder := json.NewDecoder(strings.NewReader(object))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return object
	}
	var pairs []string
	for decoder.More() {
		var value json.RawMessage
		name, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			return object
		}
		pairs = append(pairs, fmt.Sprintf("%s=%s", name, value))
	}
	return strings.Join(pairs, " ")
}

// rule is a heading across the window, with a remark at its right end if that fits.
func rule(title, remark string, width int) string {
	left := faint.Render("─ ") + title + " "
	if remark != "" {
		remark = " " + remark + faint.Render(" ─")
	}
	return spread(left, remark, "─", width)
}

func spread(left, right, filler string, width int) string {
	if ansi.StringWidth(left+right) > width {
		right = ""
	}
	return left + faint.Render(strings.Repeat(filler, max(width-ansi.StringWidth(left+right), 0))) + right
}

func age(d time.Duration) string {
	switch d = max(d, 0); {
	case d < time.Minute:
		return fmt.Sprintf("%2ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%2dm", d/time.Minute)
	}
	return fmt.Sprintf("%2dh", d/time.Hour)
}
