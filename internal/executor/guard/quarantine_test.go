package guard

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"paddock/internal/executor/git/gittest"
	"paddock/internal/executor/nofollow"
	"paddock/internal/executor/watch"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// elsewhere puts the quarantine on another file system, where the machine has one at hand.
func (f *fixture) elsewhere() {
	if runtime.GOOS == "linux" {
		dir, err := os.MkdirTemp("/dev/shm", "paddock-test-")
		f.must(err)
		f.Cleanup(func() { f.must(os.RemoveAll(dir)) })
		f.config.QuarantineDir = dir
	}
}

func TestQuarantineAndRelease(t *testing.T) {
	bothWays(t, func(f *fixture) {
		reported := make(chan *pb.Quarantined, 100)
		f.config.Quarantined = func(record *pb.Quarantined) { reported <- record }
		f.elsewhere()
		f.open()
		f.write("before/.envrc")
		f.begin()

		// It is taken while the job runs, and before it is written.
		file, err := os.OpenFile(f.abs(".mcp.json"), os.O_CREATE|os.O_WRONLY, 0o750)
		f.must(err)
		f.until("it is reported", func() bool { return len(reported) > 0 })
		_, err = file.WriteString("late")
		f.must(errors.Join(err, file.Close()))

		f.write("staged/Tasks.json", "staged/notes.md", ".claude/commands/a/b.md", "node_modules/a/.envrc", "odd\xff\n/.envrc")
		f.rename("staged", ".VSCode")
		f.link("a/.zed", "../before")
		f.must(syscall.Mkfifo(f.abs(".envrc"), 0o600))
		const odd = `"odd\xff\n/.envrc"`
		f.end(".mcp.json", ".VSCode/Tasks.json", ".claude/commands/a/b.md", "a/.zed", ".envrc", odd)
		f.masked(Protected, "before/.envrc")
		if f.exists(".mcp.json") || !f.exists(".VSCode/notes.md") || len(f.state.Load().GetQuarantined()) != 6 {
			f.Errorf("saved %v", f.state.Load())
		}

		f.write(".envrc")
		f.must(os.RemoveAll(f.abs(".claude")))
		f.begin()
		for rel, code := range map[string]fault.Code{".envrc": fault.Conflict, "never": fault.NotFound} {
			if _, err := f.guard.Release(f.Context(), rel); !fault.Is(err, code) {
				f.Errorf("release %s: %v", rel, err)
			}
		}
		for _, name := range []string{(<-reported).GetId(), f.abs(".claude/commands/a/b.md"), "a/.zed", odd} {
			_, err := f.guard.Release(f.Context(), name)
			f.must(err)
		}
		f.end()
		f.masked(Protected, "before/.envrc", ".envrc", ".mcp.json", ".claude/commands", "a/.zed", "odd\xff\n/.envrc")
		if info, err := os.Stat(f.abs(".mcp.json")); err != nil || info.Mode() != 0o750 || f.read(".mcp.json") != "late" || len(f.guard.Held()) != 2 {
			f.Errorf("released %q, %v; held %v", f.read(".mcp.json"), err, f.guard.Held())
		}
	})
}

func TestOperatorSaves(t *testing.T) {
	bothWays(t, func(f *fixture) {
		views := make(chan *View, 1000)
		opened := make(chan struct{})
		f.config.MasksChanged = func() {
			<-opened
			if view, err := f.guard.Sync(f.Context()); err == nil {
				views <- view
			}
		}
		f.write(".env", "app/.envrc", ".claude/commands/a.md", ".mcp.json")
		f.open()
		close(opened)
		f.begin()
		f.end()
		f.write(".env.local")
		f.must(os.Remove(f.abs(".mcp.json")))
		f.same("the second job's", f.begin().Paths(Hidden), []string{".env", ".env.local"})

		for _, rel := range []string{".env", "app/.envrc"} {
			f.put("new", "saved")
			f.rename("new", rel)
			now, _ := nofollow.Lstat(f.abs(rel))
			f.until("the lapse is announced", func() bool { return len(views) > 0 && (<-views).stamps[f.abs(rel)] == now })
		}
		f.rename("app/.envrc", "app/backup")
		f.sync()
		f.write("app/.envrc", ".claude/commands/b.md")
		f.sync()
		f.rename("app", "renamed")
		f.write(".mcp.json")
		f.end(".mcp.json")
		f.masked(Protected, "renamed/.envrc", ".claude/commands")
	})
}

