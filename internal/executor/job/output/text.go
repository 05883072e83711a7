package output

import (
	"bytes"
	"fmt"
	"strings"

	"paddock/internal/executor/job/plain"
	"paddock/internal/executor/secret"
)

// Text is a stretch of output, ready for a reply: valid UTF-8, within its budget,
// cut between characters, and with known secrets masked.
type Text struct {
	Body string
	// Next is the offset after the body.
	Next int64
	// Size is all that the job has printed, and Dropped what the log has lost of that.
	Size, Dropped int64
	// Omitted bytes, from OmittedAt, lie between an excerpt's head and tail.
	Omitted, OmittedAt int64
}

// runAround is the whole unbroken stretch that holds an offset, or else the next one.
func (l *Log) runAround(at int64) span {
	for _, run := range l.runs() {
		if at < run.to {
			return run
		}
	}
	return span{l.size, l.size}
}

// Page returns the output from offset at. A negative offset counts from the end.
// A page never spans dropped bytes: it ends before them, or starts with a line that counts them.
func (l *Log) Page(at int64, budget int, style plain.Style) (Text, error) {
	l.lock()
	defer l.mu.Unlock()
	if at < 0 {
		at = max(l.size+at, 0)
	}
	at = min(at, l.size)
	for run := l.runAround(at); ; run = l.runAround(run.to) {
		var marker string
		if run.from > at {
			marker = dropping(l.size)
		}
		v, err := l.head(run, span{max(at, run.from), run.to}, budget-len(marker), style)
		if marker != "" {
			marker = dropping(v.base - at)
		}
		// Only part of a character or of an escape may lie before the dropped bytes.
		if err != nil || v.end > max(at, run.from) || run.to == l.size {
			return Text{Body: marker + string(v.text), Next: v.end, Size: l.size, Dropped: l.dropped()}, err
		}
	}
}

// Excerpt returns all the output from offset at, or its head and tail around a line that says how to read the rest.
func (l *Log) Excerpt(at int64, budget int, style plain.Style) (Text, error) {
	l.lock()
	defer l.mu.Unlock()
	text, head := Text{Size: l.size, Dropped: l.dropped()}, view{end: at}
	if run := l.runAround(at); run.from <= at {
		var err error
		// One character more shows whether all of it fits.
		if head, err = l.head(run, span{at, run.to}, budget+len(secret.Masked), style); err != nil {
			return Text{}, err
		}
		if run.to == l.size && len(head.text) <= budget && l.size-at <= maxView {
			text.Body, text.Next = string(head.text), head.end
			return text, nil
		}
	}

	// The end of a log usually holds the verdict, so the tail gets more room.
	room := max(budget-len(omission(l.size, l.size))-1, 0)
	head = head.first(room / 3)
	if end := bytes.LastIndexByte(head.text, '\n') + 1; end > len(head.text)/2 {
		head = head.first(end)
	}
	text.Body, text.OmittedAt = string(head.text), head.end
	last := l.runAround(l.size - 1)
	tail, from, err := l.tail(last, span{max(last.from, head.end), l.size}, room-len(head.text), style)
	if err != nil {
		return Text{}, err
	}
	if text.Next = tail.end; from > head.end {
		if start := bytes.IndexByte(tail.text, '\n') + 1; start > 0 && start < len(tail.text)/2 {
			tail = tail.last(len(tail.text) - start)
		}
		text.Omitted = tail.offset(0) - head.end
		if text.Body != "" && !strings.HasSuffix(text.Body, "\n") {
			text.Body += "\n"
		}
		text.Body += omission(text.Omitted, text.OmittedAt)
	}
	text.Body += string(tail.text)
	return text, nil
}

func dropping(count int64) string { return fmt.Sprintf("[%d bytes dropped from the log]\n", count) }

func omission(count, at int64) string {
	return fmt.Sprintf("[%d bytes omitted; job_read with cursor \"%d\" goes on from here]\n", count, at)
}

// Last returns up to n of the latest bytes, as they were printed.
func (l *Log) Last(n int64) ([]byte, error) {
	l.lock()
	defer l.mu.Unlock()
	run := l.runAround(l.size - 1)
	raw := make([]byte, min(run.len(), n))
	return raw, l.fill(raw, run.to-int64(len(raw)))
}
