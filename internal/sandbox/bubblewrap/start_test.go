//go:build linux

package bubblewrap

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/proc"
	"paddock/internal/sandbox/bubblewrap/wire"
	"paddock/internal/sandbox/sandboxtest"
)

func TestLauncherFails(t *testing.T) {
	f := sandboxtest.New(t, Start)
	for _, path := range f.Paths("bwrap", "../failing") {
		f.Must(os.WriteFile(path, []byte("#!/bin/sh\necho 'bwrap: Unknown option --size' >&2; exit 1"), 0o700))
	}
	f.Must(os.Symlink(f.Path("bwrap"), f.Path("../link")))
	for program, cause := range map[string]string{
		"../failing": "Unknown option --size", "../missing": "not a bwrap", "bwrap": "not a bwrap", "../link": "not a bwrap",
	} {
		t.Setenv(programVariable, f.Path(program))
		_, err := Start(t.Context(), f.Spec)
		if !fault.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), cause) || !strings.Contains(fault.From(err).Hint, "bubblewrap") {
			t.Errorf("%s: %#v", program, err)
		}
	}
	t.Setenv(programVariable, f.Path("../failing"))
	if checks := Probe(t.Context(), f.Spec.Dir); len(checks) != 1 || checks[0].GetHealth() != pb.Health_HEALTH_FAILED || checks[0].GetRemedy() == "" {
		t.Errorf("the probe says %v", checks)
	}
	t.Setenv(programVariable, "")
	t.Setenv("PATH", f.Spec.Workspace+":"+os.Getenv("PATH"))
	f.Open().Allows("true")
}

func TestRemedy(t *testing.T) {
	for _, c := range []struct{ cause, setting, value, want string }{
		{"bwrap: setting up uid map: Permission denied", "", "", "apparmor_parser"},
		{"change the propagation of mounts: operation not permitted", "kernel.apparmor_restrict_unprivileged_userns", "1", "apparmor_parser"},
		{"bwrap: No permissions to create new namespace", "kernel.unprivileged_userns_clone", "0", "unprivileged_userns_clone=1"},
		{"bwrap: Creating new namespace failed: nesting depth exceeded (ENOSPC)", "user.max_user_namespaces", "0", "max_user_namespaces"},
		{"bwrap: Can't mount proc on /newroot/proc: Operation not permitted", "", "", "container"},
		{"mount /proc: function not implemented", "", "", "5.12"},
	} {
		got := remedy(c.cause, func(name string) string { return map[string]string{c.setting: c.value}[name] })
		if !strings.Contains(got, c.want) {
			t.Errorf("for %q the remedy is %q", c.cause, got)
		}
	}
}

func TestBadInput(t *testing.T) {
	f := fixture(t)
	f.Must(os.Symlink("ws", f.Path("../link")))
	for workspace, code := range map[string]fault.Code{
		"": fault.InvalidArgument, "ws": fault.InvalidArgument, "/": fault.InvalidArgument,
		f.Path("../link"): fault.Unavailable, f.Path("missing"): fault.Unavailable,
	} {
		if _, err := Start(t.Context(), sandbox.Spec{Dir: f.Spec.Dir, Workspace: workspace}); !fault.Is(err, code) {
			t.Errorf("workspace %q: %v", workspace, err)
		}
	}
	f.Open()
	for code, argv := range map[fault.Code][]string{fault.InvalidArgument: {"a\x00"}, fault.TooLarge: {strings.Repeat("x", maxCommandBytes)}} {
		if _, err := f.Box.Start(t.Context(), sandbox.Command{Argv: argv, Dir: "/"}); !fault.Is(err, code) {
			t.Errorf("%.10q: %v", argv, err)
		}
	}
	if output, exit := f.Start(f.Shell(strings.Repeat(" ", 4<<20))).Finish(); exit.Code != 126 || !strings.Contains(output, "too long") {
		t.Errorf("one huge argument: %+v, %q", exit, output)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := f.Box.Start(cancelled, f.Shell("touch ran")); err == nil {
		t.Error("a cancelled start went ahead")
	}
	if _, err := Start(cancelled, f.Spec); err == nil {
		t.Error("a second sandbox took the same directory")
	}
	f.Prints("printf %s '\xff'; ls", "\xff")
}

func TestAStartThatIsCancelledLeavesNothing(t *testing.T) {
	f := fixture(t)
	left := func() (found []proc.Dir) {
		all, err := proc.Others()
		f.Must(err)
		for _, dir := range all {
			if args, _ := os.ReadFile(dir.Path("cmdline")); strings.Contains(string(args), f.Spec.Workspace) {
				found = append(found, dir)
			}
		}
		return found
	}
	for patience := 100 * time.Microsecond; ; patience += patience / 8 {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		box, err := Start(ctx, f.Spec)
		if cancel(); err == nil {
			if len(left()) == 0 {
				t.Error("a running sandbox is not found")
			}
			f.Must(box.Close())
			return
		}
		if found := left(); len(found) > 0 || patience > answerPatience {
			t.Fatalf("after %v: %v, which leaves %v", patience, err, found)
		}
	}
}

func TestACommandThatWasHandedOverIsNeverSaidNotToHaveStarted(t *testing.T) {
	f := fixture(t)
	f.Open().Allows("true")
	// The request goes to the real cell, and the start is cancelled in place of its answer.
	idle := f.Box.(*box).idle[0]
	toCell := idle.conn
	defer toCell.Close()
	ends, err := wire.Pair()
	f.Must(err)
	idle.conn, err = wire.NewClient(ends[0])
	f.Must(err)
	between, err := wire.NewServer(ends[1])
	f.Must(err)
	defer between.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		request, _, err := between.Receive()
		if err == nil {
			_, _, err = exchange(toCell, request)
		}
		if err != nil {
			t.Error(err)
		}
	}()
	process, err := f.Box.Start(ctx, f.Shell("sleep 600"))
	f.Must(err)
	if exit := process.Wait(); exit.Code != sandbox.ExitKilled || exit.Cause != sandbox.SandboxLost {
		t.Errorf("it ended with %+v", exit)
	}
	if _, err := f.Box.Start(ctx, f.Shell("true")); !fault.Is(err, fault.Unavailable) {
		t.Errorf("once it is too late to start: %v", err)
	}
	f.Allows("true")
}

