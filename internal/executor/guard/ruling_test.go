package guard

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"paddock/internal/executor/nofollow"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// openUnder takes rules as "VERDICT TOOL:PATTERN".
func (f *fixture) openUnder(rules ...string) {
	f.Helper()
	for _, text := range rules {
		name, target, _ := strings.Cut(text, " ")
		verdict, _ := tool.ParseName[pb.Verdict](name)
		toolName, glob, _ := strings.Cut(target, ":")
		f.config.Rules = append(f.config.Rules, &pb.Rule{Verdict: verdict, Tool: toolName, Path: glob})
	}
	f.open()
}

func TestRulesHoldUnderEveryName(t *testing.T) {
	bothWays(t, func(f *fixture) {
		f.git("init", "-q")
		f.write("DIST/a", "assets/logo", "real/gen/a.go", "real/b.go", "vault/key", "node_modules/p/a.lock", "plain", ".git/a.lock")
		f.link("DIST/static", "../assets")
		f.link("DIST/up", "..")
		f.link("src", "hop")
		f.link("hop", "real")
		f.must(os.Link(f.abs("vault/key"), f.abs("hard")))
		f.openUnder("deny file_write:dist/**", "deny file_edit:src/gen/*.go", "deny file_read:/vault", "deny file_write:*.lock")

		f.masked(Protected, ".git", "DIST", "assets", "hop", "src", "real/gen/a.go", "node_modules/p/a.lock")
		f.masked(Hidden, "vault", "hard")
		f.classed(Protected, "dist/new", "assets/new", "real/gen/new.go", "src/gen/new.go")
		f.classed(Ordinary, "plain", "real/b.go", "src/b.go", "real/gen/notes")
		if got := f.sync().Classify("assets/logo"); got.Source != Denied || !strings.Contains(got.Hint, "--drop-rule 'file_write:dist/**'") {
			f.Errorf("got %+v", got)
		}
		if got := f.sync().Classify(".git/a.lock"); got.Rule != nil {
			f.Errorf("a rule applies in .git: %+v", got)
		}
	})
}

func TestWhatAJobMakesAgainstARuleIsQuarantined(t *testing.T) {
	bothWays(t, func(f *fixture) {
		f.write("src/main.go", "old.lock")
		f.openUnder("deny file_write:dist/**", "ask file_write:*.lock", "deny file_write:lib/gen/**", "deny file_read:*.log", "deny file_write:**/x.log/*.go")
		f.begin()
		f.write("stage/a", "sub/new.lock", "run.log", "other")
		// None of these links may get the operator's files taken for the job's.
		f.link("stage/out", "../src")
		f.rename("stage", "dist")
		f.link("lib", "src")
		f.link("x.log", "src")
		f.end("dist", "lib", "sub/new.lock")
		if !f.exists("src/main.go") || !f.exists("old.lock") || !f.exists("other") {
			f.Error("too much was taken")
		}
		f.classed(Hidden, "run.log")
	})
}

func TestWhatTheOperatorBringsUnderARuleStays(t *testing.T) {
	bothWays(t, func(f *fixture) {
		f.write("dist/sub/a")
		f.git("init", "-q")
		f.git("add", ".")
		f.git("commit", "-qm", "Start")
		f.must(os.RemoveAll(f.abs("dist")))
		f.openUnder("deny file_write:dist/**", "ask file_write:out/**")
		f.begin()
		f.git("checkout", "-q", ".")
		expectation := f.guard.Expect(".paddock-r_1-")
		expectation.Add("out")
		f.write("out/approved")
		expectation.Done()
		f.write("out/.envrc")
		f.end("out/.envrc")
		f.masked(Protected, ".git", "dist", "out")
	})
}

