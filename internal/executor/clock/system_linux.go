package clock

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// sleeplessClock goes on while the machine is suspended.
const sleeplessClock = unix.CLOCK_BOOTTIME

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Without it, only a lower uptime shows a restart.
	return strings.TrimSpace(string(id))
}
