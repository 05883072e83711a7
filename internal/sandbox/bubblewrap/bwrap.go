//go:build linux

package bubblewrap

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/wire"
)

// programVariable lets the operator name the bwrap to use.
const programVariable = "PADDOCK_BWRAP"

// ownBwrapDir may hold a copy of bwrap for the profile in deploy/apparmor to attach to.
const ownBwrapDir = "/usr/local/libexec/paddock"

const installRemedy = "install the package `bubblewrap`, version 0.8 or later (`sudo apt install bubblewrap` or `sudo dnf install bubblewrap`)"

// findBwrap tries the system's directories before PATH, which may lead into some
// other workspace. bwrap runs unconfined, so it must be one that no job could have written.
func findBwrap(spec sandbox.Spec) (string, error) {
	var candidates []string
	for _, dir := range append([]string{ownBwrapDir, "/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin"}, filepath.SplitList(os.Getenv("PATH"))...) {
		candidates = append(candidates, filepath.Join(dir, "bwrap"))
	}
	missing := fault.New(fault.Unavailable, "jobs cannot run: bwrap is not installed").WithHint(installRemedy)
	if chosen := os.Getenv(programVariable); chosen != "" {
		candidates = []string{chosen}
		missing = fault.New(fault.Unavailable, "jobs cannot run: %s is %q, which is not a bwrap outside every workspace", programVariable, chosen).
			WithHint("unset it and " + installRemedy)
	}
	untrusted := []string{spec.Workspace}
	for _, path := range slices.Concat([]string{spec.Dir}, spec.AlsoWritable, spec.Deny) {
		untrusted = append(untrusted, resolve(path, spec.Workspace).path)
	}
	for _, candidate := range candidates {
		p := resolve(candidate, spec.Workspace)
		planted := beneathAny(p.path, untrusted) || slices.ContainsFunc(p.links, func(l paths.Link) bool { return beneathAny(l.Path, untrusted) })
		if filepath.IsAbs(candidate) && p.exists && !p.isDir && !planted && unix.Access(p.path, unix.X_OK) == nil {
			return p.path, nil
		}
	}
	return "", missing
}

// bwrap is a running bwrap, whose one child is the spawner.
type bwrap struct {
	process *os.Process
	// info is where it tells its child's pid.
	info *os.File
	// exited is closed once it has been reaped. Only then may output be read.
	exited chan struct{}
	output head
}

// runBwrap takes over socket, which becomes the spawner's.
func runBwrap(program string, args []string, socket int) (*bwrap, error) {
	theirs := os.NewFile(uintptr(socket), "sandbox socket")
	defer theirs.Close()
	// Run by descriptor, the spawner is this very program even after an upgrade, and no job sees its file.
	self, err := os.OpenFile("/proc/self/exe", unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer self.Close()
	info, infoWriter, err := unbreakablePipe()
	if err != nil {
		return nil, err
	}
	defer infoWriter.Close()

	b := &bwrap{info: info, exited: make(chan struct{})}
	cmd := exec.Command(program, slices.Concat(args, []string{"--info-fd", "5", "--", "/proc/self/fd/4", wire.SpawnerArg})...)
	cmd.ExtraFiles = []*os.File{theirs, self, infoWriter}
	cmd.Env, cmd.Dir, cmd.Stderr, cmd.WaitDelay = []string{}, "/", &b.output, endPatience
	// A terminal's Ctrl-C is for the executor, which ends its jobs in order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	started := make(chan error)
	go func() {
		// --die-with-parent means the thread that forked it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			if err := cmd.Wait(); err != nil && len(b.output) == 0 {
				b.output = head("bwrap: " + err.Error())
			}
			close(b.exited)
		}
	}()
	if err := <-started; err != nil {
		info.Close()
		return nil, err
	}
	b.process = cmd.Process
	return b, nil
}

// unbreakablePipe has a writer that is a reader too, so a write succeeds after the other end has gone.
// bwrap tells its child's pid before it lets that child run. If it died of the write, the child would wait for ever.
func unbreakablePipe() (reader, writer *os.File, err error) {
	reader, breakable, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer breakable.Close()
	if writer, err = os.OpenFile(fmt.Sprint("/proc/self/fd/", breakable.Fd()), os.O_RDWR, 0); err != nil {
		reader.Close()
		return nil, nil, err
	}
	return reader, writer, nil
}

func (b *bwrap) childPid() (int, error) {
	var info struct {
		Pid int `json:"child-pid"`
	}
	err := json.NewDecoder(b.info).Decode(&info)
	return info.Pid, err
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const limit = 1000
	*h = append(*h, p[:min(len(p), limit-len(*h))]...)
	return len(p), nil
}

// sysctl reads a kernel setting, which is empty if this kernel lacks it.
func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	return strings.TrimSpace(string(value))
}

// remedy guesses what would cure a failure to start.
func remedy(cause string, sysctl func(name string) string) string {
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(cause), word) })
	}
	refused := mentions("permission", "not permitted", "namespace")
	switch {
	case mentions("unknown option", "setuid"):
		return installRemedy + "; it must not be setuid"
	case mentions("not implemented"):
		return "the sandbox needs Linux 5.12 or later"
	case refused && sysctl("user.max_user_namespaces") == "0":
		return "user namespaces are disabled; enable them with `sudo sysctl user.max_user_namespaces=15000`"
	case refused && sysctl("kernel.unprivileged_userns_clone") == "0":
		return "user namespaces are disabled; enable them with `sudo sysctl kernel.unprivileged_userns_clone=1`"
	case refused && (mentions("uid map", "rtm_newaddr") || sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1"):
		return "AppArmor is probably restricting user namespaces, as on Ubuntu 24.04 and later; in Paddock's source or its installed share/doc/paddock, run " +
			"`sudo install -D -m 750 -g \"$(id -g)\" /usr/bin/bwrap " + ownBwrapDir + "/bwrap && " +
			"sudo cp deploy/apparmor/paddock-bwrap /etc/apparmor.d/ && sudo apparmor_parser -r /etc/apparmor.d/paddock-bwrap`"
	case refused:
		return "bwrap must be allowed to make user namespaces and to mount /proc, which a container forbids by default; see docs/sandbox-linux.md"
	}
	return "run `adminctl doctor`; if bwrap itself is broken, " + installRemedy
}
