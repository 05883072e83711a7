package seat

import (
	"strings"
	"testing"

	"paddock/internal/fault/faulttest"
)

// Checks of a chord, such as Pastes, rest on its having one form.
func FuzzChord(f *testing.F) {
	for _, seed := range []string{"Ctrl+Shift+V", "cmd++", "É", "alt", "shift+Page_Up", "ctrl+", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		chord, err := ParseChord(text)
		if faulttest.Refused(t, err) {
			return
		}
		var words []string
		for _, name := range []string{"ctrl", "alt", "cmd", "shift"} {
			if chord.Has(modifierNames[name]) {
				words = append(words, name)
			}
		}
		if chord.Key != "" {
			words = append(words, string(chord.Key))
		}
		if again, err := ParseChord(strings.Join(words, "+")); err != nil || again != chord {
			t.Errorf("%q is %+v, but %q is %+v, %v", text, chord, words, again, err)
		}
	})
}
