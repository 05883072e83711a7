package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// screen is what a terminal would show.
type screen struct{ done, line string }

func (s *screen) Write(text []byte) (int, error) {
	if rest, erased := strings.CutPrefix(string(text), erase); erased {
		s.line = rest
	} else {
		s.done, s.line = s.done+s.line+rest, ""
	}
	return len(text), nil
}

func TestItShowsOnlyLongWorkAndLeavesNoTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &screen{}
		line := On(s, func() int { return 30 })
		after := func(wait time.Duration, want screen) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			line.mu.Lock()
			defer line.mu.Unlock()
			if *s != want {
				t.Errorf("the screen is %q, want %q", *s, want)
			}
		}
		stop := line.Start("Copying")
		after(delay-1, screen{})
		after(1, screen{line: "| Copying, 0s"})
		line.Detail("\x1b[2J and far too much to fit")
		after(4*frame, screen{line: `| Copying, 1s: \x1b[2J and fa`})
		line.Detail("")
		line.Aside(func() { _, _ = s.Write([]byte("a warning\n")) })
		after(frame, screen{"a warning\n", "/ Copying, 1s"})
		stop()
		stop()
		after(time.Hour, screen{done: "a warning\n"})
	})
}

func TestWithoutATerminalTheWorkIsStillDone(t *testing.T) {
	var line *Line
	defer line.Start("Copying")()
	line.Detail("half")
	used := false
	if line.Aside(func() { used = true }); !used {
		t.Error("Aside ran nothing")
	}
}
