package patch

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"paddock/internal/executor/charset"
	"paddock/internal/executor/edit"
	"paddock/internal/fault"
)

// Apply applies a section's hunks to doc: all of them, or none.
func Apply(doc *edit.Document, hunks []Hunk) error {
	if edit.CountLines(doc.Text()) > MaxLines {
		return fault.New(fault.TooLarge, "%s has more than %d lines, which is too many to patch", doc.Path, MaxLines).WithHint("use file_edit")
	}
	t := newText(doc.Text())
	starts, err := place(doc, t, hunks)
	if err != nil {
		return err
	}
	var splices []edit.Splice
	for i := range hunks {
		splices = append(splices, hunks[i].splices(t, starts[i])...)
	}
	slices.SortStableFunc(splices, func(a, b edit.Splice) int { return cmp.Or(a.Start-b.Start, a.End-b.End) })
	for i := 1; i < len(splices); i++ {
		if a, b := splices[i-1], splices[i]; b.Start < a.End || a.Start == b.End {
			return fault.New(fault.Conflict, "two hunks of %s change the same place, at line %d", doc.Path, bytes.Count(t.bytes[:b.Start], []byte("\n"))+1).
				WithHint("merge them into one hunk")
		}
	}
	return doc.Splice(splices)
}

// splices returns one splice for each run of changed lines, given that the hunk starts at line start.
func (h *Hunk) splices(t text, start int) []edit.Splice {
	var splices []edit.Splice
	spelled := h.spellsEndings(t, start)
	for at, rest := start, h.lines; len(rest) > 0; {
		if rest[0].sign == ' ' {
			at, rest = at+1, rest[1:]
			continue
		}
		var removed, added []line
		for ; len(rest) > 0 && rest[0].sign != ' '; rest = rest[1:] {
			if rest[0].sign == '-' {
				removed = append(removed, rest[0])
			} else {
				added = append(added, rest[0])
			}
		}
		splices = append(splices, t.splice(at, removed, added, spelled))
		at += len(removed)
	}
	return splices
}

// spellsEndings reports whether the hunk knows of CRs, and has those of its old
// lines right. Git's diffs do, and that is how one changes a line's ending.
func (h *Hunk) spellsEndings(t text, start int) bool {
	if !slices.ContainsFunc(h.lines, func(l line) bool { return l.crlf }) {
		return false
	}
	for i, l := range h.side('-') {
		if l.crlf != (t.ending(start+i) == "\r\n") {
			return false
		}
	}
	return true
}

// splice puts added in place of removed, which is at line at.
func (t text) splice(at int, removed, added []line, spelled bool) edit.Splice {
	end := at + len(removed)
	s := edit.Splice{Start: int(t.starts[at]), End: int(t.starts[end])}
	if at == 0 && t.marked() && len(removed) > 0 && strings.HasPrefix(removed[0].text, charset.BOM) {
		s.Start = 0 // A hunk that shows the mark says whether it stays.
	}
	last := end == t.count()
	if last && t.unended() && len(removed) == 0 {
		s.Text = append(s.Text, t.usualEnding(at)...)
	}
	for i, l := range added {
		if i == 0 && at == 0 && s.Start > 0 {
			l.text = strings.TrimPrefix(l.text, charset.BOM)
		}
		s.Text = append(s.Text, l.text...)
		switch {
		case last && i == len(added)-1 && t.staysUnended(removed, l):
		case !spelled:
			s.Text = append(s.Text, t.usualEnding(max(min(at+i, end-1), 0))...)
		case l.crlf:
			s.Text = append(s.Text, "\r\n"...)
		default:
			s.Text = append(s.Text, '\n')
		}
	}
	return s
}

// staysUnended reports whether the file's new last line goes without a line break.
// Where the patch says nothing of that, or is wrong about the old line, the file ends as it did.
func (t text) staysUnended(removed []line, added line) bool {
	claimed := len(removed) > 0 && removed[len(removed)-1].unended
	if claimed == t.unended() {
		return added.unended
	}
	return t.unended()
}
