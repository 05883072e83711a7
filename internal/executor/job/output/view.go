package output

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"paddock/internal/executor/job/plain"
	"paddock/internal/executor/secret"
)

// maxView is the most output that one reply looks at, however little text is left of it.
const maxView = 1 << 20

// view is a stretch of output as a reader sees it: folded, and with its secrets masked. Each
// is made with the output around it, so that a cut through an escape or a secret changes nothing.
type view struct {
	text []byte
	// from has the offset of each byte's character, counted from base.
	from []int32
	base int64
	// end is the offset after the last byte that it accounts for.
	end int64
}

// look makes the view of a part of a run.
func (l *Log) look(run, part span, style plain.Style) (view, error) {
	around := span{max(part.from-secret.MaxBytes, run.from), min(part.to+secret.MaxBytes/4, run.to)}
	raw := make([]byte, around.len())
	if err := l.fill(raw, around.from); err != nil {
		return view{}, err
	}
	if cut := continuation(raw); around.from > 0 {
		raw, around.from = raw[cut:], around.from+int64(cut)
	}
	folded := plain.Fold(raw, style, l.closed && around.to == l.size)
	v := view{text: folded.Bytes, from: folded.From, base: around.from, end: min(around.from+int64(folded.Read), part.to)}
	spans := secret.Find(v.text)
	if bytes.IndexByte(raw, '\x1b') >= 0 {
		bare := plain.Bare(raw)
		for _, s := range secret.Find(bare.Bytes) {
			if from, to := v.index(v.base+int64(bare.From[s.From])), v.index(v.base+int64(bare.From[s.To-1])+1); from < to {
				spans = append(spans, secret.Span{From: from, To: to})
			}
		}
		spans = secret.Merge(spans)
	}
	if !l.closed && around.to == l.size {
		// The start of a token waits for its end, unless enough has come to mask it.
		pending := secret.Pending(v.text)
		if last := len(spans) - 1; last >= 0 && spans[last].To > pending {
			pending = spans[last].To
		}
		if pending < len(v.text) {
			v.end = min(v.end, v.offset(pending))
		}
	}
	v.mask(spans)
	v.end = max(v.end, part.from)
	return v.slice(v.index(part.from), v.index(v.end)), nil
}

// mask puts each mark at its secret's last character, so that a view which starts inside the secret has the mark too.
func (v *view) mask(spans []secret.Span) {
	if len(spans) == 0 {
		return
	}
	var masked view
	done := 0
	for _, s := range spans {
		masked.text = append(append(masked.text, v.text[done:s.From]...), secret.Masked...)
		masked.from = append(append(masked.from, v.from[done:s.From]...), slices.Repeat(v.from[s.To-1:s.To], len(secret.Masked))...)
		done = s.To
	}
	v.text, v.from = append(masked.text, v.text[done:]...), append(masked.from, v.from[done:]...)
}

// index is that of the first byte from an offset on.
func (v view) index(offset int64) int {
	at, _ := slices.BinarySearch(v.from, int32(offset-v.base))
	return at
}

func (v view) offset(index int) int64 {
	if index == len(v.text) {
		return v.end
	}
	return v.base + int64(v.from[index])
}

func (v view) slice(from, to int) view {
	return view{v.text[from:to], v.from[from:to], v.base, min(v.offset(to), v.end)}
}

// first is the longest start of the view that has at most n bytes, and last the longest end. Neither splits a character or a mark.
func (v view) first(n int) view {
	if n >= len(v.text) {
		return v
	}
	return v.slice(0, v.index(v.offset(max(n, 0))))
}

func (v view) last(n int) view {
	if n >= len(v.text) {
		return v
	}
	return v.slice(v.index(v.offset(len(v.text)-max(n, 0)-1)+1), len(v.text))
}

// head is the start of a part of a run, with up to n bytes of text, and tail its end.
func (l *Log) head(run, part span, n int, style plain.Style) (view, error) {
	for size := int64(max(n, 1024)); ; size *= 4 {
		v, err := l.look(run, span{part.from, min(part.from+size, part.to)}, style)
		if err != nil || len(v.text) >= n || size >= min(part.len(), maxView) {
			return v.first(n), err
		}
	}
}

func (l *Log) tail(run, part span, n int, style plain.Style) (v view, from int64, err error) {
	for size := int64(max(n, 1024)); ; size *= 4 {
		from = max(part.to-size, part.from)
		if v, err = l.look(run, span{from, part.to}, style); len(v.text) > n {
			v = v.last(n)
			return v, v.offset(0), err
		} else if err != nil || len(v.text) == n || size >= min(part.len(), maxView) {
			return v, from, err
		}
	}
}

// continuation counts the leading bytes that may belong to an earlier character.
func continuation(raw []byte) (n int) {
	for n < min(len(raw), utf8.UTFMax-1) && !utf8.RuneStart(raw[n]) {
		n++
	}
	return n
}
