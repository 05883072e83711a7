package find

import (
	"path"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"paddock/internal/executor/search"
	"paddock/internal/fault/faulttest"
)

// A cursor reads back for its own request, and for no other.
func FuzzCursor(f *testing.F) {
	f.Add("a/b\xff/c", uint32(7), uint32(1<<20), true)
	f.Add("", uint32(0), uint32(0), false)
	f.Fuzz(func(t *testing.T, text string, query, line uint32, inside bool) {
		if c, err := decodeCursor(text, query); !faulttest.Refused(t, err) && min(c.at.Line, c.at.Restart.Offset, c.at.Restart.LinesBefore) < 0 {
			t.Errorf("%q is %+v", text, c)
		}
		dir, name := path.Split(text)
		c := cursor{dir: dir, name: name, inside: inside, adjacent: !inside, at: search.Position{Line: int64(line), Restart: search.Mark{Offset: int64(line) << 20}}, version: query}
		encoded := c.encode(query)
		_, foreign := decodeCursor(encoded, query+1)
		if again, err := decodeCursor(encoded, query); err != nil || again != c || len(encoded) != c.size() || foreign == nil {
			t.Errorf("%+v became %+v: %v, %v", c, again, err, foreign)
		}
	})
}

// No name forges a line of a listing.
func FuzzQuote(f *testing.F) {
	f.Add("a\nb:1:\x1b")
	f.Add(`"é"`)
	f.Fuzz(func(t *testing.T, name string) {
		shown := quote(name)
		back, err := shown, error(nil)
		if strings.HasPrefix(shown, `"`) {
			back, err = strconv.Unquote(shown)
		}
		if err != nil || back != name || !utf8.ValidString(shown) || strings.ContainsFunc(shown, unicode.IsControl) {
			t.Errorf("%q is shown as %q", name, shown)
		}
	})
}
