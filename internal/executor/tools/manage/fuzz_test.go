package manage

import (
	"io/fs"
	"strings"
	"testing"

	"paddock/internal/fault/faulttest"
)

// A mode changes permissions only, and lets others write only if it names them.
func FuzzMode(f *testing.F) {
	for _, seed := range []string{"0o755", "4755", " u+w,go-rwx ", "=rwX+x", "a+s"} {
		f.Add(seed, uint16(0o644))
	}
	f.Fuzz(func(t *testing.T, text string, bits uint16) {
		apply, err := parseMode(text)
		if faulttest.Refused(t, err) {
			return
		}
		before := fs.FileMode(bits).Perm()
		if after := apply(before); after != after.Perm() || after&^before&0o002 != 0 && !strings.ContainsAny(text, "oa2367") {
			t.Errorf("%q turns %v into %v", text, before, after)
		}
	})
}
