package edit

import (
	"strings"
	"testing"
	"unicode/utf8"

	"paddock/internal/executor/charset"
	"paddock/internal/fault/faulttest"
)

// But for line endings an edit is strings.Replace, and the file's bytes say what the text does.
func FuzzReplace(f *testing.F) {
	f.Add("a\r\nb\r\nc\n", "a\nb", "x\ny\nz", "", false)
	f.Add("caf\xe9 caf\xe9", "é", "è", "latin1", true)
	f.Add("\xff\xfea\x00b\x00", "b", "😀", "", false)
	f.Add("\tif a {\n\t\t“b”\n\t}\n", "  if a {\n \"b\"", "", "", false)
	f.Fuzz(func(t *testing.T, raw, old, replacement, encoding string, all bool) {
		named, err := charset.Lookup(encoding)
		if err != nil || !utf8.ValidString(old) || !utf8.ValidString(replacement) {
			return
		}
		doc, err := Open("f", []byte(raw), named)
		if faulttest.Refused(t, err) {
			return
		}
		before := string(doc.Text())
		want := strings.ReplaceAll(before, old, replacement)
		if faulttest.Refused(t, doc.Replace(old, replacement, all)) {
			want = before
		}
		if got := string(doc.Text()); got != want && !strings.Contains(before+old+replacement, "\r") {
			t.Fatalf("got %q, want %q", got, want)
		}
		if hunks, _ := doc.Diff(300); len(hunks) > 300 {
			t.Errorf("a diff of %d bytes", len(hunks))
		}
		saved, err := doc.Bytes()
		if faulttest.Refused(t, err) {
			return
		}
		text, err := doc.charset.Decode(saved)
		if err != nil || strings.TrimPrefix(string(text), charset.BOM) != strings.TrimPrefix(string(doc.Text()), charset.BOM) || want == before && old != replacement && !doc.Changed() && string(saved) != raw {
			t.Errorf("%q with the text %q is saved as %q: %v", raw, doc.Text(), saved, err)
		}
	})
}
