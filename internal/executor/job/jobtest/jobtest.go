// Package jobtest gives tests of jobs a real workspace, sandbox and store. The
// test binary's TestMain must call native.RunHelper first.
package jobtest

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"paddock/internal/executor/job"
	"paddock/internal/executor/store"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/native"
)

// Site is a place to run jobs. A test may change Workspace's limits between jobs.
type Site struct {
	Workspace *pb.Workspace
	Box       sandbox.Box
	Config    job.Config
	Table     *job.Table
	// Notes is what settling a job returns.
	Notes []string
}

// New makes a Site that ends with the test.
func New(tb testing.TB) *Site {
	tb.Helper()
	check := func(err error) {
		if err != nil {
			tb.Fatal(err)
		}
	}
	dir, err := filepath.EvalSymlinks(tb.TempDir())
	check(err)
	s := &Site{Workspace: &pb.Workspace{Id: "w_test", Path: filepath.Join(dir, "work"), Settings: &pb.Settings{Limits: &pb.Limits{
		JobTimeout: durationpb.New(time.Minute), MaxJobTimeout: durationpb.New(time.Hour),
		MemoryBytes: 4 << 30, Processes: 1024, LiveJobs: 32, LogBytes: 16 << 20,
	}}}}
	check(os.Mkdir(s.Workspace.GetPath(), 0o700))
	s.Config.LogDir = filepath.Join(dir, "logs")
	s.Config.Store, err = store.Open(filepath.Join(dir, "store"))
	check(err)
	tb.Cleanup(func() { check(s.Config.Store.Close()) })
	s.Table, err = job.Open(s.Config)
	check(err)
	s.Box, err = native.Start(tb.Context(), sandbox.Spec{Dir: filepath.Join(dir, "sandboxes", "test"), Workspace: s.Workspace.GetPath(), Writable: true})
	check(err)
	tb.Cleanup(func() {
		s.Table.EndAll(func(*pb.Job) bool { return true }, pb.JobState_JOB_STATE_INTERRUPTED, "the test ended")()
		check(s.Box.Close())
	})
	return s
}

// Limits are the workspace's.
func (s *Site) Limits() *pb.Limits { return s.Workspace.GetSettings().GetLimits() }

// Launch is a job.Launch.
func (s *Site) Launch(ctx context.Context, command sandbox.Command) (job.Launched, error) {
	command.Env = append(command.Env, "PATH=/usr/bin:/bin")
	process, err := s.Box.Start(ctx, command)
	return job.Launched{Process: process, Settle: func() []string { return s.Notes }}, err
}

// Spec is a job that runs a shell script.
func (s *Site) Spec(script string) job.Spec {
	return job.Spec{Caller: "c_test", Workspace: s.Workspace, Launch: s.Launch, Argv: []string{"/bin/sh", "-c", script}, Dir: s.Workspace.GetPath()}
}
