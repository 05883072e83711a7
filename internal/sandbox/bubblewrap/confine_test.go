//go:build linux

package bubblewrap

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/inside"
)

func TestJobHasNoPrivilege(t *testing.T) {
	f := fixture(t).Open()
	const none = "0000000000000000"
	for field, want := range map[string]string{
		"CapInh": none, "CapPrm": none, "CapEff": none, "CapBnd": none, "CapAmb": none,
		"SigBlk": none, "SigIgn": none, "NoNewPrivs": "1", "Seccomp": "2", "Uid": fmt.Sprint(os.Getuid()),
	} {
		f.Prints(`grep ^`+field+`: /proc/self/status | cut -f2`, want)
	}
	f.Prints(`echo $(ls /proc/self/fd)`, "0 1 2 3")
	f.Prints(`cut -d' ' -f6 /proc/$$/stat | sed "s/^$$\$/own session/"`, "own session")
	f.Prints(`ulimit -Hc; cat /proc/self/oom_score_adj`, "0\n800")
	f.Prints(`id -un`, currentAccount().user)
}

// Each call has arguments that make it fail harmlessly, and otherwise, where there is no filter.
var filteredCalls = []struct {
	name   string
	number uintptr
	args   [3]uintptr
	want   string
}{
	{"unshare", unix.SYS_UNSHARE, [3]uintptr{unix.CLONE_NEWUSER | 1}, "EPERM"},
	{"clone", unix.SYS_CLONE, [3]uintptr{unix.CLONE_NEWUSER | unix.CLONE_FS}, "EPERM"},
	{"clone3", unix.SYS_CLONE3, [3]uintptr{}, "ENOSYS"},
	{"mount", unix.SYS_MOUNT, [3]uintptr{}, "EPERM"},
	{"setns", unix.SYS_SETNS, [3]uintptr{999}, "EPERM"},
	{"open_tree", unix.SYS_OPEN_TREE, [3]uintptr{999}, "EPERM"},
	{"keyctl", unix.SYS_KEYCTL, [3]uintptr{999}, "EPERM"},
	{"bpf", unix.SYS_BPF, [3]uintptr{999}, "EPERM"},
	{"perf_event_open", unix.SYS_PERF_EVENT_OPEN, [3]uintptr{}, "EPERM"},
	{"userfaultfd", unix.SYS_USERFAULTFD, [3]uintptr{0xff}, "EPERM"},
	{"io_uring_setup", unix.SYS_IO_URING_SETUP, [3]uintptr{}, "ENOSYS"},
	{"TIOCSTI", unix.SYS_IOCTL, [3]uintptr{999, 1<<32 | unix.TIOCSTI}, "EPERM"},
	{"TIOCLINUX", unix.SYS_IOCTL, [3]uintptr{999, unix.TIOCLINUX}, "EPERM"},
	{"vsock", unix.SYS_SOCKET, [3]uintptr{unix.AF_VSOCK, 0xff}, "EAFNOSUPPORT"},
	{"prlimit", unix.SYS_PRLIMIT64, [3]uintptr{1, 999, 8}, "EPERM"},
	{"x32", 0x40000000 | unix.SYS_GETPID, [3]uintptr{}, "ENOSYS"},
	// The same calls get through with other arguments.
	{"unshare-other", unix.SYS_UNSHARE, [3]uintptr{1}, "EINVAL"},
	{"ioctl-other", unix.SYS_IOCTL, [3]uintptr{999, unix.TIOCGWINSZ}, "EBADF"},
	{"socket-other", unix.SYS_SOCKET, [3]uintptr{unix.AF_INET, 0xff}, "EINVAL"},
	{"prlimit-own", unix.SYS_PRLIMIT64, [3]uintptr{0, 999, 8}, "EFAULT"},
}

func TestSeccomp(t *testing.T) {
	var want []string
	for _, c := range filteredCalls {
		want = append(want, c.name+" "+c.want)
	}
	fixture(t).Open().Prints(`"$ACTOR" calls`, strings.Join(want, "\n"))
}

func TestSetIDBits(t *testing.T) {
	f := fixture(t).Open()
	f.Allows(`touch file && chmod 755 file`)
	scripts := []string{`chmod u+s file`, `chmod g+s file`, `perl -e 'sysopen(F, "new", 0101, 04755) or exit 1'`}
	if os.Getuid() == 0 {
		f.Refuses(scripts...)
	} else {
		f.Allows(scripts...)
	}
	f.Must(os.Chmod(f.Spec.Workspace, 0o700|os.ModeSetgid))
	f.Open().Allows(`mkdir shared && chmod 750 shared && test -g shared`)
}

func TestSystemIsReadOnly(t *testing.T) {
	f := fixture(t).Open()
	f.Allows(`cat /proc/sys/kernel/ostype /proc/cpuinfo /etc/os-release`, `test -w /proc/self/comm`,
		`echo x > /dev/shm/x`, `echo x > /var/tmp/x`, `script -qec 'test -t 0' /dev/null`)
	// Asking is enough, and changes nothing if the answer is wrong.
	for _, path := range []string{"/proc/sys/kernel/core_pattern", "/proc/sys/kernel/pid_max", "/proc/sysrq-trigger", "/proc/irq", "/dev", "/etc/passwd", "/run", "/sys/devices/system/cpu"} {
		f.Refuses("test -w " + path)
	}
	for _, path := range []string{"/etc/shadow", "/etc/ssh", "/etc/ssl/private", "/etc/npmrc", "/proc/kmsg", "/proc/keys", "/run/paddock/vault", "/run/paddock/vault/store/workspace", "/sys/fs"} {
		f.Refuses("test -r " + path)
	}
	f.Refuses(`chmod 700 /run/paddock/vault`, `chmod "$(stat -c %a /dev/null)" /dev/null`)
}

