package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

// repoRig is a workspace with a repository, whose operator has a name.
type repoRig struct {
	*rig.Rig
	c *rig.Client
}

// newRepo commits the files, each holding its own name. The client starts with the first call.
func newRepo(r *rig.Rig, files ...string) *repoRig {
	r.Write(r.Home+"/.gitconfig", "[user]\nname = Zoë Operator\nemail = zoe@example.com\n[init]\ndefaultBranch = main\n")
	g := &repoRig{Rig: r}
	if len(files) > 0 {
		r.Git("init", "-q")
		g.commit(files...)
	}
	return g
}

// commit commits files as the operator. Each is NAME or NAME=CONTENT.
func (g *repoRig) commit(files ...string) {
	g.T.Helper()
	for _, file := range files {
		name, content, given := strings.Cut(file, "=")
		if !given {
			content = name + "\n"
		}
		g.Write(name, content)
		g.Git("add", "-f", "--", name)
	}
	g.Git("commit", "-qm", "add "+strings.Split(files[0], "=")[0])
}

// onBranch commits files on a new branch, and comes back.
func (g *repoRig) onBranch(name string, files ...string) {
	g.T.Helper()
	g.Git("switch", "-qc", name)
	g.commit(files...)
	g.Git("switch", "-q", "-")
}

func (g *repoRig) client() *rig.Client {
	if g.c == nil {
		g.c = g.Connect()
	}
	return g.c
}

func repoRead(line string) *pb.ReadGitRequest { return &pb.ReadGitRequest{Args: strings.Fields(line)} }
func repoWrite(line string) *pb.WriteGitRequest {
	return &pb.WriteGitRequest{Args: strings.Fields(line)}
}

func (g *repoRig) exits(code int, reply rig.Reply) rig.Reply {
	g.T.Helper()
	if reply.Code() != code {
		g.T.Fatalf("want exit %d: %s", code, reply.Text)
	}
	return reply
}

// read returns the output of a command that must exit with 0.
func (g *repoRig) read(line string) string {
	g.T.Helper()
	return g.exits(0, g.client().OK(repoRead(line))).Body
}

// write runs commands that must exit with 0, and returns the last one's whole reply.
func (g *repoRig) write(lines ...string) (text string) {
	g.T.Helper()
	for _, line := range lines {
		text = g.exits(0, g.client().OK(repoWrite(line))).Text
	}
	return text
}

// state is the refs, the index and the tracked files' changes.
func (g *repoRig) state() string {
	g.T.Helper()
	return g.Git("for-each-ref") + g.Read(strings.TrimSpace(g.Git("rev-parse", "--git-path", "HEAD"))) + g.Git("ls-files", "-s") + g.Git("diff")
}

// refuses wants writes to fail with the code and the words, and to change nothing.
func (g *repoRig) refuses(code, words string, lines ...string) (reply rig.Reply) {
	g.T.Helper()
	before := g.state()
	for _, line := range lines {
		reply = g.client().Fails(code, repoWrite(line))
		wantIn(g.T, reply.Message+reply.Hint, words)
	}
	wantEqual(g.T, g.state(), before)
	return reply
}

