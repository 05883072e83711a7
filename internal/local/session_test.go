package local

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"paddock/internal/e2e/rig"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/tool"
)

func TestMain(m *testing.M) { rig.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func install(t *testing.T) Executor {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	e := Executor{State: paths.State(t.TempDir()), Program: filepath.Join(rig.BinDir(), paths.Executor)}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), Patience)
		defer cancel()
		_, err := e.Stop(ctx)
		check(t, err)
	})
	return e
}

func session(t *testing.T, e Executor, directories ...string) *Session {
	t.Helper()
	s := e.Session(directories, tool.DefaultScopes(), func(problem string) { t.Log(problem) })
	t.Cleanup(s.Close)
	return s
}

func call(t *testing.T, s *Session, name, arguments string) string {
	t.Helper()
	named, err := tool.Named(name)
	if err != nil {
		return err.Error()
	}
	request, err := named.Decode([]byte(arguments))
	if err != nil {
		return err.Error()
	}
	return s.Call(t.Context(), named, request).Text()
}

func want(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q lacks %q", text, part)
	}
}

func holder(t *testing.T, e Executor) int {
	t.Helper()
	pid, running, err := e.Holder()
	if err != nil || !running || pid == 0 {
		t.Fatalf("no executor is running (%v)", err)
	}
	return pid
}

func crash(t *testing.T, e Executor) {
	t.Helper()
	pid := holder(t, e)
	check(t, syscall.Kill(pid, syscall.SIGKILL))
	check(t, e.AwaitExit(t.Context(), pid))
}

// freeze hangs an executor that this process started, and returns when all its threads stand still.
func freeze(t *testing.T, e Executor) {
	t.Helper()
	pid := holder(t, e)
	check(t, syscall.Kill(pid, syscall.SIGSTOP))
	_, err := syscall.Wait4(pid, nil, syscall.WUNTRACED, nil)
	check(t, err)
}

