package edit

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff/lcs"

	"paddock/internal/tool"
)

const (
	contextLines = 3
	// maxCompared is the most lines of a changed range that are searched for ones that stayed.
	maxCompared = 20_000
	// excerptBytes is how much of a long line a diff that does not fit shows.
	excerptBytes = 300
)

// Diff returns the hunks of a unified diff of the changes, as valid UTF-8 within budget.
// If they do not fit, long lines become excerpts, the end is cut off, and whole is false.
func (d *Document) Diff(budget int) (hunks []byte, whole bool) {
	blocks, all := d.changedLines(budget / 2) // No line of a diff is under two bytes.
	w := diffWriter{doc: d, budget: budget}
	if w.hunks(blocks); all && !w.full {
		return w.out, true
	}
	w = diffWriter{doc: d, budget: budget, excerpts: true, out: w.out[:0]}
	w.hunks(blocks)
	return w.out, false
}

// changedLines widens the changes to whole lines that differ. It stops once there are more than limit.
func (d *Document) changedLines(limit int) (blocks []change, all bool) {
	found := 0
	for rest := d.changes; len(rest) > 0; {
		if found > limit {
			return blocks, false
		}
		start := lineStart(d.before, rest[0].oldStart)
		window := change{oldStart: start, oldEnd: start, newStart: rest[0].newStart - (rest[0].oldStart - start)}
		for first := true; len(rest) > 0 && (first || rest[0].oldStart < window.oldEnd || window.oldEnd == len(d.before)); first = false {
			if rest[0].oldEnd >= window.oldEnd {
				window.oldEnd = lineEnd(d.before, rest[0].oldEnd)
			}
			window.newEnd = rest[0].newEnd + window.oldEnd - rest[0].oldEnd
			rest = rest[1:]
		}
		for _, block := range d.narrow(window) {
			found++
			if last := len(blocks) - 1; last >= 0 && blocks[last].oldEnd == block.oldStart {
				blocks[last].oldEnd, blocks[last].newEnd = block.oldEnd, block.newEnd
			} else {
				blocks = append(blocks, block)
			}
		}
	}
	return blocks, true
}

// narrow returns the runs of lines that differ inside a window of whole lines.
func (d *Document) narrow(w change) []change {
	for w.oldStart < w.oldEnd && w.newStart < w.newEnd {
		line := d.before[w.oldStart:lineEnd(d.before, w.oldStart)]
		if !bytes.Equal(line, d.text[w.newStart:lineEnd(d.text, w.newStart)]) {
			break
		}
		w.oldStart, w.newStart = w.oldStart+len(line), w.newStart+len(line)
	}
	for w.oldStart < w.oldEnd && w.newStart < w.newEnd {
		line := d.before[lineStart(d.before, w.oldEnd-1):w.oldEnd]
		if !bytes.Equal(line, d.text[lineStart(d.text, w.newEnd-1):w.newEnd]) {
			break
		}
		w.oldEnd, w.newEnd = w.oldEnd-len(line), w.newEnd-len(line)
	}
	removed, added := d.before[w.oldStart:w.oldEnd], d.text[w.newStart:w.newEnd]
	if len(removed)+len(added) == 0 {
		return nil
	}
	if most := max(CountLines(removed), CountLines(added)); most == 1 || most > maxCompared || len(removed) == 0 || len(added) == 0 {
		return []change{w}
	}
	oldLines, oldAt := split(removed, w.oldStart)
	newLines, newAt := split(added, w.newStart)
	var blocks []change
	for _, run := range lcs.DiffLines(oldLines, newLines) {
		blocks = append(blocks, change{oldAt[run.Start], oldAt[run.End], newAt[run.ReplStart], newAt[run.ReplEnd]})
	}
	return blocks
}

// split returns the lines of text, and the offsets from start of each and of the end.
func split(text []byte, start int) (lines []string, offsets []int) {
	lines = slices.Collect(strings.Lines(string(text)))
	offsets = append(offsets, start)
	for _, line := range lines {
		start += len(line)
		offsets = append(offsets, start)
	}
	return lines, offsets
}