func TestAnAskRuleIsAMaskButNotFirm(t *testing.T) {
	bothWays(t, func(f *fixture) {
		f.write("src/a", "src/gen/b", "src/locked/c")
		f.openUnder("ask file_write:src/**", "allow file_write:src/gen/**", "deny file_write:src/locked")
		f.masked(Protected, "src")
		view := f.sync()
		f.same("firm", view.Firm().Paths(Protected), []string{"src/locked"})
		for rel, want := range map[string]bool{"src/a": true, "src/gen/b": false, "other": false} {
			if asks := view.Asks(Asker{}, true, rel, nofollow.ID{}).Source == Asked; asks != want || view.Firm().Classify(rel).Class != Ordinary ||
				view.Asks(Asker{}, false, rel, nofollow.ID{}).Class != Ordinary {
				f.Errorf("%s: asks = %v", rel, asks)
			}
		}
	})
}

func TestOnlyAnEditorsDirectoryThatJobsCannotWriteVouchesForItsFiles(t *testing.T) {
	bothWays(t, func(f *fixture) {
		f.write(".vscode/extensions.json", ".zed/a", "sub/.vscode/a", ".github/a", ".claude/worktrees/a/b")
		f.open()
		view := f.begin()
		f.same("read-only", view.Masks().ReadOnly, []string{f.abs(".vscode"), f.abs(".zed")})
		f.same("read-only for git", view.GitMasks().ReadOnly, nil)
		f.rename(".zed", "away")
		f.write(".vscode/settings.json", ".zed/tasks.json", ".idea/workspace.xml", "sub/.vscode/tasks.json", ".claude/settings.json")
		f.end(".zed/tasks.json", ".idea/workspace.xml", "sub/.vscode/tasks.json", ".claude/settings.json")
		f.masked(Protected, ".vscode/settings.json")
	})
}

func TestOnlyASecretThatAppearedUnderAJobMayBeDeleted(t *testing.T) {
	bothWays(t, func(f *fixture) {
		deletable := func(want ...string) {
			f.Helper()
			view := f.sync()
			f.same("deletable", slices.DeleteFunc(slices.Clone(view.Paths(Hidden)), func(rel string) bool {
				return view.ForDeleting().Classify(rel).Class != Ordinary
			}), want)
		}
		f.write(".env")
		f.open()
		f.begin()
		f.write(".env", "build/test.key", "build/.env")
		f.end()
		f.write("later.key")
		f.masked(Hidden, ".env", "build/.env", "build/test.key", "later.key")
		deletable("build/.env", "build/test.key")

		f.must(f.guard.Close())
		f.must(os.Chtimes(f.abs("build/.env"), time.Time{}, time.Now().Add(time.Hour)))
		f.open()
		deletable("build/test.key")
	})
}

func TestAJobsRepositoryCountsOncePinned(t *testing.T) {
	bothWays(t, func(f *fixture) {
		reopen := func() {
			f.must(f.guard.Close())
			f.config.Git = nil
			f.open()
		}
		f.write(".env", ".env.test")
		f.open()
		f.begin()
		f.git("init", "-q")
		f.git("add", ".env.test")
		f.git("update-index", "--add", "--cacheinfo", "100644,e69de29bb2d1d6434b8b29ae775ad8c2e48c5391,.env")
		f.end()
		f.masked(Protected)

		for range 2 {
			reopen()
			f.masked(Protected, ".git")
			f.masked(Hidden, ".env")
		}

		// One that takes the pinned one's place is a job's again.
		f.must(os.RemoveAll(f.abs(".git")))
		f.begin()
		f.git("init", "-q")
		f.end()
		reopen()
		f.masked(Protected)
	})
}

func TestUnfit(t *testing.T) {
	for unfit, roots := range map[bool]string{
		true:  "/p/.git /p/.GIT/hooks /p/.devcontainer/a /p/.vscode /p/.claude/skills/x /h/.config/mise /h/.aws",
		false: "/p /p/mise /p/.claude/worktrees/x /h/.config/nvim /p/.github/actions",
	} {
		for _, root := range words(roots) {
			if reason := Unfit(root); (reason != "") != unfit {
				t.Errorf("%s: %q", root, reason)
			}
		}
	}
}
