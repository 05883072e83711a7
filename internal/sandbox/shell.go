package sandbox

import (
	"slices"
	"strings"
	"syscall"
)

// Every back end starts a command, and reports its end, as a shell would.

// The statuses of a command that did not exit by itself.
const (
	ExitNotRunnable = 126
	ExitNotFound    = 127
	ExitKilled      = exitSignalled + int(syscall.SIGKILL)

	exitSignalled = 128
)

// ExitCode is the Exit.Code of a process that has ended.
func ExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return exitSignalled + int(status.Signal())
	}
	return status.ExitStatus()
}

// LookupEnv is os.LookupEnv for a list of NAME=value, in which a later variable wins.
func LookupEnv(env []string, name string) (value string, ok bool) {
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value, true
		}
	}
	return "", false
}
