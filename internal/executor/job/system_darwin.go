package job

import "golang.org/x/sys/unix"

// sleeplessClock goes on while the machine is asleep, which CLOCK_UPTIME_RAW does not.
const sleeplessClock = unix.CLOCK_MONOTONIC_RAW

// growPipe has nothing to do: the kernel grows a pipe by itself, and offers no control.
func growPipe(uintptr) {}
