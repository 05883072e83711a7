package inside

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// This architecture has only the *at family of calls.
var oldChmods, oldCreates, oldOpens []modeCall
