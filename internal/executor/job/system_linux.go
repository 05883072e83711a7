package job

import "golang.org/x/sys/unix"

// sleeplessClock goes on while the machine is suspended.
const sleeplessClock = unix.CLOCK_BOOTTIME

// The requests for a terminal's modes, and the longest line that it collects.
const getTermios, setTermios, maxLineBytes = unix.TCGETS, unix.TCSETS, 4095

// growPipe lets a fast writer run ahead. The kernel may refuse, which costs only speed.
func growPipe(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) }

const setTermiosAndFlush = unix.TCSETSF
