package adminctl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"google.golang.org/protobuf/proto"

	"paddock/internal/adminctl/progress"
	"paddock/internal/tool"
)

// printer writes text that cannot move the cursor, reorder a line or forge another.
type printer struct {
	w io.Writer
	// err is the first failed write, which fails the command: an export must not end short in silence.
	err error
	// progress shares the terminal that w is, if it is one.
	progress *progress.Line
}

func (p *printer) verbatim(text string) {
	if p.err == nil {
		p.progress.Aside(func() { _, p.err = io.WriteString(p.w, text) })
	}
}

func (p *printer) line(format string, args ...any) {
	p.verbatim(tool.Escape(fmt.Sprintf(format, args...), "") + "\n")
}

// tint is a terminal's code for a colour, or empty.
type tint string

const (
	bold   tint = "1"
	red    tint = "31"
	green  tint = "32"
	yellow tint = "33"
	cyan   tint = "36"
)

// coloured prints one line, with its tabs, and in colour where that is wanted.
func (p *printer) coloured(in tint, text string) {
	text = tool.Escape(text, "\t")
	if file, ok := p.w.(*os.File); ok && in != "" && isScreen(file) && os.Getenv("NO_COLOR") == "" {
		text = "\x1b[" + string(in) + "m" + text + "\x1b[m"
	}
	p.verbatim(text + "\n")
}

// block writes text that keeps its own lines and tabs.
func (p *printer) block(text string) {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	p.verbatim(tool.Escape(strings.TrimSuffix(text, "\n"), "\n\t") + "\n")
}

func (p *printer) table(rows [][]string) {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = tool.Escape(cell, "")
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // A builder takes everything.
	for line := range strings.Lines(text.String()) {
		p.verbatim(strings.TrimRight(line, " \n") + "\n")
	}
}

// json writes an encoded value. JSON lets a string hold some control characters as they are.
func (p *printer) json(encoded []byte) {
	var text strings.Builder
	for _, r := range string(encoded) {
		if unicode.IsGraphic(r) || r == '\n' {
			text.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	p.verbatim(text.String() + "\n")
}

// preview is for what a command is about to widen. Whoever is then prompted
// must have seen it, wherever standard output goes.
func (c *cli) preview() *printer {
	switch {
	case c.passphraseFile == "" && c.terminal.present():
		return &printer{w: c.terminal.tty, progress: c.progress}
	case c.json:
		return &printer{w: io.Discard}
	}
	return c.out
}

// done ends a command with its JSON, or with one sentence.
func (c *cli) done(encoded []byte, format string, args ...any) error {
	if c.json {
		c.out.json(encoded)
	} else {
		c.out.line(format, args...)
	}
	return nil
}

// show ends a command with its JSON, or with a table.
func (c *cli) show(encoded []byte, rows [][]string) error {
	if c.json {
		c.out.json(encoded)
	} else {
		c.out.table(rows)
	}
	return nil
}

// marshal encodes adminctl's own plain values, which cannot fail.
func marshal[T any](value T) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return bytes.TrimSpace(out.Bytes())
}

func array[M proto.Message](messages []M) []byte {
	items := make([]json.RawMessage, len(messages))
	for i, message := range messages {
		items[i] = tool.JSON(message)
	}
	return marshal(items)
}

// withMember adds a member to an encoded object, in place.
func withMember(object []byte, name string, value []byte) []byte {
	object = object[:len(object)-len("}")]
	if len(object) > len("{") {
		object = append(object, ',')
	}
	return fmt.Appendf(object, "%q:%s}", name, value)
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// oneOf words a choice of two or more.
func oneOf(words []string) string {
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
