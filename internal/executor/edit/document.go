// Package edit changes a file's text in memory by splicing, so that every byte
// outside a replaced range stays as it was. It touches no file.
//
// Both the text and the edits are untrusted: time and memory are linear in them.
package edit

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"paddock/internal/executor/charset"
	"paddock/internal/fault"
)

const (
	// MaxBytes is the largest file that is edited, before and after.
	MaxBytes = 64 << 20
	// MaxSplices is the most places that one call changes in one file.
	MaxSplices = 250_000
)

// Document is one file's text, and what has been done to it.
type Document struct {
	// Path names the file in errors.
	Path    string
	charset charset.Charset
	raw     []byte
	// before and text start with the byte order mark, if the file does.
	before, text []byte
	changes      []change
}

// change says that before[oldStart:oldEnd] became text[newStart:newEnd]. A list of them ascends, and none touch.
type change struct{ oldStart, oldEnd, newStart, newEnd int }

// Splice puts Text in place of the text from Start up to End.
type Splice struct {
	Start, End int
	Text       []byte
}

// Open decodes a file's bytes, which it keeps and does not change.
func Open(path string, raw []byte, named charset.Charset) (*Document, error) {
	set := named.ForFile(raw)
	text, err := set.Decode(raw)
	if err != nil {
		return nil, err
	}
	return &Document{Path: path, charset: set, raw: raw, before: text, text: text}, nil
}

// Text is the text as it now stands. The caller must not change it.
func (d *Document) Text() []byte { return d.text }

// Changed reports whether the text differs from the file's.
func (d *Document) Changed() bool { return !bytes.Equal(d.before, d.text) }

// Splice applies splices, which ascend, do not overlap and refer to Text as it is now.
func (d *Document) Splice(splices []Splice) error {
	size, foreign, proven := len(d.text), false, false
	for _, s := range splices {
		size += len(s.Text) - (s.End - s.Start)
		if size > max(MaxBytes, len(d.text)) {
			return d.tooLarge()
		}
		foreign = foreign || !charset.IsASCII(s.Text)
		proven = proven || foreign && !charset.IsASCII(d.text[s.Start:s.End])
	}
	if len(d.changes)+len(splices) > MaxSplices {
		return d.tooManyPlaces()
	}
	// Replacing valid non-ASCII text shows that the file is UTF-8, stray bytes aside.
	if foreign && !proven && d.charset.Assumed && !utf8.Valid(d.text) {
		return charset.Mixed(d.Path)
	}
	text, done := make([]byte, 0, size), 0
	for _, s := range splices {
		text = append(append(text, d.text[done:s.Start]...), s.Text...)
		done = s.End
	}
	d.text, d.changes = append(text, d.text[done:]...), compose(d.changes, splices)
	return nil
}

func (d *Document) tooLarge() error {
	return fault.New(fault.TooLarge, "the change would make %s larger than %d MiB", d.Path, MaxBytes>>20).
		WithHint("make it with a command such as sed, through job_run")
}

func (d *Document) tooManyPlaces() error {
	return fault.New(fault.TooLarge, "the call would change %s in more than %d places", d.Path, MaxSplices).
		WithHint("make the change with a command such as sed, through job_run")
}

// compose folds splices of the current text into the changes that made it.
func compose(changes []change, splices []Splice) []change {
	merged := make([]change, 0, len(changes)+len(splices))
	// Offsets of the current text, plus these, are offsets of the original and of the result.
	toOld, toNew := 0, 0
	for len(changes)+len(splices) > 0 {
		var start int
		if len(splices) == 0 || len(changes) > 0 && changes[0].newStart < splices[0].Start {
			start = changes[0].newStart
		} else {
			start = splices[0].Start
		}
		next, end := change{oldStart: start + toOld, newStart: start + toNew}, start
		for touching := true; touching; {
			switch {
			case len(changes) > 0 && changes[0].newStart <= end:
				end, toOld = max(end, changes[0].newEnd), changes[0].oldEnd-changes[0].newEnd
				changes = changes[1:]
			case len(splices) > 0 && splices[0].Start <= end:
				end = max(end, splices[0].End)
				toNew += len(splices[0].Text) - (splices[0].End - splices[0].Start)
				splices = splices[1:]
			default:
				touching = false
			}
		}
		next.oldEnd, next.newEnd = end+toOld, end+toNew
		merged = append(merged, next)
	}
	return merged
}

// Bytes is what the file should now hold.
func (d *Document) Bytes() ([]byte, error) {
	if d.charset.IsUTF8() {
		return d.text, nil
	}
	// Only new text is encoded, since decoding loses undefined bytes and the choice between duplicate codes.
	raw, walker, done := make([]byte, 0, len(d.raw)), d.charset.Walk(d.raw), 0
	for _, c := range d.changes {
		piece, err := d.charset.Encode(d.text[c.newStart:c.newEnd])
		if err != nil {
			return nil, err
		}
		raw = append(append(raw, d.raw[done:walker.Offset(c.oldStart)]...), piece...)
		done = walker.Offset(c.oldEnd)
	}
	raw = append(raw, d.raw[done:]...)
	if len(raw) > MaxBytes {
		return nil, d.tooLarge()
	}
	if text, err := d.charset.Decode(raw); err != nil || !bytes.Equal(text, d.text) {
		return nil, fault.New(fault.InvalidArgument, "%s cannot be changed at that place, where its bytes in %s depend on their neighbours", d.Path, d.charset.Family).
			WithHint("replace the whole file with file_write")
	}
	if d.charset.Marked && len(raw) > 0 && !bytes.HasPrefix(d.text, []byte(charset.BOM)) {
		// Unlike UTF-8, these charsets are unreadable without their mark.
		mark, err := d.charset.Encode([]byte(charset.BOM))
		return slices.Concat(mark, raw), err
	}
	return raw, nil
}
