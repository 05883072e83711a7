package until

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"paddock/internal/fault/faulttest"
)

// Package regexp is the reference, wherever the output is cut.
func FuzzUntil(f *testing.F) {
	f.Add(`^(ready|up) on \d+$`, "x\nup on 80\ny", uint8(2))
	f.Add(`(?i)\bÉ.\z`, " é\xe2", uint8(0))
	f.Fuzz(func(t *testing.T, expression, output string, size uint8) {
		m, err := Compile(expression)
		// Here a carriage return ends a line too.
		if output = strings.ReplaceAll(output, "\r", "\n") + "."; faulttest.Refused(t, err) {
			return
		}
		re, err := regexp.Compile("(?m)" + expression)
		if err != nil {
			t.Fatalf("only the reference refuses it: %v", err)
		}
		early := false
		for piece := range slices.Chunk([]byte(output), int(size)+1) {
			early = m.Feed(piece) || early
		}
		if want := re.MatchString(output); m.Matches() != want || early && !want {
			t.Errorf("%q in %q: want %v", expression, output, want)
		}
	})
}
