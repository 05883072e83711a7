package job

import "golang.org/x/sys/unix"

// sleeplessClock goes on while the machine is asleep, which CLOCK_UPTIME_RAW does not.
const sleeplessClock = unix.CLOCK_MONOTONIC_RAW

// The requests for a terminal's modes, and the longest line that it collects.
const getTermios, setTermios, maxLineBytes = unix.TIOCGETA, unix.TIOCSETA, 1023

// growPipe has nothing to do: the kernel grows a pipe by itself, and offers no control.
func growPipe(uintptr) {}

const setTermiosAndFlush = unix.TIOCSETAF
