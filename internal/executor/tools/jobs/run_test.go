package jobs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"paddock/internal/executor/call"
	"paddock/internal/executor/job"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

func TestOutputIsDrainedBeforeTheJobIsDone(t *testing.T) {
	f := newFixture(t)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 250 {
				if reply, err := f.RunJob(f.ctx(), &pb.RunJobRequest{Command: "echo hi"}); reply.GetOutput() != "hi\n" || reply.GetState() != exited {
					t.Errorf("got %v, %v", reply, err)
					return
				}
			}
		})
	}
	callers.Wait()
	list, err := f.ListJobs(f.ctx(), nil)
	logs, _ := os.ReadDir(f.Config.LogDir)
	if err != nil || strings.Count(list.GetText(), "\n") != maxListed || int(list.GetOmitted()) != len(logs)-maxListed || len(logs) != 250 {
		t.Errorf("%d logs; listed %v, %v", len(logs), list, err)
	}
}

func TestCommandGetsItsArgumentsDirectoryEnvironmentAndInput(t *testing.T) {
	f := newFixture(t)
	f.check(os.Mkdir(f.path("sub dir"), 0o700))
	f.expect(f.run(&pb.RunJobRequest{Argv: []string{"printf", "%s|", "$HOME", "a b", ""}}), exited, "$HOME|a b||")
	f.expect(f.run(&pb.RunJobRequest{Command: `pwd; echo "$A_1" >&2; cat; echo end`, Cwd: "sub dir", Env: map[string]string{"A_1": "x=y z"}}),
		exited, f.path("sub dir")+"\nx=y z\nend\n")
	big := strings.Repeat("line\x00\n", 1<<20)
	f.expect(f.run(&pb.RunJobRequest{Command: "echo $(wc -c)", Stdin: big}), exited, fmt.Sprintln(len(big)))
	f.expect(f.run(&pb.RunJobRequest{Command: "true", Stdin: big}), exited, "")
}

func TestBadRequestsRunNothing(t *testing.T) {
	f := newFixture(t)
	const touch = "touch ran"
	for code, requests := range map[fault.Code][]*pb.RunJobRequest{
		fault.InvalidArgument: {
			{}, {Command: touch, Argv: []string{"true"}}, {Argv: []string{""}}, {Command: touch + "\x00"}, {Argv: []string{"touch", "ran", "\x00"}},
			{Command: touch, Env: map[string]string{"A=B": ""}}, {Command: touch, Env: map[string]string{"": ""}},
			{Command: touch, Env: map[string]string{"1A": ""}}, {Command: touch, Env: map[string]string{"A": "\x00"}}, {Command: touch, Until: "("},
		},
		fault.TooLarge: {{Command: touch, Env: map[string]string{"A": strings.Repeat("x", maxWordBytes)}}},
		fault.NotFound: {{Command: touch, Cwd: "missing"}},
		fault.Denied:   {{Command: touch, Cwd: ".."}, {Command: touch, TimeoutMs: 3_600_001}},
	} {
		for _, request := range requests {
			_, err := f.RunJob(f.ctx(), request)
			if hint := f.refused(err, code).Hint; request.GetTimeoutMs() > 0 {
				f.contains(hint, "adminctl workspace set", "--max-job-timeout")
			}
		}
	}
	if _, err := os.Stat(f.path("ran")); err == nil || len(f.Service.Table.All()) > 0 {
		t.Error("something ran")
	}
	f.expect(f.run(&pb.RunJobRequest{Command: touch + "; ls", TimeoutMs: 3_600_000}), exited, "ran\n")
}

func TestFailedLaunchFreesItsPlace(t *testing.T) {
	f := newFixture(t)
	f.Limits().LiveJobs = 1
	f.call.Launch = func(context.Context, sandbox.Command) (job.Launched, error) {
		return job.Launched{}, fault.New(fault.Unavailable, "no sandbox").WithHint("the remedy")
	}
	_, err := f.RunJob(f.ctx(), &pb.RunJobRequest{Command: "true"})
	f.contains(f.refused(err, fault.Unavailable).Hint, "the remedy")
	f.call.Launch = f.Launch
	f.expect(f.sh("true"), exited, "")
}

func TestBackgroundProcessEndsWithTheCommand(t *testing.T) {
	f := newFixture(t)
	f.Notes = []string{"a file was quarantined"}
	reply := f.sh("sleep 300 & echo up")
	f.expect(reply, exited, "up\n")
	f.contains(reply.GetNote(), "1 background process was ended", "a file was quarantined")

	f.Notes = strings.Fields(strings.Repeat(strings.Repeat(`"`, 99)+" ", 500))
	f.contains(f.sh("seq 100000").GetNote(), "and 480 more")
}

func TestStopLeavesNothing(t *testing.T) {
	f := newFixture(t)
	// The child leaves the session, ignores SIGTERM and holds a lock that only its death frees.
	reply := f.run(&pb.RunJobRequest{Until: "held", Command: `trap 'echo bye; exit 7' TERM
		perl -MPOSIX -e 'setsid; $SIG{TERM} = "IGNORE"; open F, ">lock"; flock F, 2; $| = 1; print "held\n"; sleep 300' & wait`})
	lock := flock.New(f.path("lock"))
	if free, _ := lock.TryLock(); free {
		t.Fatal("the child does not hold the lock")
	}
	for range 2 {
		ended := f.stop(reply.GetJobId())
		f.expect(ended, stopped, "held\nbye\n")
		f.contains(ended.GetNote(), "job_stop")
		if free, err := lock.TryLock(); !free {
			t.Errorf("the child is alive: %v", err)
		}
	}
	f.check(lock.Close())
	f.expect(f.stop(f.sh("echo done").GetJobId()), exited, "done\n")
}

