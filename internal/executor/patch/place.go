package patch

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"paddock/internal/executor/charset"
	"paddock/internal/executor/edit"
	"paddock/internal/fault"
)

const (
	// maxSteps bounds the line comparisons for one file, which only very repetitive text makes more than linear.
	maxSteps = 20_000_000
	// maxMiss is how many lines a hunk's number may be off by and still choose between places.
	maxMiss = 50
)

// placer finds where each hunk of one section goes.
type placer struct {
	doc   *edit.Document
	text  text
	hunks []Hunk
	// olds holds each hunk's old lines, and places the lines where they may still start.
	olds   [][]line
	places [][]int32
	steps  int
}

// place returns the line at which each hunk starts.
func place(doc *edit.Document, t text, hunks []Hunk) ([]int, error) {
	p := placer{doc: doc, text: t, hunks: hunks}
	starts, exact := make([]int, len(hunks)), true
	for i := range hunks {
		p.olds = append(p.olds, hunks[i].side('-'))
		held, _ := t.holds(p.olds[i], hunks[i].start)
		starts[i], exact = hunks[i].start, exact && held && !hunks[i].atEnd
	}
	if exact {
		return starts, nil
	}
	if err := p.search(); err != nil {
		return nil, err
	}
	// The surest evidence goes first, and each hunk that it settles bounds its neighbours.
	drift := p.drift()
	for _, narrow := range []func(i int){
		p.byEnd,
		func(i int) { p.byNumber(i, drift) },
		p.byAnchors,
		func(i int) { p.byNearness(i, drift) },
	} {
		for i := range hunks {
			if len(p.places[i]) > 1 && p.steps <= maxSteps {
				narrow(i)
			}
		}
		p.byOrder()
	}
	for i, places := range p.places {
		if len(places) > 1 {
			return nil, p.ambiguous(i)
		}
		starts[i] = int(places[0])
	}
	return starts, nil
}

// search finds every place of each hunk, by trying those of its rarest line.
func (p *placer) search() error {
	index := map[string]*[]int32{}
	for _, old := range p.olds {
		for _, l := range old {
			index[strings.TrimPrefix(l.text, charset.BOM)] = new([]int32)
		}
	}
	for i := range p.text.count() {
		if found := index[string(bytes.TrimPrefix(p.text.line(i), []byte(charset.BOM)))]; found != nil {
			*found = append(*found, int32(i))
		}
	}
	p.places = make([][]int32, len(p.hunks))
	for i, old := range p.olds {
		if len(old) == 0 {
			if err := p.placeInsertion(i); err != nil {
				return err
			}
			continue
		}
		var rarest []int32
		offset := 0
		for j, l := range old {
			if found := *index[strings.TrimPrefix(l.text, charset.BOM)]; j == 0 || len(found) < len(rarest) {
				rarest, offset = found, j
			}
		}
		for _, at := range rarest {
			held, compared := p.text.holds(old, int(at)-offset)
			if held {
				p.places[i] = append(p.places[i], at-int32(offset))
			}
			if p.steps += compared; p.steps > maxSteps {
				return fault.New(fault.TooLarge, "%s is too repetitive to search for these hunks", p.doc.Path).
					WithHint("give each hunk its true line number")
			}
		}
		if len(p.places[i]) == 0 {
			return p.missing(i)
		}
	}
	return nil
}

// placeInsertion places a hunk that has no old line, so that only its header can say where it goes.
func (p *placer) placeInsertion(i int) error {
	hunk := &p.hunks[i]
	switch {
	case hunk.atEnd || p.text.count() == 0:
		p.places[i] = []int32{int32(p.text.count())}
	case hunk.start != unnumbered && hunk.start <= p.text.count():
		p.places[i] = []int32{int32(hunk.start)}
	case hunk.start == unnumbered:
		for _, at := range p.anchored(hunk.anchors) {
			p.places[i] = append(p.places[i], at+1)
		}
	}
	if len(p.places[i]) == 0 {
		return fault.New(fault.Conflict, "%s has no context, and nothing else says where it goes", p.name(i)).
			WithHint("add the unchanged lines around it, each after a space; to add at the end, file_write has mode append")
	}
	return nil
}

// keep narrows a hunk's places to those that pass, unless none does.
func (p *placer) keep(i int, passes func(start int) bool) {
	var kept []int32
	for _, start := range p.places[i] {
		if passes(int(start)) {
			kept = append(kept, start)
		}
	}
	if len(kept) > 0 {
		p.places[i] = kept
	}
}

func (p *placer) byEnd(i int) {
	unended := func(l line) bool { return l.unended }
	if p.hunks[i].atEnd || slices.ContainsFunc(p.hunks[i].lines, unended) {
		p.keep(i, func(start int) bool { return start+len(p.olds[i]) == p.text.count() })
	}
}

// drift is how far from their numbers the hunks with one place are, if they all agree: the file has shifted by that much.
func (p *placer) drift() int {
	var drifts []int
	for i, hunk := range p.hunks {
		if hunk.start != unnumbered && len(p.places[i]) == 1 && len(p.olds[i]) > 0 {
			drifts = append(drifts, int(p.places[i][0])-hunk.start)
		}
	}
	if drifts = slices.Compact(drifts); len(drifts) != 1 {
		return 0
	}
	return drifts[0]
}

