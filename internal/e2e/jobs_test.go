package e2e

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

func TestOutputIsWholeUnderLoad(t *testing.T) {
	t.Parallel()
	c := rig.New(t).Connect()
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 500 {
				if reply := c.Call(&pb.RunJobRequest{Command: "echo hi"}); reply.Body != "hi\n" || !reply.Succeeded() {
					t.Error(reply.Text)
					return
				}
			}
		})
	}
	callers.Wait()
}

func TestAJobsStateIsTrue(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	job := c.Shell("echo hi; exit 3").JobID
	for range 2 {
		reply := r.Connect().OK(&pb.ReadJobRequest{JobId: job})
		wantEqual(t, fmt.Sprint(reply.Body, reply.Code()), "hi\n3")
	}

	name := marker()
	reply := c.Shell("sh -c 'sleep 300; :' " + name + " & echo up")
	wantEqual(t, reply.Succeeded(), true)
	wantIn(t, reply.Text, "up\n", "background")
	wantEqual(t, r.Processes(name), 0)

	reply = c.OK(&pb.RunJobRequest{Command: "printf 'step 1 > '; until [ -e go ]; do sleep 0.02; done; echo end", Until: "> "})
	wantEqual(t, reply.State, "running")
	r.Write("go", "")
	r.WaitFor("the exit", func() bool { return c.OK(&pb.ReadJobRequest{JobId: reply.JobID}).Succeeded() })

	wantEqual(t, c.OK(&pb.RunJobRequest{Command: "sleep 600", TimeoutMs: 50}).State, "timed_out")
	wantIn(t, c.Shell("touch /usr/x").Hint, "workspace")
}

func TestStoppingAJobFreesItsPort(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	name := marker()
	r.Write("serve.js", `require("net").createServer().listen(process.env.PORT ?? 8000, "127.0.0.1", () => console.log("up"))`)
	r.Write("start.js", `require("child_process").spawn("node", ["serve.js", process.argv[2]], {detached: true, stdio: "inherit"})`)
	for _, stop := range []func(string){
		func(job string) { c.OK(&pb.StopJobRequest{JobId: job}) },
		func(job string) { r.Admin("job", "stop", job) },
	} {
		stop(c.Background("node start.js " + name))
		wantEqual(t, r.Processes(name), 0)
	}
}

func TestAFloodIsCappedAndOtherCallsGoOn(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Admin("workspace", "add", r.Workspace, "--log-size", "1MiB")
	c := r.Connect()
	flood := c.Send(&pb.RunJobRequest{Command: "echo FIRST; yes | head -c 1000000000; echo LAST", WaitMs: new(uint32(45_000))})
	wantEqual(t, c.ShellOK("echo other"), "other\n")
	reply := c.Reply(flood)
	wantEqual(t, reply.Succeeded(), true)
	wantIn(t, reply.Text, "\nFIRST\n", "LAST\n", "dropped")

	var stored int64
	r.Must(filepath.Walk(r.State.JobLogs(), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			stored += info.Size()
		}
		return err
	}))
	if stored > 1<<20+64<<10 {
		t.Errorf("%d bytes are stored", stored)
	}
}

func TestTheOperatorsLimitsHold(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t := r.T
		c := r.Connect()
		const (
			hungry  = `node -e 'globalThis.kept = Buffer.alloc(400e6, 1); setTimeout(() => {}, 1500)'`
			crowded = `for i in $(seq 60); do sleep 1.5 & done; wait`
		)
		c.ShellOK(hungry + " & " + crowded)
		r.Admin("workspace", "set", r.Workspace, "--memory", "200MiB", "--processes", "30", "--live-jobs", "1", "--max-job-timeout", "1m")
		wantIn(t, c.Shell(hungry).Text, "--memory")
		wantIn(t, c.Shell(crowded).Text, "--processes")
		wantIn(t, c.Call(&pb.RunJobRequest{Command: "true", TimeoutMs: 61_000}).Hint, "--max-job-timeout")
		c.Background("echo up; sleep 600")
		wantIn(t, c.Fails("rate_limited", &pb.RunJobRequest{Command: "true"}).Hint, "--live-jobs")
	})
}

func TestEverydayToolsWorkWithAToolchainInTheHomeDirectory(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	node, err := exec.LookPath("node")
	r.Must(err)
	bin := r.Mkdir(filepath.Join(r.Home, ".nvm", "versions", "node", "v0", "bin"))
	r.Run("cp", "-L", node, bin)
	secret := r.Write(filepath.Join(r.Home, "notes.txt"), "private")
	r.Env = append(r.Env, "PATH="+bin+":"+rig.SystemPath(t))
	r.Write("package.json", `{"scripts":{"test":"node -p process.execPath"}}`)
	c := r.Connect()

	wantIn(t, c.ShellOK("npm test"), filepath.Join(bin, "node"))
	wantEqual(t, c.Shell("cat "+secret).Succeeded(), false)
	wantEqual(t, c.Shell("touch "+bin+"/planted").Succeeded(), false)
	wantEqual(t, c.ShellOK(`f=$(mktemp) && echo hi > "$f" && cat "$f"`), "hi\n")
	wantEqual(t, c.OK(&pb.RunJobRequest{Argv: []string{"zsh", "-c", "cat <<END\nhere\nEND"}}).Body, "here\n")
	wantIn(t, c.ShellOK("python3 -m venv .venv && .venv/bin/python -m pip --version"), ".venv")
}

func TestTheNetworkIsOff(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	outside, err := net.Listen("tcp", "127.0.0.1:0")
	r.Must(err)
	defer outside.Close()
	port := fmt.Sprint(outside.Addr().(*net.TCPAddr).Port)
	r.Write("dial.js", `require("net").connect(process.argv[2], "127.0.0.1", () => process.exit(0))`)
	r.Write("self.js", `const net = require("net"), server = net.createServer((peer) => peer.end("self\n"));
server.listen(process.env.PORT ?? 0, "127.0.0.1", () => net.connect(server.address().port, "127.0.0.1").on("end", () => server.close()).pipe(process.stdout))`)
	c := r.Connect()

	r.Run("node", r.Path("dial.js"), port)
	wantEqual(t, c.Shell("node dial.js "+port).Succeeded(), false)
	wantEqual(t, c.ShellOK("node self.js"), "self\n")
}

func TestNoJobRunsWithoutASandbox(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	launcher := r.Write(filepath.Join(r.Home, "bin", "bwrap"), "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n")
	r.Must(os.Chmod(launcher, 0o755))
	r.Env = append(r.Env, "PADDOCK_BWRAP="+launcher)
	r.Git("init", "-q")
	r.Write(".env", "hidden")
	c := r.Connect()

	// macOS has its launcher at a fixed path, so there this only shows that the fake is not used.
	if runtime.GOOS == "linux" {
		reply := c.Fails("unavailable", &pb.RunJobRequest{Command: "touch ran"})
		wantIn(t, reply.Message, "uid map")
		wantIn(t, reply.Hint, "AppArmor")
		wantEqual(t, r.Exists("ran"), false)
		r.AdminFails("AppArmor", "doctor")
	}
	c.OK(&pb.WriteFileRequest{Path: "a", Content: new("")})
	c.Fails("denied", &pb.ReadFileRequest{Path: ".env"})

	r.Must(os.Chmod(r.Write(launcher, "#!/bin/sh\nexec bwrap \"$@\"\n"), 0o755))
	c.ShellOK("touch ran")
	r.Admin("doctor")
}
