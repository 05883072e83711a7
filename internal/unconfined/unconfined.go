// Package unconfined runs commands outside the sandbox, with all the operator's
// authority, and sees to it that they end.
//
// Each runs under a supervisor, which is the calling program started again. That
// ends the command's processes when it exits, when it is stopped and when the
// caller dies. A record on disk lets any other process do the same.
//
// This is housekeeping and no boundary: a command that means to outlive its
// supervisor can ask the system to run something for it.
package unconfined

import (
	"cmp"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
)

// supervisorPatience is how long past a stop's grace a supervisor may take, before it counts as hung.
const supervisorPatience = killPatience + time.Second

// Process is a started command. It implements sandbox.Process.
type Process struct {
	cmd        *exec.Cmd
	supervisor identity
	// done is closed once result is set.
	done   chan struct{}
	result outcome

	mu    sync.Mutex
	input *gob.Encoder
}

// Start runs a command, and records it in dir for EndRecorded. Env is its whole
// environment, in which a later variable wins. Limits do not apply.
func Start(dir string, command sandbox.Command) (*Process, error) {
	if info, err := os.Stat(command.Dir); err != nil || !info.IsDir() {
		return nil, fault.New(fault.NotFound, "%q is not a directory", command.Dir)
	}
	p, err := start(dir, command)
	if err != nil {
		return nil, fault.New(fault.Unavailable, "the command cannot be started: %v", err).WithHint("run `adminctl doctor`")
	}
	return p, nil
}

func start(dir string, command sandbox.Command) (*Process, error) {
	program, err := ownProgram()
	if err := errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	cmd := &exec.Cmd{
		Path: program, Args: []string{os.Args[0], helperArgument}, Env: []string{}, Dir: "/",
		ExtraFiles: []*os.File{cmp.Or(command.Stdin, null), cmp.Or(command.Stdout, null), cmp.Or(command.Stderr, null)},
		// With no terminal, nothing can prompt on the operator's.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	// Start closes whichever pipes were made, if it has an error to return.
	cmd.Err = errors.Join(inputErr, outputErr)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	t, err := treeOf(cmd.Process.Pid)
	if err != nil {
		input.Close()
		return nil, errors.Join(err, cmd.Wait())
	}
	p := &Process{cmd: cmd, supervisor: t.supervisor, done: make(chan struct{}), input: gob.NewEncoder(input)}
	record := filepath.Join(dir, t.mark)
	// It needs no sync, since it means nothing after a reboot.
	if err = os.WriteFile(record, nil, 0o600); err == nil {
		env := slices.Concat(command.Env, []string{"PWD=" + command.Dir, t.variable()})
		err = p.input.Encode(order{Argv: command.Argv, Env: env, Dir: command.Dir, Record: record, Terminal: command.Terminal})
	}
	if err != nil {
		input.Close()
		_ = os.Remove(record)
		return nil, errors.Join(err, cmd.Wait())
	}
	go p.follow(t, output, record)
	return p, nil
}

func (p *Process) follow(t *tree, output io.Reader, record string) {
	defer close(p.done)
	if gob.NewDecoder(output).Decode(&p.result) != nil {
		// The supervisor was killed. Until it is waited for, its session's id stays its own.
		_, survivors, err := t.end()
		p.result = outcome{sandbox.Exit{Code: sandbox.ExitKilled, Cause: sandbox.SandboxLost}, survivors}
		if survivors == 0 && err == nil {
			_ = os.Remove(record) // A stale record matches no process.
		}
	}
	_ = p.cmd.Wait() // Its own status says nothing of the command.
}

// Wait returns once the command and everything that it started are gone. Its
// Cause is SandboxLost if the supervisor was ended around the command.
func (p *Process) Wait() sandbox.Exit {
	<-p.done
	return p.result.Exit
}

// Survivors counts, after Wait, the processes that could not be ended, such as those under sudo.
func (p *Process) Survivors() int { return p.result.Survivors }

// Stop sends SIGTERM to all its processes, and SIGKILL after grace. It does not wait.
func (p *Process) Stop(grace time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.input.Encode(stop{grace}) // It fails only if the supervisor is gone.
	p.supervisor.signal(syscall.SIGCONT)
	go func() {
		select {
		case <-p.done:
		case <-time.After(grace + supervisorPatience):
			p.supervisor.signal(syscall.SIGKILL)
		}
	}()
}
