package search

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"paddock/internal/fault"
)

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatal(...any)
}

func compile(t failer, text string, how Syntax) *Pattern {
	t.Helper()
	p, err := Compile(text, how)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func scanAll(t failer, s *Scanner, text string) []Line {
	t.Helper()
	var lines []Line
	_, err := s.Scan(context.Background(), strings.NewReader(text), int64(len(text)), Position{}, func(line Line) bool {
		lines = append(lines, line)
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

// outline writes a match as its number, and a line of context as the negative.
func outline(lines []Line) []int64 {
	var numbers []int64
	for _, line := range lines {
		if !line.Match {
			line.Line = -line.Line
		}
		numbers = append(numbers, line.Line)
	}
	return numbers
}

func naive(re *regexp.Regexp, text string, around int) []int64 {
	var matches []bool
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutSuffix(line, "\n"); ok {
			line = strings.TrimSuffix(rest, "\r")
		}
		matches = append(matches, re.MatchString(line))
	}
	var numbers []int64
	for i, match := range matches {
		if match {
			numbers = append(numbers, int64(i+1))
		} else if slices.Contains(matches[max(i-around, 0):min(i+around+1, len(matches))], true) {
			numbers = append(numbers, -int64(i+1))
		}
	}
	return numbers
}

// smallScanner makes lines cross and overflow the buffer all the time.
func smallScanner(p *Pattern, around int) *Scanner {
	s := p.Scanner(around, 8)
	s.buffer = make([]byte, 48)
	return s
}

func expression(depth int) *rapid.Generator[string] {
	atom := rapid.SampledFrom([]string{
		"a", "b", "ab", "Ab", "kas", "zq", "K", "_", " ", "д", "Дa", "ß", "世", `\x{FFFD}`, `a\x{FFFD}`, ".", "(?s:.)", `\w`, `\W`, `\s`, `\d`, `\pL`, `\r`, `\n?`,
		"[ab]", "[zq]", "[^a]", "[kд]", `[^\x00-\x{10FFFF}]`, "^", "$", `\A`, `\z`, "(?m:^)", "(?m:$)", `\b`, `\B`, "",
	})
	if depth == 0 {
		return atom
	}
	return rapid.Custom(func(t *rapid.T) string {
		form := rapid.SampledFrom([]string{
			"%s%s", "%s%s", "(%s|%s)", "(?:%s)*%s", "(%s)+%s", "%s(%s)?", "(?i:%s)%s", "(%s){2}%s", "(%s){0,2}?%s",
		}).Draw(t, "form")
		sub := rapid.OneOf(atom, expression(depth-1))
		return fmt.Sprintf(form, sub.Draw(t, "left"), sub.Draw(t, "right"))
	})
}

var texts = rapid.Custom(func(t *rapid.T) string {
	pieces := []string{
		"\n", "\n", "\r\n", "a", "b", "ab", "AB", "kas", "\u212Aa\u017F", "zq", "ZQ", "k", " ", "_", "1", "\r", "д", "Д", "ẞ", "世", "\xe9", "\xd0", "\uFFFD",
		strings.Repeat("x", 31),
	}
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	var text strings.Builder
	for range rapid.IntRange(0, 300).Draw(t, "pieces") {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
})

func TestAgreesWithRegexp(t *testing.T) {
	for range 20 {
		rapid.Check(t, func(t *rapid.T) {
			source, text, around := expression(3).Draw(t, "pattern"), texts.Draw(t, "text"), rapid.IntRange(0, 3).Draw(t, "context")
			how := Syntax{IgnoreCase: rapid.Bool().Draw(t, "fold")}
			p := compile(t, source, how)
			if how.IgnoreCase {
				source = "(?i)" + source
			}
			want := naive(regexp.MustCompile(source), text, around)
			large, small := scanAll(t, p.Scanner(around, 8), text), scanAll(t, smallScanner(p, around), text)
			if diff := cmp.Diff(want, outline(large)); diff != "" {
				t.Fatalf("%q: %s", text, diff)
			}
			if diff := cmp.Diff(large, small, cmp.Comparer(func(_, _ Mark) bool { return true })); diff != "" {
				t.Fatalf("%q, with a small buffer: %s", text, diff)
			}
		})
	}
}

// countdown is a context that ends after it has been asked so many times.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	if c.left--; c.left < 0 {
		return context.DeadlineExceeded
	}
	return nil
}

func TestResumingNeitherRepeatsNorSkips(t *testing.T) {
	for range 10 {
		rapid.Check(t, func(t *rapid.T) {
			source := rapid.SampledFrom([]string{"a", "zq", "^$", "世.*kas"}).Draw(t, "pattern")
			text, around := texts.Draw(t, "text"), rapid.IntRange(0, 4).Draw(t, "context")
			s := smallScanner(compile(t, source, Syntax{}), around)
			var got []Line
			var at Position
			for patience, err := 1, io.EOF; err != nil; patience++ {
				wanted := rapid.IntRange(1, 6).Draw(t, "lines")
				ctx := &countdown{t.Context(), rapid.IntRange(patience/2, patience).Draw(t, "reads")}
				at, err = s.Scan(ctx, strings.NewReader(text), int64(len(text)), at, func(line Line) bool {
					got = append(got, line)
					wanted--
					return wanted > 0
				})
				if errors.Is(err, ErrStopped) && rapid.Bool().Draw(t, "from the line") {
					at = got[len(got)-1].Position
				}
			}
			if diff := cmp.Diff(naive(regexp.MustCompile(source), text, around), outline(got)); diff != "" {
				t.Fatalf("%q: %s", text, diff)
			}
		})
	}
}

func TestNeedleAgreesWithIndex(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word, fold := rapid.StringMatching("[abAB@`]{1,4}").Draw(t, "needle"), rapid.Bool().Draw(t, "fold")
		text := rapid.StringMatching("[abAB@`]{100,300}").Draw(t, "text")
		n, data := newNeedle(word, fold), []byte(text)
		if fold {
			word, text = strings.ToLower(word), strings.ToLower(text)
		}
		for from := range len(text) {
			want := len(text)
			if i := strings.Index(text[from:], word); i >= 0 {
				want = from + i
			}
			if got := n.index(data, from); got != want {
				t.Fatalf("from %d: got %d, want %d", from, got, want)
			}
		}
	})
}

