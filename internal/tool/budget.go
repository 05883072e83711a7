package tool

import (
	"time"
	"unicode/utf8"
)

// The budgets of a call. Clients give up near 60 seconds, and cut or drop long results.
const (
	MaxRequestBytes   = 32 << 20
	DefaultReplyBytes = 16_000
	MaxReplyBytes     = 40_000
	DefaultWait       = 25 * time.Second
	MaxWait           = 45 * time.Second

	// MaxListBytes bounds the text of one list, such as a command's arguments, so that the audit log can keep it whole.
	MaxListBytes = 256 << 10

	minReplyBytes = 600
	// firstLineBytes is room for a first line's fixed fields: ids, hashes and counts.
	firstLineBytes = 350
	minBodyBytes   = 100
)

// BodyBudget is how many bytes a reply's body may take, given the request's
// max_bytes and the length of any free text (a path, a note, a long cursor) in
// the reply's first line.
func BodyBudget(maxBytes uint32, freeText int) int {
	total := DefaultReplyBytes
	if maxBytes != 0 {
		total = min(max(int(maxBytes), minReplyBytes), MaxReplyBytes)
	}
	return max(total-firstLineBytes-freeText, minBodyBytes)
}

// Wait is how long a call may wait, given its wait_ms.
func Wait(waitMS *uint32) time.Duration {
	if waitMS == nil {
		return DefaultWait
	}
	return min(time.Duration(*waitMS)*time.Millisecond, MaxWait)
}

// Prefix is the longest start of text that fits limit bytes and splits no character.
func Prefix[T string | []byte](text T, limit int) T {
	if len(text) <= limit {
		return text
	}
	for end := limit; end >= 0 && end > limit-utf8.UTFMax; end-- {
		if utf8.RuneStart(text[end]) {
			return text[:end]
		}
	}
	return text[:limit]
}

// Clip shortens text for quoting in a message, and marks the cut.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return Prefix(text, limit) + "…"
}
