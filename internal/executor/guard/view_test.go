package guard

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"paddock/internal/executor/git/gittest"
	"paddock/internal/executor/nofollow"
	"paddock/internal/executor/policy"
	"paddock/internal/fault"
)

var classes = map[Class][]string{
	Ordinary: words(`AGENTS.md CLAUDE.md .claude/CLAUDE.md Makefile package.json .vscode .vscode/extensions.json tasks.json
		.gitignore .github/workflows/ci.yml .cursor/rules/a.mdc .env.example .env.local.sample example.env .env.template env.ts
		.env.d.ts id_rsa.pub id_rsa.go .npmrc .env/bin/python node_modules/a/.env node_modules/a/.vscode/tasks.json
		lib/site-packages/a/key.pem key mise/main.go promise.toml .pre-commit-config.yaml`),
	Protected: words(`.git .git/config a/.git/refs/heads/prod.env .envrc a/b/.mcp.json .vscode/tasks.json .idea/runConfigurations/a.xml
		.zed/settings.json .cursor/mcp.json .claude/settings.local.json .claude/commands/a/b.md .codex/config.toml
		.gemini/settings.json mise.toml .mise.local.toml .config/mise/config.toml .devcontainer/Dockerfile a.code-workspace`),
	Hidden: words(`.env a/.env.local prod.env .netrc keys/id_ed25519 server.key a.p12 .aws/credentials .claude/commands/a.env`),
}

func TestNames(t *testing.T) {
	view := &View{rules: &rules{root: t.TempDir(), policy: policy.Compile(nil)}}
	for class, rels := range classes {
		for _, rel := range rels {
			if got := view.Classify(rel); got.Class != class || (got.Hint == "") != (class == Ordinary) {
				t.Errorf("%q: got %+v, want class %d", rel, got, class)
			}
		}
	}
	if hint := view.Classify("it's [1]/.env").Hint; !strings.Contains(hint, `--unhide '/it'\''s \[1\]/.env'`) {
		t.Errorf("hint = %s", hint)
	}
	if !isHead("a/head", "a/head", "darwin") || isHead("a/head", "a/head", "linux") || view.Classify("a/HEAD").Class != Protected {
		t.Error("HEAD is misjudged")
	}
	view.hide, _ = parsePatterns([]string{"*.sqlite", "data/**/raw"})
	if n := testing.AllocsPerRun(10, func() { view.Classify("Sources/App/README.md") }); n != 0 {
		t.Errorf("an ordinary name takes %v allocations", n)
	}
}

func TestSpellingDoesNotMatter(t *testing.T) {
	view := &View{rules: &rules{root: t.TempDir(), policy: policy.Compile(nil)}}
	view.hide, _ = parsePatterns([]string{"caf\u00e9"})
	others := map[rune][]string{'s': {"\u017f"}, 'k': {"\u212a"}, '\u00e9': {"e\u0301", "E\u0301"}}
	rapid.Check(t, func(t *rapid.T) {
		class := Class(rapid.IntRange(0, 2).Draw(t, "class"))
		rels := classes[class]
		if class == Hidden {
			rels = append(slices.Clip(rels), "caf\u00e9/menu")
		}
		spelled := strings.Repeat("Dir/", rapid.IntRange(0, 80).Draw(t, "depth"))
		for _, r := range rapid.SampledFrom(rels).Draw(t, "rel") {
			spelled += rapid.SampledFrom(append([]string{string(r), strings.ToUpper(string(r)), "\u200c" + string(r)}, others[r]...)).Draw(t, "as")
		}
		if got := view.Classify(spelled); got.Class != class {
			t.Fatalf("%q: got %+v, want class %d", spelled, got, class)
		}
	})
}

