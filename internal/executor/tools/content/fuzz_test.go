package content

import (
	"testing"

	"paddock/internal/fault/faulttest"
)

func FuzzCursor(f *testing.F) {
	f.Add(cursor{offset: 7, endLine: 9, encoding: "ansi_x3.4"}.seal("a"))
	f.Add("a.-1.0.")
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := parseCursor(text); !faulttest.Refused(t, err) {
			if again, err := parseCursor(c.seal("a")); err != nil || again != c || c.offset < 0 || c.seal("a") == c.seal("b") {
				t.Errorf("%q is %+v, and that %+v, %v", text, c, again, err)
			}
		}
	})
}