func TestChoiceOfNeedles(t *testing.T) {
	for source, want := range map[string][]string{
		`func \w+Timeout\(`:          {"Timeout("},
		`(?i)deadline exceeded`:      {"deadline exceeded"},
		`(?i)disk`:                   {"disk", "\u017F", "\u212A"},
		`TODO|FIXME`:                 {"TODO", "FIXME"},
		`err(or)?s?\.New\("[a-z]+: `: {`.New("`},
		`[A-Z]{12,}\d`:               nil,
		`TODO|\w+`:                   nil,
	} {
		var got []string
		for _, n := range compile(t, source, Syntax{}).needles {
			got = append(got, string(n.text))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}

func TestDFAForgetsAndStaysRight(t *testing.T) {
	const source = `a[ab]{18}$`
	random := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	for range 200_000 {
		text.WriteByte("ab"[random.IntN(2)])
		if random.IntN(200) == 0 {
			text.WriteByte('\n')
		}
	}
	s := compile(t, source, Syntax{}).Scanner(0, 80)
	if diff := cmp.Diff(naive(regexp.MustCompile(source), text.String(), 0), outline(scanAll(t, s, text.String()))); diff != "" {
		t.Error(diff)
	}
	if held := 4*len(s.dfa.table) + s.dfa.keyBytes; held > maxCacheBytes+1000 {
		t.Errorf("the cache holds %d bytes", held)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, c := range []struct {
		name, pattern, text, want string
		how                       Syntax
	}{
		{name: "CRLF", pattern: "^b$", text: "a\r\nb\r\n", want: "b"},
		{name: "BOM", pattern: "^a$", text: "\uFEFFa\n", want: "a"},
		{name: "UTF-16LE", pattern: "^é$", text: "\xff\xfe\xe9\x00\r\x00\n\x00", want: "é"},
		{name: "UTF-16BE", pattern: "^b$", text: "\xfe\xff\x00a\x00\n\x00b", want: "b"},
		{name: "Latin-1", pattern: "n=.*lait", text: "n=caf\xe9 lait\n", want: "n=caf\uFFFD lait"},
		{name: "decomposed text", pattern: "café$", text: "cafe\ncafe\u0301\n", want: "cafe\u0301"},
		{name: "decomposed pattern", pattern: "cafe\u0301", text: "cafe\ncafé\n", want: "café", how: Syntax{Literal: true}},
		{name: "accents in a choice", pattern: "^(é|è)$", text: "e\ne\u0300\n", want: "e\u0300"},
		{name: "accents and case", pattern: "ÉTÉ", text: "ete\ne\u0301té\n", want: "e\u0301té", how: Syntax{IgnoreCase: true}},
		{name: "a sign that composing changes", pattern: "\u212B", text: "1 \u212B\n", want: "1 \u212B"},
		{name: "literal", pattern: "a.(", text: "ab(\na.(\n", want: "a.(", how: Syntax{Literal: true}},
		{name: "controls", pattern: "a", text: "a\rb:1:\x1b[0m\t\u2028\n", want: "a␍b:1:␛[0m\t\uFFFD"},
	} {
		t.Run(c.name, func(t *testing.T) {
			lines := scanAll(t, compile(t, c.pattern, c.how).Scanner(0, 80), c.text)
			if len(lines) != 1 || lines[0].Text != c.want {
				t.Errorf("got %+v, want %q", lines, c.want)
			}
		})
	}
}

func TestLongLinesAreCutAroundTheMatch(t *testing.T) {
	s := compile(t, "needle", Syntax{}).Scanner(0, 60)
	for _, filler := range []string{"x", "世", "\xff"} {
		for _, count := range []int{100, 100_000} {
			pad := strings.Repeat(filler, count)
			for _, text := range []string{pad + "needle" + pad, "needle" + pad, pad + "needle\r\n"} {
				got := scanAll(t, s, text)[0].Text
				if !strings.Contains(got, "needle") || !utf8.ValidString(got) || len(got) > 60+2*len(ellipsis) ||
					strings.HasPrefix(got, ellipsis) != strings.HasPrefix(text, pad) || strings.HasSuffix(got, ellipsis) != strings.HasSuffix(text, pad) {
					t.Errorf("%q × %d: %q", filler, count, got)
				}
			}
		}
	}
}

// metered counts the bytes read.
type metered struct {
	io.ReaderAt
	read int
}

func (m *metered) ReadAt(p []byte, offset int64) (int, error) {
	m.read += len(p)
	return m.ReaderAt.ReadAt(p, offset)
}

func TestHugeTextsAreStreamed(t *testing.T) {
	text := strings.Repeat("x", 50<<20) + "needle\n" + strings.Repeat("line\n", 1<<20) + "needle\nneedle\n"
	s := compile(t, "needle", Syntax{}).Scanner(0, 60)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	lines := scanAll(t, s, text)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 1<<20 {
		t.Errorf("allocated %d bytes", used)
	}
	if diff := cmp.Diff([]int64{1, 1<<20 + 2, 1<<20 + 3}, outline(lines)); diff != "" {
		t.Fatal(diff)
	}

	file := &metered{ReaderAt: strings.NewReader(text)}
	var rest []Line
	_, err := s.Scan(t.Context(), file, int64(len(text)), lines[1].Position, func(line Line) bool {
		rest = append(rest, line)
		return true
	})
	if err != nil || !slices.Equal(rest, lines[2:]) || file.read > 2*bufferBytes {
		t.Errorf("resuming read %d bytes and gave %v, %v", file.read, rest, err)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		pattern string
		code    fault.Code
		hint    string
	}{
		{"f(", fault.InvalidArgument, "`literal`"},
		{"a(?=b)", fault.InvalidArgument, "look-around"},
		{`a\nb`, fault.InvalidArgument, "`context`"},
		{"(a\n|b\r\n)+", fault.InvalidArgument, "`context`"},
		{strings.Repeat(`\w{1000}-`, 30), fault.TooLarge, "counts"},
	} {
		if _, err := Compile(c.pattern, Syntax{}); !fault.Is(err, c.code) || !strings.Contains(fault.From(err).Hint, c.hint) {
			t.Errorf("%.20q: got %#v", c.pattern, err)
		}
	}
}
