package workspace_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	request = "r_1"
	// gone as new content removes the file.
	gone = "(gone)"
)

func noJournal(*pb.FilePlan) error { return nil }

// change commits new contents by path, in the order of the paths.
func change(ctx context.Context, dir *workspace.Dir, to files, journal func(*pb.FilePlan) error) error {
	paths := slices.Sorted(maps.Keys(to))
	batch, err := dir.Begin(ctx, request, paths)
	if err != nil {
		return err
	}
	defer batch.Close()
	for i, path := range paths {
		if to[path] == gone {
			batch.Target(i).Remove()
		} else {
			batch.Target(i).Replace(strings.NewReader(to[path]), "")
		}
	}
	return batch.Commit(journal, true)
}

func write(f *tooltest.Fixture, path, content string) error {
	return change(f.Ctx, f.Dir, files{path: content}, noJournal)
}

func begin(tb testing.TB, f *tooltest.Fixture, paths ...string) *workspace.Batch {
	tb.Helper()
	batch, err := f.Dir.Begin(f.Ctx, request, paths)
	must(tb, err)
	return batch
}

func modeOf(t *testing.T, path string) fs.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	return info.Mode()
}

// trashed is what the trash holds, by original path.
func trashed(f *tooltest.Fixture) files {
	found := files{}
	if _, err := os.Stat(f.Trash); err != nil {
		return found
	}
	for path, content := range f.TreeAt(f.Trash) {
		_, original, _ := strings.Cut(path, "/")
		found[original] = content
	}
	return found
}

func TestCommit(t *testing.T) {
	f := tooltest.New(t, files{"old": "1", "d/doomed": "2", "d/real": "3", "link": "-> d/real", "dangling": "-> made/x"})
	var plan *pb.FilePlan
	must(t, change(f.Ctx, f.Dir, files{"old": "one", "d/doomed": gone, "link": "three", "dangling": "x", "a/b/new": "", "a/b/new2": "n"},
		func(p *pb.FilePlan) error {
			if plan = p; f.Read("old") != "1" {
				t.Error("a change landed before the journal was written")
			}
			return nil
		}))
	wantTree(t, f, files{
		"old": "one", "d/real": "three", "link": "-> d/real", "dangling": "-> made/x", "made/x": "x", "a/b/new": "", "a/b/new2": "n",
	})
	if got := trashed(f); !maps.Equal(got, files{"d/doomed": "2"}) || len(plan.GetFiles()) != 6 {
		t.Errorf("the trash holds %v, and the plan is %v", got, plan)
	}
	must(t, os.WriteFile(f.Path("by-umask"), nil, 0o666))
	if got, want := modeOf(t, f.Path("a/b/new")), modeOf(t, f.Path("by-umask")); got != want {
		t.Errorf("a new file has mode %v, want %v", got, want)
	}
	f.Refused(write(f, "link", gone), fault.InvalidArgument, "is a link to d/real")
}

func TestJournalIsOnlyForKeyedOrSeveral(t *testing.T) {
	f := tooltest.New(t, files{"a": "", "b": "", "alias": "-> a"})
	for paths, want := range map[string]bool{"a": false, "a alias ./a": false, "a b": true} {
		names := strings.Fields(paths)
		batch, journaled := begin(t, f, names...), false
		for i := range names {
			batch.Target(i).Replace(strings.NewReader(paths), "")
		}
		must(t, batch.Commit(func(*pb.FilePlan) error { journaled = true; return nil }, false))
		batch.Close()
		if journaled != want || f.Read("a") != paths {
			t.Errorf("%s: journaled is %v, and a holds %q", paths, journaled, f.Read("a"))
		}
	}
}

func TestWriteRefuses(t *testing.T) {
	tree := files{
		".git/config": "", ".vscode/tasks.json": "{}", ".env": marker, "dir/": "", "locked": "keep", "to-hook": "-> .git/hooks/pre-commit",
		"dangling": "-> ../planted", "sub/.zed": "-> ../dir", "node_modules/p/HEAD": "ref: refs/heads/x", "node_modules/p/objects/": "",
	}
	f := tooltest.New(t, tree)
	must(t, os.Chmod(f.Path("locked"), 0o444))
	for _, path := range []string{
		".git/config", ".GIT/new", ".vscode/tasks.json", ".env", "new/.mcp.json", "to-hook", "dangling", "../planted",
		"sub/.zed/tasks.json", "node_modules/p/refs/heads/x",
	} {
		f.Refused(write(f, path, "x"), fault.Denied)
	}
	f.Refused(write(f, "locked", "x"), fault.Denied, "read-only", "chmod")
	for _, path := range []string{"dir", "new/", "locked/x", "."} {
		f.Refused(write(f, path, "x"), fault.InvalidArgument)
	}
	wantTree(t, f, tree)
	if _, err := os.Lstat(f.Path("../planted")); err == nil {
		t.Error("a file was made outside")
	}
	must(t, change(f.Ctx, f.Dir, files{".vscode/extensions.json": "{}", ".git/../plain": "", "other/refs/x": ""}, noJournal))
	f.Refused(change(f.Ctx, f.Dir, files{"node_modules/q/HEAD": "", "node_modules/q/objects/x": "", "node_modules/q/refs/x": ""}, noJournal),
		fault.Denied, "git repository")
}