func TestTimeoutKillsAJobThatIgnoresSIGTERM(t *testing.T) {
	f := newFixture(t)
	reply := f.run(&pb.RunJobRequest{Command: "trap '' TERM; sleep 300", TimeoutMs: 500})
	f.expect(reply, timedOut, "")
	f.contains(reply.GetNote()+reply.GetHint(), "timeout of 500ms", "timeout_ms may be up to 3600000")
}

func TestMemoryLimitIsNamed(t *testing.T) {
	f := newFixture(t)
	const hog = `perl -e '$x = "a"; $x x= 150_000_000; sleep $ARGV[0]' `
	f.expect(f.sh(hog+"0"), exited, "")
	f.Limits().MemoryBytes = 64 << 20
	reply := f.sh(hog + "20")
	if reply.GetState() != stopped {
		t.Errorf("got %v", reply)
	}
	f.contains(reply.GetNote()+reply.GetHint(), "memory limit of 64 MiB", "--memory 128MiB")
}

func TestProcessLimitIsNamed(t *testing.T) {
	f := newFixture(t)
	const crowd = "for i in $(seq 40); do sleep 300 & done; "
	f.expect(f.sh(crowd+"echo up"), exited, "up\n")
	f.Limits().Processes = 16
	reply := f.sh(crowd + "wait")
	f.contains(reply.GetNote()+reply.GetHint(), "limit of 16 processes", "--processes 32")
}

func TestCancelledRunStopsItsJobUnlessKeyed(t *testing.T) {
	f := newFixture(t)
	for _, keyed := range []bool{false, true} {
		ctx, cancel := context.WithCancel(f.ctx())
		c := call.From(ctx)
		c.Keyed = keyed
		c.Launch = func(ctx context.Context, command sandbox.Command) (job.Launched, error) {
			defer cancel()
			return f.Launch(ctx, command)
		}
		reply, err := f.RunJob(ctx, &pb.RunJobRequest{Command: "sleep 300"})
		record := f.Service.Table.All()[0]
		if keyed && (reply.GetJobId() != record.GetId() || record.GetState() != running) || !keyed && (err == nil || record.GetState() != stopped) {
			t.Errorf("keyed %v: %v, %v, %v", keyed, reply, err, record)
		}
	}
}

func TestRunningJobIsOnRecordBeforeItsReply(t *testing.T) {
	f := newFixture(t)
	reply := f.run(&pb.RunJobRequest{Argv: []string{"sh", "-c", "sleep 300", "--token", "hunter2"}, WaitMs: new(uint32(0))})
	record, err := store.Jobs.Get(f.Config.Store, reply.GetJobId())
	if err != nil || record.GetState() != running || record.GetCommand() != "sh -c 'sleep 300' --token [masked]" {
		t.Errorf("got %v, %v", record, err)
	}
}

func TestTitleIsOneShortSafeLine(t *testing.T) {
	for command, want := range map[string]string{
		"echo a\n\x1b[2Jb \u202e":                     `echo a\n\x1b[2Jb \u202e`,
		"API_TOKEN=hunter2 make":                      "API_TOKEN=[masked] make",
		strings.Repeat("é", 500):                      strings.Repeat("é", titleBytes/2) + "…",
		"x://u:" + strings.Repeat("p", 500) + "@host": "x://u:[masked]@host",
	} {
		if got := title(&pb.RunJobRequest{Command: command}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestGigabyteOfOutput(t *testing.T) {
	f := newFixture(t)
	reply := f.run(&pb.RunJobRequest{Command: "echo FIRST; head -c 1000000000 /dev/zero; printf '\\nLAST\\n'", WaitMs: new(uint32(45_000))})
	body := reply.GetOutput()
	if !strings.HasPrefix(body, "FIRST\n") || !strings.HasSuffix(body, "\nLAST\n") || reply.GetOutputBytes() != 1e9+12 {
		t.Fatalf("got %q…%q of %d bytes", body[:10], body[len(body)-10:], reply.GetOutputBytes())
	}
	f.contains(body, fmt.Sprintf("\n[%d bytes omitted; job_read with cursor %q", reply.GetOmittedBytes(), reply.GetOmittedCursor()))
	f.contains(reply.GetHint(), "--log-size")
	info, err := os.Stat(filepath.Join(f.Config.LogDir, reply.GetJobId()))
	f.check(err)
	if limit := f.Limits().GetLogBytes(); uint64(info.Size()) > limit || reply.GetDroppedBytes() < 1e9-limit {
		t.Errorf("a log of %d bytes, with %d dropped", info.Size(), reply.GetDroppedBytes())
	}
	f.contains(f.read(&pb.ReadJobRequest{JobId: reply.GetJobId(), Cursor: "500000000"}).GetOutput(), "bytes dropped from the log]\n")
	var memory runtime.MemStats
	if runtime.ReadMemStats(&memory); memory.HeapSys > 200<<20 {
		t.Errorf("the heap grew to %d MiB", memory.HeapSys>>20)
	}
}
