package job_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/job"
	"paddock/internal/executor/job/jobtest"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/native"
)

func TestMain(m *testing.M) {
	native.RunHelper()
	os.Exit(m.Run())
}

func every(*pb.Job) bool { return true }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func printed(j *job.Job) string { return must(j.Log().Page(0, 1000, j.Style())).Body }

// awaitOutput returns once the job has printed n bytes.
func awaitOutput(t *testing.T, j *job.Job, n int64) {
	t.Helper()
	for changed := j.Log().Changed(); j.Log().Size() < n; changed = j.Log().Changed() {
		select {
		case <-changed:
		case <-j.Done():
			t.Fatalf("the job ended after %q", printed(j))
		}
	}
}

func TestTimeoutCountsTimeAsleep(t *testing.T) {
	t.Parallel()
	s := jobtest.New(t)
	var slept atomic.Int64
	s.Table.Sleep(func() time.Duration { return time.Duration(slept.Load()) })
	spec := s.Spec("echo up; exec sleep 300")
	spec.Timeout = time.Hour
	j := must(s.Table.Start(t.Context(), spec))
	awaitOutput(t, j, 1)
	slept.Store(int64(time.Hour))
	<-j.Done()
	if record := j.Record(); record.GetState() != pb.JobState_JOB_STATE_TIMED_OUT || !strings.Contains(record.GetHint(), "--max-job-timeout 2h") {
		t.Errorf("got %v", record)
	}
}

func TestLiveJobLimitHoldsInARace(t *testing.T) {
	t.Parallel()
	s := jobtest.New(t)
	s.Limits().LiveJobs = 3
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			_, err := s.Table.Start(t.Context(), s.Spec("sleep 300"))
			if err != nil && (!fault.Is(err, fault.RateLimited) || !strings.Contains(fault.From(err).Hint, "--live-jobs 6")) {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if running := s.Table.Running(); running != 3 {
		t.Fatalf("%d jobs run", running)
	}
	if record := must(s.Table.Stop(t.Context(), s.Table.All()[0].GetId())); record.GetReason() != "the operator stopped it" {
		t.Errorf("got %v", record)
	}
	must(s.Table.Start(t.Context(), s.Spec("sleep 300")))
	if ended := s.Table.EndAll(every, pb.JobState_JOB_STATE_STOPPED, "why")(); ended != 3 || s.Table.Running() != 0 {
		t.Errorf("ended %d, and %d run", ended, s.Table.Running())
	}
}

func TestEndAllReachesAJobThatIsStarting(t *testing.T) {
	t.Parallel()
	for _, launches := range []bool{true, false} {
		s := jobtest.New(t)
		ended := make(chan int)
		spec := s.Spec("sleep 300")
		spec.Launch = func(ctx context.Context, command sandbox.Command) (job.Launched, error) {
			go func() { ended <- s.Table.EndAll(every, pb.JobState_JOB_STATE_STOPPED, "the kill switch")() }()
			if <-ctx.Done(); !launches {
				return job.Launched{}, ctx.Err()
			}
			return s.Launch(t.Context(), command)
		}
		j, err := s.Table.Start(t.Context(), spec)
		if count := <-ended; count != 1 || s.Table.Running() != 0 {
			t.Errorf("ended %d, and %d run", count, s.Table.Running())
		}
		if launches && j.Record().GetReason() != "the kill switch" || !launches && (!strings.Contains(err.Error(), "the kill switch") || len(s.Table.All()) > 0) {
			t.Errorf("got %v, %v", s.Table.All(), err)
		}
	}
}

func TestLeakedDescriptorsDoNotHoldTheJob(t *testing.T) {
	t.Parallel()
	s := jobtest.New(t)
	spec := s.Spec("echo hi")
	spec.Stdin = strings.Repeat("unread", 1<<20)
	spec.Launch = func(ctx context.Context, command sandbox.Command) (job.Launched, error) {
		for _, file := range []*os.File{command.Stdin, command.Stdout} {
			leaked := must(unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0))
			t.Cleanup(func() { unix.Close(leaked) })
		}
		return s.Launch(ctx, command)
	}
	j := must(s.Table.Start(t.Context(), spec))
	if <-j.Done(); printed(j) != "hi\n" {
		t.Errorf("got %q", printed(j))
	}
}

func TestLostSandboxInterruptsItsJobs(t *testing.T) {
	t.Parallel()
	s := jobtest.New(t)
	j := must(s.Table.Start(t.Context(), s.Spec("sleep 300")))
	if err := s.Box.Close(); err != nil {
		t.Fatal(err)
	}
	if <-j.Done(); j.Record().GetState() != pb.JobState_JOB_STATE_INTERRUPTED || j.Record().GetReason() == "" {
		t.Errorf("got %v", j.Record())
	}
}

