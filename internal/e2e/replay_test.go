package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

func TestAKeyedCallRunsOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	request := &pb.RunJobRequest{Command: "echo ran >> log; while [ ! -e go ]; do sleep 0.02; done; echo done", RequestKey: "once"}
	var sent []int
	for range 10 {
		sent = append(sent, c.Send(request))
	}
	r.WaitFor("the job", func() bool { return r.Exists("log") })
	c.Fails("conflict", &pb.RunJobRequest{Command: "echo other >> log", RequestKey: "once"})
	r.Write("go", "")

	first := c.Reply(sent[0])
	for _, id := range sent[1:] {
		reply := c.Reply(id)
		wantEqual(t, reply.JobID, first.JobID)
		wantEqual(t, reply.Body, "done\n")
	}
	r.Crash()
	again := r.Connect().OK(request)
	wantEqual(t, again.Replayed, true)
	wantEqual(t, again.Receipt, first.Receipt)
	wantEqual(t, r.Read("log"), "ran\n")

	// A key is its caller's own, and a repeat is authorised afresh.
	r.Connect("--workspace", r.Workspace, "--scopes", "write,exec").OK(request)
	wantEqual(t, r.Read("log"), "ran\nran\n")
	r.Admin("workspace", "remove", r.Workspace)
	c.Fails("denied", request)
}

func TestACommandThatACrashCutShortNeverRunsAgain(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Connect()
	keyed := &pb.RunJobRequest{Command: "echo ran >> keyed; sleep 600", RequestKey: "k"}
	sent := []int{c.Send(keyed), c.Send(&pb.RunJobRequest{Command: "echo ran >> plain; sleep 600"})}
	r.WaitFor("both jobs", func() bool {
		return r.Exists("keyed") && r.Exists("plain") && r.Read("keyed")+r.Read("plain") == "ran\nran\n"
	})
	r.Crash()

	for _, id := range sent {
		wantEqual(t, c.Reply(id).Error, "outcome_unknown")
	}
	c.Fails("outcome_unknown", keyed)
	wantEqual(t, r.Read("keyed")+r.Read("plain"), "ran\nran\n")
	wantIn(t, story(export(r, "--tool", "job_run")), "intent intent outcome:outcome_unknown outcome:outcome_unknown")
}

func TestABatchIsAllOrNothingAcrossACrash(t *testing.T) {
	t.Parallel()
	const files, rounds = 40, 24
	r := rig.New(t)
	for i := range files {
		r.Write(fmt.Sprint("f", i), "version 0\n")
	}
	c := r.Connect()
	random, took := rand.New(rand.NewPCG(1, 2)), time.Duration(0)
	for round := range rounds {
		request := &pb.EditFilesRequest{}
		if round%2 == 1 {
			request.RequestKey = fmt.Sprint("round", round)
		}
		before := r.Read("f0")
		after := fmt.Sprintf("version %d\n", round+1)
		for i := range files {
			request.Edits = append(request.Edits, &pb.Edit{Path: fmt.Sprint("f", i), Old: before, New: &after})
		}
		c.OK(&pb.ListFilesRequest{})
		start := time.Now()
		sent := c.Send(request)
		if round > 0 {
			// The first round shows how long one takes, so that the crashes fall all over the others.
			time.Sleep(time.Duration(random.Int64N(int64(took))))
			r.Crash()
		}
		reply := c.Reply(sent)
		if round == 0 {
			took = time.Since(start)
		} else if round%4 == 0 {
			// The next executor starts while the workspace's disk is away.
			r.Must(os.Rename(r.Workspace, r.Workspace+".away"))
			r.Admin("status")
			r.Must(os.Rename(r.Workspace+".away", r.Workspace))
		}
		c.OK(&pb.ListFilesRequest{})

		now := r.Read("f0")
		if (request.GetRequestKey() != "" || !reply.IsError) && (reply.IsError || now != after) {
			t.Fatalf("round %d left %q and answered %s", round, now, reply.Text)
		}
		entries, err := os.ReadDir(r.Workspace)
		r.Must(err)
		wantEqual(t, len(entries), files)
		for i := range files {
			wantEqual(t, r.Read(fmt.Sprint("f", i)), now)
		}
	}
	r.Admin("audit", "verify")
	told := story(export(r, "--tool", "file_edit"))
	wantEqual(t, strings.Count(told, "intent"), strings.Count(told, "outcome")-strings.Count(told, "outcome_unknown"))
}
