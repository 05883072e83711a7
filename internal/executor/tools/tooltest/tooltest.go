// Package tooltest gives the test of a file tool a real workspace and a call into it.
package tooltest

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/call"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Fixture is a workspace outside any repository, under the default guard.
type Fixture struct {
	// Root has no link in it. Its parent is the test's own, for files outside the workspace.
	Root  string
	Trash string
	// Ctx carries Call.
	Ctx   context.Context
	Call  *call.Call
	Dir   *workspace.Dir
	Guard *guard.Guard

	t       testing.TB
	mu      sync.Mutex
	journal []Journaled
}

// Journaled is what one call of Journal received.
type Journaled struct {
	Plan  *pb.FilePlan
	Reply proto.Message
}

// linkMark starts the content that stands for a link, in New and in Tree.
const linkMark = "-> "

// New makes a workspace that holds files, by path. A path that ends in a slash is
// a directory, and content of the form "-> target" is a link.
func New(tb testing.TB, files map[string]string) *Fixture {
	tb.Helper()
	base, err := filepath.EvalSymlinks(tb.TempDir())
	f := &Fixture{Root: filepath.Join(base, "project"), Trash: filepath.Join(base, "trash"), t: tb}
	f.must(err)
	f.must(os.Mkdir(f.Root, 0o750))
	for rel, content := range files {
		f.Write(rel, content)
	}
	f.Guard, err = guard.Open(guard.Config{Root: f.Root, QuarantineDir: filepath.Join(base, "quarantine")})
	f.must(err)
	tb.Cleanup(func() { f.must(f.Guard.Close()) })
	f.Dir, err = workspace.Open(workspace.Config{Root: f.Root, Guard: f.Guard, Trash: f.Trash})
	f.must(err)
	tb.Cleanup(func() { f.must(f.Dir.Close()) })
	f.Call = &call.Call{ID: "r_test", Caller: "test", Workspace: &pb.Workspace{}, Dir: f.Dir, Journal: f.record}
	f.Ctx = call.With(tb.Context(), f.Call)
	return f
}

func (f *Fixture) record(plan *pb.FilePlan, reply proto.Message) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.journal = append(f.journal, Journaled{proto.CloneOf(plan), proto.Clone(reply)})
	return nil
}

// Journal returns what the call's Journal has received, oldest first.
func (f *Fixture) Journal() []Journaled {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.journal)
}

// Path is the absolute form of rel.
func (f *Fixture) Path(rel string) string { return filepath.Join(f.Root, rel) }

// Write makes an entry as another program would, in the notation of New.
//
//nolint:gosec // A fixture has the modes of an ordinary project.
func (f *Fixture) Write(rel, content string) {
	f.t.Helper()
	f.must(os.MkdirAll(filepath.Dir(f.Path(rel)), 0o755))
	if target, ok := strings.CutPrefix(content, linkMark); ok {
		f.must(os.Symlink(target, f.Path(rel)))
	} else if strings.HasSuffix(rel, "/") {
		f.must(os.MkdirAll(f.Path(rel), 0o755))
	} else {
		f.must(os.WriteFile(f.Path(rel), []byte(content), 0o644))
	}
}

// Read returns a file's contents, as another program would see them.
func (f *Fixture) Read(rel string) string {
	f.t.Helper()
	content, err := os.ReadFile(f.Path(rel))
	f.must(err)
	return string(content)
}

// Tree returns the whole workspace in the notation of New. Only empty directories are listed.
func (f *Fixture) Tree() map[string]string {
	f.t.Helper()
	return f.TreeAt(f.Root)
}

// TreeAt is Tree for any directory.
func (f *Fixture) TreeAt(dir string) map[string]string {
	f.t.Helper()
	tree := map[string]string{}
	f.must(filepath.WalkDir(dir, func(abs string, entry fs.DirEntry, err error) error {
		if err != nil || abs == dir {
			return err
		}
		rel := abs[len(dir)+1:]
		delete(tree, filepath.Dir(rel)+"/")
		switch {
		case entry.IsDir():
			tree[rel+"/"] = ""
		case entry.Type().IsRegular():
			content, err := os.ReadFile(abs) //nolint:gosec // Nothing else changes the tree during the walk.
			tree[rel] = string(content)
			return err
		case entry.Type() == fs.ModeSymlink:
			target, err := os.Readlink(abs)
			tree[rel] = linkMark + target
			return err
		default:
			tree[rel] = entry.Type().String()
		}
		return nil
	}))
	return tree
}

// Refused fails the test unless err has the code, and its message or hint holds each of the words.
func (f *Fixture) Refused(err error, code fault.Code, words ...string) {
	f.t.Helper()
	if !fault.Is(err, code) {
		f.t.Fatalf("got %v (%T), want a fault %v", err, err, code)
	}
	said := fault.From(err).Message + "\n" + fault.From(err).Hint
	for _, word := range words {
		if !strings.Contains(said, word) {
			f.t.Fatalf("the fault lacks %q:\n%s", word, said)
		}
	}
}

func (f *Fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}