func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	for !happened() {
		if !pause(ctx) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func TestTenSessionsShareOneExecutor(t *testing.T) {
	dir, e := t.TempDir(), install(t)
	var all sync.WaitGroup
	for range 10 {
		s := session(t, e, dir)
		all.Go(func() {
			if err := s.Open(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	log, err := os.ReadFile(e.State.Log())
	check(t, err)
	if strings.Count(string(log), "listening") != 1 || strings.Contains(string(log), "already running") {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestChangeAfterAnExitJustWorks(t *testing.T) {
	dir, e := t.TempDir(), install(t)
	t.Setenv("PADDOCK_IDLE_EXIT", "300ms")
	s := session(t, e, dir)
	add := func() {
		want(t, call(t, s, "file_write", `{"path":"a","content":"x","mode":"append"}`), "sha256")
	}
	add()
	check(t, e.AwaitExit(t.Context(), holder(t, e)))
	t.Setenv("PADDOCK_IDLE_EXIT", "")
	add()
	crash(t, e)
	add()
	_, err := e.Stop(t.Context())
	check(t, err)
	add()
	if text, _ := os.ReadFile(filepath.Join(dir, "a")); string(text) != "xxxx" {
		t.Errorf("four appends gave %q", text)
	}
}

func TestCrashDuringACall(t *testing.T) {
	for name, test := range map[string]struct{ tool, arguments, want string }{
		"a read is sent again":         {"file_read", `{"path":"a"}`, "\nx"},
		"a keyed change is sent again": {"file_write", `{"path":"b","content":"x","request_key":"k"}`, "sha256"},
		"any other change is in doubt": {"file_write", `{"path":"b","content":"x"}`, "outcome_unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, e := t.TempDir(), install(t)
			s := session(t, e, dir)
			want(t, call(t, s, "file_write", `{"path":"a","content":"x"}`), "sha256")
			freeze(t, e)
			wire := s.link.conn.wire
			before := wire.written.Load()
			answer := make(chan string)
			go func() { answer <- call(t, s, test.tool, test.arguments) }()
			await(t, "the call to leave", func() bool { return wire.written.Load() > before })
			crash(t, e)
			want(t, <-answer, test.want)
		})
	}
}

func TestMissingDirectoryIsTriedAgain(t *testing.T) {
	dir, late, e := t.TempDir(), filepath.Join(t.TempDir(), "late"), install(t)
	var warnings []string
	both := e.Session([]string{dir, late}, tool.DefaultScopes(), func(problem string) { warnings = append(warnings, problem) })
	defer both.Close()
	alone := session(t, e, late)
	for range 2 {
		want(t, call(t, both, "file_list", `{"workspace":"late"}`), `"error"`)
		want(t, call(t, alone, "file_list", `{}`), `"error"`)
	}
	if len(warnings) != 1 {
		t.Errorf("the warnings are %q", warnings)
	}
	check(t, os.Mkdir(late, 0o755))
	want(t, call(t, both, "file_write", `{"workspace":"late","path":"a","content":"x"}`), "sha256")
	want(t, call(t, alone, "file_read", `{"path":"a"}`), "\nx")
}

func TestNewerProgramReplacesOnlyAnIdleExecutor(t *testing.T) {
	dir, e := t.TempDir(), install(t)
	program, err := os.ReadFile(e.Program)
	check(t, err)
	e.Program = filepath.Join(t.TempDir(), paths.Executor)
	check(t, os.WriteFile(e.Program, program, 0o755))
	first := session(t, e, dir)
	want(t, call(t, first, "job_run", `{"command":"until [ -e done ]; do sleep 0.02; done","wait_ms":0}`), "running")
	old := holder(t, e)

	check(t, os.Chtimes(e.Program, time.Time{}, time.Now()))
	second := session(t, e, dir)
	check(t, second.Open(t.Context()))
	if holder(t, e) != old {
		t.Fatal("a busy executor was replaced")
	}
	check(t, os.WriteFile(filepath.Join(dir, "done"), nil, 0o644))
	await(t, "the replacement", func() bool {
		second.reviewed = time.Time{}
		check(t, second.Open(t.Context()))
		return holder(t, e) != old
	})
	want(t, call(t, first, "file_write", `{"path":"a","content":"x"}`), "sha256")
}

func TestStartWaitsForAnExitingExecutor(t *testing.T) {
	dir, e := t.TempDir(), install(t)
	exiting := flock.New(e.State.ExecutorLock())
	check(t, exiting.Lock())
	opened := make(chan error)
	s := session(t, e, dir)
	go func() { opened <- s.Open(t.Context()) }()
	await(t, "the start", func() bool { return exists(e.State.StartLock()) })
	check(t, exiting.Unlock())
	check(t, <-opened)
}

func TestStartFaultsReachTheCaller(t *testing.T) {
	dir, e := t.TempDir(), install(t)
	s := session(t, e, dir)
	t.Setenv("PADDOCK_IDLE_EXIT", "soon")
	want(t, call(t, s, "file_list", "{}"), "PADDOCK_IDLE_EXIT")
	t.Setenv("PADDOCK_IDLE_EXIT", "")

	broken := e
	broken.Program = filepath.Join(t.TempDir(), "program")
	want(t, call(t, session(t, broken, dir), "file_list", "{}"), "cannot start the executor")
	check(t, os.WriteFile(broken.Program, []byte("#!/bin/sh\nexit 7\n"), 0o755))
	want(t, call(t, session(t, broken, dir), "file_list", "{}"), "exit status 7")

	check(t, s.Open(t.Context()))
}

func TestHungExecutorIsReported(t *testing.T) {
	dir, e := t.TempDir(), install(t)
	check(t, session(t, e, dir).Open(t.Context()))
	freeze(t, e)
	defer crash(t, e)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := e.Dial(ctx, e.State.AdminSocket()); !fault.Is(err, fault.Unavailable) {
		t.Errorf("got %v", err)
	}
}

func TestExecutorIsDetached(t *testing.T) {
	dir, e := t.TempDir(), install(t)
	check(t, os.WriteFile(e.State.Log(), make([]byte, maxLogBytes+1), 0o600))
	reader, writer, err := os.Pipe()
	check(t, err)
	defer reader.Close()
	// A duplicate is not closed on exec, like a descriptor that a client has leaked.
	leaked, err := syscall.Dup(int(writer.Fd()))
	check(t, err)
	check(t, session(t, e, dir).Open(t.Context()))

	check(t, writer.Close())
	check(t, syscall.Close(leaked))
	check(t, reader.SetReadDeadline(time.Now().Add(Patience)))
	_, err = io.ReadAll(reader)
	check(t, err)
	if group, err := syscall.Getpgid(holder(t, e)); err != nil || group != holder(t, e) {
		t.Errorf("the executor is in process group %d (%v)", group, err)
	}
	if info, err := os.Stat(e.State.Log()); err != nil || info.Size() > maxLogBytes {
		t.Errorf("the log was not begun anew (%v)", err)
	}
}
