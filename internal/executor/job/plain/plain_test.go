package plain

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestFold(t *testing.T) {
	for printed, want := range map[string]string{
		"\x1b[1;31mred\x1b[0m\r\n": "red\n",
		"10%\r20%\r100%\r\ndone":   "100%\ndone",
		"kept\r":                   "kept",
		"long line\r\x1b[Kshort\n": "short\n",
		"a\x1b[2Kb":                "b",
		"spin |\b/\b-\bé\bx":       "spin x",
		">>> \x1b[4D>>> p\x1b[5D>>> pr\x1b[1D\r\nnext": ">>> pr\nnext",
		"top\na 1\nb 1\n\x1b[2Aa 2\nb 2\n":             "top\na 2\nb 2\n",
		"a\nb\n\x1b[2A\x1b[2Bc":                        "a\nb\nc",
		"\x1b]0;title\aone\x1b]8;;url\x1b\\two\x1b(B":  "onetwo",
		"one\x1b[5;1Htwo\x1b[3Cthree\a":                "one\ntwo three",
		"\x1b]never ends\nshown":                       "]never ends\nshown",
		"a\xff\xfeb\xe8\xaa":                           "a\uFFFDb\uFFFD",
	} {
		if got := string(Fold([]byte(printed), Terminal, true).Bytes); got != want {
			t.Errorf("%q: got %q, want %q", printed, got, want)
		}
	}
	if got := Fold([]byte("a\r\nb\x00\rc\r\n\x1b[3"), Piped, false); string(got.Bytes) != "a\r\nc\r\n" || got.Read != 9 {
		t.Errorf("from a pipe: %+v", got)
	}
}

func TestAnyOutputFoldsToValidTextInOrder(t *testing.T) {
	pieces := []string{"a", "語", "\n", "\r", "\b", "\xe8", "\x1b", "[", "]", "2", "A", "B", "C", "D", "G", "K", "H", "m", "\a", "\x1b[", "\x1b[999"}
	rapid.Check(t, func(t *rapid.T) {
		raw := []byte(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 40).Draw(t, "pieces"), ""))
		style, ended := rapid.SampledFrom([]Style{Piped, Terminal, AsPrinted}).Draw(t, "style"), rapid.Bool().Draw(t, "ended")
		text := Fold(raw, style, ended)
		if !utf8.Valid(text.Bytes) || len(text.From) != len(text.Bytes) || !slices.IsSorted(text.From) || ended && text.Read != len(raw) ||
			style != AsPrinted && strings.Contains(string(text.Bytes), "\x1b") {
			t.Fatalf("%q gave %+v", raw, text)
		}
	})
}