func TestSecretsByContent(t *testing.T) {
	bothWays(t, func(f *fixture) {
		const certificate = "-----BEGIN CERTIFICATE-----\r\nAA\r\n-----END CERTIFICATE-----\r\n"
		f.put("ca.pem", "\xef\xbb\xbf"+certificate+certificate)
		f.put("both.pem", certificate+"-----BEGIN EC PRIVATE KEY-----\n")
		f.put("talk.key", "PK\x03\x04slides")
		f.put("master.key", "0123abcd")
		f.put(".npmrc", "save-exact=true\n//example.invalid/:_authToken=${TOKEN}\n")
		f.put("wide/.npmrc", "\xff\xfe"+strings.Join(strings.Split("_auth=abc", ""), "\x00")+"\x00")
		f.write(".env/bin/python", "node_modules/a/.env")
		f.open()
		f.masked(Hidden, "both.pem", "master.key", "wide/.npmrc")
		f.classed(Ordinary, "ca.pem", "talk.key", ".npmrc", ".env")

		f.put(".npmrc", "//example.invalid/:_authToken = abc\n")
		f.masked(Hidden, "both.pem", "master.key", "wide/.npmrc", ".npmrc")
	})
}

func TestTracking(t *testing.T) {
	bothWays(t, func(f *fixture) {
		gittest.Commit(f, f.root, "test/.env", "main.go")
		gittest.Commit(f, f.abs("nested"), "a.env")
		f.write(".env", "nested/b.env")
		f.open()
		f.masked(Hidden, ".env", "nested/b.env")
		f.classed(Ordinary, "test/.env", "nested/a.env")

		f.git("rm", "-q", "--cached", "test/.env")
		f.git("add", ".env")
		f.masked(Hidden, "test/.env", "nested/b.env")

		for pattern, ok := range map[string]bool{"*.sqlite": true, "test": true, "*.GO": false, "nested/": false, "[": false, "!a": false, "../a": false, "": false} {
			if err := f.guard.CheckHide(f.Context(), pattern); (err == nil) != ok || !ok && !fault.Is(err, fault.InvalidArgument) {
				f.Errorf("%q: %v", pattern, err)
			}
		}

		// A job's repository unhides nothing: not after it moves, even out of sight, and not after a restart.
		f.begin()
		gittest.Commit(f, f.abs("mine"), ".env")
		f.end()
		f.rename("mine", "../away")
		f.sync()
		f.rename("../away", "moved")
		f.sync()
		f.must(f.guard.Close())
		f.open()
		f.masked(Hidden, "test/.env", "nested/b.env", "moved/.env")
		f.masked(Protected, ".git", "nested/.git")

		f.must(os.RemoveAll(f.abs("moved/.git")))
		gittest.Commit(f, f.abs("moved"), ".env")
		f.masked(Hidden, "test/.env", "nested/b.env")
	})
}

func TestGitRunsOnlyWhenNeededAndMayFail(t *testing.T) {
	bothWays(t, func(f *fixture) {
		gittest.Commit(f, f.root, ".envrc", "old/.env")
		f.must(os.RemoveAll(f.abs("old")))
		config, runs := gittest.Config(f, f.root), make(chan bool, 100)
		config.Locate = func(context.Context) (string, []string, error) {
			runs <- true
			return "", nil, errors.New("no git")
		}
		f.config.Repository, f.config.Git = config.Repository, gittest.Runner(f, config)
		f.open()
		if f.masked(Protected, ".git", ".envrc"); len(runs) != 0 {
			f.Error("git was asked with nothing to ask")
		}
		f.write("old/.env")
		f.masked(Hidden, "old/.env")
		f.write(".env")
		if f.masked(Hidden, "old/.env", ".env"); len(runs) != 1 {
			f.Errorf("git was asked %d times about one index", len(runs))
		}
	})
}

func TestWorkspaceWithinARepository(t *testing.T) {
	bothWays(t, func(f *fixture) {
		top := filepath.Dir(f.root)
		gittest.Commit(f, top, "workspace/a.env", "b.env")
		gittest.Git(f, top, "config", "core.hooksPath", "workspace/hooks")
		gittest.Git(f, top, "remote", "add", "origin", "https://me:MARKER@example.invalid/a")
		f.write("b.env", "hooks/pre-commit")
		f.open()
		f.masked(Hidden, "b.env")
		f.masked(Protected, "hooks")
		if scrubbed := f.sync().Masks().Scrubbed; len(scrubbed) != 1 || scrubbed[0].Path != f.abs("b.env") {
			f.Errorf("a git directory that jobs cannot see is masked: %q", scrubbed)
		}
		gittest.Git(f, top, "add", "workspace/b.env")
		f.masked(Hidden)
		f.git("init", "-q")
		f.masked(Protected, "hooks", ".git")
	})
}

