package edit

import "bytes"

var (
	lf   = []byte("\n")
	crlf = []byte("\r\n")
)

// plain returns text with LF for each CRLF. It copies only if there is one.
func plain(text []byte) []byte {
	if !bytes.Contains(text, crlf) {
		return text
	}
	return bytes.ReplaceAll(text, crlf, lf)
}

// unplain turns ascending offsets of plain(text) into offsets of text. That of an LF becomes that of its CR.
type unplain struct {
	text            []byte
	inPlain, inText int
}

func (u *unplain) offset(inPlain int) int {
	for u.inPlain < inPlain {
		step := inPlain - u.inPlain
		at := bytes.Index(u.text[u.inText:min(u.inText+step+1, len(u.text))], crlf)
		if at < 0 {
			u.inPlain, u.inText = inPlain, u.inText+step
			break
		}
		u.inPlain, u.inText = u.inPlain+at+len(lf), u.inText+at+len(crlf)
	}
	return u.inText
}

// endings tells how lines end at ascending places of a text, reading each line once.
type endings struct {
	text []byte
	// lineEnd is the offset after the line that was last asked about.
	lineEnd int
	ending  []byte
}

// at is the ending of the line that holds offset or, if that has none, of the one before.
func (e *endings) at(offset int) []byte {
	if e.ending != nil && (offset < e.lineEnd || e.lineEnd == len(e.text)) {
		return e.ending
	}
	e.lineEnd, e.ending = lineEnd(e.text, offset), lf
	if bytes.HasSuffix(e.text[:lineStart(e.text, e.lineEnd)], crlf) {
		e.ending = crlf
	}
	return e.ending
}

// fit gives the lines of added the endings of those in text[start:end], in order, and the ending there to any more.
func (e *endings) fit(added []byte, start, end int) []byte {
	fitted := make([]byte, 0, len(added))
	for line := range bytes.Lines(added) {
		body, ended := bytes.CutSuffix(line, lf)
		fitted = append(fitted, body...)
		if ended {
			fitted = append(fitted, e.at(start)...)
			start = min(e.lineEnd, end)
		}
	}
	return fitted
}

// lineStart is the offset after the last LF before offset.
func lineStart(text []byte, offset int) int { return bytes.LastIndexByte(text[:offset], '\n') + 1 }

// lineEnd is the offset after the first LF from offset on, or the end of text.
func lineEnd(text []byte, offset int) int {
	if at := bytes.IndexByte(text[offset:], '\n'); at >= 0 {
		return offset + at + 1
	}
	return len(text)
}

// lineNumber is that of the line which holds offset, counted from 1.
func lineNumber(text []byte, offset int) int { return bytes.Count(text[:offset], lf) + 1 }
