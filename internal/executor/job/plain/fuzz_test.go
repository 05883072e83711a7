package plain

import (
	"bytes"
	"slices"
	"testing"
	"unicode/utf8"
)

// The text is valid, holds no escape, and each byte of it has a place in the output, in order.
func FuzzFold(f *testing.F) {
	f.Add([]byte("10%\r\x1b[2K\x1b[31mé\x1b[0m\b\xff\r\na\nb\x1b[2A\x1b[3Gc\x1b]0;t\x07\x1b["), uint8(Terminal), false)
	f.Add([]byte("a\r\n\x1bP\n\xe2\x82"), uint8(Piped), true)
	f.Fuzz(func(t *testing.T, raw []byte, choice uint8, ended bool) {
		style := Style(choice % 3)
		text := Fold(raw, style, ended)
		if !utf8.Valid(text.Bytes) || len(text.From) != len(text.Bytes) || !slices.IsSorted(append(text.From, int32(text.Read))) ||
			text.Read > len(raw) || ended && text.Read != len(raw) || len(raw)-text.Read > maxEscape {
			t.Fatalf("%q gives %+v", raw, text)
		}
		stripped, read := Strip(raw, style)
		if style != AsPrinted && bytes.ContainsRune(slices.Concat(text.Bytes, stripped), esc) {
			t.Errorf("%q gives %q and %q", raw, text.Bytes, stripped)
		}
		if bare := Bare(raw); style == Piped && read == len(raw) && !bytes.Equal(bare.Bytes, stripped) {
			t.Errorf("%q gives %q and %q", raw, bare.Bytes, stripped)
		}
	})
}
