package ignore

import (
	"errors"
	"strings"
	"testing"
)

func withGit(t *testing.T, r Rules, depth int, text string) Rules {
	t.Helper()
	r, err := r.WithGit(depth, strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func check(t *testing.T, r Rules, ignored, kept string) {
	t.Helper()
	for want, paths := range map[bool]string{true: ignored, false: kept} {
		for path := range strings.SplitSeq(paths, "|") {
			name, isDir := strings.CutSuffix(path, "/")
			if r.Ignores(strings.Split(name, "/"), isDir) != want {
				t.Errorf("%q: want ignored = %v", path, want)
			}
		}
	}
}

func TestLines(t *testing.T) {
	for _, c := range []struct{ name, text, ignored, kept string }{
		{"negation", "*.log\n!keep.*\nkeep.old.log", "a.log|x/a.log|keep.old.log", "keep.log|log"},
		{"anchors", "/a\nb/c", "a|b/c", "x/a|x/b/c"},
		{"directories", "out/", "out/|x/out/", "out"},
		{"stars", "a/**\n**/b\nc/**/d\ne**f", "a/x/y|b|x/b|c/d|c/x/y/d|exf", "a/|e/f"},
		{"escapes", `\#a` + "\n" + `\!b` + "\n" + `\*` + "\n#c", "#a|!b|*", "#c|b"},
		{"spaces", "a  \n" + `b\  ` + "\n c\n" + `d\\ `, `a|b | c|d\`, "a |b|c"},
		{"braces", "{a,b}", "{a,b}", "a"},
		{"classes", "[a-c]x\n[![:digit:]]y\n[]]", "bx|ay|]", "dx|1y"},
		{"malformed", "[a\nb\\\n!\n/\nok", "ok", `[a|b|b\`},
		{"CRLF and BOM", "\uFEFFa\r\nb/\r\n", "a|b/", "b"},
		{"UTF-16", "\xff\xfea\x00\r\x00\n\x00", "a", "b"},
		{"decomposed", "cafe\u0301", "café", "cafe"},
	} {
		t.Run(c.name, func(t *testing.T) { check(t, withGit(t, Rules{}, 0, c.text), c.ignored, c.kept) })
	}
}

func TestPrecedence(t *testing.T) {
	r, err := withGit(t, Rules{}, 0, "*.a\n*.b").WithPlain(0, strings.NewReader("!*.c\n*.d"))
	if err != nil {
		t.Fatal(err)
	}
	r = withGit(t, r, 1, "!*.b\n*.c\n!*.d\n/e")
	check(t, r, "sub/x.a|sub/x.d|sub/e", "sub/x.b|sub/x.c|sub/x/e")
	check(t, r.InRepository(), "sub/x.d", "sub/x.a")
}

func TestLimitCoversAllFilesInForce(t *testing.T) {
	half := strings.Repeat("#\n", MaxBytes/4)
	r := withGit(t, withGit(t, Rules{}, 0, half), 0, half[2:]+"a\n")
	r, err := r.WithPlain(0, strings.NewReader("b"))
	if !errors.Is(err, ErrTooLarge) {
		t.Fatalf("got %v", err)
	}
	check(t, r, "a", "b")
}

// A matcher that backtracks, or rescans a bracket, would not finish these.
func TestCostlyLines(t *testing.T) {
	text := strings.Repeat("*a", 100) + "b*\n" + strings.Repeat("**/", 50_000) + "b*\n" + strings.Repeat("[:", 200_000) + "x]\nok"
	check(t, withGit(t, Rules{}, 0, text), "ok", strings.Repeat("a/", 100)+strings.Repeat("a", 255))
}
