package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

const trustedMark = `"profile":"trusted-host"`

func trusted(command string) *pb.RunJobRequest {
	return &pb.RunJobRequest{Command: command, Profile: pb.JobProfile_JOB_PROFILE_TRUSTED_HOST}
}

// trustHost turns the setting on, and returns the passphrase's flag.
func trustHost(r *rig.Rig) string {
	r.T.Helper()
	passphrase := r.SetPassphrase()
	r.Admin("workspace", "add", r.Workspace, "--trusted-host", passphrase)
	return passphrase
}

func TestTrustedHostIsChosenTwiceAndAlwaysMarked(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t := r.T
		r.Env = append(r.Env, "OPERATORS_OWN=yes")
		c := r.Connect()
		canary := filepath.Join(r.Home, "canary")
		touch := "touch " + canary
		wantIn(t, c.Fails("denied", trusted(touch)).Hint, "adminctl workspace set "+r.Workspace+" --trusted-host")
		passphrase := trustHost(r)

		wantNotIn(t, c.Shell(touch).Text, "trusted-host")
		wantIn(t, r.Connect("--workspace", r.Workspace, "--scopes", "read,exec").Fails("denied", trusted(touch)).Hint, "--scopes")
		r.Admin("workspace", "set", r.Workspace, "--read-only")
		wantIn(t, c.Fails("denied", trusted(touch)).Hint, "--read-only=false")
		r.Admin("workspace", "set", r.Workspace, "--read-only=false", passphrase)
		wantEqual(t, r.Exists(canary), false)

		request := trusted(touch + `; echo "$HOME $PWD $OPERATORS_OWN $MINE [$PADDOCK_HOME]"; cat; echo x > .envrc; exit 3`)
		request.Cwd, request.Env, request.Stdin = r.Mkdir("sub"), map[string]string{"MINE": "too"}, "input"
		reply := c.OK(request)
		wantEqual(t, fmt.Sprint(reply.Body, reply.Code()), r.Home+" "+r.Path("sub")+" yes too []\ninput3")
		wantEqual(t, r.Exists(canary), true)
		// What it leaves is the operator's: kept, and protected from then on.
		wantEqual(t, c.Shell("echo y > sub/.envrc").Succeeded(), false)
		wantEqual(t, r.Read("sub/.envrc"), "x\n")

		wantIn(t, reply.Text, trustedMark)
		wantIn(t, c.OK(&pb.ReadJobRequest{JobId: reply.JobID}).Text, trustedMark)
		wantIn(t, c.OK(&pb.StopJobRequest{JobId: reply.JobID}).Text, trustedMark)
		wantEqual(t, strings.Count(c.OK(&pb.ListJobsRequest{}).Body, "profile=trusted-host"), 1)
		wantIn(t, r.Admin("job", "list"), "trusted-host")
		recorded := ""
		for _, record := range export(r) {
			if record.RequestID == reply.RequestID {
				recorded += string(record.Arguments) + string(record.Result)
			}
		}
		wantEqual(t, strings.Count(recorded, trustedMark), 3)
	})
}

// The catastrophic commands are tested only as text, in package reckless. They take the same way as this.
func TestTrustedHostRefusesModelRuntimes(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	passphrase := trustHost(r)
	r.Must(os.Chmod(r.Write("aider", "#!/bin/sh\necho a stand-in\n"), 0o755))
	request := trusted("touch ran; env A=b sh -c ./aider")
	wantIn(t, c.Fails("denied", request).Hint, "--remove-model-runtime aider")
	wantIn(t, c.Fails("invalid_argument", trusted("touch ran\necho 'open")).Message, "syntax")
	wantEqual(t, r.Exists("ran"), false)
	r.Admin("workspace", "set", r.Workspace, "--remove-model-runtime", "aider", passphrase)
	wantEqual(t, c.OK(request).Body, "a stand-in\n")
}

func TestNothingOfATrustedHostJobIsLeft(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	passphrase := trustHost(r)
	r.Write("detach.js", `require("child_process").spawn("sh", ["-c", "sleep 120; :", process.argv[2]], {detached: true, stdio: "ignore"}).unref()`)
	for _, way := range []struct {
		name, state string
		timeoutMS   uint32
		end         func(job string)
		// undo makes the rig usable again.
		undo []string
	}{
		{name: "exit", state: "exited", end: func(string) { r.Write("go", "") }},
		{name: "job_stop", state: "stopped", end: func(job string) { c.OK(&pb.StopJobRequest{JobId: job}) }},
		{name: "timeout", state: "timed_out", timeoutMS: 300},
		{name: "crash", state: "interrupted", end: func(string) { r.Crash() }},
		{
			name: "setting", state: "stopped", undo: []string{"workspace", "set", r.Workspace, "--trusted-host"},
			end: func(string) { r.Admin("workspace", "set", r.Workspace, "--trusted-host=false") },
		},
		{name: "kill", undo: []string{"resume"}, end: func(string) { r.Admin("kill") }},
		{name: "kill when hung", end: func(string) {
			r.Must(syscall.Kill(r.ExecutorPID(), syscall.SIGSTOP))
			r.Admin("kill")
		}},
	} {
		name := marker()
		request := trusted("rm -f go; node detach.js " + name + "; echo up; until [ -e go ]; do sleep 0.02; done")
		request.Until, request.TimeoutMs = "up", way.timeoutMS
		job := c.OK(request).JobID
		if way.end != nil {
			if r.Processes("sleep 120; : "+name) == 0 {
				t.Fatalf("%s: the detached child did not start", way.name)
			}
			way.end(job)
		}
		r.WaitFor("the job's processes to end by "+way.name, func() bool { return r.Processes(name) == 0 })
		if way.undo != nil {
			r.Admin(append(way.undo, passphrase)...)
		}
		if way.state != "" {
			reply := c.OK(&pb.ReadJobRequest{JobId: job})
			wantEqual(t, reply.State, way.state)
			wantIn(t, reply.Text, trustedMark)
		}
	}
}
