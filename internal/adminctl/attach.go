package adminctl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	// detachKey is Ctrl-].
	detachKey = 0x1d
	frame     = 20 * time.Millisecond
)

var errDetached = errors.New("detached")

func (c *cli) attachCommand() *cobra.Command {
	var watch bool
	cmd := command("attach ID", "Take over a job's terminal, to type a password, say (needs the passphrase); Ctrl-] leaves",
		"adminctl job attach j_4k7qzm2x\nadminctl job attach j_4k7qzm2x --watch",
		func(ctx context.Context, args []string) error { return c.attach(ctx, args[0], watch) })
	cmd.Flags().BoolVar(&watch, "watch", false, "only look, which needs no passphrase")
	return cmd
}

// attachment never passes a job's output on: it draws the screen that the executor made of it.
type attachment struct {
	*cli
	jobID, lease string
	// live is set on a terminal. Otherwise each new screen is printed below the last.
	live bool
}

func (c *cli) attach(ctx context.Context, jobID string, watch bool) error {
	a := &attachment{cli: c, jobID: jobID, live: !c.json && isTerminal(os.Stdin) && isTerminal(os.Stdout)}
	// This says what is wrong with the job before any passphrase is asked for.
	screen, err := c.admin.WatchTerminal(ctx, &pb.WatchTerminalRequest{JobId: jobID})
	if err != nil {
		return err
	}
	if !watch && screen.GetJob().GetState() == pb.JobState_JOB_STATE_RUNNING {
		c.preview().line("You will be typing to: %s", screen.GetJob().GetCommand())
		taken, err := c.admin.TakeTerminal(ctx, &pb.TakeTerminalRequest{JobId: jobID})
		if err != nil {
			return fault.From(err).WithHint("%s; --watch only looks", fault.From(err).Hint)
		}
		a.lease = taken.GetLease()
		defer func() { _ = a.use(context.WithoutCancel(ctx), &pb.UseTerminalRequest{Release: true}) }() // It also lapses by itself.
	}
	if screen, err = a.follow(ctx); errors.Is(err, errDetached) || ctx.Err() != nil {
		c.log.line("Left %s, which goes on.", jobID)
		return nil
	} else if err != nil {
		return err
	}
	if a.live {
		c.out.block(plainScreen(screen))
	}
	c.log.line("%s: %s", jobID, state(screen.GetJob()))
	return nil
}

func (a *attachment) use(ctx context.Context, request *pb.UseTerminalRequest) error {
	request.JobId, request.Lease = a.jobID, a.lease
	_, err := a.admin.UseTerminal(ctx, request)
	return err
}

// follow returns the last screen once the job has ended.
func (a *attachment) follow(ctx context.Context) (screen *pb.WatchTerminalResponse, err error) {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	if a.live {
		before, err := term.MakeRaw(int(os.Stdin.Fd()))
		if err != nil {
			return nil, err
		}
		a.out.verbatim(ansi.SetMode(ansi.ModeAltScreenSaveCursor))
		defer func() {
			a.out.verbatim(ansi.ResetMode(ansi.ModeCursorKeys) + ansi.ResetMode(ansi.ModeAltScreenSaveCursor))
			_ = term.Restore(int(os.Stdin.Fd()), before)
		}()
		if a.lease != "" {
			go a.followSize(ctx)
		}
	}
	if a.live || a.lease != "" {
		go func() { leave(a.forwardKeys(ctx)) }()
	}
	for shown := ""; ; time.Sleep(frame) {
		screen, err = a.admin.WatchTerminal(ctx, &pb.WatchTerminalRequest{JobId: a.jobID, Version: screen.GetVersion(), Lease: a.lease})
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if err != nil {
			return nil, err
		}
		switch text := plainScreen(screen); {
		case a.live:
			a.draw(screen)
		case text == shown:
		case a.json:
			shown = text
			a.out.json(marshal(struct {
				Screen string `json:"screen"`
			}{text}))
		default:
			shown = text
			a.out.block(text)
		}
		if screen.GetJob().GetState() != pb.JobState_JOB_STATE_RUNNING {
			return screen, nil
		}
	}
}

// followSize gives the job all of the operator's window but the status line.
func (a *attachment) followSize(ctx context.Context) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	for {
		if cols, rows, err := term.GetSize(int(os.Stdout.Fd())); err == nil && rows > 1 {
			_ = a.use(ctx, &pb.UseTerminalRequest{Cols: uint32(cols), Rows: uint32(rows - 1)}) // It keeps its size if it cannot take this one.
		}
		select {
		case <-resized:
		case <-ctx.Done():
			return
		}
	}
}

func (a *attachment) forwardKeys(ctx context.Context) error {
	buf := make([]byte, 1024)
	for {
		n, readErr := os.Stdin.Read(buf)
		typed, _, detached := bytes.Cut(buf[:n], []byte{detachKey})
		if a.lease == "" {
			detached = detached || bytes.ContainsAny(typed, "q\x03")
		} else if len(typed) > 0 {
			// A job that has just ended is for the watch to report.
			if err := a.use(ctx, &pb.UseTerminalRequest{Typed: typed}); err != nil && !fault.Is(err, fault.Conflict) {
				return err
			}
		}
		if detached || errors.Is(readErr, io.EOF) {
			return errDetached
		} else if readErr != nil {
			return readErr
		}
	}
}

func plainScreen(screen *pb.WatchTerminalResponse) string {
	return strings.TrimRight(ansi.Strip(strings.Join(screen.GetRows(), "\n")), "\n")
}

var colourCode = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;:]*m`) })

// onlyColours leaves a row its text and its colours, and nothing else that a terminal would act on.
func onlyColours(row string) string {
	var safe strings.Builder
	done := 0
	for _, code := range append(colourCode().FindAllStringIndex(row, -1), []int{len(row), len(row)}) {
		safe.WriteString(tool.Escape(ansi.Strip(row[done:code[0]]), "") + row[code[0]:code[1]])
		done = code[1]
	}
	return safe.String() + ansi.ResetStyle
}

// draw keeps the last line for itself, so that a job cannot pass for Paddock asking for the passphrase.
func (a *attachment) draw(screen *pb.WatchTerminalResponse) {
	cols, rows, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || rows < 2 {
		cols, rows = 80, 24
	}
	// A window that is too low shows the part with the cursor.
	top := max(int(screen.GetCursorRow())+2-rows, 0)
	var out strings.Builder
	for y := range rows - 1 {
		if out.WriteString(ansi.CursorPosition(1, y+1) + ansi.EraseEntireLine); top+y < len(screen.GetRows()) {
			out.WriteString(ansi.Truncate(onlyColours(screen.GetRows()[top+y]), cols, ""))
		}
	}
	status := choose(a.lease == "", "Watching %s. q leaves.", "Ctrl-] leaves. Your keys go to %s, so never type Paddock's passphrase here.")
	fmt.Fprint(&out, ansi.CursorPosition(1, rows), ansi.EraseEntireLine, ansi.NewStyle().Reverse(true).Styled(ansi.Truncate(fmt.Sprintf(status, screen.GetJob().GetId()), cols, "")),
		choose(screen.GetApplicationKeys(), ansi.SetMode(ansi.ModeCursorKeys), ansi.ResetMode(ansi.ModeCursorKeys)),
		ansi.CursorPosition(int(screen.GetCursorCol())+1, int(screen.GetCursorRow())-top+1))
	a.out.verbatim(out.String())
}
