package adminctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/term"

	"paddock/internal/adminctl/progress"
	"paddock/internal/fault"
	"paddock/internal/prompt"
)

var (
	errNoTerminal = errors.New("there is no terminal")
	errCancelled  = fault.New(fault.InvalidArgument, "cancelled; nothing was changed")
)

// terminal asks the operator questions.
type terminal struct {
	tty *os.File
	// editor lasts for the whole run, since it holds what was typed ahead.
	editor   *term.Terminal
	progress *progress.Line
}

// present opens the terminal, if there is one. A program that runs adminctl
// with pipes may still have passed on its own terminal, which is not ours to take.
func (t *terminal) present() bool {
	if t.editor == nil && (isTerminal(os.Stdin) || isTerminal(os.Stderr)) {
		if tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0); err == nil {
			t.tty, t.editor = tty, term.NewTerminal(tty, "")
		}
	}
	return t.editor != nil
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// isScreen reports whether file is a terminal that takes escape codes.
func isScreen(file *os.File) bool { return isTerminal(file) && os.Getenv("TERM") != "dumb" }

func (c *cli) offerProgress() {
	if c.json || !isScreen(os.Stderr) {
		return
	}
	c.progress = progress.On(os.Stderr, func() int {
		columns, _, _ := term.GetSize(int(os.Stderr.Fd()))
		return cmp.Or(max(columns, 0), 80)
	})
	c.log.progress, c.terminal.progress = c.progress, c.progress
	if isTerminal(os.Stdout) {
		c.out.progress = c.progress
	}
}

// secret reads a line that is not shown.
func (t *terminal) secret(ctx context.Context, prompt string) (string, error) {
	return t.read(ctx, func() (string, error) { return t.editor.ReadPassword(prompt) })
}

func (t *terminal) ask(ctx context.Context, prompt string) (string, error) {
	return t.read(ctx, func() (string, error) {
		t.editor.SetPrompt(prompt)
		return t.editor.ReadLine()
	})
}

func (t *terminal) read(ctx context.Context, readLine func() (string, error)) (line string, err error) {
	if !t.present() {
		return "", errNoTerminal
	}
	t.progress.Aside(func() { line, err = t.readRaw(ctx, readLine) })
	return line, err
}

func (t *terminal) readRaw(ctx context.Context, readLine func() (string, error)) (string, error) {
	before, err := term.MakeRaw(int(t.tty.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(int(t.tty.Fd()), before) }()
	lines := make(chan string, 1)
	go func() {
		defer close(lines)
		// Ctrl-C and Ctrl-D arrive as errors.
		if line, err := readLine(); err == nil {
			lines <- line
		}
	}()
	select {
	case line, ok := <-lines:
		if ok {
			return line, nil
		}
	case <-ctx.Done():
	}
	fmt.Fprint(t.tty, "\r\n")
	return "", errCancelled
}

// askSecret reads from the terminal, with desktop calls paused.
func (c *cli) askSecret(ctx context.Context, question string) (string, error) {
	mark := prompt.Mark{State: c.executor.State}
	if c.terminal.present() {
		if err := mark.Set(true); err != nil {
			return "", err
		}
	}
	text, err := c.terminal.secret(ctx, question)
	return text, cmp.Or(err, mark.Set(false))
}
