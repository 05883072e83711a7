package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

// heldRig is a workspace in which every job needs approval.
func heldRig(r *rig.Rig) (c *rig.Client, passphrase string) {
	r.T.Helper()
	passphrase = r.SetPassphrase()
	r.Admin("workspace", "add", r.Workspace, "--ask", "job_run")
	return r.Connect(), passphrase
}

type waitingRequest struct {
	ID      string   `json:"id"`
	Asked   int      `json:"asked"`
	Summary []string `json:"summary"`
}

func waitingRequests(r *rig.Rig) []waitingRequest {
	r.T.Helper()
	return rig.AdminJSON[[]waitingRequest](r, "requests")
}

// retryWaiting sends a call again with wait_ms, and returns once the executor holds it.
func retryWaiting(r *rig.Rig, c *rig.Client, command string) (sent int) {
	r.T.Helper()
	before := waitingRequests(r)[0].Asked
	sent = c.Send(&pb.RunJobRequest{Command: command, WaitMs: new(uint32(45_000))})
	r.WaitFor("the retry to join the request", func() bool { return waitingRequests(r)[0].Asked > before })
	return sent
}

func TestAnApprovalIsForOneCallerAndOneCall(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		c, passphrase := heldRig(r)
		run := &pb.RunJobRequest{Command: "echo ran >> log", RequestKey: "key", WaitMs: new(uint32(45_000))}
		held := c.Fails("approval_required", run)
		wantIn(r.T, held.Hint, "adminctl approve "+held.ApprovalID)
		wantIn(r.T, c.OK(&pb.DescribeWorkspacesRequest{}).Text, held.ApprovalID, "ask job_run")

		r.Admin("stop")
		r.AdminFails("passphrase", "approve", held.ApprovalID)
		r.Admin("approve", held.ApprovalID, passphrase)
		r.Crash()
		wantIn(r.T, c.OK(&pb.DescribeWorkspacesRequest{}).Text, "uses left: 1")
		c.Fails("approval_required", &pb.RunJobRequest{Command: "echo other >> log"})
		r.Connect("--workspace", r.Workspace, "--scopes", "read,write,exec").Fails("approval_required", run)

		c.OK(run)
		wantEqual(r.T, c.OK(run).Replayed, true)
		r.Crash()
		c.OK(&pb.ListFilesRequest{})
		c.Fails("approval_required", &pb.RunJobRequest{Command: run.GetCommand()})
		wantEqual(r.T, r.Read("log"), "ran\n")
		wantEqual(r.T, strings.Count(story(export(r, "--tool", "job_run")), "intent grant_use outcome"), 1)
		wantEqual(r.T, story(export(r, "--tool", "approve", "--workspace", "project")), "operator")
	})
}

func TestARetryWaitsForTheDecision(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c, passphrase := heldRig(r)
	ask := func(command string) string {
		return c.Fails("approval_required", &pb.RunJobRequest{Command: command}).ApprovalID
	}

	id := ask("echo yes")
	wantEqual(t, c.Fails("approval_required", &pb.RunJobRequest{Command: "echo yes", WaitMs: new(uint32(50))}).ApprovalID, id)
	sent := retryWaiting(r, c, "echo yes")
	r.Admin("approve", id, "--for", "1h", passphrase)
	wantEqual(t, c.Reply(sent).JobID != "", true)
	wantEqual(t, c.ShellOK("echo yes"), "yes\n")

	id = ask("touch no")
	sent = retryWaiting(r, c, "touch no")
	r.Admin("deny", id)
	wantEqual(t, c.Reply(sent).Error, "denied")
	keyed := &pb.RunJobRequest{Command: "touch no", RequestKey: "key"}
	hint := c.Fails("denied", keyed).Hint
	wantEqual(t, len(waitingRequests(r)), 0)
	wantEqual(t, r.Exists("no"), false)
	// The hint's own command lifts the denial, and the key was not used up by it.
	r.Admin(append(strings.Fields(strings.Split(hint, "`")[1])[1:], passphrase)...)
	c.OK(keyed)
	wantEqual(t, r.Exists("no"), true)

	ask("touch killed")
	sent = retryWaiting(r, c, "touch killed")
	r.Admin("kill")
	wantEqual(t, c.Reply(sent).Error, "killed")
	r.Admin("resume", passphrase)
	wantEqual(t, len(waitingRequests(r)), 0)
	ask("echo yes")
}

func TestGrantsGoWithTheirWorkspaceTheirTimeAndThePassphrase(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	_, passphrase := heldRig(r)
	add := func(more ...string) {
		r.Admin(append([]string{"grant", "add", "ssh", "host=build.test", "--workspace", r.Workspace, passphrase}, more...)...)
	}
	held := func() bool { return strings.Contains(r.Admin("grant", "list"), "build.test") }

	add()
	wantEqual(t, held(), true)
	r.Admin("workspace", "remove", r.Workspace)
	r.Admin("workspace", "add", r.Workspace, passphrase)
	wantEqual(t, held(), false)

	add("--for", "1s")
	r.WaitFor("the grant to expire", func() bool { return !held() })

	add()
	r.Admin("stop")
	r.Admin("kill")
	r.Admin("resume", passphrase)
	wantEqual(t, held(), false)

	add()
	r.Admin("stop")
	r.Run("paddock-executor", "--reset-passphrase")
	wantEqual(t, held(), false)
}

func TestARequestRaisesOneNotificationAndShowsOnlyText(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	shown := filepath.Join(r.Home, "shown")
	script := "#!/bin/sh\nprintf '%s\\n' \"$*\" >> " + shown + "\n"
	for _, name := range []string{"notify-send", "osascript"} {
		r.Must(os.Chmod(r.Write(filepath.Join(r.Home, "bin", name), script), 0o755))
	}
	r.Env = append(r.Env, "PADDOCK_NOTIFICATIONS=", "PATH="+filepath.Join(r.Home, "bin")+":"+rig.SystemPath(t))
	c, _ := heldRig(r)
	for range 3 {
		c.Fails("approval_required", &pb.RunJobRequest{Command: "true \x1b[2J\rharmless \u202e"})
	}
	r.WaitFor("the notification", func() bool { return r.Exists(shown) && r.Read(shown) != "" })
	wantIn(t, r.Read(shown), "adminctl watch", "project", "job_run")
	requests := waitingRequests(r)
	wantEqual(t, len(requests), 1)
	wantEqual(t, requests[0].Asked, 3)
	wantIn(t, strings.Join(requests[0].Summary, "\n"), "harmless")
	wantNotIn(t, r.Read(shown)+strings.Join(requests[0].Summary, "")+r.Admin("requests"), "\x1b", "\r", "\u202e")
	wantEqual(t, len(export(r, "--tool", "approval_requested")), 1)
}
