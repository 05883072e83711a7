package seat

import "testing"

func TestParseChord(t *testing.T) {
	for text, want := range map[string]Chord{
		"a": {0, "a"}, "A": {Shift, "a"}, "Ctrl+A": {Control, "a"}, "cmd+option+Return": {Command | Alt, "enter"},
		"+": {0, "+"}, "ctrl++": {Control, "+"}, "shift+ctrl": {Shift | Control, ""}, "é": {0, "é"}, "F12": {0, "f12"},
	} {
		if got, err := ParseChord(text); got != want || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "ctrl+", "hyper+a", "a+b", "f13", "\x03"} {
		if got, err := ParseChord(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}
