package glob

import (
	"io/fs"
	"path"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"paddock/internal/fault/faulttest"
)

// A walk that skips the directories which a glob does not enter misses nothing, and plain wildcards agree with the library's.
func FuzzGlob(f *testing.F) {
	f.Add("src/**/*.{go,[ch]}", "src/a/b.go")
	f.Add("./a?/*é*", "ab/cée")
	f.Add(`[id]/\*[[:alpha:]]`, "i/*a")
	f.Fuzz(func(t *testing.T, text, rel string) {
		g, err := Compile(text)
		if faulttest.Refused(t, err) || !fs.ValidPath(rel) || strings.HasPrefix(text, "!") {
			return
		}
		names := strings.Split(rel, "/")
		matches := g.Match(names, false)
		for i := 1; matches && i < len(names); i++ {
			if !g.Enters(names[:i]) {
				t.Errorf("%q matches %q, and does not enter %q", text, rel, names[:i])
			}
		}
		if fs.ValidPath(text) && norm.NFC.IsNormalString(text) && !strings.ContainsAny(text, `[{\`) && !strings.Contains(text, "**") {
			if !strings.Contains(text, "/") {
				rel = path.Base(rel)
			}
			// The library's star can stop inside a character.
			if want, _ := path.Match(text, rel); matches != want && utf8.RuneCountInString(rel) == len(rel) {
				t.Errorf("%q on %q: got %v", text, rel, matches)
			}
		}
	})
}
