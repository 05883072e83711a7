package jobs

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/job/jobtest"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox/native"
	"paddock/internal/tool"
)

func TestMain(m *testing.M) {
	native.RunHelper()
	os.Exit(m.Run())
}

const (
	running  = pb.JobState_JOB_STATE_RUNNING
	exited   = pb.JobState_JOB_STATE_EXITED
	stopped  = pb.JobState_JOB_STATE_STOPPED
	timedOut = pb.JobState_JOB_STATE_TIMED_OUT
	// awaitGo is shell text that blocks until the test calls proceed.
	awaitGo = "until [ -e go ]; do sleep 0.01; done; "
)

type fixture struct {
	*jobtest.Site
	Service
	t    *testing.T
	call call.Call
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	site := jobtest.New(t)
	f := &fixture{Site: site, Service: Service{Table: site.Table}, t: t}
	g, err := guard.Open(guard.Config{Root: site.Workspace.GetPath()})
	f.check(err)
	t.Cleanup(func() { f.check(g.Close()) })
	dir, err := workspace.Open(workspace.Config{Root: site.Workspace.GetPath(), Guard: g, Trash: t.TempDir()})
	f.check(err)
	t.Cleanup(func() { f.check(dir.Close()) })
	f.call = call.Call{ID: "r_test", Caller: "c_test", Workspace: site.Workspace, Dir: dir, Launch: site.Launch, Scopes: []pb.Scope{pb.Scope_SCOPE_WRITE}}
	return f
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) ctx() context.Context {
	c := f.call
	c.Started = time.Now()
	return call.With(f.t.Context(), &c)
}

func (f *fixture) path(name string) string { return filepath.Join(f.Workspace.GetPath(), name) }

func (f *fixture) proceed() { f.check(os.WriteFile(f.path("go"), nil, 0o600)) }

// fits fails the test unless the call gave a reply within its budget.
func (f *fixture) fits(reply *pb.JobReply, err error, maxBytes uint32) *pb.JobReply {
	f.t.Helper()
	f.check(err)
	if maxBytes == 0 {
		maxBytes = tool.DefaultReplyBytes
	}
	if size := len(tool.Answer{Reply: reply, Receipt: &pb.Receipt{RequestId: "r_0123456789ab"}}.Text()); size > int(maxBytes) {
		f.t.Errorf("a reply of %d bytes, over %d", size, maxBytes)
	}
	return reply
}

func (f *fixture) run(request *pb.RunJobRequest) *pb.JobReply {
	f.t.Helper()
	reply, err := f.RunJob(f.ctx(), request)
	return f.fits(reply, err, request.GetMaxBytes())
}

func (f *fixture) sh(command string) *pb.JobReply {
	f.t.Helper()
	return f.run(&pb.RunJobRequest{Command: command})
}

func (f *fixture) read(request *pb.ReadJobRequest) *pb.JobReply {
	f.t.Helper()
	reply, err := f.ReadJob(f.ctx(), request)
	return f.fits(reply, err, request.GetMaxBytes())
}

func (f *fixture) stop(id string) *pb.JobReply {
	f.t.Helper()
	reply, err := f.StopJob(f.ctx(), &pb.StopJobRequest{JobId: id})
	return f.fits(reply, err, 0)
}

func (f *fixture) expect(reply *pb.JobReply, state pb.JobState, output string) {
	f.t.Helper()
	if reply.GetState() != state || reply.GetOutput() != output || (reply.ExitCode == nil) != (state == running) {
		f.t.Errorf("got %v, want %v and %q", reply, state, output)
	}
}

func (f *fixture) contains(text string, parts ...string) {
	f.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			f.t.Errorf("no %q in %q", part, tool.Clip(text, 2000))
		}
	}
}

func (f *fixture) refused(err error, code fault.Code) *fault.Error {
	f.t.Helper()
	if !fault.Is(err, code) {
		f.t.Fatalf("got %v, want %v", err, code)
	}
	return fault.From(err)
}