func TestPatterns(t *testing.T) {
	bothWays(t, func(f *fixture) {
		f.config.Hide, f.config.Unhide = []string{"*.sqlite", "/private/", "a/**/raw"}, []string{"demo.sqlite", "fixtures"}
		f.write("node_modules/x/A.SQLite", "demo.sqlite", "private/x/.env", "b/private/x", "a/b/c/raw", "fixtures/.env")
		f.open()
		f.masked(Hidden, "node_modules/x/A.SQLite", "private", "a/b/c/raw")
		f.classed(Hidden, "Private/new", "new.sqlite")
		f.classed(Ordinary, "demo.sqlite", "b/private/x", "fixtures/.env")
		if guarded, ok := f.sync().Pins("A/b"); !ok || guarded != "a/b/c/raw" {
			f.Errorf("pins = %q, %v", guarded, ok)
		}
		if guarded, ok := f.sync().Pins("b"); ok {
			f.Errorf("b pins %q", guarded)
		}
	})
}

func TestLinks(t *testing.T) {
	bothWays(t, func(f *fixture) {
		gittest.Commit(f, f.root, "defaults.txt")
		f.write("shared/code/tasks.json", "shared/code/notes.md", "real/values", "scripts/check")
		f.link(".vscode", "shared/code")
		f.link(".env", "hop/values")
		f.link("hop", f.abs("real"))
		f.link("a.env", "defaults.txt")
		f.link(".envrc", "later")
		f.link("loop.env", "loop.env")
		f.link(".git/hooks/pre-commit", "../../scripts/check")
		f.link(".git/hooks/pre-push", "../../scripts/later")
		f.put("tree/.git", "gitdir: ../missing\n")
		f.must(os.MkdirAll(f.abs("node_modules/x"), 0o755))
		f.must(os.Link(f.abs("real/values"), f.abs("node_modules/x/old")))
		f.open()
		f.masked(Hidden, ".env", "loop.env", "real/values", "node_modules/x/old")
		f.masked(Protected, ".git", ".vscode", "shared/code/tasks.json", "hop", ".envrc", "scripts/check", "tree/.git")
		f.classed(Protected, "shared/code/launch.json", "later")
		f.classed(Ordinary, "shared/code/notes.md", "defaults.txt", "a.env")
		if _, ok := f.sync().Pins("hop"); !ok {
			f.Error("a link on the way can be moved")
		}

		f.must(os.Link(f.abs("scripts/check"), f.abs("shared/copy")))
		stamp, err := nofollow.Lstat(f.abs("shared/copy"))
		f.must(err)
		if view := f.sync(); view.Identify(stamp.ID).Class != Protected || !slices.Contains(view.Masks().ReadOnly, f.abs("shared/copy")) {
			f.Errorf("a new hard link is not guarded: %q", view.Masks().ReadOnly)
		}

		f.begin()
		f.git("init", "-q", "--bare", "missing")
		f.write("later", "shared/code/launch.json", "scripts/later", "missing/hooks/pre-commit")
		f.end("later", "shared/code/launch.json", "scripts/later", "missing/hooks/pre-commit")
	})
}