// CountLines counts a last line that has no ending too.
func CountLines(text []byte) int {
	count := bytes.Count(text, lf)
	if len(text) > 0 && text[len(text)-1] != '\n' {
		count++
	}
	return count
}

type diffWriter struct {
	doc      *Document
	budget   int
	excerpts bool
	out      []byte
	full     bool
}

func (w *diffWriter) hunks(blocks []change) {
	before, text := w.doc.before, w.doc.text
	counted, oldLine, grown := 0, 0, 0
	for len(blocks) > 0 && !w.full {
		n := 1
		for n < len(blocks) && blocks[n].oldStart <= skipLines(before, blocks[n-1].oldEnd, 2*contextLines) {
			n++
		}
		first, last := blocks[0], blocks[n-1]
		start, end := first.oldStart, skipLines(before, last.oldEnd, contextLines)
		for i := 0; i < contextLines && start > 0; i++ {
			start = lineStart(before, start-1)
		}
		oldLine += bytes.Count(before[counted:start], lf)
		oldCount := CountLines(before[start:end])
		newCount := CountLines(text[first.newStart-(first.oldStart-start) : min(last.newEnd+(end-last.oldEnd), len(text))])
		w.write(fmt.Appendf(nil, "@@ -%s +%s @@\n", lineRange(oldLine, oldCount), lineRange(oldLine+grown, newCount)))
		counted, grown = start, grown+newCount-oldCount
		for _, block := range blocks[:n] {
			w.lines(' ', before, start, block.oldStart)
			w.lines('-', before, block.oldStart, block.oldEnd)
			w.lines('+', text, block.newStart, block.newEnd)
			start = block.oldEnd
		}
		w.lines(' ', before, start, end)
		blocks = blocks[n:]
	}
}

func skipLines(text []byte, offset, count int) int {
	for range count {
		offset = lineEnd(text, offset)
	}
	return offset
}

// lineRange writes count lines that follow the first skipped, as a hunk's header does.
func lineRange(skipped, count int) string {
	switch count {
	case 0:
		return fmt.Sprintf("%d,0", skipped)
	case 1:
		return fmt.Sprint(skipped + 1)
	}
	return fmt.Sprintf("%d,%d", skipped+1, count)
}

func (w *diffWriter) lines(sign byte, text []byte, start, end int) {
	for start < end && !w.full {
		next := lineEnd(text, start)
		line, ended := bytes.CutSuffix(text[start:next], lf)
		if w.excerpts && len(line) > excerptBytes {
			line = excerpt(line, w.firstChange(sign, start, next)-start)
		}
		if len(line) > w.budget {
			w.full = true
			return
		}
		if !utf8.Valid(line) {
			line = bytes.ToValidUTF8(line, []byte("\uFFFD"))
		}
		if ended {
			w.write([]byte{sign}, line, lf)
		} else {
			w.write([]byte{sign}, line, []byte("\n\\ No newline at end of file\n"))
		}
		start = next
	}
}

// firstChange is where the line from start to end first changed, or start.
func (w *diffWriter) firstChange(sign byte, start, end int) int {
	changes := w.doc.changes
	offset := func(i int) int {
		if sign == '+' {
			return changes[i].newStart
		}
		return changes[i].oldStart
	}
	if i := sort.Search(len(changes), func(i int) bool { return offset(i) >= start }); i < len(changes) && offset(i) <= end {
		return offset(i)
	}
	return start
}

// excerpt is the part of a long line around offset, with each cut marked.
func excerpt(line []byte, offset int) []byte {
	skipped := len(tool.Prefix(line, max(offset-excerptBytes/3, 0)))
	part := tool.Prefix(line[skipped:], excerptBytes)
	var marked []byte
	if skipped > 0 {
		marked = append(marked, "…"...)
	}
	if marked = append(marked, part...); skipped+len(part) < len(line) {
		marked = append(marked, "…"...)
	}
	return marked
}

// write adds all of parts, or nothing from then on.
func (w *diffWriter) write(parts ...[]byte) {
	size := len(w.out)
	for _, part := range parts {
		size += len(part)
	}
	if w.full = w.full || size > w.budget; w.full {
		return
	}
	for _, part := range parts {
		w.out = append(w.out, part...)
	}
}