func (p *placer) byNumber(i, drift int) {
	if stated := p.hunks[i].start; stated != unnumbered {
		p.keep(i, func(start int) bool { return start == stated || start == stated+drift })
	}
}

// byNearness chooses the place that is close to the hunk's number, if every other is over twice as far.
func (p *placer) byNearness(i, drift int) {
	stated := p.hunks[i].start
	if stated == unnumbered {
		return
	}
	miss := func(start int) int {
		return min(max(start-stated, stated-start), max(start-stated-drift, stated+drift-start))
	}
	least := miss(int(slices.MinFunc(p.places[i], func(a, b int32) int { return miss(int(a)) - miss(int(b)) })))
	if least <= maxMiss {
		p.keep(i, func(start int) bool { return miss(start) <= 2*least })
	}
}

// byAnchors keeps the first place after each line that the hunk's anchors name.
func (p *placer) byAnchors(i int) {
	firsts := map[int]bool{}
	for _, at := range p.anchored(p.hunks[i].anchors) {
		// The anchor may be among the context before the first change.
		leading := slices.IndexFunc(p.hunks[i].lines, func(l line) bool { return l.sign != ' ' })
		if j, _ := slices.BinarySearch(p.places[i], at-int32(max(leading, 0))); j < len(p.places[i]) {
			firsts[int(p.places[i][j])] = true
		}
	}
	p.keep(i, func(start int) bool { return firsts[start] })
}

// anchored returns the lines that a chain of anchors can end at: each is the first of its kind after one of the kind before.
func (p *placer) anchored(anchors []string) []int32 {
	var reached []int32
	for depth, anchor := range anchors {
		if p.steps += p.text.count(); p.steps > maxSteps {
			return nil
		}
		lines := p.linesLike([]byte(anchor))
		if depth == 0 {
			reached = lines
			continue
		}
		var next []int32
		for _, outer := range reached {
			if j, _ := slices.BinarySearch(lines, outer+1); j < len(lines) {
				next = append(next, lines[j])
			}
		}
		reached = slices.Compact(next)
	}
	return reached
}

// linesLike returns the lines that are anchor or, if none is, that start with it: git cuts a long one short, and so do models.
func (p *placer) linesLike(anchor []byte) []int32 {
	var whole, partial []int32
	for i := range p.text.count() {
		if l := bytes.TrimSpace(p.text.line(i)); bytes.Equal(l, anchor) {
			whole = append(whole, int32(i))
		} else if bytes.HasPrefix(l, anchor) {
			partial = append(partial, int32(i))
		}
	}
	if len(whole) > 0 {
		return whole
	}
	return partial
}

// byOrder drops the places that would put a hunk before the one above it, if the hunks can be in order at all.
func (p *placer) byOrder() {
	// gaps[i] is how far after hunk i the next one starts, at least. It may share the context at the end.
	gaps, ordered := make([]int32, len(p.hunks)), slices.Clone(p.places)
	var earliest int32
	for i, hunk := range p.hunks {
		j, _ := slices.BinarySearch(ordered[i], earliest)
		if ordered[i] = ordered[i][j:]; len(ordered[i]) == 0 {
			return
		}
		reach := len(p.olds[i])
		for k := len(hunk.lines) - 1; k >= 0 && hunk.lines[k].sign == ' '; k-- {
			reach--
		}
		gaps[i] = int32(max(reach, 1))
		earliest = ordered[i][0] + gaps[i]
	}
	for i := len(ordered) - 2; i >= 0; i-- {
		j, _ := slices.BinarySearch(ordered[i], ordered[i+1][len(ordered[i+1])-1]-gaps[i]+1)
		ordered[i] = ordered[i][:j]
	}
	p.places = ordered
}

func (p *placer) name(i int) string {
	return fmt.Sprintf("hunk %d of %s (line %d of the patch)", i+1, p.doc.Path, p.hunks[i].source)
}

func (p *placer) ambiguous(i int) error {
	lines := make([]int, len(p.places[i]))
	for j, start := range p.places[i] {
		lines[j] = int(start) + 1
	}
	return fault.New(fault.Conflict, "%s fits at lines %s", p.name(i), edit.ListLines(lines)).
		WithHint("add context lines that tell the places apart, or give the right one in the header, as in `@@ -%d +%[1]d @@`", lines[1])
}

func (p *placer) missing(i int) error {
	miss := p.doc.DiagnoseLines(join(p.olds[i]), join(p.hunks[i].side('+')))
	return fault.New(fault.Conflict, "%s does not fit: %s", p.name(i), miss.Cause).
		WithHint("%s", miss.Hint("the hunk's context and removed lines"))
}

func join(lines []line) []byte {
	var joined []byte
	for _, l := range lines {
		joined = append(append(joined, l.text...), '\n')
	}
	return bytes.TrimPrefix(joined, []byte(charset.BOM))
}
