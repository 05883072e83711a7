package secret

import (
	"bytes"
	"regexp"
	"sync"
)

const (
	// A line of a key's body has at least bodyLine characters, unless it is the last.
	bodyLine = 24
	// headerLines may lie before the body, such as Proc-Type and a blank one.
	headerLines = 5
)

var (
	keyHeader = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^-----BEGIN[ A-Z0-9_-]{0,100}PRIVATE KEY(?: BLOCK)?-----`)
	})
	// A key in JSON has its line ends spelled out.
	keyLineEnd = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\n|(?:\\+r)?\\+n`) })
	base64Run  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[A-Za-z0-9+/=]+`) })
)

// findKeys returns the bodies of private keys, with or without their last line, and whatever a diff or a
// search has put before each line. open says that the text ends inside one.
func findKeys(text []byte) (spans []Span, open bool) {
	for at := 0; ; {
		begin := bytes.Index(text[at:], []byte("-----BEGIN"))
		if begin < 0 {
			return spans, open
		}
		at += begin
		header := keyHeader().Find(text[at:min(at+200, len(text))])
		if at += max(len(header), 1); header != nil {
			var body Span
			if body, open = findBody(text[:min(at+MaxBytes, len(text))], at); body.To > 0 {
				spans, at = append(spans, body), body.To
			}
		}
	}
}

// startsBody tells a key's first line from a path or a hash that follows a mere mention of a header.
func startsBody(run []byte) bool {
	has := func(from, to rune) bool {
		return bytes.ContainsFunc(run, func(r rune) bool { return from <= r && r <= to })
	}
	return len(run) >= 2*bodyLine && has('A', 'Z') && has('a', 'z')
}

func findBody(text []byte, at int) (body Span, open bool) {
	// short holds the lines that belong to the body only if its footer follows them.
	var short []Span
	for skipped := 0; ; {
		line, next := text[at:], len(text)
		end := keyLineEnd().FindIndex(line)
		if end != nil {
			line, next = line[:end[0]], at+end[1]
		}
		line, _, footer := bytes.Cut(line, []byte("-----END"))
		var last Span
		long := false
		for _, run := range base64Run().FindAllIndex(line, -1) {
			if last = (Span{at + run[0], at + run[1]}); (body.To > 0 && run[1]-run[0] >= bodyLine || startsBody(line[run[0]:run[1]])) && !bytes.Contains(line, []byte("DEK-Info")) {
				if long = true; body.To == 0 {
					body.From = last.From
				}
				body.To, short = last.To, nil
			}
		}
		if !long && body.To > 0 && last.To > 0 && (!footer || len(short) == 0 && bytes.HasSuffix(bytes.TrimSpace(line), []byte("="))) {
			short = append(short, last)
		}
		switch {
		case footer && long:
			return Span{body.From, last.To}, false
		case footer && len(short) > 0:
			return Span{body.From, short[len(short)-1].To}, false
		case footer:
			return body, false
		case end == nil:
			return body, true
		case !long:
			// PGP has a checksum after the last line.
			if skipped++; skipped > headerLines || len(short) > 2 {
				return body, false
			}
		}
		at = next
	}
}
