package gateway

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"paddock/internal/fault"
	"paddock/internal/gateway/handover"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/native"
	"paddock/internal/tool"
)

// confined is the other half, as the host sees it.
type confined struct {
	box     sandbox.Box
	process sandbox.Process
	lines   []*handover.Line
	// exited is closed once it is gone, and all that it said has been logged.
	exited chan struct{}
}

// confine starts this very program in a sandbox that shows it nothing but itself. Its standard
// input and output are lines to open, one for visitors and one for the rest.
func (h *host) confine(ctx context.Context, o orders, open func(handover.Kind) (handover.Socket, error)) (_ *confined, err error) {
	program, err := os.Executable()
	encoded, encodeErr := json.Marshal(o)
	empty := filepath.Join(h.record.Dir, "empty")
	if err = errors.Join(err, encodeErr, os.MkdirAll(empty, 0o700)); err != nil {
		return nil, err
	}
	c := &confined{exited: make(chan struct{})}
	if c.box, err = native.Start(ctx, sandbox.Spec{Dir: h.record.Dir, Workspace: empty, Bare: true, ReadOnly: []string{program}}); err != nil {
		refusal := fault.From(err)
		return nil, fault.New(refusal.Code, "the gateway does not serve unconfined: %s", refusal.Message).WithHint("%s", cmp.Or(refusal.Hint, "run `adminctl doctor`"))
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.close())
		}
	}()
	command := sandbox.Command{Argv: []string{program, confinedCommand, string(encoded)}, Dir: empty}
	for _, end := range []**os.File{&command.Stdin, &command.Stdout} {
		line, theirs, err := handover.Pair()
		if err != nil {
			return nil, err
		}
		defer theirs.Close()
		*end, c.lines = theirs, append(c.lines, line)
		go line.Serve(open)
	}
	said, stderr, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	command.Stderr = stderr
	if c.process, err = c.box.Start(ctx, command); err != nil {
		return nil, errors.Join(err, said.Close())
	}
	go func() {
		defer close(c.exited)
		defer said.Close()
		// It may have been taken over, and this may be a terminal.
		for lines := bufio.NewScanner(said); lines.Scan(); {
			fmt.Fprintln(os.Stderr, tool.Escape(lines.Text(), "\t"))
		}
		_, _ = io.Copy(io.Discard, said)
		c.process.Wait()
	}()
	return c, nil
}

func (c *confined) stop() error {
	c.process.Stop(lastReplies)
	select {
	case <-c.exited:
	case <-time.After(2 * lastReplies):
	}
	return c.close()
}

func (c *confined) close() error {
	for _, line := range c.lines {
		line.Close()
	}
	return c.box.Close()
}
