package seatbelt

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
)

const (
	launchPatience = 30 * time.Second
	// maxProfileBytes keeps sandbox-exec's arguments within the megabyte that macOS allows.
	maxProfileBytes = 768 << 10

	nestedRemedy = "macOS cannot nest sandboxes, so if a sandboxed program started Paddock, run `adminctl stop` and then `adminctl up` in a terminal; " +
		"otherwise run `adminctl doctor`"
)

// launcher is sandbox-exec, and then this program's inside half, and then the command: one process throughout.
type launcher struct {
	cmd *exec.Cmd
	// orders is its standard input; answer and complaints are its output and error.
	orders             io.WriteCloser
	answer, complaints io.ReadCloser
}

// launch records a command before it lets it run. b.gate is held.
func (b *box) launch(ctx context.Context, command sandbox.Command) (_ *process, err error) {
	if len(command.Argv) == 0 || strings.Contains(strings.Join(slices.Concat(command.Argv, command.Env), ""), "\x00") {
		return nil, fault.New(fault.InvalidArgument, "a command needs a program, and cannot hold a NUL character")
	}
	if err := checkAbsolute([]string{command.Dir}); err != nil {
		return nil, err
	}
	t, err := b.newTree(b.spec.Dir)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			t.forget()
		}
	}()
	pol := b.policy
	pol.openLoopback, pol.online, pol.tag = command.OpenLoopback, command.Online, newTag()
	if command.Terminal {
		pol.terminal = []string{command.Stderr.Name()}
	}
	pol.own = slices.Concat(pol.own, (&speller{kernel: b.kernel}).spell(t.marker))
	l, err := b.startLauncher(compile(pol).arguments(), command)
	if err != nil {
		return nil, err
	}
	defer l.closePipes()

	ctx, cancel := context.WithTimeoutCause(ctx, launchPatience, cannotLaunch("it did not answer"))
	defer cancel()
	keep := context.AfterFunc(ctx, l.closePipes)
	if err = l.confine(command); err == nil {
		err = t.record(l.cmd.Process.Pid, command.Limits)
	}
	if !keep() {
		err = context.Cause(ctx)
	}
	refused := b.refusals.expect(pol.tag)
	if err == nil {
		_, err = l.orders.Write([]byte{proceed})
	}
	if err != nil {
		refused(false)
		return nil, l.abandon(err)
	}
	return supervise(l.cmd, t, pol, command.Limits, refused), nil
}

func (b *box) startLauncher(profile []string, command sandbox.Command) (*launcher, error) {
	if len(strings.Join(profile, " ")) > maxProfileBytes {
		return nil, fault.New(fault.TooLarge, "the workspace has too many hidden and protected paths for a macOS sandbox").
			WithHint("hide a directory in place of its many files, with %s",
				fault.Command("adminctl", "workspace", "set", b.spec.Workspace, "--hide", "GLOB"))
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	l := &launcher{cmd: exec.Command(b.sandboxExec, append(profile, b.launcher, launchArgument)...)}
	// Nothing of the command's, such as DYLD_INSERT_LIBRARIES, may reach what runs before confinement.
	l.cmd.Env, l.cmd.Dir = []string{}, "/"
	l.cmd.ExtraFiles = []*os.File{cmp.Or(command.Stdin, null), cmp.Or(command.Stdout, null), cmp.Or(command.Stderr, null)}
	l.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var errs [3]error
	l.orders, errs[0] = l.cmd.StdinPipe()
	l.answer, errs[1] = l.cmd.StdoutPipe()
	l.complaints, errs[2] = l.cmd.StderrPipe()
	// Start closes whichever pipes were made, if it has an error to return.
	l.cmd.Err = errors.Join(errs[:]...)
	if err := l.cmd.Start(); err != nil {
		return nil, cannotLaunch(err.Error())
	}
	return l, nil
}

// confine returns once the inside half runs under the profile. Until then, an
// exit status is sandbox-exec's, and would be mistaken for the command's.
func (l *launcher) confine(command sandbox.Command) error {
	// If the launcher is gone, its complaint says more than the failed write.
	_ = gob.NewEncoder(l.orders).Encode(order{Argv: command.Argv, Env: command.Env, Dir: command.Dir, Terminal: command.Terminal})
	var answer [1]byte
	if _, err := io.ReadFull(l.answer, answer[:]); err == nil && answer[0] == ready {
		return nil
	}
	if answer[0] == noDirectory {
		return fault.New(fault.NotFound, "%q is not a directory in the sandbox", command.Dir).WithHint("use a directory of the workspace")
	}
	complaint, _ := io.ReadAll(io.LimitReader(l.complaints, 2000))
	return cannotLaunch(cmp.Or(strings.Join(strings.Fields(string(complaint)), " "), "it ended without a word"))
}

func cannotLaunch(cause string) error {
	return fault.New(fault.Unavailable, "the sandbox launcher failed: %s", cause).WithHint("%s", nestedRemedy)
}

func (l *launcher) closePipes() {
	l.orders.Close()
	l.answer.Close()
	l.complaints.Close()
}

func (l *launcher) abandon(cause error) error {
	// It has not been waited for, so its id is still its own.
	_ = syscall.Kill(-l.cmd.Process.Pid, syscall.SIGKILL)
	_ = l.cmd.Wait()
	return cause
}
