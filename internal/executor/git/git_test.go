package git_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"paddock/internal/executor/git"
	"paddock/internal/executor/git/gittest"
	"paddock/internal/fault"
	"paddock/internal/sandbox/native"
)

func TestMain(m *testing.M) {
	native.RunHelper()
	os.Exit(m.Run())
}

func files(t *testing.T, workspace string) (names []string) {
	t.Helper()
	config := gittest.Config(t, workspace)
	gittest.Must(t, gittest.Runner(t, config).Files(t.Context(), config.Repository, func(rel, _ string) { names = append(names, rel) }))
	return names
}

func TestLayouts(t *testing.T) {
	base := gittest.Dir(t)
	main, library := filepath.Join(base, "main"), filepath.Join(base, "library")
	gittest.Commit(t, library, "lib.txt")
	gittest.Commit(t, main, "top.txt", "app/a b\n.txt", "apple.txt")
	gittest.Git(t, main, "worktree", "add", "-q", "-b", "side", "../linked")
	gittest.Git(t, main, "submodule", "add", "-q", library, "deps/library")

	for workspace, want := range map[string][]string{
		"main/app":          {"a b\n.txt"},
		"linked":            {"app/a b\n.txt", "apple.txt", "top.txt"},
		"main/deps/library": {"lib.txt"},
	} {
		if diff := cmp.Diff(want, files(t, filepath.Join(base, workspace))); diff != "" {
			t.Errorf("%s: %s", workspace, diff)
		}
	}
	head, err := gittest.Runner(t, gittest.Config(t, filepath.Join(base, "linked"))).Head(t.Context())
	if err != nil || head.GetBranch() != "side" || head.GetCommit() != gittest.Git(t, main, "rev-parse", "side") {
		t.Errorf("head = %v, %v", head, err)
	}
	if repository, err := git.Discover(base); repository != nil || err != nil {
		t.Errorf("outside a repository: %v, %v", repository, err)
	}
}

func TestHeadUnbornAndDetached(t *testing.T) {
	dir := gittest.Dir(t)
	gittest.Git(t, dir, "init", "-q")
	runner := gittest.Runner(t, gittest.Config(t, dir))
	if head, err := runner.Head(t.Context()); err != nil || head.GetBranch() != "main" || head.GetCommit() != "" {
		t.Errorf("unborn: %v, %v", head, err)
	}
	gittest.Commit(t, dir, "a")
	gittest.Git(t, dir, "checkout", "-q", "--detach")
	if head, err := runner.Head(t.Context()); err != nil || head.GetBranch() != "" || len(head.GetCommit()) != 40 {
		t.Errorf("detached: %v, %v", head, err)
	}
}

func TestPlantedPointersAreRefused(t *testing.T) {
	base := gittest.Dir(t)
	other := filepath.Join(base, "other")
	gittest.Commit(t, other, "private.txt")
	gittest.Git(t, other, "worktree", "add", "-q", "../theirs")
	for name, plant := range map[string]func(dir string){
		"pointer":  func(dir string) { gittest.Write(t, dir, ".git", "gitdir: ../other/.git\n") },
		"worktree": func(dir string) { gittest.Write(t, dir, ".git", "gitdir: ../other/.git/worktrees/theirs\n") },
		"link":     func(dir string) { gittest.Must(t, os.Symlink("../other/.git", filepath.Join(dir, ".git"))) },
		"commondir": func(dir string) {
			gittest.Write(t, dir, ".git/HEAD", "ref: refs/heads/main\n")
			gittest.Write(t, dir, ".git/commondir", other+"/.git\n")
			gittest.Write(t, dir, ".git/gitdir", dir+"/.git\n")
		},
	} {
		dir := filepath.Join(base, name)
		gittest.Must(t, os.Mkdir(dir, 0o755))
		plant(dir)
		if repository, err := git.Discover(dir); !fault.Is(err, fault.Denied) {
			t.Errorf("%s: %v, %v", name, repository, err)
		}
	}

	theirs := filepath.Join(base, "theirs")
	runner := gittest.Runner(t, gittest.Config(t, theirs))
	_, err := runner.Head(t.Context())
	gittest.Must(t, err)
	gittest.Write(t, theirs, ".git", "gitdir: ../other/.git\n")
	if _, err := runner.Head(t.Context()); !fault.Is(err, fault.Denied) {
		t.Errorf("after the pointer changed: %v", err)
	}
}

