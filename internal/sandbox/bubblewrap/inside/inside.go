//go:build linux

// Package inside is the half of the sandbox that runs under bwrap.
//
// The spawner is the sandbox's first process. It keeps capabilities in the
// sandbox's user namespace, to mount masks and to make cells. A cell is the first
// process of a PID and mount namespace of its own, and runs one job at a time.
// Both are trusted. A job cannot name the spawner, and cannot trace or signal its cell.
package inside

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strconv"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/sandbox/bubblewrap/proc"
	"paddock/internal/sandbox/bubblewrap/wire"
)

// The descriptors that each is started with.
const (
	executorFD = 3
	spawnerFD  = 4 // Cells only.
)

// Run never returns if this process was started as the spawner or a cell.
func Run() {
	if len(os.Args) != 2 {
		return
	}
	var serve func() error
	switch os.Args[1] {
	case wire.SpawnerArg:
		serve = serveSpawner
	case wire.CellArg, wire.NestingCellArg:
		serve = serveCell
	default:
		return
	}
	// By default each would let 4 MiB of garbage build up, and keep that memory while idle.
	debug.SetGCPercent(50)
	// Both signal every process that they can see.
	err := errors.New("this argument is for Paddock's own use, inside a sandbox")
	if os.Getpid() == 1 {
		err = serve()
	}
	if errors.Is(err, io.EOF) {
		unix.Exit(0)
	}
	fmt.Fprintln(os.Stderr, err)
	unix.Exit(1)
}

// closeInherited closes what the executor's own parent may have left open.
// Whatever the Go runtime opened is close-on-exec.
func closeInherited() error {
	unix.CloseOnExec(executorFD)
	names, err := proc.Names("/proc/self/fd")
	for _, name := range names {
		fd, _ := strconv.Atoi(name)
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > executorFD && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
	return err
}

func refusal(err error) wire.Reply {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return wire.Reply{Fault: known}
	}
	return wire.Reply{Fault: fault.New(fault.Unavailable, "%v", err)}
}
