package edit

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf8"

	"paddock/internal/fault"
)

// maxListed is how many places an error names.
const maxListed = 8

// Replace puts replacement where old is: at its only place or, with all, at each.
//
// A line ending in old matches either kind, and one in replacement becomes the
// file's own. But an edit that is about line endings gets exactly those that it spells.
func (d *Document) Replace(old, replacement string, all bool) error {
	if old == "" {
		return fault.New(fault.InvalidArgument, "old is empty").WithHint("to add text at the end, use file_write with mode append")
	}
	want, added := plain([]byte(old)), plain([]byte(replacement))
	// An old that ends between a CR and its LF can only be found as it is.
	halfEnding := strings.HasSuffix(old, "\r")
	spelled := halfEnding || old != replacement && bytes.Equal(want, added) || len(added) < len(replacement) && len(want) == len(old)
	view := d.text
	if halfEnding {
		want = []byte(old)
	} else if bytes.Contains(want, lf) {
		view = plain(d.text)
	}
	places, err := d.find(view, want, all)
	if err != nil {
		return err
	}
	if len(places) == 0 {
		miss := d.diagnose(want, added, false)
		return fault.New(fault.Conflict, "old is not in %s: %s", d.Path, miss.Cause).WithHint("%s", miss.Hint("old"))
	}

	// What the two share at either end stays in the file, with the endings that it has.
	head, tail := 0, 0
	if spelled {
		added = []byte(replacement)
	} else {
		head, tail = shared(want, added)
		added = added[head : len(added)-tail]
	}
	if len(d.text)+len(places)*(len(added)+head+tail-len(want)) > max(MaxBytes, len(d.text)) {
		return d.tooLarge()
	}
	refit := !spelled && bytes.Contains(added, lf) && bytes.Contains(d.text, crlf)
	offsets, ends := unplain{text: d.text}, endings{text: d.text}
	splices := make([]Splice, len(places))
	for i, at := range places {
		s := Splice{Start: at + head, End: at + len(want) - tail, Text: added}
		if len(view) != len(d.text) {
			s.Start = offsets.offset(s.Start)
			s.End = offsets.offset(s.End)
		}
		if refit {
			s.Text = ends.fit(added, s.Start, s.End)
		}
		splices[i] = s
	}
	return d.Splice(splices)
}

// find returns where want is in view. Without all, a second place is an error even if it overlaps the first.
func (d *Document) find(view, want []byte, all bool) ([]int, error) {
	step, limit := 1, maxListed
	if all {
		step, limit = len(want), MaxSplices
	}
	places := occurrences(view, want, step, limit+1)
	switch {
	case all && len(places) > limit:
		return nil, d.tooManyPlaces()
	case !all && len(places) > 1:
		for i, at := range places {
			places[i] = lineNumber(view, at)
		}
		return nil, fault.New(fault.Conflict, "old occurs more than once in %s, at lines %s", d.Path, ListLines(places)).
			WithHint("add neighbouring text to old so that it occurs once, or set replace_all")
	}
	return places, nil
}

// occurrences returns up to limit places of want, each at least step after the last.
func occurrences(text, want []byte, step, limit int) []int {
	var places []int
	for from := 0; len(places) < limit; {
		at := bytes.Index(text[from:], want)
		if at < 0 {
			break
		}
		places = append(places, from+at)
		from += at + step
	}
	return places
}

// ListLines writes the first few of two or more line numbers, as "3, 9 and 12".
func ListLines(lines []int) string {
	var words []string
	for _, line := range lines[:min(len(lines), maxListed)] {
		words = append(words, strconv.Itoa(line))
	}
	if len(lines) > maxListed {
		words = append(words, "more")
	}
	return strings.Join(words[:len(words)-1], ", ") + " and " + words[len(words)-1]
}

// shared is how many bytes of whole characters a and b have in common at their start, and then at their end.
func shared(a, b []byte) (head, tail int) {
	most := min(len(a), len(b))
	for head < most && a[head] == b[head] {
		head++
	}
	for head > 0 && head < len(a) && !utf8.RuneStart(a[head]) {
		head--
	}
	for tail < most-head && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	for tail > 0 && !utf8.RuneStart(a[len(a)-tail]) {
		tail--
	}
	return head, tail
}
