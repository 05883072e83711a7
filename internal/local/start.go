package local

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/socket"
)

const (
	// exitRunning is the executor's exit status when another one holds the lock.
	exitRunning = 3
	maxLogBytes = 1 << 20
)

// ErrRunning says that an executor did not start because another one runs.
var ErrRunning = fault.New(fault.Conflict, "an executor is already running").WithHint("`adminctl stop` stops it")

// Command prepares a run of the executor's program on this installation's state.
func (e Executor) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(e.Program, args...)
	// It must not keep a workspace busy, and from there a relative PADDOCK_HOME would mean another place.
	cmd.Dir = "/"
	cmd.Env = append(cmd.Environ(), "PADDOCK_HOME="+string(e.State))
	return cmd
}

// Start runs cmd, which came from Command, and returns once the executor listens.
// The channel yields the result of the process when it has exited and been reaped.
func (e Executor) Start(ctx context.Context, cmd *exec.Cmd) (<-chan error, error) {
	ready, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer ready.Close()
	cmd.Args = append(cmd.Args, "--ready-fd", "3")
	cmd.ExtraFiles = []*os.File{theirs}
	closeInheritedOnExec()
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		return nil, e.CannotRun(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()

	defer context.AfterFunc(ctx, func() { _ = ready.SetReadDeadline(time.Now()) })()
	report, err := io.ReadAll(ready)
	if err != nil {
		return nil, e.Unresponsive()
	}
	var refusal pb.Fault
	if len(report) > 0 && proto.Unmarshal(report, &refusal) == nil {
		return nil, fault.FromProto(&refusal)
	}
	// The pipe also closes when the process dies.
	for {
		if conn, err := socket.Connect(e.State.LocalSocket()); err == nil {
			return exited, conn.Close()
		}
		select {
		case err := <-exited:
			if Refused(err) {
				return nil, ErrRunning
			}
			return nil, fault.New(fault.Unavailable, "the executor exited as it started (%s)", cmd.ProcessState).
				WithHint("its log is %s", e.State.Log())
		case <-ctx.Done():
			return nil, e.Unresponsive()
		case <-time.After(pollEvery):
		}
	}
}

// Refused reports whether a run of the executor's program ended because another one runs.
func Refused(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == exitRunning
}

// CannotRun explains a failure to execute the executor's program.
func (e Executor) CannotRun(err error) error {
	return fault.New(fault.Unavailable, "cannot start the executor: %v", err).
		WithHint("Paddock's programs must stay together in one directory; install it again")
}

// startOnDemand starts an executor that outlives this process and its terminal.
func (e Executor) startOnDemand(ctx context.Context) error {
	log, err := openLog(e.State.Log())
	cmd := e.Command("--on-demand")
	// A full disk must not keep the operator from an executor that can still say so.
	if err == nil {
		defer log.Close()
		cmd.Stderr = log
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	_, err = e.Start(ctx, cmd)
	return err
}

// openLog begins a new log when the last one has grown large, and keeps that one beside it.
func openLog(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogBytes {
		if err := os.Rename(path, path+".old"); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

// closeInheritedOnExec keeps descriptors that a client leaked into this process
// from the executor, which would hold the client's pipes open long after it.
func closeInheritedOnExec() {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	for _, name := range names {
		if fd, err := strconv.Atoi(name); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}
