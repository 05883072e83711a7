package charset

import (
	"bytes"
	"flag"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"pgregory.net/rapid"

	"paddock/internal/fault"
)

// A fixed seed keeps runs alike; -rapid.seed tries others.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestLookup(t *testing.T) {
	for name, want := range map[string]string{
		"": "utf-8", "UTF8": "utf-8", "utf-8-sig": "utf-8-bom", "utf-16": "utf-16le-bom", "utf_16_be": "utf-16be", "ucs-2": "utf-16le",
		"latin1": "iso-8859-1", "Latin-1": "iso-8859-1", "iso_8859_15": "iso-8859-15", "cp1252": "windows-1252", "ascii": "us-ascii",
		"Shift-JIS": "shift_jis", "sjis": "shift_jis", "cp932": "shift_jis", "euc_kr": "euc-kr", "gb2312": "gbk", "cp437": "ibm437", "macintosh": "macintosh",
	} {
		set, err := Lookup(name)
		if err != nil || set.Name() != want {
			t.Errorf("Lookup(%q) = %q, %v; want %q", name, set.Name(), err, want)
		}
		if again, err := Lookup(want); err != nil || again.Name() != want {
			t.Errorf("the name %q comes back as %q, %v", want, again.Name(), err)
		}
	}
	for _, name := range []string{"klingon", "utf-7", "iso-2022-kr", "replacement", "x-user-defined", "bom", " "} {
		if set, err := Lookup(name); !fault.Is(err, fault.InvalidArgument) {
			t.Errorf("Lookup(%q) = %q, %v", name, set.Name(), err)
		}
	}
}

func TestAMarkSelectsTheCharset(t *testing.T) {
	latin1, _ := Lookup("latin1")
	for raw, want := range map[string]string{
		"\xEF\xBB\xBF\xC3\xA9": "utf-8-bom", "\xFF\xFE\xE9\x00": "utf-16le-bom", "\xFE\xFF\x00\xE9": "utf-16be-bom",
		"\xFF\xFE\x00\x00\xE9\x00\x00\x00": "utf-32le-bom", "\x00\x00\xFE\xFF\x00\x00\x00\xE9": "utf-32be-bom", "\xE9": "iso-8859-1",
	} {
		set := latin1.ForFile([]byte(raw))
		text, err := set.Decode([]byte(raw))
		if set.Name() != want || err != nil || strings.TrimPrefix(string(text), BOM) != "é" {
			t.Errorf("%q is %s and reads %q, %v; want %s", raw, set.Name(), text, err, want)
		}
		if back, err := set.Encode(text); string(back) != raw {
			t.Errorf("%q comes back as %q, %v", raw, back, err)
		}
	}
}

func TestEncodeNamesWhatItCannotHold(t *testing.T) {
	for _, name := range []string{"latin1", "ascii", "shift_jis"} {
		set, _ := Lookup(name)
		_, err := set.Encode([]byte(strings.Repeat("a", 9000) + "😀"))
		if !fault.Is(err, fault.InvalidArgument) || !strings.Contains(err.Error(), "U+1F600") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPiecesSplitNoCharacter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		var joined bytes.Buffer
		err := Pieces(iotest.HalfReader(strings.NewReader(text)), rapid.IntRange(1, 9).Draw(t, "size"), func(piece []byte) error {
			if !utf8.Valid(piece) {
				t.Fatalf("the piece %q splits a character", piece)
			}
			joined.Write(piece)
			return nil
		})
		if err != nil || joined.String() != text {
			t.Fatalf("got %q, %v", joined.String(), err)
		}
	})
}
