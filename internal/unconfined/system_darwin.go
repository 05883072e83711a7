package unconfined

import (
	"os"

	"golang.org/x/sys/unix"
)

func ownProgram() (string, error) { return os.Executable() }

// adoptOrphans fails, since every orphan goes to launchd.
func adoptOrphans() bool { return false }

// epoch names the time from which the start of a process is counted.
func epoch() (string, error) { return "1970", nil }

func infoOf(p *unix.KinfoProc) processInfo {
	const zombie = 5
	return processInfo{
		identity: identity{int(p.Proc.P_pid), p.Proc.P_starttime.Nano()},
		parent:   int(p.Eproc.Ppid), live: p.Proc.P_stat != zombie,
	}
}

func describe(pid int) (processInfo, bool) {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return processInfo{}, false
	}
	return infoOf(p), true
}

// processes includes other users', since one under sudo can be the parent of the operator's.
func processes() ([]processInfo, error) {
	list, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	all := make([]processInfo, len(list))
	for i := range list {
		all[i] = infoOf(&list[i])
	}
	return all, err
}

// environment holds a process's arguments and, unless the system withholds them, its variables, each ended by a NUL.
func environment(pid int) ([]byte, error) { return unix.SysctlRaw("kern.procargs2", pid) }
