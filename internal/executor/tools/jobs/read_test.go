package jobs

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

func TestReadingTwiceGivesTheSameAnswer(t *testing.T) {
	f := newFixture(t)
	reply := f.sh("echo hi; exit 3")
	f.expect(reply, exited, "hi\n")
	for range 2 {
		if again := f.read(&pb.ReadJobRequest{JobId: reply.GetJobId()}); !proto.Equal(again, reply) || again.GetExitCode() != 3 {
			t.Errorf("got %v after %v", again, reply)
		}
	}
}

func TestPromptIsNotAnEnd(t *testing.T) {
	f := newFixture(t)
	reply := f.run(&pb.RunJobRequest{Command: "printf 'step 1 > '; " + awaitGo + "echo end", Until: `\d > $`})
	f.expect(reply, running, "step 1 > ")
	id := reply.GetJobId()
	missed := f.read(&pb.ReadJobRequest{JobId: id, Cursor: reply.GetNextCursor(), Until: "step", WaitMs: new(uint32(20))})
	f.expect(missed, running, "")
	if !reply.GetMatched() || missed.Matched == nil || missed.GetMatched() || missed.GetNextCursor() != "9" {
		t.Errorf("got %v, then %v", reply, missed)
	}
	cancelled, cancel := context.WithCancel(f.ctx())
	cancel()
	_, err := f.ReadJob(cancelled, &pb.ReadJobRequest{JobId: id})
	f.contains(f.refused(err, fault.Unavailable).Message, "cancelled")

	f.proceed()
	last := f.read(&pb.ReadJobRequest{JobId: id})
	if f.expect(last, exited, "step 1 > end\n"); last.GetExitCode() != 0 || last.GetNextCursor() != "" {
		t.Errorf("got %v", last)
	}
}

func TestReadWithACursorReturnsOnNewOutput(t *testing.T) {
	f := newFixture(t)
	reply := f.run(&pb.RunJobRequest{Command: `printf 'one\303'; ` + awaitGo + `printf '\251two'; sleep 300`, Until: "one"})
	f.expect(reply, running, "one")
	f.proceed()
	f.expect(f.read(&pb.ReadJobRequest{JobId: reply.GetJobId(), Cursor: reply.GetNextCursor()}), running, "étwo")
}

func TestUntilMatchesAcrossWrites(t *testing.T) {
	f := newFixture(t)
	id := f.run(&pb.RunJobRequest{Command: "seq 100000; printf listen; " + awaitGo + "echo ing; sleep 300", Until: "listen"}).GetJobId()
	go f.proceed()
	if reply := f.read(&pb.ReadJobRequest{JobId: id, Until: "^listening$"}); !reply.GetMatched() || reply.GetState() != running {
		t.Errorf("got %v, %v", reply.GetMatched(), reply.GetState())
	}
	if reply := f.run(&pb.RunJobRequest{Command: "echo other", Until: "never"}); reply.GetMatched() || reply.GetState() != exited {
		t.Errorf("got %v", reply)
	}
}

func TestLongOutputCanBeReadWhole(t *testing.T) {
	f := newFixture(t)
	var want strings.Builder
	for i := range 20_000 {
		want.WriteString("語" + strconv.Itoa(i) + "\n")
	}
	reply := f.run(&pb.RunJobRequest{Command: "cat", Stdin: want.String(), MaxBytes: 3000})
	head, rest, _ := strings.Cut(reply.GetOutput(), "[")
	if _, tail, _ := strings.Cut(rest, "]\n"); !strings.HasSuffix(want.String(), "\n"+tail) || len(tail) < 1000 {
		t.Errorf("the tail is %q", tail)
	}
	got := []string{head}
	for cursor := reply.GetOmittedCursor(); cursor != ""; {
		page := f.read(&pb.ReadJobRequest{JobId: reply.GetJobId(), Cursor: cursor, MaxBytes: 9999})
		got, cursor = append(got, page.GetOutput()), page.GetNextCursor()
	}
	if strings.Join(got, "") != want.String() {
		t.Error("the head and the pages are not the output")
	}
	f.expect(f.read(&pb.ReadJobRequest{JobId: reply.GetJobId(), Cursor: "-6"}), exited, "19999\n")
	for _, cursor := range []string{"x", "1.5", "99999999"} {
		_, err := f.ReadJob(f.ctx(), &pb.ReadJobRequest{JobId: reply.GetJobId(), Cursor: cursor})
		f.contains(f.refused(err, fault.InvalidArgument).Hint, "next_cursor")
	}
}

func TestBinaryOutputStaysWithinBudget(t *testing.T) {
	f := newFixture(t)
	for _, maxBytes := range []uint32{0, 600, 40_000} {
		reply := f.run(&pb.RunJobRequest{Command: `perl -e 'print "\xffa" x 50000'`, MaxBytes: maxBytes})
		page := f.read(&pb.ReadJobRequest{JobId: reply.GetJobId(), MaxBytes: maxBytes})
		if both := reply.GetOutput() + page.GetOutput(); !utf8.ValidString(both) || !strings.HasPrefix(page.GetOutput(), "\uFFFDa") {
			t.Errorf("got %q", both)
		}
	}
}

func TestJobBelongsToItsCaller(t *testing.T) {
	f := newFixture(t)
	id := f.run(&pb.RunJobRequest{Command: "sleep 300", WaitMs: new(uint32(0))}).GetJobId()
	f.sh("exit 4")
	_, unknown := f.StopJob(f.ctx(), &pb.StopJobRequest{JobId: "j_unknown"})
	want := *f.refused(unknown, fault.NotFound)
	want.Message = strings.Replace(want.Message, "j_unknown", id, 1)

	owner := f.call
	for _, change := range []func(){func() { f.call.Caller = "c_other" }, func() { f.call.Workspace = &pb.Workspace{Id: "w_other"} }} {
		change()
		_, readErr := f.ReadJob(f.ctx(), &pb.ReadJobRequest{JobId: id})
		_, stopErr := f.StopJob(f.ctx(), &pb.StopJobRequest{JobId: id})
		list, _ := f.ListJobs(f.ctx(), nil)
		if *f.refused(readErr, fault.NotFound) != want || *f.refused(stopErr, fault.NotFound) != want || list.GetText() != "" || list.GetRunning() != 0 {
			t.Errorf("got %v, %v, %v", readErr, stopErr, list)
		}
		f.call = owner
	}

	f.call.Workspace = nil
	list, err := f.ListJobs(f.ctx(), nil)
	if err != nil || list.GetRunning() != 1 || !strings.HasPrefix(list.GetText(), id+" running ") {
		t.Errorf("got %v, %v", list, err)
	}
	f.contains(list.GetText(), " exited exit_code=4 ", ": exit 4\n")
	f.expect(f.stop(id), stopped, "")
}
