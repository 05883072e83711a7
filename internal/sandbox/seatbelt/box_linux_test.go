package seatbelt

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/sandboxtest"
)

// TestLifecycle runs those of the back ends' common tests that need nothing enforced.
// Only -test.run can choose among them, so it runs itself again.
func TestLifecycle(t *testing.T) {
	if os.Getenv("SEATBELT_TEST_LIFECYCLE") != "" {
		sandboxtest.Run(t, newFakeMac(t).m.start)
		return
	}
	parts := strings.Fields("exit_status programs_that large_arguments bad_directory parallel strays stop$ stop_waits close memory_limit process_limit masks_under missing_masks")
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^TestLifecycle$/^("+strings.Join(parts, "|")+")")
	cmd.Env = append(os.Environ(), "SEATBELT_TEST_LIFECYCLE=1")
	if output, err := cmd.CombinedOutput(); err != nil || strings.Count(string(output), "--- PASS: TestLifecycle/") < len(parts) {
		t.Errorf("%v: %s", err, output)
	}
}

func TestALauncherFailureIsNeverAnExitCode(t *testing.T) {
	mac := newFakeMac(t)
	mac.Open().Prints(`sh -c 'exit 71'; echo $?`, "71")
	start := func(ctx context.Context) error {
		_, err := mac.Box.Start(ctx, mac.Shell("touch ran"))
		return err
	}
	for script, cause := range map[string]string{
		`echo 'sandbox_apply: Operation not permitted' >&2; exit 71`: "sandbox_apply: Operation not permitted",
		`exit 0`: "without a word", `kill -9 $$`: "without a word",
	} {
		mac.replaceLauncher(script)
		expectUnavailable(t, start(t.Context()), cause)
	}
	mac.replaceLauncher("sleep 60")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := start(ctx); !fault.Is(err, fault.Timeout) {
		t.Errorf("with a hung launcher: %v", err)
	}
	mac.Must(os.Remove(mac.m.sandboxExec))
	expectUnavailable(t, start(t.Context()), "no such file")

	records, _ := os.ReadDir(mac.Spec.Dir + "/" + recordsDir)
	if _, err := os.Stat(mac.Path("ran")); err == nil || len(records) != 1 {
		t.Errorf("the command ran, or left a record: %v", records)
	}
}

func TestClosingRemovesAReadOnlyTreeFromTheTemporaryDirectory(t *testing.T) {
	mac := newFakeMac(t)
	mac.Open().Prints(`cd "$TMPDIR" && mkdir cache && touch cache/file && chmod 555 cache && ls cache`, "file")
	mac.Must(mac.Box.Close())
	if _, err := os.Lstat(mac.Box.(*box).temp); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the temporary directory is left: %v", err)
	}
}

func TestEnvironmentAndDescriptors(t *testing.T) {
	mac := newFakeMac(t)
	command := mac.Open().Shell(`echo "$HOME $DYLD_X $TMPPREFIX"; ls /proc/$$/fd`)
	command.Env = append(command.Env, "DYLD_X=\xff")
	b := mac.Box.(*box)
	inherited, err := syscall.Dup(0)
	mac.Must(err)
	defer os.NewFile(uintptr(inherited), "inherited").Close()
	if output, _ := mac.Start(command).Finish(); output != fmt.Sprintf("%s \xff %s/zsh\n0\n1\n2", mac.Spec.HostHome(), b.temp) {
		t.Errorf("got %q", output)
	}
	mac.Must(os.Remove(b.temp))
	mac.Prints(`touch "$TMPDIR/x"; echo $PORT`, strconv.Itoa(b.block.ports[0]))
	mac.Allows(`echo true > script; chmod +x script`)
	command.Argv = []string{"./script"}
	if output, exit := mac.Start(command).Finish(); exit.Code != 0 {
		t.Errorf("a script with no #! line: %s", output)
	}
	command.Argv = []string{"a\x00b"}
	if _, err := b.Start(t.Context(), command); !fault.Is(err, fault.InvalidArgument) {
		t.Errorf("with a NUL: %v", err)
	}
}

func TestOnlyANewMaskEndsACommand(t *testing.T) {
	mac := newFakeMac(t)
	mac.Write(".env", ".git/HEAD", ".git/config")
	masks := sandbox.Masks{Hidden: mac.Paths(".env"), ReadOnly: mac.Paths(".git")}
	mac.Open().Mask(masks)
	survivor := mac.Start(mac.Shell(`echo ready; cat`)).Await("ready")
	mac.Write(".env")
	mac.Mask(sandbox.Masks{Hidden: mac.Paths(".env", "gone"), ReadOnly: mac.Paths(".git/HEAD", ".env")})
	if _, exit := survivor.Finish(); exit != (sandbox.Exit{}) {
		t.Errorf("after a save by rename: %+v", exit)
	}
	doomed := mac.Start(mac.Shell(`echo ready; cat`)).Await("ready")
	masks.Scrubbed = []sandbox.Scrubbed{{Path: mac.Path(".git/config")}}
	mac.Mask(masks)
	if _, exit := doomed.Outcome(); exit.Cause != sandbox.MaskLapsed {
		t.Errorf("after a new mask: %+v", exit)
	}
	if err := mac.Box.Mask(t.Context(), sandbox.Masks{Hidden: []string{"relative"}}); !fault.Is(err, fault.InvalidArgument) {
		t.Errorf("a relative mask: %v", err)
	}
	<-mac.Box.Done()
}

// caseFolding is a disk on which the workspace is spelled in capitals.
type caseFolding struct{ kernel }

func (caseFolding) onDisk(dir string) string { return strings.Replace(dir, "/ws", "/WS", 1) }