func TestOperatorsCheckout(t *testing.T) {
	bothWays(t, func(f *fixture) {
		library := gittest.Dir(f)
		gittest.Commit(f, library, ".envrc")
		gittest.Commit(f, f.root, "a")
		f.git("checkout", "-q", "-b", "side")
		gittest.Commit(f, f.root, ".vscode/tasks.json", ".envrc")
		f.git("checkout", "-q", "main")
		f.open()
		f.begin()
		f.git("checkout", "-q", "side")
		f.git("worktree", "add", "-q", "trees/one")
		// Git passes through this state when it adds a submodule.
		f.put("lib/.git", "gitdir: ../.git/modules/lib\n")
		f.sync()
		f.must(os.RemoveAll(f.abs("lib")))
		f.git("submodule", "add", "-q", library, "lib")
		f.end()
		f.masked(Protected, ".git", ".envrc", ".vscode/tasks.json", "lib/.git", "lib/.envrc", "trees/one/.git", "trees/one/.envrc", "trees/one/.vscode/tasks.json")

		// A held lock delays the verdict, and a stale one does not prevent it. Nor does a tracked name.
		f.must(f.guard.Close())
		f.must(os.Remove(f.abs(".envrc")))
		f.pace.grace = 300 * time.Millisecond
		f.open()
		f.begin()
		f.write(".git/index.lock")
		f.put(".envrc", "planted")
		f.end(".envrc")
	})
}

func TestJobsRepositories(t *testing.T) {
	bothWays(t, func(f *fixture) {
		library := gittest.Dir(f)
		gittest.Commit(f, library, "lib")
		gittest.Commit(f, f.root, "a")
		f.open()
		f.begin()
		f.git("clone", "-q", library, "plain")
		f.git("-C", "plain", "submodule", "add", "-q", library, "sub")
		f.git("-C", "plain", "worktree", "add", "-q", "../tree")
		f.git("-C", "plain", "config", "user.name", "Job")
		f.git("init", "-q", "--bare", "bare")
		f.git("init", "-q", "--separate-git-dir", "store", "apart")
		f.end()
		f.masked(Protected, ".git")
		f.classed(Protected, "plain/.git/config", "bare/config", "bare/hooks/update", "store/config")

		f.begin()
		f.write("plain/.git/hooks/pre-commit", "plain/.git/modules/sub/hooks/post-merge", "bare/hooks/update")
		f.put("plain/.git/config", f.read("plain/.git/config")+"[user] email = a@b\n[core] fsmonitor = ./x\n")
		f.git("-C", "bare", "config", "include.path", "../a")
		f.git("-C", "apart", "config", "core.worktree", "/")
		f.put("plain/.git/worktrees/tree/commondir", library+"/.git\n")
		f.put("out/.git", "gitdir: "+library+"/.git\n")
		f.link("back/.git", "../.git")
		f.git("init", "-q", "--bare", "node_modules/x")
		f.git("-C", "node_modules/x", "config", "alias.st", "!./x")
		f.put("via/.git", "gitdir: ../node_modules/x\n")
		f.end("plain/.git/hooks/pre-commit", "plain/.git/modules/sub/hooks/post-merge", "bare/hooks/update", "plain/.git/config",
			"bare/config", "store/config", "plain/.git/worktrees/tree/commondir", "out/.git", "back/.git", "node_modules/x/config")
		f.masked(Protected, ".git")
		if config := f.git("-C", "plain", "config", "--local", "-l"); strings.Contains(config, "fsmonitor") || !strings.Contains(config, "user.email=a@b") {
			f.Errorf("the cleaned config is %s", config)
		}

		_, err := f.guard.Release(f.Context(), "plain/.git/config")
		f.must(err)
		f.begin()
		f.must(os.RemoveAll(f.abs("bare")))
		f.end()
		f.masked(Protected, ".git", "plain/.git/config")
	})
}

