package screen

import (
	"slices"
	"strings"
	"testing"

	"paddock/internal/fault/faulttest"
)

// A key that is accepted sends something.
func FuzzKey(f *testing.F) {
	for _, seed := range []string{"Ctrl+C", "^[", "page_down", "shift-tab", "M--", "F12", "é"} {
		f.Add(seed)
	}
	for name := range named {
		for _, held := range []string{"ctrl-", "shift-", "ctrl-shift-"} {
			f.Add(held + name)
		}
	}
	s := New(10, 2)
	f.Cleanup(s.Rest)
	f.Fuzz(func(t *testing.T, name string) {
		if key, err := ParseKey(name); !faulttest.Refused(t, err) && len(s.Press([]Key{key})) == 0 {
			t.Errorf("%q sends nothing", name)
		}
	})
}

// Whatever a program prints, the screen keeps its size, and its text holds nothing that a terminal would obey.
func FuzzScreen(f *testing.F) {
	f.Add([]byte("a\r\n\x1b[?1049h\x1b[2;3r\x1b[31m日本\x1b[6n\x1b[99b\x1b]8;;x\x07é"), uint8(5))
	f.Fuzz(func(t *testing.T, output []byte, size uint8) {
		s := New(12, 4)
		defer s.Rest()
		for piece := range slices.Chunk(output, int(size)+1) {
			s.Write(piece)
		}
		s.Rest()
		if v := s.View(); len(v.Rows) > 4 || v.Row >= 4 || v.Col > 12 || strings.ContainsAny(v.Text(output), "\x1b\r\a") {
			t.Errorf("%q shows %+v as %q", output, v, v.Text(output))
		}
	})
}