func TestRulesUseTheKernelsNames(t *testing.T) {
	mac := newFakeMac(t)
	mac.Write(".env", "../real/sdk/tool", "../private/file")
	mac.Must(errors.Join(os.Symlink("real", mac.Path("../link")), os.Symlink("../private", mac.Path("planted"))))
	mac.Spec.ReadOnly, mac.Spec.Deny = mac.Paths("../link/sdk", "planted"), mac.Paths("../link/sdk/not/yet")
	mac.m.kernel = caseFolding{mac.kernel}
	pol := mac.m.policyFor(mac.Spec, temp, "/bin/sh")
	var err error
	pol.masks, err = mac.m.spellMasks(pol.workspace, sandbox.Masks{Hidden: mac.Paths(".env")})
	mac.Must(err)
	m := modelOf(pol)
	for name, want := range map[string]bool{
		"../real/sdk/tool": true, "../WS/file": true, "../real/sdk/not/yet": false, "../private/file": false, "../WS/.env": false, ".env": false,
	} {
		if m.allows(request{op: "file-read-data", subject: mac.Path(name)}) != want {
			t.Errorf("%s: readable is %t", name, !want)
		}
	}
	if !m.allows(request{op: "file-read-metadata", subject: mac.Path("../link")}) {
		t.Error("the link cannot be followed")
	}
}

func TestTooManyMasksAreRefused(t *testing.T) {
	mac := newFakeMac(t)
	b := mac.Open().Box.(*box)
	for i := range 5000 {
		b.policy.masks.hidden = append(b.policy.masks.hidden, mac.Path(fmt.Sprint("fixtures/", i, ".pem")))
	}
	if _, err := b.Start(t.Context(), mac.Shell("true")); !fault.Is(err, fault.TooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestPortBlocks(t *testing.T) {
	dir := t.TempDir()
	claim := func() *portBlock {
		block, err := claimPorts(t.Context(), dir)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { block.claim.Close() })
		return block
	}
	first := claim()
	if second := claim(); slices.Contains(first.ports, second.ports[0]) {
		t.Error("two sandboxes share a block")
	}
	first.claim.Close()
	again := claim()
	if !slices.Equal(again.ports, first.ports) {
		t.Errorf("the block moved from %v to %v", first.ports, again.ports)
	}
	again.claim.Close()
	service, err := net.Listen("tcp", loopback(first.ports[3]))
	if err != nil {
		t.Fatal(err)
	}
	defer service.Close()
	if slices.Contains(claim().ports, first.ports[3]) {
		t.Error("a sandbox got a port that is in use")
	}
}

// bystander is a process of the test's own that nothing should end.
func bystander(t *testing.T) (pid int) {
	t.Helper()
	cmd := exec.Command("sleep", "300")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGUSR1)
		if err := cmd.Wait(); cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGUSR1 {
			t.Errorf("a bystander ended with %v", err)
		}
	})
	return cmd.Process.Pid
}

func TestWrongAnswersFromTheKernelEndNoStranger(t *testing.T) {
	stranger := bystander(t)
	for name, verdict := range map[string]func(int, string) (bool, error){
		"fails": func(int, string) (bool, error) { return false, syscall.EINVAL },
		"calls everyone a member": func(pid int, path string) (bool, error) {
			// Limited to the test's own processes, in case the check of this is broken.
			s := stat(pid)
			return !strings.HasSuffix(path, guardName) && (pid == os.Getpid() || pid == stranger || s != nil && s[1] == os.Getpid()), nil
		},
	} {
		mac := newFakeMac(t)
		mac.kernel.verdict = verdict
		if output, exit := mac.Open().Run(`sleep 300 & echo up`); output != "up" || exit.Strays != 1 {
			t.Errorf("when the kernel %s, the job printed %q and ended with %+v", name, output, exit)
		}
	}
}

func TestAStrangerThatEndsWhileAskedAboutIsNoMember(t *testing.T) {
	asked := 0
	tr := &tree{kernel: &fakeKernel{verdict: func(int, string) (bool, error) { asked++; return asked > 1, nil }}}
	if member, err := tr.marked(1); member || err != nil {
		t.Errorf("got %t, %v", member, err)
	}
}

func TestEndRecorded(t *testing.T) {
	mac := newFakeMac(t)
	if count, err := mac.m.endRecorded(mac.root()); count != 0 || err != nil {
		t.Errorf("before any sandbox: %d, %v", count, err)
	}
	job := mac.Open().Start(mac.Shell(`trap '' TERM; "$ACTOR" act detach; echo ready; read line`)).Await("ready")
	reused, _ := mac.kernel.process(bystander(t))
	for name, text := range map[string]string{"reused": fmt.Sprintf(recordFormat, reused.pid, reused.started-1, true), "damaged": "0 0 true\n", "cut": "12"} {
		mac.Must(os.WriteFile(mac.m.treeAt(mac.Spec.Dir, name).marker, []byte(text), 0o600))
	}
	// The executor is as good as hung: its scans wait until the other program is done.
	hung := make(chan struct{})
	other := &machine{kernel: &fakeKernel{}}
	mac.kernel.verdict = func(int, string) (bool, error) { <-hung; return true, nil }
	if count, err := other.endRecorded(mac.root()); count != 2 || err != nil {
		t.Errorf("with a job running: %d, %v", count, err)
	}
	close(hung)
	if _, exit := job.Outcome(); exit.Code != 137 {
		t.Errorf("the job ended with %+v", exit)
	}
}

func TestADirectoryServesOneSandbox(t *testing.T) {
	mac := newFakeMac(t)
	mac.Open()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	if _, err := mac.m.start(ctx, mac.Spec); err == nil {
		t.Error("a second sandbox started")
	}
	mac.Open().Allows("true")
}