func TestGitEverydayWork(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t, g := r.T, newRepo(r)
		wantIn(t, g.client().Fails("not_found", repoRead("status")).Hint, "init")
		wantIn(t, g.write("init"), "pinned")
		g.client().Fails("conflict", repoWrite("init"))
		wantEqual(t, r.Exists(".git/hooks"), false)
		wantEqual(t, g.client().Shell("touch .git/planted").Succeeded(), false)
		config := r.Read(".git/config")

		r.Write("a.txt", "one\n")
		r.Write("src/café b.txt", "b\n")
		g.write("add .", "reset -- src", "add -A")
		wantIn(t, g.write("commit -m first"), strings.TrimSpace(r.Git("rev-parse", "HEAD")))
		wantEqual(t, r.Git("log", "--format=%an %ae %cn %D"), "Zoë Operator zoe@example.com Zoë Operator HEAD -> main\n")

		g.write("switch -c topic", "mv src lib", "commit -m move")
		r.Write("a.txt", "two\n")
		r.Write("new.txt", "new\n")
		g.write("stash -u")
		wantEqual(t, g.read("status -s"), "")
		wantIn(t, g.read("stash list")+g.read("stash show")+g.read("stash show -p"), "stash@{0}", "1 file changed", "+two")
		g.write("stash pop", "commit -am second", "add new.txt", "restore --staged new.txt", "add -N new.txt", "commit -m third new.txt", "switch -")
		wantEqual(t, r.Read("a.txt"), "one\n")
		g.write("cherry-pick topic~2..topic", "revert HEAD", "merge topic -m join", "tag v1", "tag -a v2 -m two HEAD~1", "branch old", "branch -m old older", "branch -d older topic")
		wantEqual(t, r.Git("log", "--first-parent", "--format=%s"), "join\nRevert \"third\"\nthird\nsecond\nfirst\n")
		wantEqual(t, g.read("branch")+g.read("tag"), "* main\nv1\nv2\n")
		g.write("rm --cached a.txt")
		wantEqual(t, g.read("status -s"), "D  a.txt\n?? a.txt\n")
		g.write("reset")
		r.Write("a.txt", "three\n")

		for _, line := range []string{
			"status", "status --porcelain=v2 -b", "diff", "diff HEAD~1 --stat -- a.txt", "log --graph --oneline --all", "log -p -S two", "log --follow -- a.txt",
			"log -L1,1:a.txt", "show HEAD~1", "show HEAD:a.txt", "blame -L 1,1 HEAD a.txt", "grep -n thr", "ls-files -s", "ls-tree -r HEAD", "cat-file -p HEAD",
			"rev-parse --abbrev-ref HEAD", "rev-list --count HEAD", "merge-base HEAD v2", "describe --tags", "branch -avv", "tag -n -l v*", "reflog -3",
			"remote -v", "show-ref", "for-each-ref", "shortlog -sn HEAD", "config user.name", "symbolic-ref HEAD", "name-rev HEAD", "check-attr -a a.txt",
		} {
			wantEqual(t, g.read(line), r.Run("git", append([]string{"-C", r.Workspace}, strings.Fields(line)...)...))
		}
		wantEqual(t, g.client().OK(&pb.ReadGitRequest{Args: []string{"ls-files", "-z"}, Cwd: "lib"}).Body, "café b.txt\x00")
		wantIn(t, g.exits(128, g.client().OK(repoRead("log nowhere"))).Body, "unknown revision")
		wantEqual(t, r.Read(".git/config"), config)
		r.Git("fsck", "--strict")
	})
}

func TestGitFollowsTheOperatorsSettings(t *testing.T) {
	t.Parallel()
	g := newRepo(rig.New(t), "a.txt")
	g.Write(g.Home+"/.gitconfig", "\xef\xbb\xbf[user]\r\nname = Zoe\r\n[core]\r\nautocrlf = input\r\n")
	g.refuses("unavailable", "user.email", "commit --allow-empty -m x")
	g.Write(g.Home+"/.config/git/config", "[includeIf \"gitdir:~/project/\"]\npath = work\n[includeIf \"gitdir:~/other/\"]\npath = other\n")
	g.Write(g.Home+"/.config/git/work", "[user]\nemail = zoe@work.example\n")
	g.Write(g.Home+"/.config/git/other", "[user]\nemail = zoe@other.example\n")
	g.Write(g.Home+"/.config/git/ignore", "*.swp\n")
	g.Write("b.txt", "b\r\n")
	g.Write("b.swp", "x")
	g.write("add -A", "commit -m x")
	wantEqual(t, g.Git("show", "--format=%an %ae", "--name-only")+g.Git("show", "HEAD:b.txt"), "Zoe zoe@work.example\n\nb.txt\nb\n")
	g.Git("config", "user.name", "Here")
	g.write("commit --allow-empty -m y")
	wantEqual(t, g.Git("log", "-1", "--format=%cn"), "Here\n")

	g.onBranch("ahead", "c.txt")
	g.Git("config", "--global", "commit.gpgSign", "true")
	g.Git("config", "--global", "tag.gpgSign", "true")
	g.refuses("denied", "requires signing", "commit --allow-empty -m z", "merge --no-ff ahead", "cherry-pick ahead", "revert HEAD", "tag v1")
	g.write("merge ahead")
}

