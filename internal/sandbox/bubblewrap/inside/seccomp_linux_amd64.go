package inside

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// The calls from before the *at family.
var (
	oldChmods  = []modeCall{{unix.SYS_CHMOD, 1}}
	oldCreates = []modeCall{{unix.SYS_CREAT, 1}, {unix.SYS_MKNOD, 1}}
	oldOpens   = []modeCall{{unix.SYS_OPEN, 2}}
)
