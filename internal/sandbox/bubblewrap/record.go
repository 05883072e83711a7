//go:build linux

package bubblewrap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/sandbox/bubblewrap/proc"
)

// endPatience is how long killed processes get to go. Only one stuck in the kernel takes longer.
const endPatience = 10 * time.Second

// recordFormat is a line of the record: the boot's id, a pid and the time that it started.
const recordFormat = "%s %d %d\n"

func recordPath(dir string) string { return filepath.Join(dir, "processes") }

func bootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}

// record notes a sandbox's processes. It needs no sync, since it means nothing after a reboot.
func record(dir, boot string, pids ...int) error {
	var lines []byte
	for _, pid := range pids {
		stat, err := proc.Of(pid).Stat()
		if err != nil {
			return err
		}
		lines = fmt.Appendf(lines, recordFormat, boot, pid, stat.Started)
	}
	return os.WriteFile(recordPath(dir), lines, 0o600)
}

// EndRecorded ends every process of every sandbox whose Dir is in root, waits for
// that, and counts the sandboxes. It needs nothing of the executor, and writes nothing.
func EndRecorded(root string) (int, error) {
	entries, err := os.ReadDir(root)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	count, failures := 0, []error{err}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		ended, err := endRecord(filepath.Join(root, entry.Name()))
		if failures = append(failures, err); ended {
			count++
		}
	}
	return count, errors.Join(failures...)
}

func endRecord(dir string) (ended bool, err error) {
	text, err := os.ReadFile(recordPath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	boot, bootErr := bootID()
	if err = errors.Join(err, bootErr); err != nil {
		return false, err
	}
	for line := range strings.Lines(string(text)) {
		var recordedBoot string
		var pid int
		var started uint64
		if _, scanErr := fmt.Sscanf(line, recordFormat, &recordedBoot, &pid, &started); scanErr == nil && recordedBoot == boot {
			wasAlive, endErr := endProcess(pid, started)
			ended, err = ended || wasAlive, errors.Join(err, endErr)
		}
	}
	return ended, err
}

func endProcess(pid int, started uint64) (wasAlive bool, err error) {
	// The handle comes first: if the start time then matches, it is the recorded process's.
	handle, err := proc.Open(pid)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return false, nil // The pid is free, or is now a thread's.
	} else if err != nil {
		return false, err
	}
	defer handle.Close()
	if stat, statErr := proc.Of(pid).Stat(); statErr == nil && stat.Started == started {
		if wasAlive = !stat.Exited; !handle.End(endPatience) {
			err = fmt.Errorf("process %d of a sandbox is still there %v after it was killed", pid, endPatience)
		}
	}
	return wasAlive, err
}