func TestGitInALinkedWorktree(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		g := newRepo(r, "a.txt")
		main := r.Workspace
		r.Git("worktree", "add", "-q", "../linked")
		r.Workspace = r.Home + "/linked"
		r.Write("b.txt", "b\n")
		g.write("add b.txt", "commit -m linked", "switch -c other HEAD~1", "merge linked")
		wantEqual(r.T, r.Git("log", "-1", "--format=%s", "other")+r.Git("status", "-s"), "linked\n")
		wantEqual(r.T, r.Run("git", "-C", main, "status", "-sb"), "## main\n")

		r.Write(".git", "gitdir: "+main+"/.git\n")
		g.client().Fails("denied", repoRead("log"))
		g.client().Fails("denied", repoWrite("commit --allow-empty -m x"))
	})
}

func TestGitStatusWhileTheOperatorCommits(t *testing.T) {
	t.Parallel()
	g := newRepo(rig.New(t), "a.txt")
	g.read("status")
	var stop atomic.Bool
	failure := make(chan error, 1)
	go func() {
		defer close(failure)
		for i := 0; i == 0 || !stop.Load(); i++ {
			script := fmt.Sprintf("cd project && echo %d > a.txt && git add a.txt && git commit -qm n", i)
			if out, err := g.Command("sh", "-c", script).CombinedOutput(); err != nil {
				failure <- fmt.Errorf("%w: %s", err, out)
				return
			}
		}
	}()
	defer func() {
		stop.Store(true)
		g.Must(<-failure)
	}()
	for range 200 {
		wantIn(t, g.read("status"), "On branch main")
	}
}

func TestGitWritesTakeTurns(t *testing.T) {
	t.Parallel()
	g := newRepo(rig.New(t), "a.txt")
	var sent []int
	for i := range 10 {
		g.Write(fmt.Sprint("file", i), "x")
		sent = append(sent, g.client().Send(repoWrite(fmt.Sprint("add file", i))), g.client().Send(repoWrite("commit --allow-empty -m x")))
	}
	for _, id := range sent {
		g.exits(0, g.client().Reply(id))
	}
	wantEqual(t, g.Git("rev-list", "--count", "HEAD")+g.Git("ls-files", "--others"), "11\n")

	lock := g.Write(".git/index.lock", "")
	g.refuses("conflict", "index.lock", "add .")
	g.Must(os.Remove(lock))

	// Git waits at this pipe with the index locked, until a crash or the kill switch ends it.
	g.Write("sub/x", "x")
	g.Must(syscall.Mkfifo(g.Path("sub/.gitignore"), 0o644))
	stick := func() int {
		id := g.client().Send(repoWrite("add sub"))
		g.WaitFor("git to take its lock", func() bool { return g.Exists(".git/index.paddock.lock") })
		return id
	}
	crashed := stick()
	g.Crash()
	g.client().Reply(crashed)
	g.write("add file0")
	stuck := stick()
	g.Admin("kill")
	wantEqual(t, g.client().Reply(stuck).IsError, true)
	left, err := filepath.Glob(g.Path(".git/index.*"))
	g.Must(err)
	wantEqual(t, fmt.Sprint(left), "[]")
}