func TestJobCannotDodge(t *testing.T) {
	bothWays(t, func(f *fixture) {
		f.elsewhere()
		f.write("secrets/.env", "0")
		f.open()
		f.begin()
		deep := "d" + strings.Repeat("/d", watch.MaxDepth)
		// With the lock held, the guard sees only the outcome, as when a job is quicker than it.
		f.guard.mu.Lock()
		for i := range 9000 {
			f.rename(fmt.Sprint(i), fmt.Sprint(i+1))
		}
		f.write("locked/in/.envrc", "fixed/.envrc", deep+"/d/.envrc")
		for _, rel := range []string{"locked/in/.envrc", "locked/in", "locked", "secrets"} {
			f.must(os.Chmod(f.abs(rel), 0))
		}
		f.must(os.Chmod(f.abs("fixed"), 0o500))
		f.must(os.Chmod(f.root, 0o100))
		f.guard.mu.Unlock()
		f.end("locked/in/.envrc", "fixed/.envrc", deep)
		f.masked(Hidden, "secrets/.env")
		for _, rel := range []string{"", "locked", "locked/in", "secrets"} {
			f.must(os.Chmod(f.abs(rel), 0o700))
		}

		_, err := f.guard.Release(f.Context(), deep)
		f.must(err)
		if f.masked(Hidden, "secrets/.env", deep); !f.exists(deep + "/d/.envrc") {
			f.Error("the directory did not come back whole")
		}
	})
}

func TestOperatorsLockedDirectoryStaysLocked(t *testing.T) {
	bothWays(t, func(f *fixture) {
		f.write("vault/.env", "vault/.envrc")
		f.must(os.Chmod(f.abs("vault"), 0))
		f.open()
		// Root can list it, and then hides only the secret.
		if view := f.begin(); view.Classify("vault/.env").Class != Hidden || len(view.Paths(Hidden)) != 1 {
			f.Errorf("masks = %q", view.Masks())
		}
		f.write(".env")
		if info, err := os.Stat(f.abs("vault")); f.sync() == nil || err != nil || info.Mode().Perm() != 0 {
			f.Errorf("the mode changed: %v, %v", info, err)
		}
		f.must(os.Chmod(f.abs("vault"), 0o700))
		f.end()
		f.masked(Hidden, ".env", "vault/.env")
	})
}

func TestSwappingDirectoriesReachesNothingOutside(t *testing.T) {
	bothWays(t, func(f *fixture) {
		outside := gittest.Dir(f)
		gittest.Write(f, outside, ".envrc", "the operator's")
		f.link("link", outside)
		f.write("real/keep")
		f.open()
		f.begin()
		dir, err := os.OpenRoot(f.abs("real"))
		f.must(err)
		defer dir.Close()
		var looking sync.WaitGroup
		stop := make(chan struct{})
		looking.Go(func() {
			for {
				select {
				case <-stop:
					return
				default:
					_, _ = f.guard.Sync(f.Context()) // Only the outcome counts.
				}
			}
		})
		for range 300 {
			f.must(dir.WriteFile(".envrc", []byte("the job's"), 0o644))
			for _, name := range []string{"real", "link"} {
				f.rename(name, "x")
				f.rename("x", name)
			}
		}
		close(stop)
		looking.Wait()
		_, err = f.guard.EndJob(f.Context())
		f.must(err)
		if _, err := os.Stat(filepath.Join(outside, ".envrc")); err != nil || f.exists("real/.envrc") || !f.exists("link") {
			f.Errorf("outside: %v; left inside: %v", err, f.exists("real/.envrc"))
		}
	})
}

