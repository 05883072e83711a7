package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

// sshHost is a real sshd on the loopback, which the rig's operator knows as "build".
// It runs as the suite's user, since the ordinary one that root drops to has no shell.
type sshHost struct {
	// dir is that user's home in a session.
	dir, address string
	connections  atomic.Int32
}

func startSSHHost(r *rig.Rig) *sshHost {
	r.T.Helper()
	me, err := user.Current()
	r.Must(err)
	ssh, err := exec.LookPath("ssh")
	r.Must(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.Must(err)
	h := &sshHost{dir: r.T.TempDir(), address: listener.Addr().String()}
	own := r.Mkdir(filepath.Join(r.Home, "ssh-fixture"))
	hostKey, userKey := filepath.Join(h.dir, "host_key"), filepath.Join(own, "key")
	r.Must(exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", hostKey).Run())
	r.Must(exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", userKey).Run())
	r.Own(own)

	// ssh finds ~/.ssh by the passwd entry, so only -F and these settings keep it from the real one.
	// The second half is what a job must not get, although the operator's own sessions do.
	config := r.Write(filepath.Join(own, "config"), fmt.Sprintf(`Host stranger
HostKeyAlias stranger
Host *
HostKeyAlias fixture
HostName 127.0.0.1
Port %[2]d
User %[3]s
IdentityFile %[1]s/key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile %[1]s/known_hosts
GlobalKnownHostsFile /dev/null

RequestTTY force
RemoteCommand echo wrong
PermitLocalCommand yes
LocalCommand echo wrong
RemoteForward %[4]s/forwarded %[1]s/nothing
ControlMaster auto
ControlPath %[1]s/shared
ControlPersist 5
`, own, listener.Addr().(*net.TCPAddr).Port, me.Username, h.dir))
	r.Write(filepath.Join(own, "known_hosts"), "fixture "+r.Read(hostKey+".pub"))
	r.Must(os.Chmod(r.Write(filepath.Join(own, "bin", "ssh"), "#!/bin/sh\nexec "+ssh+" -F "+config+` "$@"`+"\n"), 0o755))
	r.Env = append(r.Env, "PATH="+filepath.Join(own, "bin")+":"+rig.SystemPath(r.T))

	args := []string{"-f", os.DevNull, "-h", hostKey}
	for _, option := range []string{
		"AuthorizedKeysFile " + userKey + ".pub", "StrictModes no", "PermitUserRC no", "PasswordAuthentication no", "KbdInteractiveAuthentication no",
		"SetEnv HOME=" + h.dir + " ZDOTDIR=" + h.dir,
	} {
		args = append(args, "-o", option)
	}
	const sshd = "/usr/sbin/sshd"
	// Root's sshd wants an empty directory, which the system's service makes when it starts.
	complaint, _ := exec.Command(sshd, append(args, "-t")...).CombinedOutput()
	if _, dir, missing := strings.Cut(string(complaint), "Missing privilege separation directory: "); missing {
		r.Must(os.MkdirAll(strings.TrimSpace(dir), 0o755))
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			h.connections.Add(1)
			serving.Go(func() {
				serveSSH(r.T, conn.(*net.TCPConn), exec.CommandContext(r.T.Context(), sshd, append(args, "-i", "-E", filepath.Join(h.dir, "log"))...))
			})
		}
	})
	r.T.Cleanup(func() {
		listener.Close()
		serving.Wait()
		if log, _ := os.ReadFile(filepath.Join(h.dir, "log")); r.T.Failed() {
			r.T.Logf("sshd said:\n%s%s", complaint, log)
		}
	})
	return h
}

// serveSSH hands one connection to sshd, as inetd does, so that no port has to be guessed.
func serveSSH(t *testing.T, conn *net.TCPConn, sshd *exec.Cmd) {
	t.Helper()
	socket, err := conn.File()
	if err == nil {
		sshd.Stdin, sshd.Stdout = socket, socket
		err = sshd.Start()
		socket.Close()
	}
	_ = conn.Close()
	if err != nil {
		t.Errorf("the test needs sshd: %v", err)
		return
	}
	_ = sshd.Wait() // A client that is ended makes it fail.
}

func (h *sshHost) run(command string) *pb.RunJobRequest {
	return &pb.RunJobRequest{Host: "build", Cwd: h.dir, Command: command}
}

func TestAHostJobRunsOverSSHUnderAGrant(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t, h := r.T, startSSHHost(r)
		c, passphrase := r.Connect(), r.SetPassphrase()
		const text = `it's "$(echo x)" \n; é` + "\n!"
		request := h.run(`[ -t 0 ] || [ -e forwarded ] || printf '%s|' "${SSH_CONNECTION%% *}" "$V" >&2; cat; exit 3`)
		request.Env, request.Stdin = map[string]string{"V": text}, text+"\x00"

		held := c.Fails("approval_required", request)
		wantIn(t, r.Admin("requests"), "build", "SSH_CONNECTION", "any command")
		wantEqual(t, h.connections.Load(), 0)
		request.WaitMs = new(uint32(45_000))
		waiting := c.Send(request)
		r.Admin("approve", held.ApprovalID, passphrase)
		reply := c.Reply(waiting)
		wantEqual(t, reply.Body, "127.0.0.1|"+text+"|"+text+"\x00")
		wantIn(t, reply.Text, `"exit_code":3`, `"host":"build"`)
		wantIn(t, c.OK(&pb.ReadJobRequest{JobId: reply.JobID}).Text, `"host":"build"`)
		wantIn(t, c.OK(&pb.ListJobsRequest{}).Body, "host=build")
		c.Fails("approval_required", h.run("true"))

		r.Admin("grant", "add", "ssh", "--workspace", r.Workspace, "host=build", passphrase)
		wantEqual(t, c.OK(&pb.RunJobRequest{Host: "build", Argv: []string{"printf", "%s", text}}).Body, text)
		for _, other := range []string{"stranger", "Build", "admin@build", "build:2222"} {
			c.Fails("approval_required", &pb.RunJobRequest{Host: other, Command: "true"})
		}
		c.Fails("invalid_argument", &pb.RunJobRequest{Host: "-V", Command: "true"})
		c.Fails("invalid_argument", &pb.RunJobRequest{Host: "build", Command: "true", Profile: pb.JobProfile_JOB_PROFILE_SANDBOXED})

		// By the name given, and by where the configuration leads.
		for _, denied := range []string{"build", h.address} {
			r.Admin("workspace", "set", r.Workspace, "--deny-host", denied)
			wantIn(t, c.Fails("denied", h.run("true")).Hint, "--undeny-host")
			r.Admin("workspace", "set", r.Workspace, "--undeny-host", denied, passphrase)
		}
		wantEqual(t, h.connections.Load(), 2)

		r.Admin("grant", "add", "ssh", "--workspace", r.Workspace, "host=stranger", passphrase)
		unknown := c.OK(&pb.RunJobRequest{Host: "stranger", Command: "true"})
		wantIn(t, unknown.Text, `"exit_code":255`, "Host key verification failed", "known host key")
	})
}

