package clock

import "golang.org/x/sys/unix"

// sleeplessClock goes on while the machine is asleep, which CLOCK_UPTIME_RAW does not.
const sleeplessClock = unix.CLOCK_MONOTONIC_RAW

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid") // Without it, only a lower uptime shows a restart.
	return id
}
