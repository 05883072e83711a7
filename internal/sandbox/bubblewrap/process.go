//go:build linux

package bubblewrap

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/proc"
	"paddock/internal/sandbox/bubblewrap/wire"
)

const (
	// maxCommandBytes is the most that Linux ever passes to a program.
	maxCommandBytes = 6 << 20
	// spareCellLife lets a burst of parallel commands reuse their cells.
	spareCellLife = 2 * time.Second
)

// cell is a PID namespace that runs one command at a time.
type cell struct {
	id   uint64
	conn *wire.Client
	init *proc.Handle
}

// close makes the cell exit.
func (c *cell) close() {
	c.conn.Close()
	c.init.Close()
}

func (b *box) newCell() (*cell, error) {
	reply, fds, err := b.ask(wire.Request{NewCell: true})
	if err != nil {
		return nil, err
	}
	conn, err := wire.NewClient(fds[0])
	if err != nil {
		unix.Close(fds[1])
		return nil, err
	}
	return &cell{id: reply.Cell, conn: conn, init: proc.Adopt(fds[1])}, nil
}

func (b *box) Start(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	run, fds, err := describe(command, b.spec.Home("linux"))
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, fault.From(ctx.Err())
	}
	p, err := b.occupy()
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, p.cell.conn.Close)
	err = p.cell.conn.Send(wire.Request{Run: run}, fds...)
	runtime.KeepAlive(command)
	if err != nil {
		p.abort(sandbox.SandboxLost)
		if p.finish(false); !keep() {
			return nil, fault.From(ctx.Err())
		}
		return nil, lost()
	}
	reply, _, err := p.cell.conn.Receive()
	switch kept := keep(); {
	case reply.Fault != nil:
		p.finish(kept)
		return nil, reply.Fault
	case err != nil || !kept:
		// The command may have run, so its end is told by Wait, like any other's.
		p.abort(sandbox.SandboxLost)
	}
	return p, nil
}

func describe(command sandbox.Command, home string) (*wire.Run, []int, error) {
	if len(command.Argv) == 0 {
		return nil, nil, fault.New(fault.InvalidArgument, "the command is empty").WithHint("name a program to run")
	}
	size := 0
	for _, text := range slices.Concat(command.Argv, command.Env) {
		if size += len(text) + 1; strings.ContainsRune(text, 0) {
			return nil, nil, fault.New(fault.InvalidArgument, "a command's arguments and environment cannot hold a NUL byte").WithHint("pass such data in a file")
		}
	}
	if size > maxCommandBytes {
		return nil, nil, fault.New(fault.TooLarge, "the command's arguments and environment are over %d bytes", maxCommandBytes).WithHint("pass the data in a file")
	}
	if err := checkPaths([]string{command.Dir}); err != nil {
		return nil, nil, err
	}
	run := &wire.Run{Argv: command.Argv, Env: slices.Clip(command.Env), Dir: command.Dir, Terminal: command.Terminal, Limits: command.Limits}
	for _, variable := range [][2]string{{"HOME=", home}, {"TMPDIR=", "/tmp"}} {
		if !slices.ContainsFunc(run.Env, func(given string) bool { return strings.HasPrefix(given, variable[0]) }) {
			run.Env = append(run.Env, variable[0]+variable[1])
		}
	}
	var fds []int
	for i, file := range []*os.File{command.Stdin, command.Stdout, command.Stderr} {
		if run.Stdio[i] = file != nil; file != nil {
			fds = append(fds, int(file.Fd())) // Fd also makes it blocking, as programs expect.
		}
	}
	return run, fds, nil
}

// occupy takes a cell. The command is forked after talk is released, so that a
// program that is slow to load cannot hold up a mask.
func (b *box) occupy() (*process, error) {
	b.talk.Lock()
	defer b.talk.Unlock()
	if b.watchesHost {
		if err := b.refresh(wire.Refresh{Caches: true}); err != nil {
			return nil, err
		}
	}
	c := b.takeIdle()
	if c == nil {
		var err error
		if c, err = b.newCell(); err != nil {
			if refusal, refused := errors.AsType[*fault.Error](err); refused {
				return nil, refusal.WithHint("stop some jobs, then try again")
			}
			return nil, b.fail(err)
		}
	}
	p := &process{box: b, cell: c}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.busy[c.id] = p
	return p, nil
}

func (b *box) takeIdle() *cell {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.idle) > 0 {
		c := b.idle[len(b.idle)-1]
		b.idle = b.idle[:len(b.idle)-1]
		if c.init.Alive() {
			return c
		}
		c.close()
	}
	return nil
}

func (b *box) vacate(p *process, reusable bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// A dead cell's id may be a new cell's already.
	if b.busy[p.cell.id] == p {
		delete(b.busy, p.cell.id)
	}
	if !reusable || b.closed {
		p.cell.close()
		return
	}
	if b.idle = append(b.idle, p.cell); len(b.idle) > 1 && b.trim == nil {
		b.trim = time.AfterFunc(spareCellLife, b.trimIdle)
	}
}

func (b *box) trimIdle() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.trim = nil; len(b.idle) > 1; b.idle = b.idle[1:] {
		b.idle[0].close()
	}
}

type process struct {
	box  *box
	cell *cell

	// mu keeps Stop and abort away from the cell once it may be another command's.
	mu       sync.Mutex
	finished bool
	aborted  sandbox.Cause
}

func (p *process) Wait() sandbox.Exit {
	reply, _, err := p.cell.conn.Receive()
	if err != nil {
		p.abort(sandbox.SandboxLost)
	}
	aborted := p.finish(err == nil && !reply.Spent)
	if err != nil {
		return sandbox.Exit{Code: 128 + int(unix.SIGKILL), Cause: aborted}
	}
	return reply.Exit
}

func (p *process) Stop(grace time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.finished {
		_ = p.cell.conn.Send(wire.Request{Stop: &wire.Stop{Grace: grace}}) // If the cell is gone, so is the command.
	}
}

// abort ends the command together with its cell, and reports whether they are gone.
func (p *process) abort(cause sandbox.Cause) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.aborted == sandbox.NoCause {
		p.aborted = cause
	}
	return p.finished || p.cell.init.End(endPatience)
}

func (p *process) finish(reusable bool) (aborted sandbox.Cause) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finished = true
	p.box.vacate(p, reusable && p.aborted == sandbox.NoCause)
	return p.aborted
}
