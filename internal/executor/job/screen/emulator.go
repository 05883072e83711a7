package screen

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
)

// kept are the modes that change what later output or keys do.
var kept = []ansi.Mode{
	ansi.ModeCursorKeys, ansi.ModeNumericKeypad, ansi.ModeAutoWrap, ansi.ModeInsertReplace, ansi.ModeLineFeedNewLine, ansi.ModeTextCursorEnable,
}

// emulator adds what it takes to rebuild one.
type emulator struct {
	*vt.Emulator
	modes map[ansi.Mode]bool
	// margins is the sequence that last set the scrolling region.
	margins string
	fed     int
	// input is written by the goroutine that reads the emulator's pipe.
	input []byte
}

func newEmulator(cols, rows int) *emulator {
	e := &emulator{Emulator: vt.NewEmulator(cols, rows), modes: map[ansi.Mode]bool{}}
	e.SetScrollbackSize(1)
	track := func(on bool) func(ansi.Mode) {
		return func(mode ansi.Mode) {
			if slices.Contains(kept, mode) {
				e.modes[mode] = on
			}
		}
	}
	e.SetCallbacks(vt.Callbacks{EnableMode: track(true), DisableMode: track(false)})
	e.RegisterCsiHandler('r', func(params ansi.Params) (handled bool) {
		top, _, _ := params.Param(0, 1)
		bottom, _, _ := params.Param(1, e.Height())
		e.margins = ansi.SetTopBottomMargins(top, bottom)
		return false
	})
	// The emulator repeats these as often as it is told, on the executor's time.
	for _, command := range "bIZSTLM@PX" {
		e.RegisterCsiHandler(int(command), func(params ansi.Params) (handled bool) {
			if count, _, _ := params.Param(0, 1); count > max(e.Width(), e.Height()) {
				params[0] = ansi.Param(max(e.Width(), e.Height()))
			}
			return false
		})
	}
	go func() {
		buf := make([]byte, 256)
		for {
			n, err := e.Read(buf)
			if err != nil {
				return
			}
			if n > 0 {
				e.input = append(e.input, buf[:n]...)
			}
		}
	}()
	return e
}

func (e *emulator) feed(data []byte) {
	e.fed += len(data)
	_, _ = e.Write(data) // Only a closed one refuses.
}

// sent takes what the terminal has sent to its program.
func (e *emulator) sent() (input []byte) {
	// An empty write returns once the reader has come back for more, and so has stored the rest.
	_, _ = io.WriteString(e.InputPipe(), "")
	input, e.input = e.input, nil
	return input
}

func (e *emulator) close() { _ = e.Close() }

func (e *emulator) view() View {
	cursor := e.CursorPosition()
	v := View{Rows: strings.Split(e.Render(), "\n"), Cols: e.Width(), Row: cursor.Y, Col: cursor.X, ApplicationKeys: e.modes[ansi.ModeCursorKeys]}
	for i, row := range v.Rows {
		v.Rows[i] = strings.TrimRight(row, " \r")
	}
	return v
}

// snapshot is output that makes a new emulator show what this one does. It spoils this one.
func (e *emulator) snapshot() []byte {
	var modes strings.Builder
	for mode, on := range maps.Clone(e.modes) {
		if on {
			modes.WriteString(ansi.SetMode(mode))
		} else {
			modes.WriteString(ansi.ResetMode(mode))
		}
	}
	margins := e.margins
	paint := func() (painted, cursor string) {
		v := e.view()
		for y, row := range v.Rows {
			if row != "" {
				painted += ansi.CursorPosition(1, y+1) + row + ansi.ResetStyle
			}
		}
		e.feed([]byte(ansi.RestoreCursor))
		saved := e.CursorPosition()
		return painted + ansi.CursorPosition(saved.X+1, saved.Y+1) + ansi.SaveCursor, ansi.CursorPosition(v.Col+1, v.Row+1)
	}
	shown, cursor := paint()
	if e.IsAltScreen() {
		e.feed([]byte(ansi.ResetMode(ansi.ModeAltScreenSaveCursor)))
		beneath, cursorBeneath := paint()
		shown = beneath + cursorBeneath + ansi.SetMode(ansi.ModeAltScreenSaveCursor) + shown
	}
	return fmt.Append(nil, shown, margins, modes.String(), cursor)
}
