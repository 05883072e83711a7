package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

const (
	addSchedule   = pb.ScheduleAction_SCHEDULE_ACTION_ADD
	listSchedules = pb.ScheduleAction_SCHEDULE_ACTION_LIST
)

// ticker is a schedule that counts its runs in a file.
type ticker struct {
	*rig.Rig
	id, file string
}

func newTicker(r *rig.Rig, c *rig.Client, file string) ticker {
	r.T.Helper()
	r.Write(file, "")
	return ticker{r, c.OK(&pb.ManageSchedulesRequest{Action: addSchedule, Command: "echo >> " + file, Every: "1s"}).ScheduleID, file}
}

func (t ticker) runs() int { return len(t.Read(t.file)) }

func (t ticker) await(more int) {
	t.T.Helper()
	want := t.runs() + more
	t.WaitFor(t.file+" to run", func() bool { return t.runs() >= want })
}

func notices(c *rig.Client) string { return c.OK(&pb.DescribeWorkspacesRequest{}).Text }

func TestASchedulePassesThePipelineAtEachRunAndOutlastsTheExecutor(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Env = append(r.Env, "PADDOCK_IDLE_EXIT=200ms")
	passphrase, c := r.SetPassphrase(), r.Connect()
	for _, bad := range []*pb.ManageSchedulesRequest{
		{Command: "true"}, {At: "1h"}, {Command: "true", At: "1h", Every: "1h"}, {Command: "true", At: "2001-01-01T00:00"}, {Command: "true", At: "soon"},
		{Command: "true", Every: "1ms"}, {Command: "true", Cron: "* * *"}, {Command: "true", Cron: "0 0 30 2 *"}, {Command: "true", Cron: "@daily", Timezone: "Mars/Base"},
	} {
		bad.Action = addSchedule
		wantEqual(t, c.Fails("invalid_argument", bad).Hint != "", true)
	}
	tick := newTicker(r, c, "ticks")
	pid := r.ExecutorPID()
	once := c.OK(&pb.ManageSchedulesRequest{Action: addSchedule, Command: "touch ../escaped once; exit 4", At: "1s"}).ScheduleID
	slow := c.OK(&pb.ManageSchedulesRequest{Action: addSchedule, Command: "echo >> slow; sleep 600", Every: "1s"}).ScheduleID
	tick.await(3)
	wantEqual(t, fmt.Sprint(r.ExecutorPID() == pid, r.Exists("once"), r.Exists("../escaped"), len(r.Read("slow"))), "true true false 1")
	wantIn(t, notices(c), "of schedule "+once, "exited with 4", "schedule "+slow, "the run before it had not ended")
	wantEqual(t, strings.Count(notices(c), "of schedule "+tick.id), 1)
	wantNotIn(t, c.OK(&pb.ManageSchedulesRequest{Action: listSchedules}).Body, once)
	wantIn(t, r.Admin("audit", "export", "--tool", "job_run"), "a run of schedule "+tick.id)

	other := r.Connect("--workspace", r.Workspace, "--scopes", "exec")
	remove := &pb.ManageSchedulesRequest{Action: pb.ScheduleAction_SCHEDULE_ACTION_REMOVE, ScheduleId: slow}
	wantEqual(t, other.OK(&pb.ManageSchedulesRequest{Action: listSchedules}).Body, "")
	other.Fails("not_found", remove)
	c.OK(remove)

	r.Admin("workspace", "set", r.Workspace, "--deny", "job_run")
	r.WaitFor("a refused run", func() bool { return strings.Contains(notices(c), "denies job_run") })
	before := tick.runs()

	// Another installation's schedule is the clock, while this one's executor is down.
	r.Admin("stop")
	clock := rig.New(t)
	newTicker(clock, clock.Connect(), "clock").await(3)
	wantEqual(t, tick.runs(), before)
	r.Admin("workspace", "set", r.Workspace, "--drop-rule", "job_run", passphrase)
	tick.await(1)
	wantIn(t, r.Admin("audit", "export", "--tool", "schedule_missed"), "Paddock was not running")
	wantEqual(t, tick.runs() <= before+2, true)

	r.Admin("schedule", "remove", tick.id)
	r.WaitFor("the executor to be idle", func() bool { return r.ExecutorPID() == 0 })
}

func TestAScheduleStopsWithItsClientAndWithTheKillSwitch(t *testing.T) {
	t.Parallel()
	r, g, passphrase := served(t)
	remote, c := g.SignIn(), r.Connect()
	revoked, killed := newTicker(r, remote.Client, "revoked"), newTicker(r, c, "killed")
	revoked.await(1)
	r.Admin("client", "revoke", remote.ID)
	before := revoked.runs()
	killed.await(2)
	wantEqual(t, revoked.runs(), before)
	wantNotIn(t, r.Admin("schedule", "list"), revoked.id)

	// It holds even if the executor never heard of the switch while it was thrown.
	r.Admin("stop")
	r.Admin("kill")
	before = killed.runs()
	wantIn(t, r.Admin("resume", passphrase), "stay paused")
	newTicker(r, c, "clock").await(2)
	wantEqual(t, killed.runs(), before)
	wantIn(t, c.OK(&pb.ManageSchedulesRequest{Action: listSchedules}).Body, killed.id+" every=1s paused")
	r.AdminFails("passphrase", "schedule", "resume", killed.id)
	r.Admin("schedule", "resume", killed.id, passphrase)
	killed.await(1)

	r.Admin("workspace", "remove", r.Workspace)
	wantEqual(t, r.Admin("schedule", "list", "--json"), "[]\n")
}

