package workspace_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/guard"
	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/executor/workspace"
	"paddock/internal/pb"
)

const crashRoot = "PADDOCK_TEST_CRASH_ROOT"

func TestMain(m *testing.M) {
	if root := os.Getenv(crashRoot); root != "" {
		if err := commitUntilKilled(root); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

// bigChange is long enough to land that a kill can fall in the middle.
func bigChange() (before, changes, after files) {
	before, changes = files{"doomed": "doomed"}, files{"doomed": gone}
	after = files{"new/dir/file": "new"}
	for i := range 24 {
		name := fmt.Sprintf("d%d/f%d", i%2, i)
		before[name], after[name] = "old "+name, "new "+name
	}
	maps.Copy(changes, after)
	return before, changes, after
}

// commitUntilKilled is the child. It writes a line as it starts, as it has journaled and as it ends.
func commitUntilKilled(root string) error {
	g, err := guard.Open(guard.Config{Root: root})
	if err != nil {
		return err
	}
	dir, err := workspace.Open(workspace.Config{Root: root, Guard: g, Trash: filepath.Join(root, "../trash")})
	if err != nil {
		return err
	}
	_, changes, _ := bigChange()
	fmt.Println("staging")
	defer fmt.Println("done")
	return change(context.Background(), dir, changes, func(plan *pb.FilePlan) error {
		defer fmt.Println("landing")
		encoded, err := proto.Marshal(plan)
		path := filepath.Join(root, "../plan")
		return errors.Join(err, os.WriteFile(path+".new", encoded, 0o600), os.Rename(path+".new", path))
	})
}

// crash kills a child once it has said line and then when() holds. It returns the plan, if one was journaled.
func crash(t *testing.T, f *tooltest.Fixture, line string, when func() bool) *pb.FilePlan {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	child := exec.Command(self)
	child.Env, child.Stderr = append(os.Environ(), crashRoot+"="+f.Root), os.Stderr
	out, err := child.StdoutPipe()
	must(t, err)
	must(t, child.Start())
	for lines := bufio.NewScanner(out); lines.Text() != line; {
		if !lines.Scan() {
			t.Fatalf("the child ended before %s: %v", line, child.Wait())
		}
	}
	for deadline := time.Now().Add(10 * time.Second); !when() && time.Now().Before(deadline); {
		// A sleeper gets the processor back sooner than a spinner does.
		time.Sleep(20 * time.Microsecond)
	}
	_ = child.Process.Kill()
	_ = child.Wait()
	encoded, err := os.ReadFile(f.Path("../plan"))
	if err != nil {
		return nil
	}
	plan := &pb.FilePlan{}
	must(t, proto.Unmarshal(encoded, plan))
	return plan
}

func TestBatchIsWholeOrAbsentAfterAKill(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	before, _, after := bigChange()
	halfway := 0
	for round := range 24 {
		f := tooltest.New(t, before)
		var plan *pb.FilePlan
		if round%3 == 0 {
			until := time.Duration(random.IntN(8000)) * time.Microsecond
			var start time.Time
			plan = crash(t, f, "staging", func() bool {
				if start.IsZero() {
					start = time.Now()
				}
				return time.Since(start) > until
			})
		} else {
			watched := fmt.Sprintf("d0/f%d", 2*random.IntN(12))
			plan = crash(t, f, "landing", func() bool {
				content, _ := os.ReadFile(f.Path(watched))
				return string(content) == after[watched]
			})
		}
		if f.Read("d0/f0")[:3] != f.Read("d1/f9")[:3] {
			halfway++
		}
		outcome, err := f.Dir.Recover(f.Ctx, request, plan)
		must(t, err)
		switch outcome {
		case workspace.Landed:
			wantTree(t, f, after)
			if trashed(f)["doomed"] != "doomed" {
				t.Fatal("the removed file is not in the trash")
			}
		case workspace.Untouched:
			if plan == nil {
				// Only a plan says which empty directories were the batch's.
				_, _ = os.Remove(f.Path("new/dir")), os.Remove(f.Path("new"))
			}
			wantTree(t, f, before)
		default:
			t.Fatalf("round %d: %v, with %v", round, outcome, f.Tree())
		}
	}
	t.Logf("%d kills fell between two renames", halfway)
}

// interrupt leaves the tree as a crash would after some files of a batch have landed.
func interrupt(t *testing.T, f *tooltest.Fixture, changes files, landed int) *pb.FilePlan {
	t.Helper()
	var plan *pb.FilePlan
	var staged files
	stop := errors.New("stop")
	err := change(f.Ctx, f.Dir, changes, func(p *pb.FilePlan) error { plan, staged = p, f.Tree(); return stop })
	if !errors.Is(err, stop) {
		t.Fatal(err)
	}
	for path, content := range staged {
		f.Write(path, content)
	}
	for _, file := range plan.GetFiles()[:landed] {
		name, temp := f.Path(string(file.GetPath())), tempOf(f, file)
		// A missing side is a creation or a removal.
		_, _, _ = os.Rename(name, temp+"~"), os.Rename(temp, name), os.Rename(temp+"~", temp)
	}
	return plan
}

func tempOf(f *tooltest.Fixture, file *pb.PlannedFile) string {
	return f.Path(filepath.Join(filepath.Dir(string(file.GetPath())), file.GetTemp()))
}

func TestRecover(t *testing.T) {
	before := files{"a": "a", "b": "b", "z": "z"}
	changes := files{"a": "A", "b": gone, "c/d": "D", "z": "Z"}
	after := files{"a": "A", "c/d": "D", "z": "Z"}
	// Each meddling gets the last file's path and that of its temporary file.
	for name, c := range map[string]struct {
		landed  int
		meddle  func(z, temp string) error
		outcome workspace.Outcome
		want    files
	}{
		"none landed":  {0, nil, workspace.Untouched, before},
		"one landed":   {1, nil, workspace.Landed, after},
		"three landed": {3, nil, workspace.Landed, after},
		"all landed":   {4, nil, workspace.Landed, after},
		"temp lost":    {3, func(_, temp string) error { return os.Remove(temp) }, workspace.Untouched, before},
		"temp forged":  {3, func(_, temp string) error { return os.WriteFile(temp, []byte("evil"), 0o644) }, workspace.Untouched, before},
		"temp is a link": {3, func(_, temp string) error {
			return errors.Join(os.Remove(temp), os.Symlink("a", temp))
		}, workspace.Untouched, before},
		"spare linked":  {3, func(z, temp string) error { return os.Link(z, temp+"~") }, workspace.Landed, after},
		"spare renamed": {3, func(z, temp string) error { return os.Rename(z, temp+"~") }, workspace.Landed, after},
		"spare left":    {4, func(_, temp string) error { return os.Rename(temp, temp+"~") }, workspace.Landed, after},
		"edited since": {1, func(z, _ string) error { return os.WriteFile(z, []byte("theirs"), 0o644) },
			workspace.Mixed, files{"a": "A", "b": "b", "c/": "", "z": "theirs"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := tooltest.New(t, before)
			plan := interrupt(t, f, changes, c.landed)
			if c.meddle != nil {
				must(t, c.meddle(f.Path("z"), tempOf(f, plan.GetFiles()[3])))
			}
			for range 2 {
				if outcome, err := f.Dir.Recover(f.Ctx, request, plan); err != nil || outcome != c.outcome {
					t.Fatalf("got %v, %v; want %v", outcome, err, c.outcome)
				}
				wantTree(t, f, c.want)
			}
			if got := trashed(f); c.outcome == workspace.Mixed && (got["a"] != "a" || got["z"] != "Z") {
				t.Errorf("the trash holds %v", got)
			}
		})
	}
}

func TestRecoverFollowsNoLinkThatTookADirectorysPlace(t *testing.T) {
	f := tooltest.New(t, files{"a": "a", "d/b": "b"})
	plan := interrupt(t, f, files{"a": "A", "d/b": "B"}, 1)
	must(t, os.Rename(f.Path("d"), f.Path("e")))
	f.Write("d", "-> e")
	if outcome, err := f.Dir.Recover(f.Ctx, request, plan); err != nil || outcome != workspace.Mixed {
		t.Fatal(outcome, err)
	}
	wantTree(t, f, files{"a": "A", "d": "-> e", "e/b": "b"})
}

func TestRecoverWithNoPlanSweepsOnlyItsOwn(t *testing.T) {
	kept := files{"d/a": "a", ".paddock-r_1-2-3": "", ".paddock-r_12-1": "", ".paddock-r_1-notes": "", "out": "-> ../outside"}
	f := tooltest.New(t, kept)
	for path := range strings.FieldsSeq(".paddock-r_1-1 d/.paddock-r_1-22 d/.paddock-r_1-3/tree/x ../outside/.paddock-r_1-4") {
		f.Write(path, "temp")
	}
	must(t, os.Chmod(f.Path("d/.paddock-r_1-3/tree"), 0o500))
	if outcome, err := f.Dir.Recover(f.Ctx, request, nil); err != nil || outcome != workspace.Untouched {
		t.Fatal(outcome, err)
	}
	wantTree(t, f, kept)
	if f.Read("../outside/.paddock-r_1-4") != "temp" {
		t.Error("the sweep went outside")
	}
}