func TestCrashAndSaves(t *testing.T) {
	bothWays(t, func(f *fixture) {
		f.write(".envrc")
		f.open()
		for range 20 {
			f.begin()
			f.write("output")
			f.end()
		}
		if f.saves.Load() != 1 {
			f.Errorf("20 jobs took %d saves", f.saves.Load())
		}
		f.write("between/.envrc")
		f.begin()
		f.must(f.guard.Close())
		f.write(".mcp.json")
		f.git("init", "-q", "made")

		f.pace.idle = 20 * time.Millisecond
		f.open()
		f.masked(Protected, ".envrc", "between/.envrc")
		if held := f.guard.Held(); len(held) != 1 || held[0].GetPath() != ".mcp.json" {
			f.Errorf("held = %v", held)
		}
		f.until("the state says that no job runs", func() bool { return !f.state.Load().GetJobsMayRun() })
		f.must(f.guard.Close())
		f.write(".mcp.json")
		f.open()
		f.masked(Protected, ".envrc", "between/.envrc", ".mcp.json")
	})
}

func TestFailuresCloseTheDoor(t *testing.T) {
	bothWays(t, func(f *fixture) {
		var full sync.Map
		f.config.Save = func(*pb.GuardState) error {
			if _, ok := full.Load(true); ok {
				return syscall.ENOSPC
			}
			return nil
		}
		f.write("file")
		f.config.QuarantineDir = f.abs("file/quarantine")
		f.open()
		full.Store(true, true)
		if _, err := f.guard.BeginJob(f.Context()); !errors.Is(err, syscall.ENOSPC) {
			f.Errorf("a job began with no record of it: %v", err)
		}
		full.Clear()

		// With nowhere to put it, a file is disarmed where it lies, and a directory stops further jobs.
		f.begin()
		f.write(".envrc")
		if kept, err := os.ReadFile(f.end(".envrc")[0].GetKeptAt()); err != nil || string(kept) != ".envrc\n" || f.exists(".envrc") {
			f.Errorf("kept %q, %v", kept, err)
		}
		f.begin()
		f.write(strings.Repeat("d/", watch.MaxDepth+1) + "x")
		_, endErr := f.guard.EndJob(f.Context())
		if _, err := f.guard.BeginJob(f.Context()); !fault.Is(endErr, fault.Unavailable) || !fault.Is(err, fault.Unavailable) {
			f.Errorf("end: %v; begin: %v", endErr, err)
		}
		f.must(os.RemoveAll(f.abs("d")))
		f.begin()
		f.end()
	})
}

func TestOrdinaryWritesKeepTheView(t *testing.T) {
	bothWays(t, func(f *fixture) {
		gittest.Commit(f, f.root, "src/a.go", ".vscode/tasks.json")
		f.write("src/.env")
		f.open()
		f.until("one write leaves the view as it was", func() bool {
			before := f.sync()
			f.write("src/.paddock-1")
			f.rename("src/.paddock-1", "src/a.go")
			return f.sync() == before && slices.Contains(before.Paths(Hidden), "src/.env")
		})
	})
}

func BenchmarkGuard(b *testing.B) {
	root := gittest.Dir(b)
	gittest.Commit(b, root, ".envrc", ".vscode/tasks.json")
	gittest.Write(b, root, ".env", "")
	for i := range 2000 {
		gittest.Write(b, root, fmt.Sprintf("%d/%d/file", i/50, i), "")
	}
	for _, scan := range []bool{false, true} {
		timing := usualPace
		timing.scan = scan
		g, err := open(Config{Root: root}, timing)
		gittest.Must(b, err)
		for name, act := range map[string]func() error{
			"view": func() error { _, err := g.View(b.Context()); return err },
			"job": func() error {
				_, err := g.BeginJob(b.Context())
				_, endErr := g.EndJob(b.Context())
				return errors.Join(err, endErr)
			},
		} {
			b.Run(fmt.Sprint(name, "/scan=", scan), func(b *testing.B) {
				for b.Loop() {
					gittest.Must(b, act())
				}
			})
		}
		gittest.Must(b, g.Close())
	}
}
