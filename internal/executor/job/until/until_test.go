package until

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/fault"
)

func mustCompile(t rapid.TB, pattern string) *Matcher {
	t.Helper()
	m, err := Compile(pattern)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestAgreesWithRegexpHoweverTheOutputIsCut(t *testing.T) {
	atoms := []string{"a", "b", "é", "語", ".", `\n`, " ", "^", "$", `\b`, `\B`, `\A`, `\z`, "[^a]", `\w+`, "a*", "(ab|b)", "b?", "a{2,3}", "(?i:É)", "(?s:.)", "|"}
	for range 10 {
		rapid.Check(t, func(t *rapid.T) {
			pattern := strings.Join(rapid.SliceOfN(rapid.SampledFrom(atoms), 1, 5).Draw(t, "pattern"), "")
			text := []byte(strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "é", "語", "\n", " ", "\xff"}), 0, 12).Draw(t, "text"), ""))
			want, m := regexp.MustCompile("(?m)"+pattern).Match(text), mustCompile(t, pattern)
			for len(text) > 0 {
				n := rapid.IntRange(1, len(text)).Draw(t, "read")
				if m.Feed(text[:n:n]) && !want {
					t.Fatal("a match was reported early")
				}
				text = text[n:]
			}
			if m.Matches() != want {
				t.Fatalf("want %v", want)
			}
		})
	}
}

func TestLines(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{`> $`, "step 1 > ", true},
		{`^ready$`, "starting\r\nready\r\nmore", true},
		{`^100%`, "99%\r100%", true},
		{`^ready$`, "not ready\n", false},
	} {
		m := mustCompile(t, c.pattern)
		if m.Feed([]byte(c.text)); m.Matches() != c.want {
			t.Errorf("%q in %q: want %v", c.pattern, c.text, c.want)
		}
	}
}

func TestNoMatchSpansLostOutput(t *testing.T) {
	m := mustCompile(t, "ready")
	m.Feed([]byte("rea"))
	m.Skip()
	if m.Feed([]byte("dy\n")) || !m.Feed([]byte("ready\n")) {
		t.Error("want a match in the unbroken word only")
	}
}

func TestMemoryIsBoundedWhenStatesExplode(t *testing.T) {
	m, random := mustCompile(t, "a[ab]{20}c"), rand.New(rand.NewPCG(1, 2))
	text := make([]byte, 50_000)
	for i := range text {
		text[i] = "ab"[random.IntN(2)]
	}
	if m.Feed(text) || m.cacheBytes > maxCacheBytes+2*stateBytes {
		t.Fatalf("matched, or holds %d bytes", m.cacheBytes)
	}
	if !m.Feed([]byte("a" + strings.Repeat("b", 20) + "c\n")) {
		t.Error("no match after the automaton was rebuilt")
	}
}

func TestBadPatterns(t *testing.T) {
	for pattern, code := range map[string]fault.Code{"(": fault.InvalidArgument, "(?=a)": fault.InvalidArgument, strings.Repeat("a{1000}", 6): fault.TooLarge} {
		if _, err := Compile(pattern); !fault.Is(err, code) || fault.From(err).Hint == "" {
			t.Errorf("%q: %v", pattern, err)
		}
	}
}
