package fault

import (
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A shell reads back the very words, and nothing else.
func FuzzWords(f *testing.F) {
	f.Add("it's $HOME", "a;b `c`")
	f.Add("", "~/x=*\n#")
	f.Fuzz(func(t *testing.T, a, b string) {
		// The reference parser takes only UTF-8, and drops these.
		if strings.ContainsAny(a+" "+b, "\x00\r\uFFFD") {
			return
		}
		line := Words("adminctl", a, b)
		file, err := syntax.NewParser().Parse(strings.NewReader(line), "")
		if err != nil || len(file.Stmts) != 1 {
			t.Fatalf("%s: %v", line, err)
		}
		words, err := expand.Fields(&expand.Config{Env: expand.ListEnviron("HOME=/h")}, file.Stmts[0].Cmd.(*syntax.CallExpr).Args...)
		if err != nil || !slices.Equal(words, []string{"adminctl", a, b}) {
			t.Errorf("%s is read as %q: %v", line, words, err)
		}
	})
}
