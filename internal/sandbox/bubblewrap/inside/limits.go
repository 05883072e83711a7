//go:build linux

package inside

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/proc"
)

// process is a live process, seen through one of its live threads.
type process struct {
	dir      proc.Dir
	resident uint64
}

func livingProcesses() []process {
	dirs, _ := proc.Others() // Those that could be listed are judged.
	var living []process
	for _, dir := range dirs {
		stat, err := dir.Stat()
		if err == nil && stat.Exited && stat.Threads > 1 {
			// A process can outlive its first thread.
			threads, _ := dir.Threads()
			for _, dir = range threads {
				if stat, err = dir.Stat(); err == nil && !stat.Exited {
					break
				}
			}
		}
		if err == nil && !stat.Exited {
			living = append(living, process{dir, stat.ResidentBytes})
		}
	}
	return living
}

func overLimit(limits sandbox.Limits) sandbox.Cause {
	if limits == (sandbox.Limits{}) {
		return sandbox.NoCause
	}
	living := livingProcesses()
	if limits.Processes > 0 && len(living) > int(limits.Processes) {
		return sandbox.OverProcesses
	}
	var resident uint64
	for _, p := range living {
		resident += p.resident
	}
	// Resident size is cheap to read, but counts shared pages many times. The exact
	// figure is taken twice, since a child between vfork and exec doubles its parent.
	if limit := limits.MemoryBytes; limit > 0 && resident > limit && ownMemory(living) > limit && ownMemory(livingProcesses()) > limit {
		return sandbox.OverMemory
	}
	return sandbox.NoCause
}

// ownMemory adds up the processes' shares of the memory that no file backs.
func ownMemory(living []process) (total uint64) {
	for _, p := range living {
		text, err := os.ReadFile(p.dir.Path("smaps_rollup"))
		if os.IsPermission(err) {
			total += p.resident
		}
		for line := range strings.Lines(string(text)) {
			if f := strings.Fields(line); len(f) == 3 && (f[0] == "Pss_Anon:" || f[0] == "Pss_Shmem:" || f[0] == "SwapPss:") {
				kib, _ := strconv.ParseUint(f[1], 10, 64)
				total += kib << 10
			}
		}
	}
	return total
}

// taskLimit is the kernel's hard stop, which holds a fork bomb until the watchdog
// next looks. It counts threads, so it lies well above the limit on processes.
type taskLimit struct {
	// pidMax is -1 where the kernel has only one pid_max, the host's.
	pidMax int
	tasks  uint64
}

const (
	// The kernel hands out the lowest pids only once.
	reservedPids = 300
	mostPids     = 1 << 22
)

func newTaskLimit(procfs int) *taskLimit {
	limit := &taskLimit{pidMax: -1, tasks: mostPids}
	var system unix.Utsname
	if unix.Uname(&system) == nil && hasOwnPidMax(unix.ByteSliceToString(system.Release[:])) {
		if fd, err := unix.Openat(procfs, "sys/kernel/pid_max", unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
			limit.pidMax = fd
		}
	}
	return limit
}

// hasOwnPidMax goes by the version because a trial write by root would change the host's value.
func hasOwnPidMax(release string) bool {
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	return err == nil && (major > 6 || major == 6 && minor >= 14)
}

// set is called before a job is forked.
func (l *taskLimit) set(processes uint32) error {
	tasks := uint64(mostPids)
	if processes > 0 {
		tasks = min(4*uint64(processes)+1024, mostPids)
	}
	if l.pidMax >= 0 && tasks != l.tasks {
		// This thread gave up the capability, and any other goroutine runs on one that did not.
		written := make(chan error)
		go func() {
			_, err := unix.Pwrite(l.pidMax, strconv.AppendUint(nil, min(tasks+reservedPids, mostPids), 10), 0)
			written <- err
		}()
		if err := <-written; err != nil {
			return err
		}
	}
	l.tasks = tasks
	return nil
}

// started is called after the fork. RLIMIT_NPROC is second best: it counts the whole sandbox, and root ignores it.
func (l *taskLimit) started(pid int) {
	if l.pidMax >= 0 || l.tasks == mostPids {
		return
	}
	done := make(chan struct{})
	go func() { // This thread's own filter forbids the call.
		_ = unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: l.tasks, Max: l.tasks}, nil) // It fails if the limit is lower already.
		close(done)
	}()
	<-done
}