func TestNotesHaveRevisionsAndLimits(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c, value := r.Connect(), marker()+strings.Repeat("語\r\n", 12_000)
	set := func(key string, value *string, expected ...uint32) *pb.SetStateRequest {
		request := &pb.SetStateRequest{Key: key, Value: value}
		if len(expected) > 0 {
			request.ExpectedRevision = &expected[0]
		}
		return request
	}
	c.Fails("not_found", &pb.GetStateRequest{Key: "plan"})
	wantEqual(t, c.OK(set("plan", &value, 0)).Revision, 1)
	c.Fails("conflict", set("plan", new("lost"), 0))
	r.Crash()

	reader, got := r.Connect("--workspace", r.Workspace, "--scopes", "read"), ""
	firstPage := reader.OK(&pb.GetStateRequest{Key: "plan"})
	for page := firstPage; ; page = reader.OK(&pb.GetStateRequest{Key: "plan", Cursor: page.NextCursor}) {
		if got += page.Body; page.NextCursor == "" {
			break
		}
	}
	wantEqual(t, got == value, true)
	reader.Fails("denied", set("plan", nil))
	r.Connect("--workspace", r.Mkdir(r.Home+"/other")).Fails("not_found", &pb.GetStateRequest{Key: "plan"})
	wantNotIn(t, r.Admin("audit", "export"), value[:20])

	var won atomic.Int32
	var racing sync.WaitGroup
	for range 10 {
		racing.Go(func() {
			if !c.Call(set("plan", new(""), 1)).IsError {
				won.Add(1)
			}
		})
	}
	racing.Wait()
	wantEqual(t, won.Load(), 1)
	c.Fails("stale", &pb.GetStateRequest{Key: "plan", Cursor: firstPage.NextCursor})
	wantEqual(t, c.OK(&pb.GetStateRequest{Key: "plan"}).Revision, 2)
	c.Fails("conflict", set("plan", nil, 1))
	c.OK(set("plan", nil, 2))
	c.Fails("not_found", set("plan", nil))
	// An old revision does not come back with the key.
	wantEqual(t, c.OK(set("plan", new("anew"))).Revision, 3)
	c.OK(set("cafe\u0301", new("one")))
	wantEqual(t, c.OK(&pb.GetStateRequest{Key: "café"}).Body, "one")

	c.Fails("too_large", set("big", new(strings.Repeat("x", 65537))))
	c.Fails("invalid_argument", set("two\nlines", new("")))
	kept := 0
	for kept < 100 && !c.Call(set(fmt.Sprint("big", kept), new(strings.Repeat("x", 65536)))).IsError {
		kept++
	}
	wantEqual(t, kept, 63)
	listed := 0
	for page := c.OK(&pb.GetStateRequest{MaxBytes: 1500}); ; page = c.OK(&pb.GetStateRequest{MaxBytes: 1500, Cursor: page.NextCursor}) {
		if listed += strings.Count(page.Body, "\n"); page.NextCursor == "" {
			break
		}
	}
	wantEqual(t, listed, kept+2)
	wantEqual(t, c.OK(&pb.ListFilesRequest{}).Body, "")
}

func TestNoticesStayUntilAcknowledged(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase, c := r.SetPassphrase(), r.Connect()
	seen, stopped := c.Shell("true").JobID, c.Background("echo up; sleep 600")
	c.OK(&pb.StopJobRequest{JobId: stopped})
	finished := c.Background("echo up; until test -e go; do sleep 0.01; done; exit 6")
	r.Write("go", "")
	r.WaitFor("its notice", func() bool { return strings.Contains(notices(c), finished) })
	watched := c.OK(&pb.RunJobRequest{Command: "echo up; read", Pty: true, Until: "up"}).JobID
	wantEqual(t, c.OK(&pb.SendInputRequest{JobId: watched, Text: "\n", Until: "never"}).State, "exited")
	r.Admin("workspace", "set", r.Workspace, "--ask", "file_write")
	ask := func(path string) string {
		return c.Fails("approval_required", &pb.WriteFileRequest{Path: path, Content: new("")}).ApprovalID
	}
	approved, denied := ask("a"), ask("b")
	r.Admin("approve", approved, passphrase)
	r.Admin("deny", denied)
	r.Admin("stop")

	wantIn(t, notices(c), finished, "exited with 6", "approved request "+approved, "denied request "+denied)
	wantNotIn(t, notices(c), seen, stopped, watched)
	wantNotIn(t, notices(r.Connect("--workspace", r.Workspace, "--scopes", "read")), finished, approved)
	var info struct {
		Workspaces []struct{ Notices []struct{ ID string } }
	}
	r.Must(json.Unmarshal([]byte(notices(c)), &info))
	c.OK(&pb.DescribeWorkspacesRequest{Acknowledge: []string{info.Workspaces[0].Notices[0].ID}})
	wantNotIn(t, notices(c), finished)
	wantIn(t, notices(c), denied)
}
