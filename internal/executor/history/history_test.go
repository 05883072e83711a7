package history_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"paddock/internal/executor/guard"
	"paddock/internal/executor/history"
	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

type fixture struct {
	*tooltest.Fixture
	t       *testing.T
	scan    bool
	limits  *pb.Limits
	tracker *history.Tracker
}

func setUp(t *testing.T, scan bool, files map[string]string) *fixture {
	t.Helper()
	f := &fixture{Fixture: tooltest.New(t, files), t: t, scan: scan, limits: &pb.Limits{HistoryBytes: 1 << 30, HistoryAge: durationpb.New(time.Hour)}}
	f.open()
	t.Cleanup(func() { f.tracker.Close() })
	return f
}

func eachWay(t *testing.T, test func(t *testing.T, scan bool)) {
	t.Helper()
	for name, scan := range map[string]bool{"events": false, "scan": true} {
		t.Run(name, func(t *testing.T) { test(t, scan) })
	}
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) dir() string { return filepath.Join(f.Root, "../history") }

// open is the start of an executor.
func (f *fixture) open() {
	if f.tracker != nil {
		f.tracker.Close()
	}
	shelf := &history.Shelf{Dir: f.dir(), Limits: func(string) *pb.Limits { return f.limits }}
	f.tracker = history.Open(history.Config{Root: f.Root, Store: shelf.Of("w"), Guard: f.Guard, Scan: f.scan})
	f.must(f.tracker.Recover(func(string) error { return nil }))
}

// sh is the operator's work, unless an act is live. A command may fail.
func (f *fixture) sh(script string) {
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.Dir = f.Root
	_ = cmd.Run()
}

func (f *fixture) begin() *history.Act {
	act, err := f.tracker.Begin(f.Ctx, history.Origin{Tool: "job_run"})
	f.must(err)
	return act
}

func (f *fixture) run(script string) *pb.ChangeSummary {
	act := f.begin()
	f.sh(script)
	act.End()
	return act.Summary()
}

func (f *fixture) undo(id string) (left []string, err error) {
	plan, err := f.tracker.Store().Plan(id, false)
	if err != nil {
		return nil, err
	}
	ctx, _ := f.tracker.Record(f.Ctx, history.Origin{})
	return f.Dir.Restore(ctx, "r_undo", plan.Steps)
}

func (f *fixture) wantSummary(got *pb.ChangeSummary, want string) {
	f.t.Helper()
	if text := strings.TrimSpace(strings.Join(got.GetChanged(), " ") + " | " + strings.Join(got.GetNotCovered(), " ")); text != want {
		f.t.Errorf("got %q, want %q", text, want)
	}
}

func TestRandomCommandsAreUndoneAcrossRestarts(t *testing.T) {
	eachWay(t, func(t *testing.T, scan bool) {
		t.Helper()
		f := setUp(t, scan, nil)
		path := rapid.SampledFrom([]string{"a", "b", "a/a", "a/b", "b/a", "a/a/a"})
		step := rapid.Custom(func(t *rapid.T) string {
			form := rapid.SampledFrom([]string{
				"echo %[3]d > %[1]s", "echo %[3]d >> %[1]s", "mkdir -p %[1]s", "rm -rf %[1]s", "mv %[1]s %[2]s", "cp -R %[1]s %[2]s", "ln -s gone%[3]d %[1]s",
				"chmod 7%[3]d0 %[1]s", "rm -rf %[1]s; mkdir %[1]s",
			}).Draw(t, "form")
			return fmt.Sprintf("{ "+form+"; }", path.Draw(t, "path"), path.Draw(t, "other"), rapid.IntRange(0, 7).Draw(t, "n"))
		})
		rapid.Check(t, func(t *rapid.T) {
			f.sh(step.Draw(t, "the operator's"))
			if rapid.IntRange(0, 5).Draw(t, "restart") == 0 {
				f.open()
			}
			before := f.Tree()
			summary := f.run(strings.Join(rapid.SliceOfN(step, 1, 4).Draw(t, "script"), "; "))
			if id := summary.GetChangeId(); id != "" && rapid.Bool().Draw(t, "undo") {
				if left, err := f.undo(id); err != nil || len(left) > 0 || !maps.Equal(f.Tree(), before) {
					t.Fatalf("got %v, want %v; left %v: %v", f.Tree(), before, left, err)
				}
			} else if id == "" && !maps.Equal(f.Tree(), before) {
				t.Fatalf("%v became %v unseen", before, f.Tree())
			}
		})
	})
}