func TestHooksAndIncludes(t *testing.T) {
	bothWays(t, func(f *fixture) {
		home := gittest.Dir(f)
		f.Setenv("HOME", home)
		gittest.Write(f, home, ".gitconfig", "[includeIf \"gitdir:/\"]\npath = ~/more\n")
		gittest.Write(f, home, "more", "[core]\nhooksPath = .githooks\n")
		gittest.Commit(f, f.root, ".husky/pre-commit", ".husky/_/h", ".pre-commit-config.yaml", "lefthook.yml", "bin/adminctl")
		f.put("team.gitconfig", "[core] hooksPath = .husky/_\n")
		f.config.Protect = []string{f.abs("bin/adminctl"), "/elsewhere/adminctl"}
		f.open()
		f.masked(Protected, ".git", "bin/adminctl")

		// What the operator sets up while a job runs is theirs.
		f.begin()
		f.git("config", "include.path", "../team.gitconfig")
		f.put(".git/hooks/pre-commit", "# File generated by pre-commit: https://pre-commit.com\n")
		f.sync()
		f.write(".githooks/pre-push")
		f.end(".githooks/pre-push")
		f.masked(Protected, ".git", "bin/adminctl", "team.gitconfig", ".husky", ".pre-commit-config.yaml")
		f.classed(Protected, ".githooks/post-merge")
	})
}

func TestTheLoginShellSaysWhereTheGlobalConfigIs(t *testing.T) {
	bothWays(t, func(f *fixture) {
		global := filepath.Join(gittest.Dir(f), "gitconfig")
		f.must(os.WriteFile(global, []byte("[core]\nhooksPath = .team\n"), 0o600))
		var answered atomic.Bool
		f.config.Getenv = func(name string) string {
			if name == "GIT_CONFIG_GLOBAL" && answered.Load() {
				return global
			}
			return ""
		}
		gittest.Commit(f, f.root, "a")
		f.open()
		f.classed(Ordinary, ".team/pre-commit")
		answered.Store(true)
		f.begin()
		f.write(".team/pre-commit")
		f.end(".team/pre-commit")
		f.classed(Protected, ".team/pre-commit")
	})
}

func TestCredentialsAreScrubbed(t *testing.T) {
	bothWays(t, func(f *fixture) {
		main, library := gittest.Dir(f), gittest.Dir(f)
		gittest.Commit(f, library, "lib")
		gittest.Commit(f, f.root, "a")
		f.git("submodule", "add", "-q", library, "deps/lib")
		f.git("remote", "add", "ssh", "ssh://git@example.invalid/a")
		f.open()
		if scrubbed := f.sync().Masks().Scrubbed; len(scrubbed) != 0 {
			f.Fatalf("scrubbed with no credentials: %q", scrubbed)
		}

		f.git("remote", "add", "origin", "https://me:p@MARKER@example.invalid/a")
		f.git("config", "http.https://example.invalid/.extraheader", "X-Key: MARKER")
		f.git("config", "github.token", "MARKER")
		f.git("config", "credential.helper", "!echo password=MARKER")
		f.git("-C", "deps/lib", "config", "url.https://MARKER@example.invalid/.insteadOf", "ex:")
		// Git logs the URL of a pull as it was typed.
		gittest.Git(f, main, "clone", "-q", f.root, ".")
		gittest.Commit(f, main, "b")
		f.git("-c", "url."+main+".insteadOf=https://me:MARKER@example.invalid/b", "pull", "-q", "https://me:MARKER@example.invalid/b", "main")

		view := f.sync()
		f.must(filepath.WalkDir(f.root, func(path string, _ os.DirEntry, err error) error {
			rel, _ := view.rel(path)
			if shown, ok := view.Scrubbed(rel); strings.Contains(string(shown), "MARKER") || ok != strings.Contains(f.read(rel), "MARKER") {
				f.Errorf("%s holds %q and shows %q", rel, f.read(rel), shown)
			}
			return err
		}))
		if shown, _ := view.Scrubbed(".GIT/config"); !strings.Contains(string(shown), "url = https://example.invalid/a") {
			f.Errorf("the config shows %q", shown)
		}

		// A linked worktree's jobs see the git directory outside it.
		common := f.abs(".git/config")
		f.git("worktree", "add", "-q", "../linked")
		f.root, f.config = filepath.Join(filepath.Dir(f.root), "linked"), Config{}
		f.open()
		f.masked(Protected, ".git")
		if scrubbed := f.sync().Masks().Scrubbed; len(scrubbed) == 0 || scrubbed[0].Path != common {
			f.Errorf("scrubbed = %q", scrubbed)
		}
	})
}
