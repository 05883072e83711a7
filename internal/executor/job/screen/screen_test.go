package screen

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// However the output is cut, and whenever the emulator is put away, the screen is the same.
func TestPuttingTheEmulatorAwayChangesNothing(t *testing.T) {
	pieces := []string{
		"ab", "語", "\r\n", "\r", "\x1b[H", "\x1b[3;4H", "\x1b[6;1H\n", "\x1b[K", "\x1b[2J", "\x1b[2;5r", "\x1b[r", "\x1bM", "\x1b[L", "\x1b7", "\x1b8",
		"\x1b[?1049h", "\x1b[?1049l", "\x1b[?1h", "\x1b[?1l", "\x1b[31mred\x1b[m",
	}
	rapid.Check(t, func(t *rapid.T) {
		printed := []byte(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 15).Draw(t, "pieces"), ""))
		whole, cut := New(60, 6), New(60, 6)
		defer whole.Rest()
		defer cut.Rest()
		whole.Write(printed)
		for rest := printed; len(rest) > 0; {
			n := rapid.IntRange(min(len(printed)/4+1, len(rest)), len(rest)).Draw(t, "n")
			cut.Write(rest[:n])
			cut.View()
			cut.Rest()
			rest = rest[n:]
		}
		if want, got := whole.View(), cut.View(); got.Text(nil) != want.Text(nil) || got.Row != want.Row || got.Col != want.Col || got.ApplicationKeys != want.ApplicationKeys {
			t.Fatalf("%q: got %+v, want %+v", printed, got, want)
		}
	})
}

func TestAFloodLeavesLittleBehind(t *testing.T) {
	s := New(80, 24)
	for range 100 {
		s.Write([]byte(strings.Repeat("a line of output\r\n", 1000)))
	}
	s.Write([]byte("last"))
	s.Resize(80, 5)
	s.Rest()
	if len(s.backlog) > 1000 || !strings.HasSuffix(s.View().Text(nil), "output\nlast") {
		t.Errorf("%d bytes are kept of %q", len(s.backlog), s.View().Text(nil))
	}
	s.Rest()
}

func TestKeys(t *testing.T) {
	s := New(80, 24)
	defer s.Rest()
	for want, names := range map[string]string{
		"\x03": "ctrl-c Ctrl+C C-c ^C control_c", "\r": "enter Return", "\x1b": "Esc escape", "\x1b[A": "up ArrowUp", "\x1b[6~": "pgdown PageDown page_down",
		"\x1bx": "alt-x M-x", "\x1b[Z": "shift-tab", "G": "G shift-g", "-": "-", "é": "é", "\x1bOP": "F1", "\x1b[24~": "f12", " ": "space", "\x7f": "backspace",
	} {
		for name := range strings.FieldsSeq(names) {
			key, err := ParseKey(name)
			if got := string(s.Press([]Key{key})); err != nil || got != want {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		}
	}
	for _, name := range []string{"", "f13", "ctrl-", "hello", "\n"} {
		if _, err := ParseKey(name); err == nil {
			t.Errorf("%q passed for a key", name)
		}
	}
	s.Write([]byte("\x1b[?1h"))
	if up, _ := ParseKey("up"); string(s.Press([]Key{up})) != "\x1bOA" {
		t.Error("the arrow keys did not follow the program's mode")
	}
}

func TestARepeatCountIsBounded(t *testing.T) {
	s := New(10, 3)
	defer s.Rest()
	s.Write([]byte("x\x1b[999999999b"))
	if got := s.View().Text(nil); got != "xxxxxxxxxx\nx" {
		t.Errorf("got %q", got)
	}
}