func TestNextExecutorFindsJobsAndTheirOutput(t *testing.T) {
	t.Parallel()
	s := jobtest.New(t)
	finished := must(s.Table.Start(t.Context(), s.Spec("echo done; exit 3")))
	<-finished.Done()
	running := must(s.Table.Start(t.Context(), s.Spec("echo partial; exec sleep 300")))
	awaitOutput(t, running, 8)
	orphan := filepath.Join(s.Config.LogDir, "j_orphan")
	if err := os.WriteFile(orphan, []byte("x"), 0o600); err != nil || s.Table.Persist(running) != nil {
		t.Fatal(err)
	}

	// The first table gets no chance to wind up, as after kill -9.
	var reported []string
	s.Config.Ended = func(record *pb.Job, _ bool) { reported = append(reported, record.GetId()) }
	next := must(job.Open(s.Config))
	if j := must(next.Find(finished.Record().GetId(), every)); j.Record().GetExitCode() != 3 || printed(j) != "done\n" {
		t.Errorf("got %v, %q", j.Record(), printed(j))
	}
	j := must(next.Find(running.Record().GetId(), every))
	if j.Record().GetState() != pb.JobState_JOB_STATE_INTERRUPTED || j.Record().ExitCode != nil || printed(j) != "partial\n" || next.Running() != 0 {
		t.Errorf("got %v, %q", j.Record(), printed(j))
	}
	if _, err := os.Stat(orphan); err == nil {
		t.Error("a log with no record stayed")
	}
	if err := s.Config.Store.Flush(); err != nil {
		t.Fatal(err)
	}
	if must(job.Open(s.Config)); len(reported) != 1 || reported[0] != j.Record().GetId() {
		t.Errorf("over two starts, reported %v", reported)
	}
}

func TestOldJobsArePruned(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		jobs, callers, want int
		apart               time.Duration
		bytes               uint64
	}{
		"by caller": {300, 1, job.KeepEachCaller, time.Second, 1},
		"in all":    {1100, 10, job.KeepInAll, time.Second, 1},
		"by age":    {10, 1, 7, 25 * time.Hour, 1},
		"by bytes":  {10, 1, 4, time.Second, 250 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			s := jobtest.New(t)
			for i := range c.jobs {
				id, when := fmt.Sprint("j_", i), timestamppb.New(time.Now().Add(-time.Duration(i)*c.apart))
				s.Config.Store.Queue(store.Jobs.Put(id, &pb.Job{
					Id: id, Caller: []string{"c_test", "b", "c", "d", "e"}[i%min(c.callers, 5)], State: pb.JobState_JOB_STATE_EXITED,
					Started: when, Ended: when, OutputBytes: c.bytes, LogBytes: 1 << 30,
				}))
				if err := os.WriteFile(filepath.Join(s.Config.LogDir, id), nil, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			check := func(newest string) {
				t.Helper()
				stored := 0
				if s.Config.Store.Flush() != nil || store.Jobs.Each(s.Config.Store, "", func(string, *pb.Job) { stored++ }) != nil {
					t.Fatal("the store failed")
				}
				all, logs := s.Table.All(), must(os.ReadDir(s.Config.LogDir))
				if len(all) != c.want || stored != c.want || len(logs) != c.want || all[0].GetId() != newest {
					t.Errorf("kept %d jobs from %s, %d records and %d logs; want %d", len(all), all[0].GetId(), stored, len(logs), c.want)
				}
			}
			if err := s.Config.Store.Flush(); err != nil {
				t.Fatal(err)
			}
			s.Table = must(job.Open(s.Config))
			check("j_0")
			if c.want >= job.KeepEachCaller {
				j := must(s.Table.Start(t.Context(), s.Spec("echo new")))
				<-j.Done()
				check(j.Record().GetId())
			}
		})
	}
}

// gone is a command that has already ended, which leaves only the table's own work to measure.
type gone struct{}

func (gone) Wait() sandbox.Exit { return sandbox.Exit{} }
func (gone) Stop(time.Duration) {}

func BenchmarkSilentJobOverhead(b *testing.B) {
	s := jobtest.New(b)
	spec := s.Spec("")
	spec.Launch = func(context.Context, sandbox.Command) (job.Launched, error) {
		return job.Launched{Process: gone{}, Settle: func() []string { return nil }}, nil
	}
	for b.Loop() {
		<-must(s.Table.Start(b.Context(), spec)).Done()
	}
}
