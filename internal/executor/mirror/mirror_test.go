package mirror

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/executor/git/gittest"
	"paddock/internal/fault"
	"paddock/internal/sandbox/native"
	"paddock/internal/unconfined"
)

func TestMain(m *testing.M) {
	native.RunHelper()
	unconfined.RunHelper()
	os.Exit(m.Run())
}

// fixture is a workspace with one commit, and its open mirror.
type fixture struct {
	*Mirror
	t         *testing.T
	root      string
	workspace Workspace
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, root: gittest.Dir(t)}
	gittest.Commit(t, f.root, "README")
	f.workspace.Git = gittest.Runner(t, gittest.Config(t, f.root))
	program, err := exec.LookPath("git")
	gittest.Must(t, err)
	// A stray variable of the operator's must not lead git elsewhere.
	host := Host{Program: program, Records: gittest.Dir(t), Env: []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_OBJECT_DIRECTORY=/nowhere"}}
	f.Mirror, err = Open(t.Context(), host, gittest.Dir(t), "sha1")
	gittest.Must(t, err)
	t.Cleanup(f.Close)
	return f
}

func (f *fixture) in(args ...string) string {
	f.t.Helper()
	return gittest.Git(f.t, f.root, args...)
}

func (f *fixture) take(revision string) error {
	return f.Take(f.t.Context(), f.workspace, Refs{"refs/heads/main": f.in("rev-parse", revision)})
}

