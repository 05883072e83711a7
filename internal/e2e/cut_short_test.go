package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

func TestAJobThatAStopCutsShortIsNotSaidToHaveFailedToRun(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	sent := c.Send(&pb.RunJobRequest{Command: "echo did it; touch began; sleep 600"})
	r.WaitFor("the job", func() bool { return r.Exists("began") })
	r.Admin("stop")
	reply := c.Reply(sent)
	wantEqual(t, reply.Error, "outcome_unknown")
	wantIn(t, reply.Message, "the executor stopped")
	_, id, _ := strings.Cut(reply.Hint, "job ")
	wantEqual(t, c.OK(&pb.ReadJobRequest{JobId: id}).Body, "did it\n")
}

// fill rewrites large files. Git takes a while to count such changes, which it does once it has moved the branch.
func (g *repoRig) fill(step int) {
	var text strings.Builder
	for line := range 20_000 {
		fmt.Fprintln(&text, line*step%1009)
	}
	for file := range 30 {
		g.Write(fmt.Sprint("file", file), text.String())
	}
}

// stopOnceMainMoves stops the executor in the middle of a write, which must not then be said to have failed.
func (g *repoRig) stopOnceMainMoves(line string) {
	g.T.Helper()
	g.read("status")
	before, executor := g.Read(".git/refs/heads/main"), g.ExecutorPID()
	sent := g.client().Send(repoWrite(line))
	g.WaitFor("the branch to move", func() bool { return g.Read(".git/refs/heads/main") != before })
	g.Must(syscall.Kill(executor, syscall.SIGTERM))
	if reply := g.client().Reply(sent); reply.Error != "outcome_unknown" && reply.Code() != 0 {
		g.T.Errorf("the branch has moved, and the reply is %s", reply.Text)
	}
	wantEqual(g.T, g.Git("status", "--porcelain"), "")
}

func TestAGitWriteThatAStopCutsShortIsNotSaidToHaveFailed(t *testing.T) {
	t.Parallel()
	changed := func(t *testing.T) *repoRig {
		t.Helper()
		t.Parallel()
		g := newRepo(rig.New(t), ".envrc")
		g.fill(3)
		g.Git("add", ".")
		g.Git("commit", "-qm", "before")
		g.fill(7)
		return g
	}
	t.Run("a commit", func(t *testing.T) { changed(t).stopOnceMainMoves("commit -a -m after") })
	t.Run("an approved merge", func(t *testing.T) {
		g := changed(t)
		g.Git("add", ".")
		g.onBranch("side", ".envrc=changed\n")
		passphrase := g.SetPassphrase()
		g.Admin("approve", g.refuses("approval_required", "", "merge side").ApprovalID, passphrase)
		g.stopOnceMainMoves("merge side")
	})
}

func TestAJobThatEndsInTimeIsNotTimedOutByALateExecutor(t *testing.T) {
	t.Parallel()
	const limit = 8 * time.Second
	r := rig.New(t)
	c, name := r.Connect(), marker()
	c.ShellOK("true")
	brief := "sh -c 'until test -e go; do sleep 0.01; done' " + name
	ms, now := uint32(limit.Milliseconds()), new(uint32(0))
	want, start := map[string]string{}, time.Now()
	for n := range 3 {
		want[c.OK(&pb.RunJobRequest{Command: brief, TimeoutMs: ms, WaitMs: now}).JobID] = "exited"
		want[c.OK(&pb.RunInShellRequest{Command: brief, Shell: fmt.Sprint(n), TimeoutMs: ms, WaitMs: now}).JobID] = "exited"
	}
	// Its exit code does not show that it was stopped.
	want[c.OK(&pb.RunJobRequest{Command: "trap 'exit 0' TERM; sleep 600 & wait", TimeoutMs: ms, WaitMs: now}).JobID] = "timed_out"
	last, executor := time.Now(), r.ExecutorPID()
	r.Must(syscall.Kill(executor, syscall.SIGSTOP))
	resume := func() { _ = syscall.Kill(executor, syscall.SIGCONT) }
	defer resume()
	if time.Since(start) >= limit {
		t.Fatalf("the jobs took %v to start", time.Since(start))
	}
	r.Write("go", "")
	r.WaitFor("the jobs to end, and their time to pass", func() bool { return time.Since(last) > limit && r.Processes(name) == 0 })
	resume()
	for id, state := range want {
		if reply := ended(c, id); reply.State != state || reply.Code() != 0 {
			t.Errorf("want %s: %s", state, reply.Text)
		}
	}
}
