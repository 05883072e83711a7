//go:build linux

// Command racewatch runs a command, and fails if any process that descends from it reports a data race.
//
// Paddock's processes get an empty environment and may see no file of the host's, so GORACE cannot
// say where their reports go, and nobody reads the standard error or the exit status of some. A seccomp
// filter is inherited through all that. This one pauses a process as it begins a report, and the
// process then gets racewatch's standard error in place of its own.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// opening is the first write of every report.
const opening = "==================\n"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "racewatch:", err)
		os.Exit(1)
	}
}

func run(argv []string) error {
	if len(argv) == 0 {
		return errors.New("usage: racewatch COMMAND [ARG...]")
	}
	// Daemons must stay descendants, since Yama lets no other process's memory be read.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	var listener uintptr
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked: the filter binds this thread.
		var err error
		if listener, err = installFilter(); err == nil {
			err = cmd.Start()
		}
		started <- err
	}()
	if err := <-started; err != nil {
		return err
	}
	var raced atomic.Bool
	ended := make(chan error, 2)
	go func() { ended <- watch(listener, &raced) }()
	go func() { ended <- reapUntil(cmd.Process.Pid) }()
	err := <-ended
	if raced.Load() {
		return errors.Join(err, errors.New("a data race was reported; search above for DATA RACE"))
	}
	return err
}

// installFilter pauses each write to standard error that is as long as the opening.
func installFilter() (listener uintptr, err error) {
	// Offsets in seccomp_data, little-endian.
	const call, firstArgument, thirdArgument = 0, 16, 32
	const load, ifEqual, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: load, K: call}, {Code: ifEqual, K: unix.SYS_WRITE, Jf: 5},
		{Code: load, K: firstArgument}, {Code: ifEqual, K: uint32(unix.Stderr), Jf: 3},
		{Code: load, K: thirdArgument}, {Code: ifEqual, K: uint32(len(opening)), Jf: 1},
		{Code: answer, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program))) //nolint:gosec // x/sys has no wrapper.
	if errno != 0 {
		return 0, fmt.Errorf("install the seccomp filter: %w", errno)
	}
	return listener, nil
}

// These are seccomp_notif, seccomp_notif_addfd and seccomp_notif_resp.
type (
	paused struct {
		id   uint64
		pid  uint32
		_    [5]uint32
		args [6]uint64
	}
	newDescriptor struct {
		id                     uint64
		flags, ours, theirs, _ uint32
	}
	resumption struct {
		id    uint64
		_     [3]uint32
		flags uint32
	}
)

// ioctl lets it pass that the process has been interrupted or has died. The first kind writes again.
func ioctl[T any](listener, request uintptr, argument *T) (done bool, err error) {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, request, uintptr(unsafe.Pointer(argument))) //nolint:gosec // x/sys has no wrapper.
	if errno != 0 && errno != unix.ENOENT && errno != unix.EINTR && errno != unix.ESRCH {
		return false, fmt.Errorf("answer a paused process: %w", errno)
	}
	return errno == 0, nil
}

// watch returns only if it cannot go on.
func watch(listener uintptr, raced *atomic.Bool) error {
	for {
		var write paused
		received, err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, &write)
		if received && write.mayOpenReport() {
			raced.Store(true)
			command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", write.pid))
			fmt.Fprintf(os.Stderr, "racewatch: from %.300q:\n", bytes.ReplaceAll(command, []byte{0}, []byte{' '}))
			_, err = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, &newDescriptor{id: write.id, flags: unix.SECCOMP_ADDFD_FLAG_SETFD, ours: uint32(unix.Stderr), theirs: uint32(unix.Stderr)})
		}
		if received && err == nil {
			_, err = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &resumption{id: write.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})
		}
		if err != nil {
			return err
		}
	}
}

// mayOpenReport also holds for a write that may not be read.
func (p *paused) mayOpenReport() bool {
	var text [len(opening)]byte
	ours := unix.Iovec{Base: &text[0]}
	ours.SetLen(len(text))
	_, err := unix.ProcessVMReadv(int(p.pid), []unix.Iovec{ours}, []unix.RemoteIovec{{Base: uintptr(p.args[1]), Len: len(text)}}, 0)
	return string(text[:]) == opening || err != nil && !errors.Is(err, unix.ESRCH)
}

// reapUntil also collects the orphans that a subreaper inherits.
func reapUntil(command int) error {
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, unix.EINTR):
			return err
		case pid == command && status == 0:
			return nil
		case pid == command:
			return errors.New("the command failed")
		}
	}
}
