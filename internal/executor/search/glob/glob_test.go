package glob

import (
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"

	"paddock/internal/fault"
)

func compile(t *testing.T, text string, spellings ...string) *Glob {
	t.Helper()
	g, err := Compile(text, spellings...)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func TestMatch(t *testing.T) {
	for _, c := range []struct{ glob, yes, no string }{
		{"*.go", "a.go x/y/.b.go d.go/", "a.goo a.go/b A.GO"},
		{"*.{ts,tsx}", "a.ts x/a.tsx", "a.t a.{ts,tsx}"},
		{"{a,b/{c,d}}", "a x/a b/c b/d", "c x/b/c"},
		{"src/**/*.ts", "src/a.ts src/x/y/a.ts", "a.ts x/src/a.ts"},
		{"src/**", "src/a src/x/y", "src/ a"},
		{"./*.go", "a.go", "x/a.go"},
		{"test*/", "tests/ x/test/", "tests"},
		{"!*_test.go", "a.go x/", "a_test.go x/a_test.go"},
		{"caf?", "café cafe", "caf cafés"},
		{"cafe\u0301*", "cafés", "cafes"},
		{"[à-é]", "è", "e"},
		{"app/[id]/*", "app/[id]/page app/i/page", "app/id/page"},
		{`\{a,b\}`, "{a,b}", "a"},
		{"[{]a,b[}]", "{a,b}", "a"},
		{"{a", "{a", "a"},
		{"pkg/web/*.js", "a.js pkg/web/a.js", "x/a.js"},
		{"/home/me/pkg/web/x/*.js", "x/a.js", "a.js"},
	} {
		g := compile(t, c.glob, "pkg/web", "/home/me/pkg/web")
		for want, paths := range map[bool]string{true: c.yes, false: c.no} {
			for path := range strings.FieldsSeq(paths) {
				name, isDir := strings.CutSuffix(path, "/")
				if g.Match(strings.Split(name, "/"), isDir) != want {
					t.Errorf("%s on %s: want %v", c.glob, path, want)
				}
			}
		}
	}
}

func TestEnters(t *testing.T) {
	for _, c := range []struct{ glob, yes, no string }{
		{"src/*/x.go", "src src/a", "lib src/a/b src/a/x.go"},
		{"{a,b}/**/x", "a b/c/d", "c"},
		{"!vendor", "src", "vendor src/vendor"},
	} {
		for want, dirs := range map[bool]string{true: c.yes, false: c.no} {
			for dir := range strings.FieldsSeq(dirs) {
				if compile(t, c.glob).Enters(strings.Split(dir, "/")) != want {
					t.Errorf("%s at %s: want %v", c.glob, dir, want)
				}
			}
		}
	}
}

func TestAgreesWithDoublestarAndPrunesNoMatch(t *testing.T) {
	segment := rapid.SampledFrom([]string{"**", "*", "a", "b", "a*", "*b", "?", "[ab]b", "[!a]", "{a,b}", "{a,*b}b", "*a*b"})
	name := rapid.StringMatching(`[ab]{1,3}`)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(append(rapid.SliceOfN(segment, 1, 3).Draw(t, "glob"), "a*"), "/")
		path := rapid.SliceOfN(name, 1, 5).Draw(t, "path")
		g, err := Compile(text)
		if err != nil {
			t.Fatal(err)
		}
		// In doublestar a negated class also matches a slash.
		want := doublestar.MatchUnvalidated(strings.ReplaceAll(text, "[!a]", "b"), strings.Join(path, "/"))
		if g.Match(path, false) != want {
			t.Fatalf("want %v", want)
		}
		for i := 1; want && i < len(path); i++ {
			if !g.Enters(path[:i]) {
				t.Fatalf("pruned %v", path[:i])
			}
		}
	})
}

func TestRefusals(t *testing.T) {
	for text, code := range map[string]fault.Code{
		"[a": fault.InvalidArgument, `a\`: fault.InvalidArgument, "a//b": fault.InvalidArgument, "!": fault.InvalidArgument,
		"[[:nope:]]": fault.InvalidArgument, strings.Repeat("{a,b}", 800): fault.TooLarge,
	} {
		if _, err := Compile(text); !fault.Is(err, code) || fault.From(err).Hint == "" {
			t.Errorf("%.20s: got %v, want %v with a hint", text, err, code)
		}
	}
}

// A matcher that backtracks would not finish these.
func TestManyStars(t *testing.T) {
	if compile(t, strings.Repeat("*a", 100)+"b*").Match([]string{strings.Repeat("a", 255)}, false) {
		t.Error("matched a name with no b")
	}
	if compile(t, strings.Repeat("**/a/", 50)+"b*").Match(strings.Split(strings.Repeat("a/", 120)+"a", "/"), false) {
		t.Error("matched a path with no b")
	}
}
