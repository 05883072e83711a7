package element

import (
	"strconv"
	"strings"
	"testing"
	"unicode"
)

// No text of an app's forges a line or a field.
func FuzzQuote(f *testing.F) {
	f.Add("OK\" value=\"x\nax:1 button\u202e\u3164\\\xff")
	f.Fuzz(func(t *testing.T, text string) {
		quoted := Quote(text, len(text))
		if back, err := strconv.Unquote(quoted); err != nil || back != text || strings.ContainsFunc(quoted, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Errorf("%q is shown as %s: %v", text, quoted, err)
		}
	})
}
