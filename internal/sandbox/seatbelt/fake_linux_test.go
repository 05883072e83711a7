package seatbelt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"paddock/internal/sandbox"
	"paddock/internal/sandbox/sandboxtest"
)

// The test binary stands in for sandbox-exec. It saves its profile, and tags its
// process with an unused resource limit, which descendants inherit as they would
// a sandbox. Nothing is enforced, except that the probe asks the model before it acts.
const tagLimit = unix.RLIMIT_LOCKS

func profileDir(executor int) string { return fmt.Sprint("/tmp/paddock-fake-profiles-", executor) }

func TestMain(m *testing.M) {
	switch {
	case filepath.Base(os.Args[0]) == "sandbox-exec":
		panic(fakeSandboxExec())
	case len(os.Args) == 2 && os.Args[1] == probeArgument:
		os.Exit(performAll(performUnderModel))
	}
	RunHelper()
	sandboxtest.RunActor()
	if err := os.MkdirAll(profileDir(os.Getpid()), 0o700); err != nil {
		panic(err)
	}
	defer os.RemoveAll(profileDir(os.Getpid())) //nolint:errcheck // It is scratch.
	m.Run()
}

func fakeSandboxExec() error {
	args := os.Args[1:]
	if len(os.Environ()) > 0 {
		return fmt.Errorf("before confinement, the environment is %q", os.Environ())
	}
	flaw, _ := os.ReadFile(os.Args[0] + ".flaw")
	args[1] += string(flaw)
	command := args[slices.Index(args, "--")+1:]
	pid := uint64(os.Getpid())
	if err := errors.Join(
		os.WriteFile(fmt.Sprint(profileDir(os.Getppid()), "/", pid), []byte(strings.Join(args, "\x00")), 0o600),
		unix.Setrlimit(tagLimit, &unix.Rlimit{Cur: pid, Max: pid}),
	); err != nil {
		return err
	}
	return syscall.Exec(command[0], command, nil)
}

var parsed sync.Map

// modelFor returns nil for a process with no sandbox.
func modelFor(executor, pid int) *model {
	var tag unix.Rlimit
	if unix.Prlimit(pid, tagLimit, nil, &tag) != nil {
		return nil
	}
	args, err := os.ReadFile(fmt.Sprint(profileDir(executor), "/", tag.Cur))
	if err != nil {
		return nil
	}
	if m, ok := parsed.Load(string(args)); ok {
		return m.(*model)
	}
	m := parseModel(strings.Split(string(args), "\x00"))
	parsed.Store(string(args), m)
	return m
}

func performUnderModel(a act) error {
	r := request{subject: a.Target, op: map[verb]string{
		read: "file-read-data", list: "file-read-data", write: "file-write-data", create: "file-write-create", link: "file-link", runProgram: "process-exec", clone: "file-clone",
		rename: "file-write-unlink", dialTCP: "network-outbound", dialUnix: "network-outbound", listenTCP: "network-bind",
		signal: "signal", readArguments: "process-info-pidinfo", lookUp: "mach-lookup", useTerminal: "file-write-data",
	}[a.Verb]}
	if resolved, err := filepath.EvalSymlinks(a.Target); err == nil {
		r.subject = resolved
	}
	if info, err := os.Stat(a.Target); err == nil && info.IsDir() {
		r.traits = []string{"vnode-type DIRECTORY"}
	}
	switch {
	case a.Verb == useTerminal && a.Target == "":
		r.subject, r.traits = "/dev/ttys001", []string{"extension com.apple.sandbox.pty"}
	case a.Verb == useTerminal:
		r.subject = "/dev/ttys002"
	case a.Target == "" && a.Pid == 0:
		r.subject = "same-sandbox"
	case a.Target == "":
		r.subject = "others"
	}
	if m := modelFor(os.Getppid(), os.Getpid()); m != nil && !m.allows(r) {
		return syscall.EPERM
	}
	return (&machine{kernel: &fakeKernel{}}).perform(a)
}

// fakeKernel answers from /proc and the model.
type fakeKernel struct {
	osBuild string
	// verdict replaces the model's.
	verdict func(pid int, path string) (bool, error)
}

func (k *fakeKernel) build() (string, error) { return k.osBuild, nil }

func (*fakeKernel) onDisk(dir string) string { return dir }

func (k *fakeKernel) processes() (all []processInfo, err error) {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if info, ok := k.process(pid); ok {
				all = append(all, info)
			}
		}
	}
	return all, err
}

// stat returns the numbers after a live process's name.
func stat(pid int) (numbers []int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	for field := range strings.FieldsSeq(string(text[strings.LastIndex(string(text), ")")+1:])) {
		if field == "Z" {
			return nil
		}
		n, _ := strconv.Atoi(field)
		numbers = append(numbers, n)
	}
	return numbers
}

func (*fakeKernel) process(pid int) (processInfo, bool) {
	s := stat(pid)
	if s == nil {
		return processInfo{}, false
	}
	return processInfo{identity: identity{pid: pid, started: int64(s[19]) * 1e7}, parent: s[1], group: s[2]}, true
}

func (k *fakeKernel) mayRead(pid int, path string) (bool, error) {
	if k.verdict != nil {
		return k.verdict(pid, path)
	}
	m := modelFor(os.Getpid(), pid)
	return m == nil || m.allows(request{op: "file-read-data", subject: path}), nil
}

func (*fakeKernel) footprint(pid int) (uint64, error) {
	if s := stat(pid); s != nil {
		return uint64(s[21] * os.Getpagesize()), nil
	}
	return 0, syscall.ESRCH
}

func (k *fakeKernel) readArguments(pid int) error {
	_, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return err
}

func (*fakeKernel) lookUpService(string) error { return nil }

func (*fakeKernel) clone(_, to string) error { return os.WriteFile(to, nil, 0o600) }

func (*fakeKernel) openTerminal() (*os.File, string, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, "", err
	}
	return master, slave.Name(), slave.Close()
}

// fakeMac is a machine, and a fixture whose sandboxes run on it.
type fakeMac struct {
	*sandboxtest.Fixture
	m      *machine
	kernel *fakeKernel
}

func newFakeMac(t *testing.T) *fakeMac {
	t.Helper()
	mac := &fakeMac{kernel: &fakeKernel{osBuild: "25A1"}}
	mac.Fixture = sandboxtest.New(t, func(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) { return mac.m.start(ctx, spec) })
	mac.m = &machine{kernel: mac.kernel, sandboxExec: mac.Path("../sandbox-exec"), logProgram: mac.Path("../log"), tempRoot: mac.Root}
	self, err := os.Executable()
	mac.Must(err)
	mac.Must(os.Symlink(self, mac.m.sandboxExec))
	return mac
}

// flaw adds rules to every profile.
func (mac *fakeMac) flaw(rules string) {
	mac.Must(os.WriteFile(mac.m.sandboxExec+".flaw", []byte(rules), 0o600))
}

// replaceLauncher makes sandbox-exec a script.
func (mac *fakeMac) replaceLauncher(script string) {
	// Another test's fork must not hold the file open for writing when it is run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	mac.Must(os.Remove(mac.m.sandboxExec))
	mac.Must(os.WriteFile(mac.m.sandboxExec, []byte("#!/bin/sh\n"+script), 0o700))
}

func (mac *fakeMac) root() string { return filepath.Dir(mac.Spec.Dir) }
