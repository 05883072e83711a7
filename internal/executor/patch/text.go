package patch

import (
	"bytes"
	"strings"

	"paddock/internal/executor/charset"
	"paddock/internal/executor/edit"
)

// text is a file by its lines.
type text struct {
	bytes []byte
	// starts has the offset of each line, and then that of the end. The first is after any byte order mark.
	starts []int32
}

func newText(content []byte) text {
	body := bytes.TrimPrefix(content, []byte(charset.BOM))
	t := text{bytes: content, starts: make([]int32, 1, edit.CountLines(body)+1)}
	t.starts[0] = int32(len(content) - len(body))
	for l := range bytes.Lines(body) {
		t.starts = append(t.starts, t.starts[len(t.starts)-1]+int32(len(l)))
	}
	return t
}

func (t text) count() int { return len(t.starts) - 1 }

func (t text) marked() bool { return t.starts[0] > 0 }

// ending is that of line i, which is empty only for the last.
func (t text) ending(i int) string {
	switch l := t.bytes[t.starts[i]:t.starts[i+1]]; {
	case bytes.HasSuffix(l, []byte("\r\n")):
		return "\r\n"
	case bytes.HasSuffix(l, []byte("\n")):
		return "\n"
	}
	return ""
}

// usualEnding is that of line i or, where there is none, of the nearest line before it.
func (t text) usualEnding(i int) string {
	for i = min(i, t.count()-1); i >= 0; i-- {
		if ending := t.ending(i); ending != "" {
			return ending
		}
	}
	return "\n"
}

func (t text) unended() bool { return t.count() > 0 && t.ending(t.count()-1) == "" }

// line is line i without its ending.
func (t text) line(i int) []byte { return t.bytes[t.starts[i] : int(t.starts[i+1])-len(t.ending(i))] }

// holds reports whether old is in the file from line start on, and how many lines it compared to tell.
func (t text) holds(old []line, start int) (held bool, compared int) {
	if start < 0 || start+len(old) > t.count() {
		return false, 1
	}
	for i, l := range old {
		want := l.text
		if start+i == 0 && t.marked() {
			want = strings.TrimPrefix(want, charset.BOM)
		}
		if string(t.line(start+i)) != want {
			return false, i + 1
		}
	}
	return true, len(old)
}