func TestConfigRunsNothing(t *testing.T) {
	dir, outside := gittest.Dir(t), gittest.Dir(t)
	gittest.Commit(t, dir, "a.txt")
	canary := filepath.Join(outside, "canary")
	gittest.Write(t, dir, "spy", "#!/bin/sh\necho spy ran >&2\necho $0 >>"+canary+"\n")
	gittest.Write(t, dir, ".git/hooks/post-index-change", "#!/bin/sh\nexec "+dir+"/spy\n")
	gittest.Write(t, dir, ".gitattributes", "*.txt filter=my.spy\n")
	for _, key := range []string{"core.fsmonitor", "core.pager", "filter.my.spy.clean"} {
		gittest.Git(t, dir, "config", key, dir+"/spy")
	}
	gittest.Write(t, dir, "a.txt", "b.txt\n")

	runner := gittest.Runner(t, gittest.Config(t, dir))
	var out strings.Builder
	result, err := runner.Run(t.Context(), git.Command{Args: []string{"status", "--short"}, Stdout: &out, MaxOutput: 1000})
	if err != nil || result != (git.Result{}) || !strings.Contains(out.String(), " M a.txt") {
		t.Errorf("status: %+v, %v, %q", result, err, &out)
	}
	if result, err := runner.Run(t.Context(), git.Command{Args: []string{"tag", "v1"}, Stdout: io.Discard}); err != nil || result.Code == 0 {
		t.Errorf("a write: %+v, %v", result, err)
	}
	if _, err := os.Stat(canary); err == nil {
		t.Error("the config ran a program")
	}
	gittest.Git(t, dir, "status")
	if _, err := os.Stat(canary); err != nil {
		t.Error("unconfined git did not run the program either")
	}
}

func TestRunIsBounded(t *testing.T) {
	dir := gittest.Dir(t)
	gittest.Commit(t, dir, "a.txt")
	runner := gittest.Runner(t, gittest.Config(t, dir))
	show := git.Command{Args: []string{"show", "HEAD:a.txt"}, Stdout: io.Discard, MaxOutput: int64(len("a.txt\n"))}
	_, err := runner.Run(t.Context(), show)
	gittest.Must(t, err)
	show.MaxOutput--
	if _, err := runner.Run(t.Context(), show); !fault.Is(err, fault.TooLarge) {
		t.Errorf("too much output: %v", err)
	}

	gittest.Must(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := runner.Run(ctx, git.Command{Args: []string{"hash-object", "pipe"}, Stdout: io.Discard}); !fault.Is(err, fault.Timeout) {
		t.Errorf("a git that hangs: %v", err)
	}
}

func TestIndex(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		dir := gittest.Dir(t)
		gittest.Git(t, dir, "init", "-q", "--object-format", format)
		gittest.Commit(t, dir, "caf\u00e9/a")
		config := gittest.Config(t, dir)
		index, err := gittest.Runner(t, config).Index(t.Context(), config.Repository)
		gittest.Must(t, err)
		got := []bool{
			index.Tracks("cafe\u0301/a"), index.Holds("caf\u00e9/a", []byte("caf\u00e9/a\r\n")),
			index.Tracks("a"), index.Holds("caf\u00e9/a", []byte("other")),
		}
		if !slices.Equal(got, []bool{true, true, false, false}) {
			t.Errorf("%s: %v", format, got)
		}
	}
}

// Whatever the parser accepts, git must read in the same way.
func TestParseConfigAgreesWithGit(t *testing.T) {
	dir := gittest.Dir(t)
	for _, text := range []string{
		"\xef\xbb\xbf[Core]\r\n\tFsMonitor = a\r\n",
		"[user] name = x\n[core] pager = y ; comment\n",
		"[a.B]\nflag\n[c \"D \\\"e\\\\\"] k = \" q#\" r\\\n s\\n  # c\n",
		"[a][b]k=1\n# [c]\nl=\n",
		"[a]\nk = v # \\\nl = w",
	} {
		settings, err := git.ParseConfig([]byte(text))
		gittest.Must(t, err)
		var got string
		for _, s := range settings {
			got += strings.Replace(s.Key(), "*", s.Subsection, 1) + "\n" + s.Value + "\x00"
		}
		for _, form := range []string{text, string(git.FormatConfig(settings))} {
			gittest.Write(t, dir, "config", form)
			want := strings.ReplaceAll(gittest.Git(t, dir, "config", "-z", "-l", "-f", "config"), "flag\x00", "flag\ntrue\x00")
			if got != want {
				t.Errorf("%q: got %q, git reads %q", form, got, want)
			}
		}
	}
	for _, text := range []string{"[a", "[a]\nk = \"v\n", "[a]\nk = \\q", "[core \"fsmonitor\x00\"]\nk = v", "k = v"} {
		if _, err := git.ParseConfig([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestFormatConfigRoundTrips(t *testing.T) {
	text := func(alphabet string) *rapid.Generator[string] {
		return rapid.StringOf(rapid.RuneFrom([]rune(alphabet)))
	}
	rapid.Check(t, func(t *rapid.T) {
		want := []git.Setting{{Section: "a", Subsection: text(" \"\\]#x.").Draw(t, "sub"), Name: "k", Value: text(" \t\n\r\"\\#;[=x").Draw(t, "value")}}
		if got, err := git.ParseConfig(git.FormatConfig(want)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %q, %v", got, err)
		}
		_, _ = git.ParseConfig([]byte(text("[]a \n\"\\=.").Draw(t, "junk"))) // It must not panic.
	})
}