func TestWhatIsNotCovered(t *testing.T) {
	eachWay(t, func(t *testing.T, scan bool) {
		t.Helper()
		f := setUp(t, scan, map[string]string{".gitignore": "\uFEFFbuild/\r\n*.log\r\n", "build/out": "1", "run.log": "1", "src/a": "1", "src/.env": "SECRET=1"})
		f.wantSummary(f.run("echo 2 > build/out; echo 2 > new.log"), "|")
		f.wantSummary(f.run("echo 22 > run.log; echo 2 > src/a"), "src/a | run.log (ignored)")

		// Files that stop being ignored are not new, and those that start to be are covered once more.
		swapped := f.run("echo src > .gitignore; rm src/a")
		f.wantSummary(swapped, ".gitignore src/a |")
		if left, err := f.undo(swapped.GetChangeId()); err != nil || len(left) > 0 || f.Tree()["build/out"] != "2\n" || f.Tree()["src/a"] != "2\n" {
			t.Errorf("the undo gave %v: %v, %v", f.Tree(), left, err)
		}

		f.sh("head -c 17000000 /dev/zero > big")
		moved := f.run("mkdir d; mv big d/big")
		f.wantSummary(moved, "big d/ d/big | big (too large to keep, or unreadable) d/big (too large to keep, or unreadable)")
		if left, err := f.undo(moved.GetChangeId()); err != nil || len(left) != 3 || len(f.Tree()["d/big"]) != 17000000 {
			t.Errorf("the only copy must stay: %v, %v", left, err)
		}
		f.wantSummary(f.run("rm -r build src"), "src/ src/a | build (ignored) src/.env (hidden)")
		for path, content := range f.TreeAt(f.dir()) {
			if strings.Contains(content, "SECRET=1") {
				t.Errorf("%s holds a hidden file", path)
			}
		}
	})
}

func TestAWriteThroughAHardLinkChangesBothNames(t *testing.T) {
	eachWay(t, func(t *testing.T, scan bool) {
		t.Helper()
		f := setUp(t, scan, map[string]string{"one/a": "1", "two/": ""})
		f.wantSummary(f.run("ln one/a two/b; echo 2 >> two/b"), "one/a two/b |")
	})
}

func TestMoreEventsThanTheKernelQueues(t *testing.T) {
	f := setUp(t, false, map[string]string{"a": "1", "d/b": "1"})
	act := f.begin()
	for i := range 20_000 {
		f.must(os.Chtimes(f.Path([]string{"a", "d/b"}[i%2]), time.Now(), time.Now()))
	}
	f.sh("echo 2 > d/b; mkdir e")
	act.End()
	f.wantSummary(act.Summary(), "d/b e/ |")
	f.wantSummary(f.run("echo 1 > e/c"), "e/c |")
}

func TestACommandThatACrashInterruptedCanBeUndone(t *testing.T) {
	f := setUp(t, false, map[string]string{"src/a": "1"})
	// A clean stop before it must not hide the crash.
	f.run("true")
	f.open()
	_, err := os.Stat(f.dir() + "/w/resting")
	f.must(err)
	f.begin()
	f.sh("rm -r src")
	// The crash also cut the last record of each file short.
	f.sh("printf '\\77abc' | tee -a ../history/w/journal >> ../history/w/index")
	f.open()
	changes, err := f.tracker.Store().Changes()
	if err != nil || len(changes) != 1 || !changes[0].GetInterrupted() || !changes[0].GetUnattributed() {
		t.Fatalf("got %v, %v", changes, err)
	}
	if _, err := f.undo(changes[0].GetId()); err != nil || f.Tree()["src/a"] != "1" {
		t.Errorf("got %v, %v", f.Tree(), err)
	}
}

func TestDamagedContentsAreNeverRestored(t *testing.T) {
	f := setUp(t, false, map[string]string{"a": "first", "b": "other"})
	id := f.run("echo > a; rm b").GetChangeId()
	f.sh("grep -rl first ../history/w/objects | xargs sed -i.old s/first/forst/")
	if _, err := f.undo(id); !fault.Is(err, fault.NotFound) || !maps.Equal(f.Tree(), map[string]string{"a": "\n"}) {
		t.Errorf("got %v, %v", f.Tree(), err)
	}
}

