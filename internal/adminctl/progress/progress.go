// Package progress keeps one line on a terminal up to date while long work goes on,
// and leaves no trace of it. Work that ends soon shows nothing.
package progress

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"paddock/internal/tool"
)

const (
	delay = 500 * time.Millisecond
	frame = 125 * time.Millisecond
	erase = "\r" + ansi.EraseLineRight
)

// Line is that line. A nil one shows nothing, so callers need not ask whether there is a terminal.
type Line struct {
	terminal io.Writer
	width    func() int

	mu     sync.Mutex
	detail string
	drawn  bool
}

// On returns the line of a terminal, which may be resized.
func On(terminal io.Writer, width func() int) *Line { return &Line{terminal: terminal, width: width} }

// Start shows what is being done, and for how long, until stop is called. One piece of work is shown at a time.
func (l *Line) Start(doing string) (stop func()) {
	if l == nil {
		return func() {}
	}
	l.Detail("")
	started, stopped := time.Now(), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for turn, wait := 0, delay; ; turn, wait = turn+1, frame {
			select {
			case <-stopped:
				l.Aside(func() {})
				return
			case <-time.After(wait):
				l.draw(fmt.Sprintf("%c %s, %s", `|/-\`[turn%4], doing, time.Since(started).Truncate(time.Second)))
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		drawing.Wait()
	})
}

// Detail says how far the work has come.
func (l *Line) Detail(text string) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.detail = text
	}
}

// Aside keeps the line off the screen while something else uses the terminal.
func (l *Line) Aside(use func()) {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.drawn {
			fmt.Fprint(l.terminal, erase)
			l.drawn = false
		}
	}
	use()
}

func (l *Line) draw(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.detail != "" {
		text += ": " + l.detail
	}
	// A line that wrapped could not be erased.
	fmt.Fprint(l.terminal, erase+ansi.Truncate(tool.Escape(text, ""), l.width()-1, ""))
	l.drawn = true
}
