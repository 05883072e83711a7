//go:build linux

package inside

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/wire"
)

const (
	// firstCheck spares a short job any measuring.
	firstCheck = 25 * time.Millisecond
	checkEvery = 100 * time.Millisecond
	// lingerEvery is how often to look whether a stopped job's last processes have gone.
	lingerEvery = 5 * time.Millisecond
)

// job is every process of the cell but the cell itself.
type job struct {
	pid, pidfd int
	limits     sandbox.Limits
	exit       sandbox.Exit
	// exited is about the main process.
	exited bool
	// killAt is set once the job has been asked to stop.
	killAt time.Time
}

// watch returns with the cell empty, unless it fails.
func (j *job) watch(executor *wire.Server) error {
	defer unix.Close(j.pidfd)
	check := time.Now().Add(firstCheck)
	for {
		if err := j.await(executor, check); err != nil {
			return err
		}
		if empty := j.reap(unix.WNOHANG); empty {
			return nil
		}
		now, stopping := time.Now(), !j.killAt.IsZero()
		if stopping && !now.Before(j.killAt) {
			break
		}
		if j.exited && !stopping {
			j.exit.Strays = len(livingProcesses())
			if j.limits.Processes > 0 && j.exit.Strays > int(j.limits.Processes) {
				j.exit.Cause = sandbox.OverProcesses
			}
			break
		}
		if !now.Before(check) {
			if j.exit.Cause = overLimit(j.limits); j.exit.Cause != sandbox.NoCause {
				break
			}
			check = time.Now().Add(checkEvery)
		}
	}
	// No fork can slip past this: the kernel signals them all under the lock that a fork needs.
	signalAll(unix.SIGKILL)
	j.reap(0)
	return nil
}

// await sleeps until the main process exits, the executor speaks or something is due.
func (j *job) await(executor *wire.Server, check time.Time) error {
	events := []unix.PollFd{{Fd: executorFD, Events: unix.POLLIN}, {Fd: int32(j.pidfd), Events: unix.POLLIN}}
	wait := time.Until(check)
	if !j.killAt.IsZero() {
		wait = min(wait, time.Until(j.killAt))
	}
	if j.exited {
		events, wait = events[:1], min(wait, lingerEvery)
	}
	if !executor.Pending() {
		timeout := unix.NsecToTimespec(max(wait, 0).Nanoseconds())
		if _, err := unix.Ppoll(events, &timeout, nil); err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		if events[0].Revents == 0 {
			return nil
		}
	}
	request, _, err := executor.Receive()
	if err == nil && request.Stop != nil {
		j.stop(request.Stop.Grace)
	}
	return err
}

func (j *job) stop(grace time.Duration) {
	j.exit.Stopped = true
	at := time.Now().Add(grace)
	if j.killAt.IsZero() && grace > 0 {
		signalAll(unix.SIGTERM)
		signalAll(unix.SIGCONT) // A suspended process could not act on it.
	}
	if j.killAt.IsZero() || at.Before(j.killAt) {
		j.killAt = at
	}
}

// reap collects children and reports whether none is left. Every orphan becomes
// the cell's child, so no child means no process.
func (j *job) reap(options int) (empty bool) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, options|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			return true
		case pid == 0:
			return false
		case pid != j.pid || j.exited:
		case status.Exited(), status.Signaled():
			j.exited, j.exit.Code = true, sandbox.ExitCode(syscall.WaitStatus(status))
		}
	}
}

func signalAll(signal unix.Signal) {
	_ = unix.Kill(-1, signal) // It fails only if nobody is left.
}
