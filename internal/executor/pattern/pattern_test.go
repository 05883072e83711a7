package pattern

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// A fixed seed keeps runs alike; -rapid.seed tries others.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestCovers(t *testing.T) {
	for text, c := range map[string]struct{ base, yes, no string }{
		"dist/**":     {"dist", "dist DIST/a dist/a/b", "distant a/dist"},
		"/a/*.go":     {"a", "a/b.go a/b.go/c", "a a/b/c.go"},
		"*.lock":      {"", "a.lock b/C.LOCK", "lock a.locks"},
		"Café/":       {"", "cafe\u0301 a/CAFÉ/b caf\u200dé", "cafe"},
		"./a/{b,c/d}": {"a", "a/b a/c/d/e", "a/c"},
		`a/\*`:        {"a", "a/*", "a/b"},
	} {
		p, err := Parse(text)
		if err != nil || p.Base() != c.base {
			t.Errorf("%q has the base %q: %v", text, p.Base(), err)
		}
		for want, paths := range map[bool]string{true: c.yes, false: c.no} {
			for path := range strings.FieldsSeq(paths) {
				if p.Covers(Fold(path)) != want {
					t.Errorf("%q covers %q: want %v", text, path, want)
				}
			}
		}
	}
}

func TestTheIndexAndTheBaseAgreeWithTryingEachPattern(t *testing.T) {
	pieces := strings.Fields(`a b ab . / / / * * ** ? [ab] [^a] [a/] {a,b} {a/b,} {,/}a \* \a ] }`)
	texts := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 5), func(p []string) string { return strings.Join(p, "") })
	names := rapid.SampledFrom(strings.Fields("a b ab ba aab a.b b.a * ] }"))
	rapid.Check(t, func(t *rapid.T) {
		var patterns []Pattern
		for _, text := range rapid.SliceOfN(texts, 20, 60).Draw(t, "patterns") {
			if p, err := Parse(text); err == nil {
				patterns = append(patterns, p)
			}
		}
		index := NewIndex(patterns)
		for _, path := range rapid.SliceOfN(rapid.SliceOfN(names, 1, 4), 20, 20).Draw(t, "paths") {
			key := strings.Join(path, "/")
			var found []int
			index.Covering(key, func(i int) { found = append(found, i) })
			for i, p := range patterns {
				covers := p.Covers(key)
				if covers != slices.Contains(found, i) || covers && p.Base() != "" && !strings.HasPrefix(key+"/", p.Base()+"/") {
					t.Fatalf("%q covers %q: %v, but the index found %v and the base is %q", p.Text, key, covers, found, p.Base())
				}
			}
		}
	})
}