func TestReplacedWorkspaceClosesTheSandbox(t *testing.T) {
	f := fixture(t).Open()
	f.Must(os.Rename(f.Spec.Workspace, f.Path("../old")))
	f.Write("file")
	if err := f.Box.Mask(t.Context(), sandbox.Masks{}); !fault.Is(err, fault.Unavailable) {
		t.Errorf("Mask: %v", err)
	}
	<-f.Box.Done()
	f.Open().Allows("cat file")
}

func TestWhatOutlastsASandbox(t *testing.T) {
	f := fixture(t)
	f.Write("../c,a:che/module", "../c,a:che/gone")
	f.Spec.Caches = f.Paths("../c,a:che")
	f.Open().Allows(`mkdir -p /tmp/a/b /var/tmp/a; chmod 0 /tmp/a/b /tmp/a "$HOME"`)
	if reason := f.Box.(*box).overlayError; reason != "" {
		t.Fatal(reason)
	}
	f.Allows(`cd ../c,a:che && echo own > module && rm gone`)
	f.Open().Prints(`cat ../c,a:che/*`, "own")
	f.Refuses(`test -e /tmp/a`, `test -e /var/tmp/a`)
	f.Must(f.Box.Close())
	if _, err := os.Stat(scratchRoot(f.Spec.Dir)); err == nil {
		t.Error("the temporary files are still there")
	}
	f.Spec.Dir = f.Path("../boxes/two")
	f.Open().Prints(`cat ../c,a:che/module`, sandboxtest.Canary)
}

func TestCacheStaysReadOnlyWithoutAnOverlay(t *testing.T) {
	f := fixture(t)
	f.Write("../cache/module")
	f.Spec.Caches = f.Paths("../cache")
	// The kernel refuses an upper layer that is on another mount than its work directory.
	upper := filepath.Join(f.Open().Box.(*box).layers, layerName(f.Path("../cache")), "upper")
	f.Must(f.Box.Close())
	f.Must(os.Remove(upper))
	f.Must(os.Symlink(f.Spec.Workspace, upper))
	f.Open().Prints(`cat ../cache/module`, sandboxtest.Canary)
	if f.Box.(*box).overlayError == "" {
		t.Error("the overlay was mounted")
	}
	f.Refuses(`echo x > ../cache/module`)
}

func TestLinksInShownPaths(t *testing.T) {
	f := fixture(t)
	f.Write("../sdk-1/tool", "../sdk-1/token", "../private/key")
	for name, target := range map[string]string{"../sdk": "current", "../current": f.Path("../sdk-1"), "venv": "../private", "../via": "ws/venv"} {
		f.Must(os.Symlink(target, f.Path(name)))
	}
	f.Spec.ReadOnly = append(f.Spec.ReadOnly, f.Paths("../sdk", "venv", "../via")...)
	f.Spec.Deny = f.Paths("../sdk/token")
	f.Open().Allows(`cat ../sdk/tool ../sdk-1/tool`)
	f.Refuses(`cat ../sdk/token`, `cat ../sdk-1/token`, `cat venv/key`, `cat ../via/key`, `cat ../private/key`)
}

