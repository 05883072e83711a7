// Package libsystem binds the functions of macOS's libSystem that x/sys lacks.
//
// It builds everywhere so that it can be tested against a stand-in library. Only
// darwin files may import it: purego makes a Linux binary dynamically linked.
package libsystem

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Library is a loaded libSystem.
type Library struct {
	sandboxCheck    func(pid int32, operation string, filter int32, path string) int32
	procPidRusage   func(pid, flavor int32, usage *rusage) int32
	bootstrapLookUp func(bootstrap uint32, name string, port *uint32) int32
	sysctl          func(name *int32, length uint32, old *byte, oldSize *uintptr, update, updateSize uintptr) int32
	noReport        *uint32
	bootstrapPort   *uint32
}

// rusage is struct rusage_info_v0.
type rusage struct {
	_         [16]byte
	_         [7]uint64
	footprint uint64
	_         [2]uint64
}

// Open loads the library. stackVariadics says that variadic arguments go on the stack, as they do on Apple's arm64.
func Open(path string, stackVariadics bool) (*Library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	symbol := func(name string) uintptr {
		address, missing := purego.Dlsym(handle, name)
		err = errors.Join(err, missing)
		return address
	}
	check, usage, lookUp, sysctl := symbol("sandbox_check"), symbol("proc_pid_rusage"), symbol("bootstrap_look_up"), symbol("sysctl")
	l := &Library{noReport: variable(symbol("SANDBOX_CHECK_NO_REPORT")), bootstrapPort: variable(symbol("bootstrap_port"))}
	if err != nil {
		return nil, err
	}
	purego.RegisterFunc(&l.procPidRusage, usage)
	purego.RegisterFunc(&l.bootstrapLookUp, lookUp)
	purego.RegisterFunc(&l.sysctl, sysctl)
	if !stackVariadics {
		purego.RegisterFunc(&l.sandboxCheck, check)
		return l, nil
	}
	// purego knows nothing of C's variadics. Filling the eight argument registers sends the path to the stack.
	var padded func(pid int32, operation string, filter int32, _, _, _, _, _ uintptr, path *byte) int32
	purego.RegisterFunc(&padded, check)
	l.sandboxCheck = func(pid int32, operation string, filter int32, path string) int32 {
		return padded(pid, operation, filter, 0, 0, 0, 0, 0, &append([]byte(path), 0)[0])
	}
	return l, nil
}

func variable(address uintptr) *uint32 {
	return *(**uint32)(unsafe.Pointer(&address)) //nolint:gosec // The address is the library's, which is never unloaded.
}

// MayRead asks whether a process's sandbox, if it has one, lets it read an existing file.
func (l *Library) MayRead(pid int, path string) (bool, error) {
	const filterPath = 1
	result := l.sandboxCheck(int32(pid), "file-read-data", filterPath|int32(*l.noReport), path)
	if result != 0 && result != 1 {
		return false, fmt.Errorf("sandbox_check returned %d", result)
	}
	return result == 0, nil
}

// Footprint is the memory that a process is charged for, as Activity Monitor shows it.
func (l *Library) Footprint(pid int) (uint64, error) {
	usage := new(rusage)
	if l.procPidRusage(int32(pid), 0, usage) != 0 {
		return 0, errors.New("proc_pid_rusage failed")
	}
	return usage.footprint, nil
}

// LookUpService asks launchd for a Mach service's port, and sends it nothing.
func (l *Library) LookUpService(name string) error {
	if result := l.bootstrapLookUp(*l.bootstrapPort, name, new(uint32)); result != 0 {
		return fmt.Errorf("bootstrap_look_up returned %d", result)
	}
	return nil
}

// ReadArguments reads, and drops, a process's arguments and environment. It
// goes by number, as an intruder would: a profile can refuse the name alone.
func (l *Library) ReadArguments(pid int) error {
	const ctlKern, kernProcargs2 = 1, 49
	name, buffer := []int32{ctlKern, kernProcargs2, int32(pid)}, make([]byte, 256<<10)
	if l.sysctl(&name[0], uint32(len(name)), &buffer[0], new(uintptr(len(buffer))), 0, 0) != 0 {
		return errors.New("sysctl failed")
	}
	return nil
}
