//go:build linux

package inside

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// SocketABI is the first version of Landlock that can keep a job from a socket that it can see.
const SocketABI = 9

// LandlockABI is the kernel's version of Landlock, or 0 if it has none.
func LandlockABI() int {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(abi)
}

// denyOutsideSockets keeps this thread and its descendants from every named Unix socket that they did not make.
func denyOutsideSockets() error {
	if LandlockABI() < SocketABI {
		return nil
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX | unix.LANDLOCK_ACCESS_FS_REFER}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0) //nolint:gosec // x/sys has no wrapper.
	if errno != 0 {
		return fmt.Errorf("make a Landlock ruleset: %w", errno)
	}
	defer unix.Close(int(ruleset))
	root, err := openPath("/")
	if err != nil {
		return err
	}
	defer unix.Close(root)
	// Any ruleset forbids moving files between directories unless it allows that by name.
	rule := unix.LandlockPathBeneathAttr{Allowed_access: unix.LANDLOCK_ACCESS_FS_REFER, Parent_fd: int32(root)}
	_, _, errno = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0) //nolint:gosec // As above.
	if errno == 0 {
		_, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0)
	}
	if errno != 0 {
		return fmt.Errorf("apply a Landlock ruleset: %w", errno)
	}
	return nil
}

// confineThread ties the calling goroutine to its thread for good, and leaves
// that thread with just what a job should inherit.
func confineThread(filter []unix.SockFilter) error {
	runtime.LockOSThread()
	if err := defaultSignals(); err != nil {
		return fmt.Errorf("reset signals: %w", err)
	}
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	return install(filter, 0)
}

// Seal binds every thread of a process that already runs in a sandbox.
func Seal() error {
	return install(compile(sealRules()), unix.SECCOMP_FILTER_FLAG_TSYNC|unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH)
}

func install(filter []unix.SockFilter, flags uintptr) error {
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program))); errno != 0 { //nolint:gosec // x/sys has no wrapper.
		return fmt.Errorf("install the seccomp filter: %w", errno)
	}
	return nil
}

// defaultSignals goes behind the Go runtime's back, which cannot remove its own
// handlers. The kernel discards a job's signal to its init unless there is a handler for it.
func defaultSignals() error {
	const signals, maskBytes = 64, 8
	var action [4]uint64 // A zero sigaction is SIG_DFL.
	for sig := unix.Signal(1); sig <= signals; sig++ {
		if sig == unix.SIGKILL || sig == unix.SIGSTOP {
			continue
		}
		if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0, maskBytes, 0, 0); errno != 0 { //nolint:gosec // x/sys has no wrapper.
			return errno
		}
	}
	return unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)
}

func dropCapabilities() error {
	// With an empty bounding set, not even uid 0 regains one by exec.
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) && capability > 0 {
			break
		} else if err != nil {
			return err
		}
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	// Emptying these three empties the ambient set too.
	if err := errors.Join(unix.Capset(&header, &sets[0]), unix.Capget(&header, &sets[0])); err != nil {
		return err
	}
	if sets != [2]unix.CapUserData{} {
		return errors.New("some remain")
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}