// spy runs a function when it is first read, which is while a temporary file is open.
type spy func()

func (s spy) Read([]byte) (int, error) { s(); return 0, io.EOF }

func TestReplaceKeepsWhatTheFileHad(t *testing.T) {
	f := tooltest.New(t, files{"deploy.sh": "old"})
	path := f.Path("deploy.sh")
	must(t, os.Link(path, f.Path("../elsewhere")))
	must(t, unix.Setxattr(path, "user.note", []byte("kept"), 0))
	owner := os.Getuid()
	if owner == 0 {
		owner = 1234
		must(t, os.Chown(path, owner, owner))
	}
	must(t, os.Chmod(path, 0o750))
	batch := begin(t, f, "deploy.sh")
	defer batch.Close()
	batch.Target(0).Replace(io.MultiReader(strings.NewReader("new"), spy(func() {
		temps, _ := filepath.Glob(f.Path(".paddock-" + request + "-*"))
		if len(temps) != 1 || modeOf(t, temps[0])&^0o700 != 0 {
			t.Errorf("the temporary files are %v, or one is open to others", temps)
		}
	})), "")
	must(t, batch.Commit(nil, false))
	wantTree(t, f, files{"deploy.sh": "new"})
	info, err := os.Stat(path)
	must(t, err)
	note := make([]byte, 4)
	_, err = unix.Getxattr(path, "user.note", note)
	if info.Mode() != 0o750 || int(info.Sys().(*syscall.Stat_t).Uid) != owner || string(note) != "kept" {
		t.Errorf("now %v, %+v, with the note %q (%v)", info.Mode(), info.Sys(), note, err)
	}
	if f.Read("../elsewhere") != "old" {
		t.Error("the other name changed")
	}
}

