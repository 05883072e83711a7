package output

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"paddock/internal/tool"
)

// Text is a stretch of output, ready for a reply: valid UTF-8, within its budget,
// and cut between characters.
type Text struct {
	Body string
	// Next is the offset after the body.
	Next int64
	// Size is all that the job has printed, and Dropped what the log has lost of that.
	Size, Dropped int64
	// Omitted bytes, from OmittedAt, lie between an excerpt's head and tail.
	Omitted, OmittedAt int64
}

// Page returns the output from offset at. A negative offset counts from the end.
// A page never spans dropped bytes: it ends before them, or starts with a line that counts them.
func (l *Log) Page(at int64, budget int) (Text, error) {
	l.lock()
	defer l.mu.Unlock()
	fromEnd := at < 0
	if fromEnd {
		at = max(l.size+at, 0)
	}
	at = min(at, l.size)
	for run := l.runAt(at); ; run = l.runAt(run.to) {
		raw, from, err := l.characters(run, int64(budget), run.from > at || fromEnd && at > 0)
		if err != nil {
			return Text{}, err
		}
		if len(raw) == 0 && run.to < l.size {
			continue // Only part of a character lay before the dropped bytes.
		}
		var marker string
		if run.from > at {
			marker = fmt.Sprintf("[%d bytes dropped from the log]\n", from-at)
		}
		raw = fit(raw, budget-len(marker), tool.Prefix[[]byte])
		return Text{Body: marker + repair(raw), Next: from + int64(len(raw)), Size: l.size, Dropped: l.dropped()}, nil
	}
}

// Excerpt returns all the output, or its head and tail around a line that says how to read the rest.
func (l *Log) Excerpt(budget int) (Text, error) {
	l.lock()
	defer l.mu.Unlock()
	text := Text{Size: l.size, Dropped: l.dropped()}
	var first span
	if run := l.runAt(0); run.from == 0 {
		first = run
	}
	head, _, err := l.characters(first, int64(budget), false)
	if err != nil {
		return Text{}, err
	}
	if text.Dropped == 0 && l.size <= int64(budget) {
		if body := repair(head); len(body) <= budget {
			text.Body, text.Next = body, int64(len(head))
			return text, nil
		}
	}

	// The end of a log usually holds the verdict, so the tail gets more room.
	room := max(budget-len(omission(l.size, l.size))-1, 0)
	head = fit(head, room/3, tool.Prefix[[]byte])
	if end := bytes.LastIndexByte(head, '\n') + 1; end > len(head)/2 {
		head = head[:end]
	}
	text.Body, text.OmittedAt = repair(head), int64(len(head))
	room -= len(text.Body)

	last := span{l.size, l.size}
	if runs := l.runs(); len(runs) > 0 && runs[len(runs)-1].to == l.size {
		last.from = max(runs[len(runs)-1].from, text.OmittedAt, l.size-int64(room))
	}
	tail, from, err := l.characters(last, last.len(), true)
	if err != nil {
		return Text{}, err
	}
	text.Next = from + int64(len(tail))
	tail = fit(tail, room, suffix)
	if start := bytes.IndexByte(tail, '\n') + 1; start < len(tail)/2 {
		tail = tail[start:]
	}
	text.Omitted = text.Next - int64(len(tail)) - text.OmittedAt
	if text.Body != "" && !strings.HasSuffix(text.Body, "\n") {
		text.Body += "\n"
	}
	text.Body += omission(text.Omitted, text.OmittedAt) + repair(tail)
	return text, nil
}

func omission(count, at int64) string {
	return fmt.Sprintf("[%d bytes omitted; job_read with cursor \"%d\" goes on from here]\n", count, at)
}

// characters reads up to limit bytes of a run, less any character that is cut at
// the end, or at the start if that may lie within one. It returns where they start.
func (l *Log) characters(run span, limit int64, mayStartWithin bool) ([]byte, int64, error) {
	raw := make([]byte, min(run.len(), limit))
	if err := l.fill(raw, run.from); err != nil {
		return nil, 0, err
	}
	complete := l.closed && run.from+int64(len(raw)) == l.size
	if mayStartWithin {
		cut := continuation(raw)
		raw, run.from = raw[cut:], run.from+int64(cut)
	}
	for start := len(raw) - 1; !complete && start >= max(len(raw)-utf8.UTFMax, 0); start-- {
		if !utf8.FullRune(raw[start:]) {
			return raw[:start], run.from, nil
		}
	}
	return raw, run.from, nil
}

// continuation counts the leading bytes that may belong to an earlier character.
func continuation(raw []byte) (n int) {
	for n < min(len(raw), utf8.UTFMax-1) && !utf8.RuneStart(raw[n]) {
		n++
	}
	return n
}

func suffix(raw []byte, limit int) []byte {
	if len(raw) <= limit {
		return raw
	}
	raw = raw[len(raw)-limit:]
	return raw[continuation(raw):]
}

// fit cuts raw until it is within budget even when repaired, which can triple a byte.
func fit(raw []byte, budget int, cut func([]byte, int) []byte) []byte {
	raw = cut(raw, budget)
	for size := len(repair(raw)); size > budget; size = len(repair(raw)) {
		raw = cut(raw, len(raw)*budget/size)
	}
	return raw
}

func repair(raw []byte) string { return strings.ToValidUTF8(string(raw), "\uFFFD") }
