package unconfined

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
)

// detach makes the test binary leave its session, print its pid and stay.
const detach = "detach"

func TestMain(m *testing.M) {
	RunHelper()
	if len(os.Args) == 2 && os.Args[1] == detach {
		if _, err := syscall.Setsid(); err == nil {
			fmt.Println(os.Getpid())
			time.Sleep(time.Minute)
		}
		return
	}
	os.Exit(m.Run())
}

// orphan is shell text that leaves a process with neither its parent nor its session.
const orphan = `("$SELF" ` + detach + ` &); `

type run struct {
	*Process
	t       *testing.T
	records string
	input   *os.File
	output  *bufio.Reader
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func begin(t *testing.T, dir string, argv ...string) *run {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	output, stdout, err := os.Pipe()
	check(t, err)
	stdin, input, err := os.Pipe()
	check(t, err)
	check(t, output.SetReadDeadline(time.Now().Add(30*time.Second)))
	r := &run{t: t, records: filepath.Join(t.TempDir(), "records"), input: input, output: bufio.NewReader(output)}
	r.Process, err = Start(r.records, sandbox.Command{
		Argv: argv, Env: []string{"PATH=/nowhere", "SELF=" + self, "PATH=/usr/bin:/bin"}, Dir: dir, Stdin: stdin, Stdout: stdout, Stderr: stdout,
	})
	check(t, err)
	stdin.Close()
	stdout.Close()
	t.Cleanup(func() {
		r.Stop(0)
		r.Wait()
		input.Close()
		output.Close()
	})
	return r
}

func shell(t *testing.T, script string) *run {
	t.Helper()
	return begin(t, t.TempDir(), "sh", "-c", script)
}

// announced is the live process whose pid the command prints next.
func (r *run) announced() identity {
	r.t.Helper()
	line, err := r.output.ReadString('\n')
	check(r.t, err)
	pid, _ := strconv.Atoi(strings.TrimSpace(line))
	info, ok := describe(pid)
	if !ok || !info.live {
		r.t.Fatalf("%q names no live process", line)
	}
	return info.identity
}

// ends checks the exit, and that nothing is left: no process holds the output open.
func (r *run) ends(want sandbox.Exit, gone ...identity) string {
	r.t.Helper()
	if got := r.Wait(); got != want || r.Survivors() != 0 {
		r.t.Errorf("got %+v with %d survivors, want %+v", got, r.Survivors(), want)
	}
	for _, id := range gone {
		if id.signal(syscall.SIGKILL) {
			r.t.Errorf("process %d was left", id.pid)
		}
	}
	if left, _ := os.ReadDir(r.records); len(left) > 0 {
		r.t.Errorf("the record %s was left", left[0].Name())
	}
	rest, err := io.ReadAll(r.output)
	check(r.t, err)
	return string(rest)
}

var lost = sandbox.Exit{Code: 137, Cause: sandbox.SandboxLost}

func TestStartsProgramsAsAShellWould(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "bare"), []byte("echo bare $1"), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, "data"), nil, 0o600))
	for _, c := range []struct {
		argv []string
		code int
		want string
	}{
		{[]string{"sh", "-c", "echo $PWD; exit 3"}, 3, dir},
		{[]string{"sh", "-c", "kill 0"}, 143, ""},
		{[]string{"./bare", "word"}, 0, "bare word"},
		{[]string{"./data"}, 126, "permission denied"},
		{[]string{"no-such-program"}, 127, "command not found"},
	} {
		if got := begin(t, dir, c.argv...).ends(sandbox.Exit{Code: c.code}); !strings.Contains(got, c.want) {
			t.Errorf("%q printed %q, want %q", c.argv, got, c.want)
		}
	}
	if _, err := Start(dir, sandbox.Command{Argv: []string{"true"}, Dir: filepath.Join(dir, "data")}); !fault.Is(err, fault.NotFound) {
		t.Errorf("in a file as the directory: %v", err)
	}
}

func TestEveryEndLeavesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*run)
		want sandbox.Exit
	}{
		"exit":      {func(r *run) { r.input.Close() }, sandbox.Exit{Code: 1, Strays: 1}},
		"stop":      {func(r *run) { r.Stop(time.Minute) }, sandbox.Exit{Code: 143, Stopped: true}},
		"kill":      {func(r *run) { r.Stop(0) }, sandbox.Exit{Code: 137, Stopped: true}},
		"SIGTERM":   {func(r *run) { r.supervisor.signal(syscall.SIGTERM) }, lost},
		"SIGKILL":   {func(r *run) { r.supervisor.signal(syscall.SIGKILL) }, lost},
		"suspended": {func(r *run) { r.supervisor.signal(syscall.SIGSTOP); r.Stop(0) }, sandbox.Exit{Code: 137, Stopped: true}},
		"record": {func(r *run) {
			if count, err := EndRecorded(r.records); count == 0 || err != nil {
				r.t.Errorf("ended %d processes: %v", count, err)
			}
		}, lost},
	} {
		t.Run(name, func(t *testing.T) {
			r := shell(t, orphan+"read _")
			detached := r.announced()
			c.end(r)
			r.ends(c.want, detached)
		})
	}
}

func TestAnOrphanWithoutTheMarkIsFound(t *testing.T) {
	r := shell(t, `(env -i sh -c 'echo $$; exec sleep 60' &); read _`)
	inSession := r.announced()
	r.supervisor.signal(syscall.SIGKILL)
	r.ends(lost, inSession)

	if runtime.GOOS == "linux" {
		r = shell(t, "unset "+markVariable+"; "+orphan+"read _")
		adopted := r.announced()
		r.Stop(0)
		r.ends(sandbox.Exit{Code: 137, Stopped: true}, adopted)
	}
}

func TestGraceIsGivenToAllAndThenEnds(t *testing.T) {
	r := shell(t, `sh -c 'trap "sleep 0.1; echo tidied; exit" TERM; echo $$; while :; do sleep 0.01; done' & wait`)
	child := r.announced()
	r.Stop(time.Minute)
	if got := r.ends(sandbox.Exit{Code: 143, Stopped: true}, child); !strings.Contains(got, "tidied") {
		t.Errorf("the child had no time to tidy up: %q", got)
	}
	r = shell(t, `trap '' TERM; echo $$; read _`)
	deaf := r.announced()
	r.Stop(time.Minute)
	r.Stop(10 * time.Millisecond)
	r.ends(sandbox.Exit{Code: 137, Stopped: true}, deaf)
}

func TestAStaleRecordHitsNobody(t *testing.T) {
	bystander := exec.Command("sleep", "60")
	check(t, bystander.Start())
	defer func() { _, _ = bystander.Process.Kill(), bystander.Wait() }()
	holder, err := treeOf(bystander.Process.Pid)
	check(t, err)
	since, err := epoch()
	check(t, err)
	id, dir := holder.supervisor, t.TempDir()
	for _, name := range []string{fmt.Sprintf(markFormat, id.pid, id.started-1, since), fmt.Sprintf(markFormat, id.pid, id.started, "earlier"), "junk"} {
		check(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	if count, err := EndRecorded(dir); count != 0 || err != nil {
		t.Errorf("ended %d processes: %v", count, err)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%d stale records were left", len(left))
	}
	id.signal(syscall.SIGTERM)
	if err := bystander.Wait(); !strings.Contains(err.Error(), "terminated") {
		t.Errorf("the bystander ended with %v, not by the test's own signal", err)
	}
}

func TestCanonicalHost(t *testing.T) {
	for text, want := range map[string]string{
		"build": "build", "Prod_1": "Prod_1", "me@box.example:0022": "me@box.example:22", "me@corp@box": "me@corp@box",
		"[2001:DB8:0::1]:2222": "[2001:db8::1]:2222", "[::ffff:192.0.2.1]": "192.0.2.1",
		"": "", "-oProxyCommand=x": "", "me@-x": "", "-l@box": "", "a b": "", "box\n": "", "$(x)": "", "box;x": "", "%h": "",
		"ssh://box": "", "box:0": "", "box:65536": "", "box:": "", "@box": "", "::1": "", "[1:2]": "", "bücher": "", strings.Repeat("a", 257): "",
	} {
		if got, err := CanonicalHost(text); got != want || fault.Is(err, fault.InvalidArgument) != (want == "") {
			t.Errorf("%q: got %q and %v, want %q", text, got, err, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		host, err := ParseHost(rapid.StringMatching(`([a-]{1,2}@)?([aB1.$ -]{1,3}|\[[:1f]{2,4}\])(:[01]{1,6})?`).Draw(t, "text"))
		if again, _ := ParseHost(host.String()); again != host || err == nil && (host.Name[0] == '-' || strings.ContainsAny(host.Name, "$ ")) {
			t.Fatalf("%+v came back as %+v", host, again)
		}
	})
}
