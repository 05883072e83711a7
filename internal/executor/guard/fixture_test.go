package guard

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"paddock/internal/executor/git/gittest"
	"paddock/internal/pb"
	"paddock/internal/sandbox/native"
)

func TestMain(m *testing.M) {
	native.RunHelper()
	// The guard reads the operator's git config, and the tester's must not count.
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"} {
		if err := os.Setenv(name, "/nonexistent"); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// fixture is a workspace. The test plays the operator and, between begin and end, a job.
type fixture struct {
	*testing.T
	root   string
	config Config
	pace   pace
	guard  *Guard
	state  atomic.Pointer[pb.GuardState]
	saves  atomic.Int32
}

// bothWays runs a test with events and with scanning, which is how macOS works.
func bothWays(t *testing.T, test func(*fixture)) {
	t.Helper()
	for name, scan := range map[string]bool{"events": false, "scanning": true} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{T: t, root: filepath.Join(gittest.Dir(t), "workspace"), pace: usualPace}
			f.pace.scan, f.pace.poll = scan, 10*time.Millisecond
			f.config.QuarantineDir = filepath.Join(gittest.Dir(t), "quarantine")
			f.must(os.Mkdir(f.root, 0o755))
			test(f)
		})
	}
}

func (f *fixture) open() {
	f.Helper()
	if f.config.Git == nil {
		config := gittest.Config(f, f.root)
		f.config.Repository, f.config.Git = config.Repository, gittest.Runner(f, config)
	}
	f.config.Root, f.config.State = f.root, f.state.Load()
	if f.config.Save == nil {
		f.config.Save = func(state *pb.GuardState) error {
			f.state.Store(state)
			f.saves.Add(1)
			return nil
		}
	}
	g, err := open(f.config, f.pace)
	f.must(err)
	f.guard = g
	f.Cleanup(func() { f.must(g.Close()) })
}

func (f *fixture) must(err error) {
	f.Helper()
	gittest.Must(f, err)
}

func (f *fixture) abs(rel string) string { return filepath.Join(f.root, rel) }

func (f *fixture) put(rel, content string) {
	f.Helper()
	gittest.Write(f, f.root, rel, content)
}

// write makes files that hold their own names.
func (f *fixture) write(rels ...string) {
	f.Helper()
	for _, rel := range rels {
		f.put(rel, rel+"\n")
	}
}

func (f *fixture) link(rel, target string) {
	f.Helper()
	f.must(os.MkdirAll(filepath.Dir(f.abs(rel)), 0o755))
	f.must(os.Symlink(target, f.abs(rel)))
}

func (f *fixture) rename(from, to string) {
	f.Helper()
	f.must(os.Rename(f.abs(from), f.abs(to)))
}

func (f *fixture) read(rel string) string {
	content, _ := os.ReadFile(f.abs(rel))
	return string(content)
}

func (f *fixture) exists(rel string) bool {
	_, err := os.Lstat(f.abs(rel))
	return err == nil
}

func (f *fixture) git(args ...string) string {
	f.Helper()
	return gittest.Git(f, f.root, args...)
}

func (f *fixture) sync() *View {
	f.Helper()
	view, err := f.guard.Sync(f.Context())
	f.must(err)
	return view
}

func (f *fixture) begin() *View {
	f.Helper()
	view, err := f.guard.BeginJob(f.Context())
	f.must(err)
	return view
}

// end ends a job, from which exactly the given paths must have been taken.
func (f *fixture) end(want ...string) []*pb.Quarantined {
	f.Helper()
	records, err := f.guard.EndJob(f.Context())
	f.must(err)
	var got []string
	for _, record := range records {
		got = append(got, record.GetPath())
	}
	f.same("quarantined", slices.Compact(slices.Sorted(slices.Values(got))), want)
	return records
}

func (f *fixture) same(what string, got, want []string) {
	f.Helper()
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		f.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// masked checks the whole list of existing paths of a class.
func (f *fixture) masked(class Class, want ...string) {
	f.Helper()
	f.same([]string{Protected: "protected", Hidden: "hidden"}[class], f.sync().Paths(class), want)
}

func (f *fixture) classed(class Class, rels ...string) {
	f.Helper()
	view := f.sync()
	for _, rel := range rels {
		if got := view.Classify(rel); got.Class != class {
			f.Errorf("%q: got %+v, want class %d", rel, got, class)
		}
	}
}

func (f *fixture) until(what string, done func() bool) {
	f.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("gave up waiting until %s", what)
		}
	}
}

func words(list string) []string { return strings.Fields(list) }
