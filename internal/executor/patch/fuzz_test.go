package patch

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"paddock/internal/executor/charset"
)

// The diff of two texts turns the first into the second.
func FuzzDiffApplies(f *testing.F) {
	f.Add("a\nb\nc\n", "a\n-- x\nc")
	f.Add("a\r\n\r\nb\r\n", "@@\r\na\r\n")
	f.Add("-- a/f\n\n", "++ b/f\n\n\n")
	f.Fuzz(func(t *testing.T, before, after string) {
		// A diff whose old lines have no CR cannot be told from one that lost them.
		if before == after || !utf8.ValidString(before+" "+after) || strings.ContainsAny(before+after, "\x00"+charset.BOM) || strings.Contains(before+after, "\r") && !strings.HasSuffix(before, "\r\n") {
			return
		}
		diff := udiff.Unified("a/f", "b/f", before, after)
		if got, err := patched(before, diff); err != nil || strings.ReplaceAll(got, "\r\n", "\n") != strings.ReplaceAll(after, "\r\n", "\n") {
			t.Errorf("%q on %q gives %q, not %q: %v", diff, before, got, after, err)
		}
	})
}
