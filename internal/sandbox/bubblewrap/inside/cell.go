//go:build linux

package inside

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/wire"
)

// cell runs in one goroutine, on the thread that jobs are forked from, so that
// it needs no new thread when a job has used up every pid.
type cell struct {
	executor *wire.Server
	tasks    *taskLimit
}

func serveCell() error {
	unix.CloseOnExec(executorFD)
	executor, err := wire.NewServer(executorFD)
	if err != nil {
		return err
	}
	c := &cell{executor: executor}
	if err := c.greet(); err != nil {
		return err
	}
	fresh := currentScheduling()
	for {
		request, fds, err := executor.Receive()
		if err != nil {
			return err
		}
		if request.Run == nil {
			continue // A Stop that crossed with the exit.
		}
		exit, ran, err := c.run(request.Run, fds)
		if ran {
			err = executor.Send(wire.Reply{Exit: exit, Spent: currentScheduling() != fresh})
		}
		if err != nil {
			return err
		}
	}
}

// greet confines the cell, and hands the spawner a /proc to mount for it.
func (c *cell) greet() error {
	spawner, err := wire.NewServer(spawnerFD)
	if err != nil {
		return err
	}
	defer spawner.Close()
	procfs, err := newProcfs()
	if err == nil {
		defer unix.Close(procfs)
		c.tasks = newTaskLimit(procfs)
		err = confineCell()
	}
	if err != nil {
		return errors.Join(err, spawner.Send(refusal(err)))
	}
	return spawner.Send(wire.Reply{}, procfs)
}

func newProcfs() (int, error) {
	config, err := unix.Fsopen("proc", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, fmt.Errorf("fsopen: %w", err)
	}
	defer unix.Close(config)
	if err := errors.Join(unix.FsconfigSetString(config, "source", "proc"), unix.FsconfigCreate(config)); err != nil {
		return -1, fmt.Errorf("fsconfig: %w", err)
	}
	return unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOEXEC)
}

func confineCell() error {
	// When the machine runs out of memory, jobs go first. This fails only if they are further ahead already.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("800"), 0)
	var core unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_CORE, &core); err != nil {
		return err
	}
	// One byte is too small for a file. Unlike zero, it also stops a dump being piped to a program on the host.
	core.Max = min(core.Max, 1)
	core.Cur = core.Max
	if err := errors.Join(unix.Setrlimit(unix.RLIMIT_CORE, &core), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)); err != nil {
		return err
	}
	roots, err := os.ReadDir(shadows)
	if err != nil {
		return err
	}
	setgidTree := slices.ContainsFunc(roots, func(root os.DirEntry) bool {
		info, err := root.Info()
		return err == nil && info.Mode()&os.ModeSetgid != 0
	})
	return confineThread(compile(jobRules(os.Getuid(), setgidTree, os.Args[1] == wire.NestingCellArg)))
}

// run answers the request, and then sees the command out if there is one. An error ends the cell.
func (c *cell) run(request *wire.Run, fds []int) (exit sandbox.Exit, ran bool, err error) {
	j, err := c.start(request, fds)
	wire.CloseAll(fds)
	if err != nil {
		return exit, false, c.executor.Send(refusal(err))
	}
	if err := c.executor.Send(wire.Reply{}); err != nil {
		return exit, false, err
	}
	if j.pid != 0 {
		err = j.watch(c.executor)
	}
	return j.exit, err == nil, err
}

// scheduling is what a job can change about its init, and the next job would inherit.
type scheduling struct {
	attr unix.SchedAttr
	cpus unix.CPUSet
	io   uintptr
}

func currentScheduling() (s scheduling) {
	// What cannot be read stays zero, both times.
	if attr, err := unix.SchedGetAttr(0, 0); err == nil {
		s.attr = *attr
	}
	_ = unix.SchedGetaffinity(0, &s.cpus)
	const whoProcess = 1
	s.io, _, _ = unix.RawSyscall(unix.SYS_IOPRIO_GET, whoProcess, 0, 0)
	return s
}
