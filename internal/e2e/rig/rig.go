package rig

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"paddock/internal/paths"
)

const (
	// Passphrase is the one that SetPassphrase sets.
	Passphrase = "correct horse battery"
	// ordinaryID is the user and group that a suite run by root drops to.
	ordinaryID = 65534
	patience   = 30 * time.Second
)

// Rig is one operator's machine: a home directory, a workspace in it and an installation.
type Rig struct {
	T         *testing.T
	Home      string
	Workspace string
	State     paths.State
	// Bin holds the programs that the rig runs.
	Bin string
	// Env is their whole environment; a later entry wins.
	Env []string

	base string
	user *syscall.Credential
}

// New makes a rig whose programs run as an ordinary user, even if the suite runs as root.
func New(t *testing.T) *Rig {
	t.Helper()
	return newRig(t, os.Geteuid() == 0)
}

// AsSuiteUser makes a rig whose sockets the test itself may dial.
func AsSuiteUser(t *testing.T) *Rig {
	t.Helper()
	return newRig(t, false)
}

// EachUser runs test as an ordinary user and, if the suite runs as root, as root too.
func EachUser(t *testing.T, test func(*Rig)) {
	t.Helper()
	t.Run("ordinary user", func(t *testing.T) { test(New(t)) })
	if os.Geteuid() == 0 {
		t.Run("root", func(t *testing.T) { test(AsSuiteUser(t)) })
	}
}

func newRig(t *testing.T, drop bool) *Rig {
	t.Helper()
	base, err := os.MkdirTemp("", "paddock-rig-") //nolint:usetesting // Another user must be able to enter it.
	if err == nil {
		base, err = filepath.EvalSymlinks(base)
	}
	if err != nil {
		t.Fatal(err)
	}
	r := &Rig{T: t, base: base, Home: filepath.Join(base, "home"), State: paths.State(filepath.Join(base, "state")), Bin: BinDir()}
	if drop {
		r.user = &syscall.Credential{Uid: ordinaryID, Gid: ordinaryID}
	}
	r.Own(base)
	r.Workspace = r.Mkdir(filepath.Join(r.Home, "project"))
	r.Env = []string{"HOME=" + r.Home, "PADDOCK_HOME=" + string(r.State), "PATH=" + SystemPath(t), "SHELL=/bin/sh", "LANG=C.UTF-8", "PADDOCK_NOTIFICATIONS=off"}
	r.Env = append(r.Env, runEnv...)
	t.Cleanup(r.cleanUp)
	return r
}

// SystemPath finds the tools that the tests use, and nothing else of the suite's own user.
func SystemPath(t *testing.T) string {
	t.Helper()
	var dirs []string
	for _, name := range []string{"go", "node", "git"} {
		path, err := exec.LookPath(name)
		if err != nil {
			t.Fatalf("the end-to-end tests need %s: %v", name, err)
		}
		dirs = append(dirs, filepath.Dir(path))
	}
	return strings.Join(slices.Compact(append(dirs, "/usr/bin", "/bin", "/usr/sbin", "/sbin")), ":")
}

func (r *Rig) cleanUp() {
	if pid := r.ExecutorPID(); pid != 0 {
		_ = syscall.Kill(pid, syscall.SIGCONT)
		_ = syscall.Kill(pid, syscall.SIGTERM)
		r.WaitFor("the executor to exit", func() bool { return r.ExecutorPID() == 0 })
	}
	log, _ := os.ReadFile(r.State.Log())
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, "panic") {
			r.T.Errorf("the executor panicked:\n%s", log)
			break
		} else if !strings.Contains(line, "INFO") {
			r.T.Log("the executor said:", line)
		}
	}
	_ = filepath.WalkDir(r.base, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) //nolint:gosec // The rig's own directory.
		}
		return nil
	})
	if err := os.RemoveAll(r.base); err != nil {
		r.T.Error(err)
	}
}

// Path resolves a name against the workspace.
func (r *Rig) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.Workspace, name)
}

// Must fails the test on an error.
func (r *Rig) Must(err error) {
	r.T.Helper()
	if err != nil {
		r.T.Fatal(err)
	}
}

// Own gives a tree to the rig's user.
func (r *Rig) Own(name string) {
	r.T.Helper()
	if r.user != nil {
		r.Must(filepath.WalkDir(r.Path(name), func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, os.Lchown(path, ordinaryID, ordinaryID)) //nolint:gosec // The rig's own tree.
		}))
	}
}

// Mkdir makes a directory and its parents as the rig's user, and returns its path.
func (r *Rig) Mkdir(name string) string {
	r.T.Helper()
	path := r.Path(name)
	if _, err := os.Stat(path); err != nil {
		r.Mkdir(filepath.Dir(path))
		r.Must(os.Mkdir(path, 0o755)) //nolint:gosec // As users make them.
		r.Own(path)
	}
	return path
}

