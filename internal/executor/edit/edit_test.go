package edit

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"paddock/internal/executor/charset"
	"paddock/internal/fault"
)

// A fixed seed keeps runs alike; -rapid.seed tries others.
func init() { _ = flag.Set("rapid.seed", "1") }

type fataler interface {
	Helper()
	Fatal(...any)
}

func open(t fataler, raw, encoding string) *Document {
	t.Helper()
	named, err := charset.Lookup(encoding)
	if err != nil {
		t.Fatal(err)
	}
	doc, err := Open("f", []byte(raw), named)
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestReplace(t *testing.T) {
	const bom = charset.BOM
	for _, c := range []struct {
		name, encoding, raw, old, new, want string
		all                                 bool
	}{
		{name: "BOM and CRLF", raw: bom + "a\r\nb\r\nc", old: "a\nb", new: "a\nx\nb", want: bom + "a\r\nx\r\nb\r\nc"},
		{name: "a stray byte", raw: "n=1\ncaf\xE9\n", old: "n=1", new: "n=2", want: "n=2\ncaf\xE9\n"},
		{name: "a stray byte in UTF-8", raw: "é\n\xFF", old: "é", new: "ü", want: "ü\n\xFF"},
		{name: "UTF-8 on request", encoding: "utf-8", raw: "a\xFF", old: "a", new: "ü", want: "ü\xFF"},
		{name: "one line becomes two", raw: "a\r\nb", old: "b", new: "b\nc", want: "a\r\nb\r\nc"},
		{name: "mixed endings", raw: "a\nb\r\nc\nd\r\n", old: "a\nb\nc\nd", new: "A\nb\nc\nD\nE", want: "A\nb\r\nc\nD\r\nE\r\n"},
		{name: "each place has its own ending", raw: "x\nx\r\n", old: "x", new: "y\nz", all: true, want: "y\nz\ny\r\nz\r\n"},
		{name: "old starts at a line break", raw: "a\r\nb\r\n", old: "\nb", new: "", want: "a\r\n"},
		{name: "CRLF in the edit, LF in the file", raw: "a\nb\n", old: "a\r\nb", new: "a\r\nx\r\nb", want: "a\nx\nb\n"},
		{name: "CRLF in old only", raw: "a\r\nb\r\n", old: "a\r\nb", new: "a\nx\nb", want: "a\r\nx\r\nb\r\n"},
		{name: "to LF", raw: "a\r\nb\nc\r\n", old: "\r\n", new: "\n", all: true, want: "a\nb\nc\n"},
		{name: "to CRLF", raw: "a\r\nb\n", old: "\n", new: "\r\n", all: true, want: "a\r\nb\r\n"},
		{name: "half an ending", raw: "a\r\nb\r\n", old: "a\r\nb\r", new: "c\r\nd\r", want: "c\r\nd\r\n"},
		{name: "all does not overlap", raw: "aaaaa", old: "aa", new: "b", all: true, want: "bba"},
		{name: "UTF-16", raw: "\xFF\xFEa\x00\r\x00\n\x00b\x00", old: "b", new: "é\n", want: "\xFF\xFEa\x00\r\x00\n\x00\xE9\x00\r\x00\n\x00"},
		{name: "UTF-16 keeps its mark", raw: "\xFE\xFF\x00a", old: bom + "a", new: "b", want: "\xFE\xFF\x00b"},
		{name: "a lone surrogate", raw: "\xFF\xFE\x00\xD8a\x00b\x00\x01", old: "a", new: "😀", want: "\xFF\xFE\x00\xD8\x3D\xD8\x00\xDEb\x00\x01"},
		{name: "an undefined byte", encoding: "windows-1252", raw: "\x81caf\xE9\x8D", old: "café", new: "€", want: "\x81\x80\x8D"},
		{name: "a trail byte is no backslash", encoding: "shift_jis", raw: "\x95\\ \\ \xFA\x40", old: `\`, new: "/", want: "\x95\\ / \xFA\x40"},
	} {
		t.Run(c.name, func(t *testing.T) {
			doc := open(t, c.raw, c.encoding)
			if err := doc.Replace(c.old, c.new, c.all); err != nil {
				t.Fatal(err)
			}
			if got, err := doc.Bytes(); string(got) != c.want {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		encoding, raw, old, new string
		all                     bool
		code                    fault.Code
		says                    string
	}{
		{raw: "x\r\ny\r\nx\r\n", old: "x\n", code: fault.Conflict, says: "lines 1 and 3"},
		{raw: "a\na\na\n", old: "a\na", code: fault.Conflict, says: "lines 1 and 2"},
		{raw: strings.Repeat("a\n", 99), old: "a", code: fault.Conflict, says: "8 and more"},
		{raw: "a", code: fault.InvalidArgument, says: "empty"},
		{raw: "a\xE9", old: "a", new: "é", code: fault.InvalidArgument, says: "not UTF-8"},
		{encoding: "latin1", raw: "a", old: "a", new: "€", code: fault.InvalidArgument, says: "U+20AC"},
		{encoding: "iso-2022-jp", raw: "\x1b$B$\"$$$&\x1b(B", old: "い", new: "x", code: fault.InvalidArgument, says: "neighbours"},
		{raw: strings.Repeat("a", 100_000), old: "a", new: strings.Repeat("b", 1<<20), all: true, code: fault.TooLarge, says: "64 MiB"},
		{raw: strings.Repeat("a", MaxSplices+1), old: "a", new: "b", all: true, code: fault.TooLarge, says: "places"},
	} {
		doc := open(t, c.raw, c.encoding)
		err := doc.Replace(c.old, c.new, c.all)
		if err == nil {
			_, err = doc.Bytes()
		}
		if !fault.Is(err, c.code) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.20q in %.20q: %v; want %v with %q", c.old, c.raw, err, c.code, c.says)
		}
	}
}

func TestDiagnosis(t *testing.T) {
	for _, c := range []struct{ raw, old, new, says, retry string }{
		{raw: "top\nif x {\n\treturn 1\n}\n", old: "if x {\n    return 1\n}", says: "line 3 differs in tabs versus spaces (the file has tabs)", retry: "if x {\n\treturn 1\n}"},
		{raw: "top\r\n  a\r\n  b\r\n", old: "\ta\n\tb\n", says: "line 2 differs in tabs versus spaces (the file has spaces)", retry: "  a\n  b\n"},
		{raw: "top\n  a\n  b\n", old: "\n    a\n    b", says: "indentation", retry: "\n  a\n  b"},
		{raw: "a \nb\n", old: "a\nb", says: "line 1 differs in trailing space", retry: "a \nb"},
		{raw: "a\n\nb\n", old: "a\nb", says: "blank lines", retry: "a\n\nb"},
		{raw: "a\nb", old: "b\n", says: "no line break", retry: "b"},
		{raw: "a\rb\r", old: "a\nb", says: "line endings", retry: "a\rb"},
		{raw: "f(a, b)", old: "f(a,b)", says: "spacing", retry: "f(a, b)"},
		{raw: "x cafe\u0301 y", old: "café", says: "Unicode form", retry: "cafe\u0301"},
		{raw: "x \u1112\u1161\u11AB y", old: "한", says: "Unicode form", retry: "\u1112\u1161\u11AB"},
		{raw: "say “hi”", old: `say "hi"`, says: "look-alike characters (the file has U+201C", retry: "say “hi”"},
		{raw: "9\u202FPM", old: "9 PM", says: "U+202F", retry: "9\u202FPM"},
		{raw: charset.BOM + "Hello\n", old: "hello", says: "letter case", retry: "Hello"},
		{raw: "FOO(1)\nfoo( 1 )\n", old: "foo(1)", says: "line 2 differs in spacing", retry: "foo( 1 )"},
		{raw: "a\nlimit = 20\n", old: "limit = 10", new: "limit = 20", says: "already applied, since the new text is at line 2"},
		{raw: "Hello\n", old: "hello", new: "Hello", says: "already applied"},
		{raw: "caf\xE9\n", old: "café", says: "not UTF-8 (byte 0xE9 on line 1)"},
		{raw: "a\x00b\x00", old: "ab", says: "binary"},
		{raw: "one\ntotal := sum(xs)\n", old: "total := sum(ys)", says: "closest line is 2", retry: "total := sum(xs)"},
		{raw: "}\nfunc main() {\n\tgo(1)\n}\n", old: "func main() {\n\tstop()\n}\n", says: "closest line is 3", retry: "func main() {\n\tgo(1)\n}\n"},
		{raw: "func main() {\n", old: "func main() {\n}\n", says: "the file ends", retry: "func main() {\n"},
		{raw: "abc\n", old: "xyz", says: "nothing like it"},
		{raw: "abc\n", old: "\t", says: "nothing like it"},
		{old: "x", says: "empty"},
	} {
		doc := open(t, c.raw, "")
		err := doc.Replace(c.old, c.new, false)
		if !fault.Is(err, fault.Conflict) || !strings.Contains(err.Error(), c.says) || doc.Changed() {
			t.Errorf("%q in %q: %v; want %q", c.old, c.raw, err, c.says)
			continue
		}
		if _, retry, _ := strings.Cut(fault.From(err).Hint, ":\n"); retry != c.retry {
			t.Errorf("%q in %q: retry with %q; want %q", c.old, c.raw, retry, c.retry)
		}
	}
}

// The audit log keeps an error's message, and not its hint.
func TestOnlyTheHintQuotesALine(t *testing.T) {
	miss := fault.From(open(t, "one\nthe password is hunter2\n", "").Replace("the password is swordfish", "x", false))
	for _, word := range []string{"hunter2", "swordfish"} {
		if strings.Contains(miss.Message, word) || !strings.Contains(miss.Hint, word) {
			t.Errorf("%q is misplaced in %s", word, miss.Line())
		}
	}
}

func pieces(parts ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 0, 30), func(drawn []string) string { return strings.Join(drawn, "") })
}

func TestTheTextToRetryWithIsInTheFile(t *testing.T) {
	noise := pieces("a", "A", "word", "another", " ", "\t", "\n", "\r\n", "é", "e\u0301", "\u00A0", "\u200B", "“", `"`, "ﬁ", "f", "i", "\u0085")
	rapid.Check(t, func(t *rapid.T) {
		doc := open(t, noise.Draw(t, "file"), "")
		old := plain([]byte(noise.Draw(t, "old") + "a"))
		if strings.Contains(string(plain(doc.text)), string(old)) {
			return
		}
		if miss := doc.diagnose(old, nil, false); miss.Cause == "" || !strings.Contains(string(plain(doc.text)), miss.Text) {
			t.Fatalf("%+v", miss)
		}
	})
}

func TestEditsAreTheSameInEveryFormOfAFile(t *testing.T) {
	text := pieces("a", "b", "é", "😀", "\n", "\n")
	rapid.Check(t, func(t *rapid.T) {
		set, _ := charset.Lookup(rapid.SampledFrom([]string{"utf-8", "utf-8-bom", "utf-16le-bom", "utf-32be-bom", "gb18030"}).Draw(t, "charset"))
		ending := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "ending")
		saved := func(text string) string {
			if text = strings.ReplaceAll(text, "\n", ending); set.Marked {
				text = charset.BOM + text
			}
			raw, _ := set.Encode([]byte(text))
			return string(raw)
		}
		const head = "#\n#" // The file never loses all its line breaks.
		want := text.Draw(t, "file")
		doc := open(t, saved(head+want), set.Family)
		for range rapid.IntRange(1, 5).Draw(t, "edits") {
			runes := []rune(want)
			if len(runes) == 0 {
				break
			}
			from := rapid.IntRange(0, len(runes)-1).Draw(t, "from")
			old, replacement := string(runes[from:rapid.IntRange(from+1, len(runes)).Draw(t, "to")]), text.Draw(t, "new")
			if old == "\n" || len(want) > 2000 {
				continue
			}
			if err := doc.Replace(old, replacement, true); err != nil {
				t.Fatal(err)
			}
			want = strings.ReplaceAll(want, old, replacement)
		}
		if got, err := doc.Bytes(); string(got) != saved(head+want) {
			t.Fatalf("got %q, %v; want %q", got, err, saved(head+want))
		}
	})
}

func TestDiff(t *testing.T) {
	var file strings.Builder
	for i := range 20 {
		fmt.Fprintf(&file, "<%d>\n", i+1)
	}
	doc := open(t, strings.TrimSuffix(file.String(), "\n"), "")
	for _, e := range [][2]string{{"<20>", "end\n"}, {"<1>\n<2>\n<3>", "one\n<2>\nthree\nmore"}} {
		if err := doc.Replace(e[0], e[1], false); err != nil {
			t.Fatal(err)
		}
	}
	const want = "@@ -1,6 +1,7 @@\n-<1>\n+one\n <2>\n-<3>\n+three\n+more\n <4>\n <5>\n <6>\n" +
		"@@ -17,4 +18,4 @@\n <17>\n <18>\n <19>\n-<20>\n\\ No newline at end of file\n+end\n"
	if got, whole := doc.Diff(len(want)); string(got) != want || !whole {
		t.Errorf("whole = %v, diff:\n%s", whole, got)
	}
	for budget := range len(want) {
		if got, whole := doc.Diff(budget); whole || len(got) > budget || !strings.HasPrefix(want, string(got)) {
			t.Errorf("within %d bytes: whole = %v, diff:\n%s", budget, whole, got)
		}
	}
}

func TestALongLineIsShownAroundItsChange(t *testing.T) {
	half := strings.Repeat("é", 100_000)
	doc := open(t, half+"before"+half, "")
	if err := doc.Replace("before", "after", false); err != nil {
		t.Fatal(err)
	}
	got, whole := doc.Diff(2000)
	if whole || !utf8.Valid(got) || !strings.Contains(string(got), "ébeforeé") || !strings.Contains(string(got), "éafteré") {
		t.Errorf("whole = %v, diff:\n%s", whole, got)
	}
}

func BenchmarkEditOneLineOf4KiB(b *testing.B) {
	raw := strings.Repeat("a line of an ordinary source file\n", 60)
	raw += "limit = 10\n" + raw
	for b.Loop() {
		doc := open(b, raw, "")
		if err := doc.Replace("limit = 10", "limit = 20", false); err != nil {
			b.Fatal(err)
		}
		doc.Diff(16_000)
	}
}

func BenchmarkMissIn20000Lines(b *testing.B) {
	var file strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&file, "\tvalue%d := compute(%d)\n", i, i)
	}
	doc := open(b, file.String(), "")
	for name, old := range map[string]string{"tabs": "    value19000 := compute(19000)", "closest": "value19000 = compose(19000)"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if doc.Replace(old, "", false) == nil {
					b.Fatal("it matched")
				}
			}
		})
	}
}
