package pattern

import (
	"io/fs"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"paddock/internal/fault/faulttest"
)

// The index and Base are shortcuts, and one that missed a match would let a path past a rule.
func FuzzPattern(f *testing.F) {
	f.Add("*.SQLite", "a/b.sqlite/c")
	f.Add("./config/{a,b/c}/**/[x-z]?", "Config/b/c/d/x1")
	f.Add(`/é\*/**`, "E\u0301*")
	f.Fuzz(func(t *testing.T, text, rel string) {
		p, err := Parse(text)
		key := Fold(rel)
		// The matcher backtracks, and only the operator writes patterns.
		if faulttest.Refused(t, err) || !fs.ValidPath(key) || key == "." || strings.Count(text, "*")+strings.Count(text, "{") > 8 {
			return
		}
		found := false
		NewIndex([]Pattern{p}).Covering(key, func(int) { found = true })
		if covers := p.Covers(key); found != covers || covers && p.Base() != "" && !strings.HasPrefix(key+"/", p.Base()+"/") {
			t.Errorf("%q on %q: Covers says %v, the index %v, and the base is %q", text, key, covers, found, p.Base())
		}
	})
}

func FuzzFold(f *testing.F) {
	f.Add("Dir/É\u200d.ENV")
	f.Add("ſ\u212a/ß")
	f.Fuzz(func(t *testing.T, rel string) {
		key := Fold(rel)
		if !utf8.ValidString(rel) || strings.Contains(norm.NFD.String(rel)+key, norm.GraphemeJoiner) {
			return
		}
		for _, spelling := range []string{key, norm.NFC.String(rel), norm.NFD.String(rel)} {
			if got := Fold(spelling); got != key || strings.Count(key, "/") != strings.Count(rel, "/") {
				t.Errorf("%+q folds to %+q, and %+q to %+q", rel, key, spelling, got)
			}
		}
	})
}
