package jobs

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/executor/job"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

// adjust changes what each launch reports.
func (f *fixture) adjust(change func(*job.Launched)) {
	f.call.Launch = func(ctx context.Context, command sandbox.Command) (job.Launched, error) {
		launched, err := f.Launch(ctx, command)
		change(&launched)
		return launched, err
	}
}

func TestBlockedHostsShowWhileRunningAndAfter(t *testing.T) {
	f := newFixture(t)
	all := []*pb.BlockedHost{{Host: "denied.test:443", Reason: "it is on the deny list"}}
	for i := range 199 {
		all = append(all, &pb.BlockedHost{Host: fmt.Sprintf("host%d.test:443", i), ApprovalId: fmt.Sprintf("a_%d", i)})
	}
	var count atomic.Int32
	f.adjust(func(launched *job.Launched) {
		launched.Blocked, launched.Warnings = func() []*pb.BlockedHost { return all[:count.Load()] }, []string{"a port is taken"}
	})
	first := f.run(&pb.RunJobRequest{Command: "echo up; " + awaitGo + "seq 9999", Until: "up"})
	if len(first.GetBlocked()) > 0 || first.GetHint() != "" || first.GetNote() != "a port is taken" {
		t.Errorf("before any refusal: %v", first)
	}
	count.Store(2)
	reply := f.read(&pb.ReadJobRequest{JobId: first.GetJobId(), WaitMs: new(uint32(0))})
	if reply.GetState() != running || len(reply.GetBlocked()) != 2 {
		t.Errorf("while it runs: %v", reply)
	}
	f.contains(reply.GetHint(), "`adminctl approve a_0`", "--network")

	count.Store(200)
	f.proceed()
	f.read(&pb.ReadJobRequest{JobId: first.GetJobId()})
	var err error
	f.check(f.Config.Store.Write())
	f.Service.Table, err = job.Open(f.Config)
	f.check(err)
	for _, maxBytes := range []uint32{1200, 0, 40_000} {
		reply := f.read(&pb.ReadJobRequest{JobId: first.GetJobId(), MaxBytes: maxBytes})
		if shown := len(reply.GetBlocked()); shown == 0 || shown+int(reply.GetBlockedOmitted()) != 200 || reply.GetNote() != "a port is taken" {
			t.Errorf("from the store, in %d bytes: %d shown and %d omitted, with the note %q", maxBytes, shown, reply.GetBlockedOmitted(), reply.GetNote())
		}
	}
}

func TestAJobEndsWithItsGrant(t *testing.T) {
	f := newFixture(t)
	revoked := make(chan struct{})
	f.adjust(func(launched *job.Launched) { launched.Revoked = revoked })
	first := f.run(&pb.RunJobRequest{Command: "trap '' TERM; echo up; " + awaitGo, Until: "up"})
	f.expect(first, running, "up\n")
	close(revoked)
	reply := f.read(&pb.ReadJobRequest{JobId: first.GetJobId()})
	f.expect(reply, stopped, "up\n")
	f.contains(reply.GetNote(), "revoked")
}

func TestTheWaitCountsFromTheStartOfTheCall(t *testing.T) {
	f := newFixture(t)
	c := f.call
	c.Started = time.Now().Add(-time.Minute)
	reply, err := f.RunJob(call.With(t.Context(), &c), &pb.RunJobRequest{Command: "sleep 20", WaitMs: new(uint32(45_000))})
	f.expect(f.fits(reply, err, 0), running, "")
}