func TestParallelEditsAllLand(t *testing.T) {
	f := tooltest.New(t, files{"d/a": "", "b": "", "alias": "-> d/a", "dirlink": "-> d"})
	var group sync.WaitGroup
	for i := range 20 {
		group.Go(func() {
			paths := []string{[]string{"d/a", "alias", "dirlink/a", f.Path("d/a")}[i%4], "b", "fresh/dir/c"}
			if i%2 == 0 {
				slices.Reverse(paths)
			}
			batch, err := f.Dir.Begin(f.Ctx, request, paths)
			if err != nil {
				t.Error(err)
				return
			}
			defer batch.Close()
			for j := range paths {
				var content io.Reader = strings.NewReader("x")
				if file, err := batch.Target(j).Open(); err == nil {
					content = io.MultiReader(file, content)
				}
				batch.Target(j).Replace(content, "")
			}
			if err := batch.Commit(noJournal, false); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	all := strings.Repeat("x", 20)
	wantTree(t, f, files{"d/a": all, "b": all, "fresh/dir/c": all, "alias": "-> d/a", "dirlink": "-> d"})
}

func TestWaitingForALockEndsWithTheCall(t *testing.T) {
	f := tooltest.New(t, files{"d/a": ""})
	held := begin(t, f, "d/a")
	ctx, cancel := context.WithTimeout(f.Ctx, 20*time.Millisecond)
	defer cancel()
	_, err := f.Dir.Delete(ctx, request, "d")
	f.Refused(err, fault.Timeout)
	must(t, write(f, "d/other", "free"))
	held.Close()
	must(t, write(f, "d/a", "mine"))
}

func TestAnotherProgramsChangeIsAConflict(t *testing.T) {
	for name, meddle := range map[string]func(*tooltest.Fixture) error{
		"save in place": func(f *tooltest.Fixture) error { return os.WriteFile(f.Path("d/b"), []byte("theirs"), 0o644) },
		"same size and time": func(f *tooltest.Fixture) error {
			info, _ := os.Stat(f.Path("d/b"))
			f.Write("d/b", "B")
			return os.Chtimes(f.Path("d/b"), info.ModTime(), info.ModTime())
		},
		"save by rename":     func(f *tooltest.Fixture) error { f.Write("x", "b"); return os.Rename(f.Path("x"), f.Path("d/b")) },
		"delete":             func(f *tooltest.Fixture) error { return os.Remove(f.Path("d/b")) },
		"move the directory": func(f *tooltest.Fixture) error { return os.Rename(f.Path("d"), f.Path("e")) },
		// These two show only when the last rename is tried, after the others have landed.
		"create first": func(f *tooltest.Fixture) error { return os.WriteFile(f.Path("z"), []byte("theirs"), 0o644) },
		"plant a link": func(f *tooltest.Fixture) error { return os.Symlink("../outside", f.Path("z")) },
	} {
		t.Run(name, func(t *testing.T) {
			tree := files{"a": "a", "c": "c", "d/b": "b"}
			f, twin := tooltest.New(t, tree), tooltest.New(t, tree)
			must(t, meddle(twin))
			err := change(f.Ctx, f.Dir, files{"a": "A", "c": gone, "d/b": "ours", "new/dir/n": "n", "z": "z"},
				func(*pb.FilePlan) error { return meddle(f) })
			f.Refused(err, fault.Conflict)
			wantTree(t, f, twin.Tree())
			if got := trashed(f); len(got) > 0 {
				t.Errorf("the trash holds %v", got)
			}
		})
	}
}

func TestFailureLeavesNothing(t *testing.T) {
	f := tooltest.New(t, files{"a": "a"})
	full := errors.New("the store is full")
	if err := change(f.Ctx, f.Dir, files{"a": "A", "x/y/z": "z"}, func(*pb.FilePlan) error { return full }); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	batch := begin(t, f, "a", "x/y/z")
	defer batch.Close()
	batch.Target(0).Replace(strings.NewReader("A"), "")
	batch.Target(1).Replace(iotest.ErrReader(unix.ENOSPC), "")
	f.Refused(batch.Commit(noJournal, false), fault.Unavailable, "disk space")
	wantTree(t, f, files{"a": "a"})
}

func TestNoDescriptorIsLeft(t *testing.T) {
	f := tooltest.New(t, files{"d/e/a": "a", "l": "-> d/e"})
	open := func() int {
		dir, err := os.Open("/dev/fd")
		must(t, err)
		defer dir.Close()
		names, err := dir.Readdirnames(-1)
		must(t, err)
		return len(names)
	}
	round := func(i int) {
		for _, path := range []string{"l/a", "d/E/aa", "l/../../..", "l/a/x", fmt.Sprint("n", i, "/m/x"), ".git/x", "d"} {
			exercise(f, path, fmt.Sprint("out", i, "/deep/"))
		}
	}
	round(0)
	before := open()
	for i := range 3 {
		round(i + 1)
	}
	if after := open(); after > before {
		t.Errorf("%d descriptors were open, and now %d", before, after)
	}
}

func BenchmarkReplace(b *testing.B) {
	content := strings.Repeat("x", 4096)
	f := tooltest.New(b, files{"src/main.go": content})
	b.Run("batch", func(b *testing.B) {
		for b.Loop() {
			batch := begin(b, f, "src/main.go")
			batch.Target(0).Replace(strings.NewReader(content), "")
			must(b, batch.Commit(nil, false))
			batch.Close()
		}
	})
	b.Run("bare", func(b *testing.B) {
		dir, err := os.Open(f.Path("src"))
		must(b, err)
		defer dir.Close()
		for b.Loop() {
			file, err := os.Create(f.Path("src/temp"))
			must(b, err)
			_, err = file.WriteString(content)
			must(b, errors.Join(err, file.Sync(), file.Close(), os.Rename(file.Name(), f.Path("src/main.go")), dir.Sync()))
		}
	})
}

// Parallel writes into one new directory do this to each other.
func TestADirectoryMayAppearOnTheWay(t *testing.T) {
	f := tooltest.New(t, files{})
	for round := range 40 {
		dir := fmt.Sprint(round, "/a/b/c/d/e/f/g")
		var group sync.WaitGroup
		var made atomic.Bool
		group.Go(func() {
			defer made.Store(true)
			if err := os.MkdirAll(f.Path(dir), 0o700); err != nil {
				t.Error(err)
			}
		})
		for done := false; !done; {
			done = made.Load()
			batch, err := f.Dir.Begin(f.Ctx, request, []string{dir + "/file"})
			must(t, err)
			batch.Close()
		}
		group.Wait()
	}
}
