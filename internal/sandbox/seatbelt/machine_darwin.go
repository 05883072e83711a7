package seatbelt

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/sandbox/seatbelt/libsystem"
)

var thisMachine = sync.OnceValues(func() (*machine, error) {
	library, err := libsystem.Open("/usr/lib/libSystem.B.dylib", runtime.GOARCH == "arm64")
	if err != nil {
		return nil, fault.New(fault.Unavailable, "this macOS lacks a function that the sandbox needs: %v", err).WithHint("update Paddock")
	}
	return &machine{kernel: darwin{library}, sandboxExec: "/usr/bin/sandbox-exec", logProgram: "/usr/bin/log", tempRoot: "/private/tmp"}, nil
})

type darwin struct{ library *libsystem.Library }

func (darwin) build() (string, error) { return unix.Sysctl("kern.osversion") }

func (darwin) onDisk(dir string) string {
	fd, err := unix.Open(dir, unix.O_EVTONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW_ANY|unix.O_CLOEXEC, 0)
	if err != nil {
		return dir
	}
	defer unix.Close(fd)
	if path, err := paths.OnDisk(fd); err == nil {
		return path
	}
	return dir
}

func describe(p *unix.KinfoProc) (processInfo, bool) {
	const zombie = 5
	return processInfo{
		identity: identity{pid: int(p.Proc.P_pid), started: p.Proc.P_starttime.Nano()},
		parent:   int(p.Eproc.Ppid), group: int(p.Eproc.Pgid),
	}, p.Proc.P_stat != zombie
}

func (darwin) processes() ([]processInfo, error) {
	all, err := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	var live []processInfo
	for i := range all {
		if info, ok := describe(&all[i]); ok {
			live = append(live, info)
		}
	}
	return live, err
}

func (darwin) process(pid int) (processInfo, bool) {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return processInfo{}, false
	}
	return describe(p)
}

func (d darwin) mayRead(pid int, path string) (bool, error) { return d.library.MayRead(pid, path) }

func (d darwin) footprint(pid int) (uint64, error) { return d.library.Footprint(pid) }

func (d darwin) readArguments(pid int) error { return d.library.ReadArguments(pid) }

func (d darwin) lookUpService(name string) error { return d.library.LookUpService(name) }

func (darwin) clone(from, to string) error { return unix.Clonefile(from, to, 0) }

func (darwin) openTerminal() (*os.File, string, error) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, "", err
	}
	fd := int(master.Fd())
	var st unix.Stat_t
	if err := errors.Join(unix.IoctlSetInt(fd, unix.TIOCPTYGRANT, 0), unix.IoctlSetInt(fd, unix.TIOCPTYUNLK, 0), unix.Fstat(fd, &st)); err != nil {
		master.Close()
		return nil, "", err
	}
	return master, fmt.Sprintf("/dev/ttys%03d", unix.Minor(uint64(st.Rdev))), nil
}
