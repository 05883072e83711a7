// Package alert raises desktop notifications. One only says that something waits:
// it has no button, so nothing is decided through it.
package alert

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"paddock/internal/executor/toolchain"
	"paddock/internal/fault"
	"paddock/internal/tool"
)

const (
	// pause keeps a burst of requests from burying the desktop.
	pause     = 3 * time.Second
	timeLimit = 10 * time.Second
	maxBody   = 300
)

// Desktop is the operator's. It is safe for concurrent use.
type Desktop struct {
	Operator toolchain.Operator
	// Off silences it.
	Off bool

	mu      sync.Mutex
	showing bool
	// next is the latest that has not been shown, and skipped counts those that it replaced.
	next    *message
	skipped int
}

type message struct{ title, body string }

// Show returns at once. Of a burst, it shows the first and the last.
func (d *Desktop) Show(title, body string) {
	if d.Off {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	m := &message{title, tool.Clip(body, maxBody)}
	if !d.showing {
		d.showing = true
		go d.showFrom(m)
		return
	}
	if d.next != nil {
		d.skipped++
	}
	d.next = m
}

func (d *Desktop) showFrom(m *message) {
	for m != nil {
		if err := d.run(*m); err != nil {
			slog.Info("no desktop notification was shown", "error", err)
		}
		time.Sleep(pause)
		d.mu.Lock()
		if m = d.next; d.skipped > 0 {
			m.title += fmt.Sprintf(" (and %d more)", d.skipped)
		}
		d.next, d.skipped, d.showing = nil, 0, m != nil
		d.mu.Unlock()
	}
}

// Check says why no notification can be shown, or is nil.
func (d *Desktop) Check(ctx context.Context) error {
	if d.Off {
		return nil
	}
	name := command(runtime.GOOS, message{})[0]
	if _, err := d.Operator.Program(ctx, name); err != nil {
		return fault.New(fault.Unavailable, "%s is missing, so requests show only in `adminctl watch` and `adminctl requests`", name).
			WithHint("on a desktop, install libnotify's tools (libnotify-bin on Debian and Ubuntu)")
	}
	return nil
}

func (d *Desktop) run(m message) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeLimit)
	defer cancel()
	argv := command(runtime.GOOS, m)
	program, err := d.Operator.Program(ctx, argv[0])
	if err != nil {
		return err
	}
	env, err := d.Operator.Environ(ctx)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, program, argv[1:]...)
	// A client may have started the executor without this, which is how the session's bus is found. A later entry wins.
	cmd.Env, cmd.Dir = slices.Insert(env, 0, fmt.Sprint("XDG_RUNTIME_DIR=/run/user/", os.Getuid())), "/"
	return cmd.Run()
}

// command keeps the message as text: notify-send reads escapes and markup in a body, and osascript reads code.
func command(goos string, m message) []string {
	if goos == "darwin" {
		return []string{
			"osascript", "-e", "on run argv", "-e", "display notification (item 2 of argv) with title (item 1 of argv)", "-e", "end run",
			"--", m.title, m.body,
		}
	}
	plain := strings.NewReplacer(`\`, `\\`, "&", "&amp;", "<", "&lt;", ">", "&gt;")
	return []string{"notify-send", "--app-name=Paddock", "--", m.title, plain.Replace(m.body)}
}
