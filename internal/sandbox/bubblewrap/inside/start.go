//go:build linux

package inside

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/wire"
)

// start returns a job with no pid, and its exit code set, if the program cannot be run.
func (c *cell) start(request *wire.Run, fds []int) (*job, error) {
	// The slash makes anything but a directory fail.
	if err := unix.Access(request.Dir+"/", unix.X_OK); err != nil {
		return nil, fault.New(fault.NotFound, "%q is not a directory that a job can enter: %v", request.Dir, err).
			WithHint("give a directory in the workspace that exists and is not hidden")
	}
	null, err := unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(null)
	stdio := []uintptr{uintptr(null), uintptr(null), uintptr(null)}
	for i, given := range request.Stdio {
		if given {
			stdio[i], fds = uintptr(fds[0]), fds[1:]
		}
	}
	if err := c.tasks.set(request.Limits.Processes); err != nil {
		return nil, fmt.Errorf("cannot limit the job's processes: %w", err)
	}

	j := &job{limits: request.Limits}
	attr := &syscall.ProcAttr{Dir: request.Dir, Env: request.Env, Files: stdio, Sys: &syscall.SysProcAttr{
		Setsid: true, Setctty: request.Terminal, Ctty: unix.Stderr, PidFD: &j.pidfd,
	}}
	program, err := lookPath(request)
	if err == nil {
		j.pid, err = syscall.ForkExec(program, request.Argv, attr)
	}
	if errors.Is(err, unix.ENOEXEC) {
		// As in a shell, a file with no #! line is a script.
		j.pid, err = syscall.ForkExec("/bin/sh", slices.Concat([]string{"sh", "--", program}, request.Argv[1:]), attr)
	}
	if err == nil {
		c.tasks.started(j.pid)
		return j, nil
	}
	j.exit.Code = sandbox.ExitNotRunnable
	if errors.Is(err, errNoCommand) || errors.Is(err, unix.ENOENT) {
		j.exit.Code = sandbox.ExitNotFound
	}
	// Short enough for an empty pipe, which nobody reads until the start is answered.
	_, _ = unix.Write(int(stdio[2]), fmt.Appendf(nil, "%.500s: %v\n", request.Argv[0], err))
	return j, nil
}

var errNoCommand = errors.New("command not found")

func lookPath(request *wire.Run) (string, error) {
	name := request.Argv[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	search, ok := sandbox.LookupEnv(request.Env, "PATH")
	if !ok {
		search = "/usr/local/bin:/usr/bin:/bin"
	}
	failure := errNoCommand
	for dir := range strings.SplitSeq(search, ":") {
		if !strings.HasPrefix(dir, "/") {
			dir = request.Dir + "/" + dir
		}
		var st unix.Stat_t
		program := dir + "/" + name
		if unix.Stat(program, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		if failure = unix.Access(program, unix.X_OK); failure == nil {
			return program, nil
		}
	}
	return "", failure
}