func TestChoose(t *testing.T) {
	dirs := func(names ...string) (places []place) {
		for _, name := range names {
			places = append(places, place{path: name, exists: true, isDir: true})
		}
		return places
	}
	got := choose([]string{"/h/c2/ws"}, survey{
		readOnly: dirs("/usr/lib", "/usr", "/usr-b", "/", "/tmp", "/proc/1", "/run", "/h/c1/bin", "/h/c2/ws/bin", "/h/.ssh/bin"),
		caches:   dirs("/h/c1", "/h/c1/inner", "/h/c2", "/usr/cache"),
		deny:     dirs("/h/.ssh", "/h/c1/token", "/h/c2/ws/token", "/usr/state", "/usr/state/key"),
	})
	want := view{readOnly: []string{"/h/c2", "/usr", "/usr-b"}, caches: []string{"/h/c1", "/usr/cache"}, deny: []string{"/h/c1/token", "/usr/state"}}
	if !slices.Equal(got.readOnly, want.readOnly) || !slices.Equal(got.caches, want.caches) || !slices.Equal(got.deny, want.deny) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// startExecutor returns another process that runs a job, and the job's output.
// It has a stray descriptor and an ignored signal, as a careless client would leave it.
func startExecutor(t *testing.T, f *sandboxtest.Fixture) (*os.Process, *os.File) {
	t.Helper()
	output, writer, err := os.Pipe()
	f.Must(err)
	defer writer.Close()
	self, err := os.Executable()
	f.Must(err)
	cmd := exec.Command("sh", "-c", `trap '' INT; exec "$@" 9< /`, "sh", self, "executor", f.Spec.Dir, f.Spec.Workspace)
	cmd.Stdout = writer
	_, err = cmd.StdinPipe()
	f.Must(err)
	f.Must(cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		output.Close()
	})
	f.Must(output.SetReadDeadline(time.Now().Add(sandboxtest.Patience)))
	if line, err := bufio.NewReader(output).ReadString('\n'); line != "ready 0 1 2 3\n" {
		t.Fatalf("the job printed %q (%v)", line, err)
	}
	return cmd.Process, output
}

func TestKilledExecutorLeavesNothing(t *testing.T) {
	f := fixture(t)
	executor, output := startExecutor(t, f)
	f.Must(executor.Kill())
	if _, err := output.Read(make([]byte, 1)); os.IsTimeout(err) {
		t.Error("the job is still there")
	}
	f.Open().Allows("true")
}

func TestEndRecordedWithTheExecutorStopped(t *testing.T) {
	f := fixture(t)
	executor, _ := startExecutor(t, f)
	f.Must(executor.Signal(unix.SIGSTOP))
	text, err := os.ReadFile(recordPath(f.Spec.Dir))
	f.Must(err)
	for _, want := range []int{1, 0} {
		if count, err := EndRecorded(filepath.Dir(f.Spec.Dir)); count != want || err != nil {
			t.Errorf("ended %d (%v), want %d", count, err, want)
		}
		for line := range strings.Lines(string(text)) {
			if stat, err := proc.Dir("/proc/" + strings.Fields(line)[1]).Stat(); err == nil && !stat.Exited {
				t.Errorf("still running: %s", line)
			}
		}
	}
}

func TestEndRecordedSparesAReusedPid(t *testing.T) {
	f := fixture(t)
	sleeper := exec.Command("sleep", "300")
	f.Must(sleeper.Start())
	defer func() { _, _ = sleeper.Process.Kill(), sleeper.Wait() }()
	pid := sleeper.Process.Pid
	stat, err := proc.Of(pid).Stat()
	f.Must(err)
	boot, err := bootID()
	f.Must(err)
	f.Must(os.MkdirAll(f.Spec.Dir, 0o700))
	for i, text := range []string{
		"", "garbage\n", boot + " -1 0\n", fmt.Sprintf(recordFormat, boot, pid, stat.Started-1), fmt.Sprintf(recordFormat, "earlier", pid, stat.Started),
		fmt.Sprintf(recordFormat, boot, pid, stat.Started),
	} {
		f.Must(os.WriteFile(recordPath(f.Spec.Dir), []byte(text), 0o600))
		if count, err := EndRecorded(filepath.Dir(f.Spec.Dir)); (count == 1) != (i == 5) || err != nil {
			t.Errorf("with the record %q: %d, %v", text, count, err)
		}
	}
}

func TestCellsAreReusedAndReplaced(t *testing.T) {
	f := fixture(t).Open()
	b := f.Box.(*box)
	const namespace = `readlink /proc/self/ns/pid`
	first, _ := f.Run(namespace)
	f.Prints(namespace, first)

	jobs := []*sandboxtest.Job{f.Start(f.Shell("cat")), f.Start(f.Shell("cat")), f.Start(f.Shell("cat"))}
	for _, job := range jobs {
		job.Finish()
	}
	b.trimIdle()
	if len(b.idle) != 1 {
		t.Fatalf("%d cells are idle", len(b.idle))
	}
	b.idle[0].init.End(endPatience)
	f.Allows("true")

	b.first.End(endPatience)
	<-f.Box.Done()
}
