//go:build linux

// Package proc looks at processes through /proc and pidfds.
package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Dir is the directory of a process or a thread.
type Dir string

// Of returns the directory of a process.
func Of(pid int) Dir { return Dir("/proc/" + strconv.Itoa(pid)) }

// Others lists every process but the namespace's first.
func Others() ([]Dir, error) { return numbered("/proc/", "1") }

// Threads lists the threads of a process.
func (d Dir) Threads() ([]Dir, error) { return numbered(d.Path("task/"), "") }

// Path names a file in the directory.
func (d Dir) Path(name string) string { return string(d) + "/" + name }

// Names lists a directory without sorting it or looking at its entries.
func Names(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

func numbered(parent, except string) ([]Dir, error) {
	names, err := Names(parent)
	var dirs []Dir
	for _, name := range names {
		if name[0] >= '0' && name[0] <= '9' && name != except {
			dirs = append(dirs, Dir(parent+name))
		}
	}
	return dirs, err
}

// Stat is what the `stat` file says, which no process can keep to itself.
type Stat struct {
	Parent, Threads uint64
	// Started counts clock ticks since boot. With the pid, it names one process for good.
	Started uint64
	// Exited is true from the moment that the thread gives up its memory.
	Exited        bool
	ResidentBytes uint64
}

// Stat reads the `stat` file.
func (d Dir) Stat() (Stat, error) {
	text, err := os.ReadFile(d.Path("stat"))
	if err != nil {
		return Stat{}, err
	}
	// The second field is a name in brackets, which the process chooses.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) < 22 {
		return Stat{}, fmt.Errorf("%s is cut short", d.Path("stat"))
	}
	field := func(number int) uint64 {
		value, _ := strconv.ParseUint(fields[number-3], 10, 64)
		return value
	}
	return Stat{
		Parent: field(4), Threads: field(20), Started: field(22),
		Exited: field(23) == 0, ResidentBytes: field(24) * uint64(os.Getpagesize()),
	}, nil
}

// Namespace identifies the process's PID namespace.
func (d Dir) Namespace() (uint64, error) {
	var st unix.Stat_t
	err := unix.Stat(d.Path("ns/pid"), &st)
	return st.Ino, err
}

// Handle is a pidfd, which goes on naming its process after the pid is reused.
type Handle struct{ file *os.File }

// Open takes a handle on a process.
func Open(pid int) (*Handle, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil, err
	}
	return Adopt(fd), nil
}

// Adopt takes over a pidfd.
func Adopt(fd int) *Handle { return &Handle{os.NewFile(uintptr(fd), "pidfd")} }

// Alive reports whether the process is still there.
func (h *Handle) Alive() bool { return !h.await(0, 0) }

// End kills the process and reports whether it was gone in time. The first
// process of a PID namespace is gone only after all the others.
func (h *Handle) End(patience time.Duration) bool { return h.await(unix.SIGKILL, patience) }

func (h *Handle) await(signal unix.Signal, patience time.Duration) (gone bool) {
	raw, err := h.file.SyscallConn()
	if err != nil {
		return false
	}
	deadline := time.Now().Add(patience)
	_ = raw.Control(func(fd uintptr) { // It fails only once the handle is closed.
		_ = unix.PidfdSendSignal(int(fd), signal, nil, 0) // The poll tells whether it worked.
		for {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(max(time.Until(deadline), 0).Milliseconds()))
			if gone = n > 0; !errors.Is(err, unix.EINTR) {
				return
			}
		}
	})
	return gone
}

// Close releases the handle.
func (h *Handle) Close() { h.file.Close() }
