//go:build linux

package inside

import (
	"slices"

	"golang.org/x/sys/unix"
)

// rule fails a system call when all its tests hold.
type rule struct {
	call  uint32
	errno unix.Errno
	tests []test
}

// test looks at one 32-bit word of seccomp_data. The kernel ignores the high half of an int argument, and so must a rule.
type test struct {
	offset  uint32
	jump    uint16
	value   uint32
	negated bool
}

// Offsets in seccomp_data, little-endian.
const callOffset, archOffset = 0, 4

func low(argument uint32) uint32  { return 16 + 8*argument }
func high(argument uint32) uint32 { return low(argument) + 4 }

func is(offset, value uint32) test    { return test{offset, unix.BPF_JEQ, value, false} }
func isNot(offset, value uint32) test { return test{offset, unix.BPF_JEQ, value, true} }
func hasAny(offset, bits uint32) test { return test{offset, unix.BPF_JSET, bits, false} }

func deny(call uint32, tests ...test) rule { return rule{call, unix.EPERM, tests} }

// lack makes programs fall back as they do on an older kernel.
func lack(call uint32) rule { return rule{call: call, errno: unix.ENOSYS} }

// jobRules is the filter for a job of the given user. setgidTree says that the
// workspace is a setgid directory, where a plain chmod passes that bit along.
func jobRules(uid int, setgidTree, nests bool) []rule {
	rules := []rule{
		lack(unix.SYS_CLONE3), // Its flags are in memory, where a filter cannot look.
		lack(unix.SYS_IO_URING_SETUP), lack(unix.SYS_IO_URING_ENTER), lack(unix.SYS_IO_URING_REGISTER),
		deny(unix.SYS_IOCTL, is(low(1), unix.TIOCSTI)),
		deny(unix.SYS_IOCTL, is(low(1), unix.TIOCLINUX)),
		// A job could otherwise starve its init of descriptors, and so blind the watchdog.
		deny(unix.SYS_PRLIMIT64, isNot(low(0), 0), isNot(low(2), 0)),
		deny(unix.SYS_PRLIMIT64, isNot(low(0), 0), isNot(high(2), 0)),
	}
	if !nests {
		rules = append(rules, deny(unix.SYS_UNSHARE, hasAny(low(0), unix.CLONE_NEWUSER)), deny(unix.SYS_CLONE, hasAny(low(0), unix.CLONE_NEWUSER)))
	}
	for _, call := range []uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR} {
		// Some other families, such as AF_VSOCK, pay no heed to the network namespace.
		rules = append(rules, rule{call, unix.EAFNOSUPPORT, []test{
			isNot(low(0), unix.AF_UNIX), isNot(low(0), unix.AF_INET), isNot(low(0), unix.AF_INET6), isNot(low(0), unix.AF_NETLINK),
		}})
	}
	for _, call := range []uint32{
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_SETNS, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR,
		unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR, unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK,
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_SYSLOG,
		unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
	} {
		rules = append(rules, deny(call))
	}
	if uid == 0 {
		rules = append(rules, setIDRules(setgidTree)...)
	}
	return rules
}

// sealRules are for a process that holds TCP sockets of the host's network. Any such
// socket can be disconnected and connected again, and a fast-open send connects too.
func sealRules() []rule {
	return []rule{
		deny(unix.SYS_SOCKET), deny(unix.SYS_CONNECT), deny(unix.SYS_BIND), deny(unix.SYS_LISTEN),
		deny(unix.SYS_SENDTO, hasAny(low(3), unix.MSG_FASTOPEN)),
		deny(unix.SYS_SENDMSG, hasAny(low(2), unix.MSG_FASTOPEN)),
		deny(unix.SYS_SENDMMSG, hasAny(low(3), unix.MSG_FASTOPEN)),
		deny(unix.SYS_EXECVE), deny(unix.SYS_EXECVEAT),
	}
}

// modeCall is a system call that takes a file's mode.
type modeCall struct{ call, mode uint32 }

// setIDRules keep root's jobs from leaving a program that makes another user root.
func setIDRules(setgidTree bool) []rule {
	const setID, creating = unix.S_ISUID | unix.S_ISGID, unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY
	chmodBits := uint32(setID)
	if setgidTree {
		chmodBits = unix.S_ISUID
	}
	rules := []rule{lack(unix.SYS_OPENAT2)} // Its mode is in memory.
	for _, c := range append([]modeCall{{unix.SYS_FCHMOD, 1}, {unix.SYS_FCHMODAT, 2}, {unix.SYS_FCHMODAT2, 2}}, oldChmods...) {
		rules = append(rules, deny(c.call, hasAny(low(c.mode), chmodBits)))
	}
	for _, c := range append([]modeCall{{unix.SYS_MKNODAT, 2}}, oldCreates...) {
		rules = append(rules, deny(c.call, hasAny(low(c.mode), setID)))
	}
	for _, c := range append([]modeCall{{unix.SYS_OPENAT, 3}}, oldOpens...) {
		rules = append(rules, deny(c.call, hasAny(low(c.mode-1), creating), hasAny(low(c.mode), setID)))
	}
	return rules
}

// compile writes the rules as classic BPF. Calls of another ABI have other numbers, so they are refused outright.
func compile(rules []rule) []unix.SockFilter {
	const x32Bit = 0x40000000
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	answer := func(action uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
	}
	when := func(action uint32, tests ...test) (block []unix.SockFilter) {
		for i, t := range tests {
			jump := unix.SockFilter{Code: unix.BPF_JMP | t.jump | unix.BPF_K, K: t.value, Jf: uint8(2*(len(tests)-i) - 1)}
			if t.negated {
				jump.Jt, jump.Jf = jump.Jf, 0
			}
			block = append(block, load(t.offset), jump)
		}
		return append(block, answer(action))
	}
	program := slices.Concat(
		when(unix.SECCOMP_RET_KILL_PROCESS, isNot(archOffset, auditArch)),
		when(unix.SECCOMP_RET_ERRNO|uint32(unix.ENOSYS), hasAny(callOffset, x32Bit)),
	)
	for _, r := range rules {
		program = append(program, when(unix.SECCOMP_RET_ERRNO|uint32(r.errno), append([]test{is(callOffset, r.call)}, r.tests...)...)...)
	}
	return append(program, answer(unix.SECCOMP_RET_ALLOW))
}
