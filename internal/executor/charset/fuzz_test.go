package charset

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"paddock/internal/fault/faulttest"
)

// A reply's name for a charset gives it again, and a stream is decoded as the whole is.
func FuzzCharset(f *testing.F) {
	f.Add("Latin_1", []byte("caf\xe9"))
	f.Add("cp932", []byte("\x93\xfa\x96{\x81"))
	f.Add("", []byte("\xff\xfea\x00\x3d\xd8"))
	f.Add("utf-8-sig", []byte("é\xff"))
	f.Fuzz(func(t *testing.T, name string, raw []byte) {
		named, err := Lookup(name)
		if faulttest.Refused(t, err) {
			return
		}
		c := named.ForFile(raw)
		if again, err := Lookup(c.Name()); err != nil || again.Name() != c.Name() {
			t.Fatalf("%s became %s: %v", c.Name(), again.Name(), err)
		}
		whole, err := c.Decode(raw)
		if streamed, streamErr := io.ReadAll(c.Reader(iotest.OneByteReader(bytes.NewReader(raw)))); !c.IsUTF8() && (err != nil || streamErr != nil || !bytes.Equal(streamed, whole) || !utf8.Valid(whole)) {
			t.Errorf("%s gives %q, %v, and as a stream %q, %v", c.Name(), whole, err, streamed, streamErr)
		}
		var joined []byte
		err = Pieces(bytes.NewReader(raw), 2, func(piece []byte) error {
			if joined = append(joined, piece...); utf8.Valid(raw) && !utf8.Valid(piece) {
				t.Errorf("the piece %q splits a character", piece)
			}
			return nil
		})
		if err != nil || !bytes.Equal(joined, raw) {
			t.Errorf("the pieces make %q: %v", joined, err)
		}
	})
}