func TestAHostJobEndsOnTheHostToo(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	h := startSSHHost(r)
	c, passphrase := r.Connect(), r.SetPassphrase()
	grant := rig.AdminJSON[struct{ ID string }](r, "grant", "add", "ssh", "--workspace", r.Workspace, "host=build", passphrase).ID
	for _, way := range []struct {
		prefix, state string
		end           func(job string)
	}{
		{"", "exited", func(string) { r.Must(os.WriteFile(filepath.Join(h.dir, "go"), nil, 0o600)) }},
		{"trap '' TERM; ", "stopped", func(job string) { c.OK(&pb.StopJobRequest{JobId: job}) }},
		{"", "interrupted", func(string) { r.Crash() }},
		{"", "stopped", func(string) {
			r.Admin("workspace", "set", r.Workspace, "--deny-host", h.address)
			r.Admin("workspace", "set", r.Workspace, "--undeny-host", h.address, passphrase)
		}},
		{"", "stopped", func(string) { r.Admin("grant", "revoke", grant) }},
	} {
		name := marker()
		request := h.run(way.prefix + "rm -f go; sh -c 'echo up; sleep 120; :' " + name + " & until [ -e go ]; do sleep 0.02; done")
		// More input than a pipe holds, which the command never reads.
		request.Until, request.Stdin = "up", strings.Repeat("x", 200_000)
		reply := c.OK(request)
		if reply.State != "running" || r.Processes(name) == 0 {
			t.Fatalf("it did not come up: %s", reply.Text)
		}
		way.end(reply.JobID)
		r.WaitFor("the remote processes of a job that is "+way.state, func() bool { return r.Processes(name) == 0 })
		wantEqual(t, c.OK(&pb.ReadJobRequest{JobId: reply.JobID}).State, way.state)
	}
}