// object stores anything as an object of the workspace.
func (f *fixture) object(kind, content string) string {
	f.t.Helper()
	gittest.Write(f.t, f.root, "object", content)
	return f.in("hash-object", "-w", "--literally", "-t", kind, "object")
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestTakeCopiesOnlyWhatTheMirrorLacks(t *testing.T) {
	f := newFixture(t)
	gittest.Must(t, f.take("HEAD"))
	// The mirror now holds a commit that the workspace has lost.
	gittest.Commit(t, f.root, "lost")
	gittest.Must(t, f.Take(t.Context(), f.workspace, Refs{"refs/heads/lost": f.in("rev-parse", "HEAD")}))
	f.in("reset", "--hard", "HEAD^")
	f.in("reflog", "expire", "--expire=now", "--all")
	f.in("prune")
	gittest.Commit(t, f.root, "second")
	gittest.Must(t, f.take("HEAD"))
	gittest.Must(t, f.take("HEAD"))
	wantIn(t, gittest.Git(t, f.gitDir, "count-objects", "-v"), "in-pack: 9\npacks: 3\n")
	gittest.Git(t, f.gitDir, "fsck", "--strict")
}

func TestTakeRefusesUnsafeObjectsButNotOldFlaws(t *testing.T) {
	f := newFixture(t)
	old := f.object("commit", "tree "+f.in("rev-parse", "HEAD^{tree}")+"\nauthor A <a@example.invalid> 1 +051800\ncommitter B 1 +0000\n\nold\n")
	gittest.Must(t, f.take(old))

	var blob []byte
	_, err := fmt.Sscanf(f.in("rev-parse", "HEAD:README"), "%x", &blob)
	gittest.Must(t, err)
	unsafe := f.in("commit-tree", "-m", "unsafe", f.object("tree", "100644 .GIT\x00"+string(blob)))
	if err := f.take(unsafe); !fault.Is(err, fault.InvalidArgument) || !strings.Contains(err.Error(), "hasDotgit") {
		t.Fatal(err)
	}
	if _, err := f.git(t.Context(), "", "cat-file", "-e", unsafe); err == nil {
		t.Error("the mirror kept it")
	}
}

func TestOpenTidiesOnlyAMirrorThatIsNotInUse(t *testing.T) {
	f := newFixture(t)
	gittest.Must(t, f.take("HEAD"))
	for i := range 51 {
		gittest.Write(t, f.root, "blob", fmt.Sprint(i))
		_, err := f.git(t.Context(), gittest.Git(t, f.gitDir, "hash-object", "-w", f.root+"/blob")+"\n", "pack-objects", "-q", f.gitDir+"/objects/pack/pack")
		gittest.Must(t, err)
	}
	gittest.Write(t, f.gitDir, "refs/taken/"+digest("refs/heads/main")+".lock", "")
	gittest.Commit(t, f.root, "second")
	reopen := func() {
		again, err := Open(t.Context(), f.host, f.dir, "sha1")
		gittest.Must(t, err)
		again.Close()
	}
	if reopen(); f.take("HEAD") == nil {
		t.Fatal("a lock that may be live was removed")
	}
	f.Close()
	reopen()
	gittest.Must(t, f.take("HEAD"))
	if packs, _ := filepath.Glob(f.gitDir + "/objects/pack/*.pack"); len(packs) > 2 {
		t.Errorf("%d packs are left", len(packs))
	}
}

func TestAnAccountIsBounded(t *testing.T) {
	f := newFixture(t)
	var files []string
	for i := range 30 {
		files = append(files, fmt.Sprint(strings.Repeat("é", 100), "/f", i))
	}
	gittest.Commit(t, f.root, files...)
	gittest.Write(t, f.root, "message", strings.Repeat("long ", 50_000))
	for range 12 {
		f.in("commit", "--allow-empty", "-F", "message")
	}
	gittest.Must(t, f.take("HEAD"))
	lines, err := f.Account(t.Context(), Push{Ref: "refs/heads/main", Commit: f.in("rev-parse", "HEAD")})
	gittest.Must(t, err)
	text := strings.Join(lines, "\n")
	wantIn(t, text, "up to 14 commits", "(no change) Test: long long", "and 4 more", "31 files changed in all, +31 -0", "é/f0\n", "and 11 more")
	if len(lines) > 40 || len(text) > 8<<10 {
		t.Errorf("%d lines, %d bytes", len(lines), len(text))
	}
}

func TestAnAccountShowsWhatAMergeSlipsIn(t *testing.T) {
	f := newFixture(t)
	published := Refs{"refs/heads/main": f.in("rev-parse", "HEAD")}
	f.in("switch", "-c", "side")
	gittest.Commit(t, f.root, "side")
	f.in("switch", "main")
	f.in("merge", "--no-ff", "--no-commit", "side")
	gittest.Commit(t, f.root, "slipped")
	f.in("rm", "slipped")
	f.in("commit", "-m", "tidy")
	gittest.Must(t, f.take("HEAD"))
	lines, err := f.Account(t.Context(), Push{Ref: "refs/heads/main", Commit: f.in("rev-parse", "HEAD"), Seen: published})
	gittest.Must(t, err)
	wantIn(t, strings.Join(lines, "\n"), "(3 commits", "1 file changed in all", "1 file changed and changed back, which the history still publishes\n  slipped\n")

	lines, err = f.Account(t.Context(), Push{Ref: "refs/heads/main", Commit: f.in("rev-parse", "side"), Seen: Refs{"refs/heads/main": f.in("rev-parse", "HEAD")}})
	gittest.Must(t, err)
	wantIn(t, strings.Join(lines, "\n"), "(0 commits", "no fast-forward")
}

func TestABranchMayTakeThePlaceOfOneThatWasSeen(t *testing.T) {
	f := newFixture(t)
	address, err := ParseAddress(f.root)
	gittest.Must(t, err)
	for _, branch := range []string{"a", "a/b", "a"} {
		f.in("branch", branch)
		seen, err := f.Fetch(t.Context(), Link{Address: address}, "refs/heads/"+branch)
		if err != nil || len(seen) != 1 || seen["refs/heads/"+branch] == "" {
			t.Fatal(seen, err)
		}
		f.in("branch", "-D", branch)
	}
}

func TestPointersAreFoundAsPeopleSaveThem(t *testing.T) {
	f := newFixture(t)
	text := "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("ab", 32) + "\nsize 1\n"
	for name, content := range map[string]string{
		"a plain": text, "crlf": strings.ReplaceAll(text, "\n", "\r\n"), "early": strings.Replace(text, "git-lfs", "hawser", 1),
		"manual": "A pointer reads:\n" + text, "long": text + strings.Repeat("x", maxPointer), "empty": "",
	} {
		gittest.Write(t, f.root, name, content)
	}
	f.in("add", ".")
	f.in("commit", "-m", "pointers")
	gittest.Must(t, f.take("HEAD"))
	if paths, err := f.Pointers(t.Context(), f.in("rev-parse", "HEAD")); err != nil || fmt.Sprint(paths) != "[a plain crlf early]" {
		t.Error(paths, err)
	}
}

func TestWhatACredentialHelperPrintsIsNotRelayed(t *testing.T) {
	said := Link{}.explain("debug: using hunter2\ngit@host: Permission denied (publickey).\r\nfatal: Could not read from remote repository.\n")
	if !fault.Is(said, fault.Denied) || strings.Contains(said.Error(), "hunter2") || !strings.Contains(said.Error(), "publickey") {
		t.Error(said)
	}
}
