package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func TestTenShimsShareOneExecutor(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const call = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"job_run","arguments":{"command":"echo ran >> log"}}}
`
	var wait []func() error
	for range 10 {
		shim := r.Command(paths.Gateway, "stdio", "--workspace", r.Workspace)
		shim.Stdin = strings.NewReader(call)
		r.Must(shim.Start())
		wait = append(wait, shim.Wait)
	}
	for _, done := range wait {
		r.Must(done())
	}
	wantEqual(t, r.Read("log"), strings.Repeat("ran\n", 10))
	wantEqual(t, strings.Count(r.Read(r.State.Log()), "listening"), 1)
	wantEqual(t, len(export(r, "--tool", "workspace_registered")), 1)
}

func TestAShimOutlivesItsExecutor(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	for i, end := range []func(){r.Crash, func() { r.Admin("stop") }, r.Crash} {
		c.OK(&pb.WriteFileRequest{Path: fmt.Sprint(i), Content: new("")})
		end()
	}
	wantEqual(t, c.ShellOK("ls"), "0\n1\n2\n")
	r.Admin("audit", "verify")
}

func TestAnIdleExecutorExitsButNotUnderAJob(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Env = append(r.Env, "PADDOCK_IDLE_EXIT=300ms")
	c := r.Connect()
	job := c.Background("echo up; sleep 2; echo done")
	r.WaitFor("the executor to exit", func() bool { return r.ExecutorPID() == 0 })
	reply := c.OK(&pb.ReadJobRequest{JobId: job})
	wantEqual(t, reply.Succeeded(), true)
	wantEqual(t, reply.Body, "up\ndone\n")
}

func TestANewerShimReplacesOnlyAnIdleExecutor(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	old := r.Connect()
	job := old.Background("echo up; sleep 600")
	pid := r.ExecutorPID()

	newer := r.Mkdir(filepath.Join(r.Home, "newer"))
	for _, name := range paths.Programs {
		r.Run("cp", filepath.Join(r.Bin, name), newer)
		r.Must(os.Chtimes(filepath.Join(newer, name), time.Time{}, time.Now().Add(time.Hour)))
	}
	older := r.Bin
	r.Bin = newer
	r.Connect().ShellOK("true")
	wantEqual(t, r.ExecutorPID(), pid)
	wantEqual(t, old.OK(&pb.StopJobRequest{JobId: job}).State, "stopped")

	r.Connect().ShellOK("true")
	replaced := r.ExecutorPID()
	wantEqual(t, replaced != pid, true)
	r.Bin = older
	old.ShellOK("true")
	r.Connect().ShellOK("true")
	wantEqual(t, r.ExecutorPID(), replaced)
}

func TestACrashInterruptsJobsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	command, name := sleeper()
	job := c.Background(command)
	wantEqual(t, snapshot(r, r.Workspace), "")
	r.Crash()

	reply := c.OK(&pb.ReadJobRequest{JobId: job})
	wantEqual(t, reply.State, "interrupted")
	wantEqual(t, reply.Body, "up\n")
	r.WaitFor("the job's processes to end", func() bool { return r.Processes(name) == 0 })
	wantEqual(t, snapshot(r, r.Workspace), "")

	// The notice outlasts a restart, until it is acknowledged.
	r.Admin("stop")
	info := c.OK(&pb.DescribeWorkspacesRequest{}).Text
	wantIn(t, info, job, "interrupted")
	_, rest, _ := strings.Cut(info, `"notices":[{"id":"`)
	id, _, _ := strings.Cut(rest, `"`)
	wantNotIn(t, c.OK(&pb.DescribeWorkspacesRequest{Acknowledge: []string{id}}).Text, job)
	r.Admin("stop")
	wantNotIn(t, c.OK(&pb.DescribeWorkspacesRequest{}).Text, job)
}

func TestALongStateDirectoryWorks(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.State = paths.State(filepath.Join(r.Home, strings.Repeat("a long, long: näme ", 10), strings.Repeat("x", 200)))
	r.Env = append(r.Env, "PADDOCK_HOME="+string(r.State))
	wantEqual(t, r.Connect().ShellOK("echo hi"), "hi\n")
	wantIn(t, r.Admin("job", "list"), "echo hi")
}

func TestBadInputGetsAnErrorAndTheConnectionLivesOn(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("a.txt", "fine\n")
	c := r.Connect()
	alive := func() { wantEqual(t, c.OK(&pb.ReadFileRequest{Path: "a.txt"}).Body, "fine\n") }

	for _, line := range []string{`{"jsonrpc":`, `not json`, `[]`, `"text"`, "\xff\xfe", strings.Repeat("[", 100_000)} {
		c.SendLine(line)
		if answer := <-c.Unclaimed; answer.Error == nil {
			t.Errorf("%.20q got %s", line, answer.Result)
		}
		alive()
	}
	for _, bad := range []struct{ tool, arguments, code, says string }{
		{"file_read", `{"path":"a.txt","lines":3}`, "invalid_argument", "start_line"},
		{"file_read", `{"path":7}`, "invalid_argument", "a string"},
		{"file_read", `{"path":"a.txt","start_line":-1}`, "invalid_argument", "whole number"},
		{"file_read", `{}`, "invalid_argument", "path"},
		{"file_read", `{"path":"a\u0000b"}`, "invalid_argument", "NUL"},
		{"file_edit", `{"edits":[{"path":"a.txt","old":"fine"}]}`, "invalid_argument", "edits[0].new"},
		{"file_write", `{"path":"a.txt","content":"x","mode":"overwrite"}`, "invalid_argument", "replace"},
		{"file_read", `{"path":"` + strings.Repeat("a", 5000) + `"}`, "too_large", "4096"},
		{"file_write", `{"path":"big","content":"` + strings.Repeat("a", tool.MaxRequestBytes) + `"}`, "too_large", "32 MiB"},
	} {
		reply := c.Reply(c.SendJSON(bad.tool, bad.arguments))
		wantEqual(t, reply.Error, bad.code)
		wantIn(t, reply.Text, bad.says)
		alive()
	}
	wantEqual(t, r.Exists("big"), false)
	c.OK(&pb.WriteFileRequest{Path: "big", Content: new(strings.Repeat("a", tool.MaxRequestBytes-1000))})
}