// Write saves a file by rename, as editors do, and returns its path.
func (r *Rig) Write(name, content string) string {
	r.T.Helper()
	path, temp := r.Path(name), filepath.Join(r.base, "saving")
	r.Mkdir(filepath.Dir(path))
	// Another test's fork must not hold it open, or as a program it would be too busy to run.
	syscall.ForkLock.RLock()
	err := os.WriteFile(temp, []byte(content), 0o644) //nolint:gosec // As users make them.
	syscall.ForkLock.RUnlock()
	r.Must(err)
	r.Own(temp)
	r.Must(os.Rename(temp, path))
	return path
}

// Read returns a file's content.
func (r *Rig) Read(name string) string {
	r.T.Helper()
	content, err := os.ReadFile(r.Path(name))
	r.Must(err)
	return string(content)
}

// Exists reports whether there is anything under a name.
func (r *Rig) Exists(name string) bool {
	_, err := os.Lstat(r.Path(name))
	return err == nil
}

// Command prepares a program to run as the operator, in the home directory.
func (r *Rig) Command(program string, args ...string) *exec.Cmd {
	if slices.Contains(paths.Programs, program) {
		program = filepath.Join(r.Bin, program)
	}
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Dir = append([]string{}, r.Env...), r.Home
	// A session of its own, so that nothing prompts on the developer's terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: r.user, Setsid: true}
	return cmd
}

// Run runs a program that must succeed, and returns its standard output.
func (r *Rig) Run(program string, args ...string) string {
	r.T.Helper()
	cmd := r.Command(program, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		r.T.Fatalf("%s %q: %v\n%s%s", program, args, err, out, &stderr)
	}
	return string(out)
}

// Git runs the operator's git in the workspace.
func (r *Rig) Git(args ...string) string {
	r.T.Helper()
	return r.Run("git", append([]string{"-C", r.Workspace, "-c", "user.name=Operator", "-c", "user.email=operator@example.com"}, args...)...)
}

// Admin runs an adminctl command that must succeed.
func (r *Rig) Admin(args ...string) string {
	r.T.Helper()
	return r.Run(paths.Adminctl, args...)
}

// AdminJSON decodes what an adminctl command prints with --json.
func AdminJSON[T any](r *Rig, args ...string) (decoded T) {
	r.T.Helper()
	r.Must(json.Unmarshal([]byte(r.Admin(append(args, "--json")...)), &decoded))
	return decoded
}

// AdminFails runs an adminctl command that must fail, and say so in words that hold want.
func (r *Rig) AdminFails(want string, args ...string) {
	r.T.Helper()
	out, err := r.Command(paths.Adminctl, args...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), want) {
		r.T.Fatalf("adminctl %q: want a failure with %q, got %v\n%s", args, want, err, out)
	}
}

// SetPassphrase sets Passphrase, unless it has already, and returns the flag that gives it.
func (r *Rig) SetPassphrase() string {
	r.T.Helper()
	file := filepath.Join(r.Home, "passphrase")
	if r.Exists(file) && AdminJSON[struct {
		Set bool `json:"passphrase_set"`
	}](r, "status").Set {
		return r.passphraseFlag()
	}
	r.Write(file, Passphrase+"\n")
	r.Admin("passphrase", "set", r.passphraseFlag())
	return r.passphraseFlag()
}

func (r *Rig) passphraseFlag() string {
	return "--passphrase-file=" + filepath.Join(r.Home, "passphrase")
}

// ExecutorPID is the running executor's process id, or zero.
func (r *Rig) ExecutorPID() int {
	lock, err := os.Open(r.State.ExecutorLock())
	if err != nil {
		return 0
	}
	defer lock.Close()
	content, _ := os.ReadFile(r.State.ExecutorLock())
	pid, _ := strconv.Atoi(strings.TrimSpace(string(content)))
	// Only a held lock shows that the id is still the executor's.
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		return 0
	}
	return pid
}

// Crash ends the executor with no chance to clean up.
func (r *Rig) Crash() {
	r.T.Helper()
	pid := r.ExecutorPID()
	if pid == 0 {
		r.T.Fatal("no executor is running")
	}
	r.Must(syscall.Kill(pid, syscall.SIGKILL))
	// Its lock may go before its sockets, which still take a call until its last thread has ended.
	r.WaitFor("the executor to die", func() bool {
		out, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
		state := strings.TrimSpace(string(out))
		return r.ExecutorPID() != pid && (state == "" || state[0] == 'Z' && !strings.Contains(state, "l"))
	})
}

// Processes counts the processes whose command line holds marker.
func (r *Rig) Processes(marker string) int {
	r.T.Helper()
	out, err := exec.Command("ps", "-A", "-ww", "-o", "args=").Output()
	r.Must(err)
	count := 0
	for line := range strings.Lines(string(out)) {
		if strings.Contains(line, marker) {
			count++
		}
	}
	return count
}

// WaitFor returns once done holds, and fails the test if that takes too long.
func (r *Rig) WaitFor(what string, done func() bool) {
	r.T.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.T.Fatalf("gave up waiting for %s", what)
		}
	}
}