func TestTheQuotaAndTheAgeLimit(t *testing.T) {
	f := setUp(t, false, map[string]string{"steady": "steady"})
	f.limits.HistoryBytes = 1 << 20
	stored := func() (bytes int) {
		for _, content := range f.TreeAt(f.dir()) {
			bytes += len(content)
		}
		return bytes
	}
	var ids []string
	for i := range 40 {
		if ids = append(ids, f.run(fmt.Sprintf("yes %d | head -c 80000 > a", i)).GetChangeId()); stored() > 1<<20 {
			t.Fatalf("after %d changes it takes %d bytes", i, stored())
		}
	}
	if _, err := f.undo(ids[0]); !fault.Is(err, fault.NotFound) {
		t.Errorf("the oldest change gave %v", err)
	}
	for _, i := range []int{39, 38, 37} {
		if _, err := f.undo(ids[i]); err != nil || !strings.HasPrefix(f.Tree()["a"], fmt.Sprintln(i-1)) {
			t.Fatalf("change %d: %v", i, err)
		}
	}

	f.Write("../history/w/trash/bin/file", "deleted")
	f.run("rm a")
	f.must(f.tracker.Store().Prune(time.Now()))
	if changes, _ := f.tracker.Store().Changes(); len(changes) == 0 || f.TreeAt(f.dir())["w/trash/bin/file"] == "" {
		t.Fatal("recent things were pruned")
	}
	f.must(f.tracker.Store().Prune(time.Now().Add(2 * time.Hour)))
	if changes, _ := f.tracker.Store().Changes(); len(changes) > 0 || stored() > 20_000 || f.TreeAt(f.dir())["w/trash/bin/file"] != "" {
		t.Errorf("%d changes and %d bytes outlived the limit", len(changes), stored())
	}
	// The tree as it is stays stored.
	if _, err := f.undo(f.run("rm steady").GetChangeId()); err != nil || f.Tree()["steady"] != "steady" {
		t.Error(err)
	}
}

func TestAFileThatWasMovedOutOfAnIgnoredDirectoryStays(t *testing.T) {
	f := setUp(t, false, map[string]string{".gitignore": "out/\n", "out/result": "only copy", "plain": "1"})
	// A file counts as old once the file system's clock has moved on.
	time.Sleep(50 * time.Millisecond)
	moved := f.run("mv out/result result; mv plain renamed; echo 2 >> renamed; mkdir gen; echo '*' > gen/.gitignore; echo > gen/new")
	f.wantSummary(moved, "gen/ gen/.gitignore plain renamed result | gen/new (ignored by a new rule) result (moved here from a path that is not covered)")
	if left, err := f.undo(moved.GetChangeId()); err != nil || len(left) != 2 || f.Tree()["result"] != "only copy" || f.Tree()["plain"] != "1" || f.Tree()["renamed"] != "" {
		t.Errorf("got %v; left %v: %v", f.Tree(), left, err)
	}
}

func TestTheOperatorsWriteThroughALinkElsewhereIsTheirs(t *testing.T) {
	f := setUp(t, false, map[string]string{"f": "1\n"})
	f.sh("ln f ../link")
	time.Sleep(50 * time.Millisecond)
	f.run("true")
	f.sh("echo operator >> ../link")
	if _, err := f.undo(f.run("echo agent >> f").GetChangeId()); err != nil || f.Tree()["f"] != "1\noperator\n" {
		t.Errorf("got %v: %v", f.Tree(), err)
	}
}

func TestAFileToolAtWorkDuringACommand(t *testing.T) {
	for later, want := range map[string]string{"true": "0\n", "echo 3 >> f": "0\n1\n2\n3\n"} {
		f := setUp(t, false, map[string]string{"f": "0\n"})
		act := f.begin()
		f.sh("echo 1 >> f")
		ctx, tool := f.tracker.Record(f.Ctx, history.Origin{})
		tool.Hold()
		f.must(tool.Keep(ctx, history.Root{Path: "f"}))
		f.sh("echo 2 >> f")
		tool.Finish()
		f.sh(later)
		act.End()
		// The command's change alone would take the tool's with it.
		if _, err := f.undo(act.Summary().GetChangeId()); !fault.Is(err, fault.Conflict) {
			t.Errorf("got %v", err)
		}
		plan, err := f.tracker.Store().Plan(tool.Summary().GetChangeId(), true)
		f.must(err)
		ctx, _ = f.tracker.Record(f.Ctx, history.Origin{})
		if _, err := f.Dir.Restore(ctx, "r_undo", plan.Steps); f.Tree()["f"] != want || (err == nil) != (later == "true") {
			t.Errorf("both together gave %v: %v", f.Tree(), err)
		}
	}
}

func TestAChangeIsNeverOneThatCouldNotHaveMadeIt(t *testing.T) {
	f := setUp(t, false, map[string]string{"src/": "", "docs/": ""})
	var charged []string
	free := f.begin()
	fenced, err := f.tracker.Begin(f.Ctx, history.Origin{
		Fence: guard.NewFence(nil, []string{"docs"}, nil, nil), Charge: func(paths []string) { charged = append(charged, paths...) },
	})
	f.must(err)
	f.sh("touch src/a docs/b")
	fenced.Detach()
	free.End()
	f.wantSummary(free.Summary(), "src/a |")
	f.sh("touch src/operator")
	fenced.End()
	f.wantSummary(fenced.Summary(), "docs/b |")
	if changes, _ := f.tracker.Store().Changes(); len(changes) != 2 || fmt.Sprint(charged) != "[docs/b]" || !fenced.Summary().GetShared() || free.Summary().GetShared() {
		t.Errorf("charged %v of %v", charged, changes)
	}
}
