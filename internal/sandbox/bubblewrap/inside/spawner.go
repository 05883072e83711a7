//go:build linux

package inside

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/sandbox/bubblewrap/proc"
	"paddock/internal/sandbox/bubblewrap/wire"
)

type spawner struct {
	executor *wire.Server
	masks    *masker
	overlays []string
	cellArg  string
	// forks runs functions on the thread from which every cell descends.
	forks chan func()
}

// serveSpawner returns when the executor is gone. The kernel then ends every other process.
func serveSpawner() error {
	if err := errors.Join(closeInherited(), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)); err != nil {
		return err
	}
	signal.Ignore(unix.SIGCHLD) // The kernel then reaps the cells.
	executor, err := wire.NewServer(executorFD)
	if err != nil {
		return err
	}
	s := &spawner{executor: executor, cellArg: wire.CellArg}
	for {
		request, _, err := executor.Receive()
		if err != nil {
			return err
		}
		reply, fds, err := s.answer(request)
		if err != nil {
			reply = refusal(err)
		}
		err = executor.Send(reply, fds...)
		wire.CloseAll(fds)
		if err != nil {
			return err
		}
	}
}

func (s *spawner) answer(request wire.Request) (reply wire.Reply, fds []int, err error) {
	switch {
	case request.Setup != nil:
		reply.OverlayError, err = s.setUp(request.Setup)
	case request.Refresh != nil:
		reply.Exposed, err = s.refresh(request.Refresh)
	case request.NewCell:
		reply.Cell, fds, err = s.newCell()
	case request.Socket != 0:
		var fd int
		if fd, err = unix.Socket(request.Socket, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, unix.IPPROTO_TCP); err == nil {
			fds = []int{fd}
		}
	default:
		err = errors.New("the spawner does not know that request")
	}
	return reply, fds, err
}

func (s *spawner) refresh(request *wire.Refresh) ([]uint64, error) {
	if request.Caches {
		for _, path := range s.overlays {
			forgetLookups(path)
		}
	}
	if request.Masks != nil {
		s.masks.want(*request.Masks)
	}
	return s.masks.enforce(request.Busy)
}

// startForkThread puts one thread in a Landlock domain. All cells inherit that
// one domain, so jobs reach each other's sockets and no others. The spawner's
// other threads stay out of it, because Landlock forbids mounting.
func (s *spawner) startForkThread() error {
	s.forks = make(chan func())
	ready := make(chan error)
	go func() {
		runtime.LockOSThread()
		ready <- denyOutsideSockets()
		for fork := range s.forks {
			fork()
		}
	}()
	return <-ready
}

func (s *spawner) newCell() (id uint64, fds []int, err error) {
	work, err := wire.Pair()
	if err != nil {
		return 0, nil, err
	}
	greeting, err := wire.Pair()
	if err != nil {
		wire.CloseAll(work[:])
		return 0, nil, err
	}
	pid, pidfd := 0, -1
	forked := make(chan error)
	s.forks <- func() {
		var err error
		pid, err = syscall.ForkExec("/proc/self/exe", []string{"paddock-cell", s.cellArg}, &syscall.ProcAttr{
			Env:   os.Environ(),
			Files: []uintptr{0, 1, 2, executorFD: uintptr(work[1]), spawnerFD: uintptr(greeting[1])},
			Sys:   &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS, PidFD: &pidfd},
		})
		forked <- err
	}
	forkErr := <-forked
	wire.CloseAll([]int{work[1], greeting[1]})
	fds = []int{work[0], pidfd}
	if forkErr != nil {
		unix.Close(greeting[0])
		err = forkErr
	} else if err = furnish(greeting[0], pidfd); err == nil {
		id, err = proc.Of(pid).Namespace()
	}
	if err != nil {
		wire.CloseAll(fds)
		return 0, nil, fmt.Errorf("cannot make a namespace for the job: %w", err)
	}
	return id, fds, nil
}

// furnish mounts a cell's /proc. Only the cell can make that file system, and
// only a thread outside the Landlock domain can attach it.
func furnish(socket, pidfd int) error {
	cell, err := wire.NewClient(socket)
	if err != nil {
		return err
	}
	defer cell.Close()
	greeting, fds, err := cell.Receive()
	if err != nil {
		return err
	}
	defer wire.CloseAll(fds)
	if greeting.Fault != nil {
		return greeting.Fault
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked, so the thread ends with the goroutine.
		done <- attachProc(pidfd, fds[0])
	}()
	return <-done
}

func attachProc(pidfd, procfs int) error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	if err := unix.Setns(pidfd, unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("setns: %w", err)
	}
	// Masks go on arriving from the spawner, and nothing goes back.
	if err := propagate("/", unix.MS_SLAVE); err != nil {
		return err
	}
	if err := unix.MoveMount(procfs, "", unix.AT_FDCWD, "/proc", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	return coverProc()
}

// coverProc makes all that is not about a process read-only, and hides what only
// root may read. Much of it asks for root's uid and for no capability.
func coverProc() error {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if entry.Name() == "1" || info.Mode()&os.ModeSymlink != 0 {
			continue
		}
		path := "/proc/" + entry.Name()
		source := path
		if info.Mode()&0o004 == 0 || entry.Name() == "keys" {
			source = blank(info.IsDir())
		}
		if err := bindReadOnly(source, path); err != nil {
			return err
		}
	}
	return nil
}