func TestEtcPatternsAreWellFormed(t *testing.T) {
	for _, pattern := range etcPatterns {
		if _, err := path.Match(pattern, ""); err != nil {
			t.Errorf("%q: %v", pattern, err)
		}
	}
}

func TestJobCannotReachItsKeepers(t *testing.T) {
	f := fixture(t).Open()
	neighbour := f.Start(f.Shell(`echo ready; cat`)).Await("ready")
	f.Prints(`set -- /proc/[0-9]*; echo $#`, "2")
	f.Refuses(`: < /proc/1/mem`, `readlink /proc/1/fd/3`, `ls /proc/1/root/`, `cat /proc/1/environ`)
	f.Prints(`for signal in $(seq 64); do for thread in /proc/1/task/*; do kill -$signal ${thread##*/}; done; done; kill -9 -1 2>/dev/null; echo alive`, "alive")
	if _, exit := neighbour.Finish(); exit != (sandbox.Exit{}) {
		t.Errorf("another job ended with %+v", exit)
	}
}

func TestReniceDoesNotReachTheNextJob(t *testing.T) {
	f := fixture(t).Open()
	before, _ := f.Run(`nice`)
	f.Run(`renice -n 19 -p 1`)
	f.Prints(`nice`, before)
}

func TestJobCanTraceItsChild(t *testing.T) {
	script := fmt.Sprintf(`perl -e '$pid = fork or exec "sleep", 300; exit(syscall(%d, %d, $pid, 0, 0) != 0)'`, unix.SYS_PTRACE, unix.PTRACE_SEIZE)
	fixture(t).Open().Allows(script)
}

func TestLoopbackAndSockets(t *testing.T) {
	f := fixture(t)
	f.Write("../sdk/tool")
	f.Spec.ReadOnly = append(f.Spec.ReadOnly, f.Path("../sdk"))
	f.Open().Allows(`"$ACTOR" act serve tcp localhost:0`, `getent hosts localhost "$(uname -n)"`)
	for _, address := range []string{"tcp 127.0.0.1:8123", "unix /tmp/s", "unix $HOME/s", "unix s", "unix @s"} {
		server := f.Start(f.Shell(`"$ACTOR" act serve ` + address)).Await("ready")
		f.Allows(`"$ACTOR" act dial ` + address)
		server.Finish()
	}

	check := f.Refuses
	if inside.LandlockABI() < inside.SocketABI {
		check = f.Allows // The gap that the manual describes.
	}
	for _, address := range append(f.Paths("host.sock", "../sdk/host.sock"), "@"+f.Root) {
		listener, err := net.Listen("unix", address)
		f.Must(err)
		if address[0] == '@' {
			check = f.Refuses
		}
		check(`"$ACTOR" act dial unix ` + address)
		listener.Close()
	}
}

func TestRunawayForksAreEnded(t *testing.T) {
	f := fixture(t).Open()
	// It doubles only nine times, so that a broken limit cannot harm the machine.
	command := f.Shell(`grow() { if [ $1 -lt 9 ]; then grow $(($1+1)) & grow $(($1+1)) & fi; sleep 300; }; grow 0`)
	command.Limits.Processes = 20
	if _, exit := f.Start(command).Outcome(); exit.Cause != sandbox.OverProcesses {
		t.Errorf("the job ended with %+v", exit)
	}
	// One or the other is the kernel's hard stop, and it lasts for one job.
	const hardStop = `read line; grep -qx 1404 /proc/sys/kernel/pid_max || grep -q 'processes  *1104 ' /proc/self/limits`
	command.Argv[2] = hardStop
	if output, exit := f.Start(command).Finish(); exit.Code != 0 {
		t.Errorf("no hard stop: %+v %s", exit, output)
	}
	f.Refuses(hardStop)
}

func TestSharedMemoryCountsOnce(t *testing.T) {
	f := fixture(t).Open()
	command := f.Shell(`perl -e '$x = "x" x 20e6; $| = 1; for (1..10) { fork or <STDIN>, exit } print "ready\n"; 1 while wait > 0'`)
	command.Limits.MemoryBytes = 100 << 20
	job := f.Start(command).Await("ready")
	// By the time that a later job has been measured and ended, this one has been measured too.
	command = f.Shell(`sleep 0.2; "$ACTOR" act hold 150`)
	command.Limits.MemoryBytes = 100 << 20
	f.Start(command).Outcome()
	if _, exit := job.Finish(); exit != (sandbox.Exit{}) {
		t.Errorf("the job ended with %+v", exit)
	}
}

func TestGoRunsUnderLimits(t *testing.T) {
	f := fixture(t)
	out, err := exec.Command("go", "env", "GOROOT").Output()
	f.Must(err)
	root := strings.TrimSpace(string(out))
	f.Spec.ReadOnly = append(f.Spec.ReadOnly, root)
	command := f.Open().Shell(`echo 'package p; func F() {}' > p.go && "$0" tool compile -p p p.go`)
	command.Argv = slices.Concat(command.Argv, []string{filepath.Join(root, "bin", "go")})
	command.Limits = sandbox.Limits{MemoryBytes: 2 << 30, Processes: 64}
	if output, exit := f.Start(command).Finish(); exit.Code != 0 {
		t.Errorf("%+v: %s", exit, output)
	}
}
