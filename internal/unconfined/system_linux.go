package unconfined

import (
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/sandbox/bubblewrap/proc"
)

// ownProgram still names the running program after an upgrade has replaced its file.
func ownProgram() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans keeps every process that the caller starts among its descendants.
func adoptOrphans() bool { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil }

// epoch names the time from which the start of a process is counted.
func epoch() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}

func describe(pid int) (processInfo, bool) {
	stat, err := proc.Of(pid).Stat()
	return processInfo{
		identity: identity{pid, int64(stat.Started)}, parent: int(stat.Parent),
		// The first thread can exit before the others.
		live: !stat.Exited || stat.Threads > 1,
	}, err == nil
}

func processes() ([]processInfo, error) {
	dirs, err := proc.Others()
	var all []processInfo
	for _, dir := range dirs {
		pid, _ := strconv.Atoi(path.Base(string(dir)))
		if info, ok := describe(pid); ok {
			all = append(all, info)
		}
	}
	return all, err
}

// environment holds the variables that a process started with, each ended by a NUL.
func environment(pid int) ([]byte, error) { return os.ReadFile(proc.Of(pid).Path("environ")) }