func TestGitPagesLongOutput(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	for i := range 9000 {
		fmt.Fprintln(&text, "línea", i)
	}
	text.WriteString(strings.Repeat("é", 150_000))
	g := newRepo(rig.New(t), "latin=caf\xe9\n")
	g.Write("long", text.String())
	g.write("add long")
	request := repoRead("show :long")
	request.MaxBytes = 40_000
	var got strings.Builder
	var reply rig.Reply
	var first string
	for ok := true; ok; ok = reply.NextCursor != "" {
		reply = g.client().OK(request)
		got.WriteString(reply.Body)
		if request.Cursor = reply.NextCursor; first == "" {
			first = reply.NextCursor
		}
	}
	wantEqual(t, g.exits(0, reply).NextCursor, "")
	wantEqual(t, got.String() == text.String(), true)
	wantIn(t, g.client().OK(repoRead("show HEAD:latin")).Text, "caf\uFFFD\n", "not UTF-8")

	g.Write("long", "changed"+text.String())
	g.write("add long")
	request.Cursor = first
	g.client().Fails("stale", request)
	request.Cursor = "nonsense"
	g.client().Fails("invalid_argument", request)
}

func TestGitLosesNoWork(t *testing.T) {
	t.Parallel()
	g := newRepo(rig.New(t), "a.txt", "b.txt", ".gitignore=build\n", ".envrc")
	g.onBranch("built", "build=theirs\n")
	g.onBranch("deep", "build/x")
	g.onBranch("rival", "a.txt=rival\n")
	g.Git("switch", "-q", "rival")
	g.commit("later.txt")
	g.Git("switch", "-q", "main")
	g.commit("a.txt=ours\n")
	g.Write("build", "precious\n")
	g.refuses("conflict", "would overwrite", "switch built", "merge built", "cherry-pick built", "merge deep")
	wantEqual(t, g.Read("build"), "precious\n")
	g.refuses("denied", "revert", "reset HEAD~1", "reset --hard", "commit --amend")
	g.exits(1, g.client().OK(repoWrite("branch -d rival")))

	// A merge that declines leaves all that is uncommitted, even beside a masked file.
	for _, name := range []string{"a.txt", "b.txt", ".envrc"} {
		g.Write(name, "unsaved\n")
	}
	before := g.state()
	wantIn(t, g.exits(2, g.client().OK(repoWrite("merge rival"))).Body, "would be overwritten")
	wantEqual(t, g.state(), before)
	g.Git("restore", "a.txt", ".envrc")

	for _, start := range []string{"merge rival", "cherry-pick main..rival"} {
		g.exits(1, g.client().OK(repoWrite(start)))
		g.Write("a.txt", "half resolved in "+start)
		wantIn(t, g.write(strings.Fields(start)[0]+" --abort"), "refs/paddock/aborted")
		wantEqual(t, g.Git("status", "-s")+g.Git("show", "refs/paddock/aborted:a.txt"), " M b.txt\nhalf resolved in "+start)
	}
	g.exits(1, g.client().OK(repoWrite("cherry-pick main..rival")))
	g.write("cherry-pick --skip")
	wantEqual(t, g.Read("later.txt")+g.Read("a.txt"), "later.txt\nours\n")
	g.exits(1, g.client().OK(repoWrite("merge rival")))
	g.Write("a.txt", "both\n")
	g.write("add a.txt", "merge --continue")
	wantEqual(t, g.Git("log", "-1", "--format=%B"), "Merge branch 'rival'\n\n")

	g.write("switch --detach", "commit -am adrift")
	g.refuses("conflict", "detached", "switch main")
	g.write("branch kept", "switch main")
}

func TestGitBranchesOfARemote(t *testing.T) {
	t.Parallel()
	g := newRepo(rig.New(t), "a.txt")
	g.Git("remote", "add", "origin", "https://user:hunter2@example.invalid/r.git")
	g.Git("update-ref", "refs/remotes/origin/theirs", "HEAD")
	g.Git("branch", "-u", "origin/theirs")
	config := g.Read(".git/config")
	wantIn(t, g.write("switch theirs"), "no upstream")
	g.refuses("denied", "upstream", "branch -m main trunk")
	wantIn(t, g.write("branch -d main"), "stay in git's config")
	shown := g.read("remote -v") + g.read("config -l") + g.read("remote get-url origin")
	wantIn(t, shown, "https://example.invalid/r.git")
	wantNotIn(t, shown, "hunter2")
	wantEqual(t, g.Read(".git/config"), config)
}
