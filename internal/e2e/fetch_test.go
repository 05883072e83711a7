package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/executor/git/gittest"
	"paddock/internal/pb"
)

func TestAFetchChangesOnlyTrackingRefsAndNewTags(t *testing.T) {
	t.Parallel()
	p, all := newPublisher(rig.New(t)), &pb.FetchGitRequest{}
	first := p.id("HEAD")
	p.Git("tag", "v1")
	p.Git("push", "-q", "origin", "main", "main:old")
	// Enough objects to be kept as a pack.
	theirs := gittest.Dir(t)
	var files []string
	for i := range 120 {
		files = append(files, fmt.Sprint("f", i))
	}
	gittest.Git(t, theirs, "clone", "-q", p.forge.dir, ".")
	gittest.Commit(t, theirs, files...)
	gittest.Git(t, theirs, "push", "-q", "origin", "main")
	topic := p.forge.advance("topic", first)
	p.forge.git("tag", "v1", "main")
	p.forge.git("tag", "-a", "-m", "two", "v2", "main")
	p.forge.git("update-ref", "-d", "refs/heads/old")
	p.forge.advance("old/new", first)
	p.Git("symbolic-ref", "refs/remotes/origin/topic", "refs/heads/main")
	p.Write("README", "uncommitted\n")

	before := p.forge.requests.Load()
	id := p.client.Fails("approval_required", all).ApprovalID
	wantEqual(t, p.forge.requests.Load(), before)
	p.Admin("approve", id, "--for", "1h", p.unlock)
	wantIn(t, p.client.OK(&pb.FetchGitRequest{Branch: "topic"}).Text, topic)
	wantEqual(t, p.id("origin/topic"), topic)
	wantEqual(t, p.id("origin/main"), first)
	p.client.Fails("not_found", &pb.FetchGitRequest{Branch: "missing"})

	wantIn(t, p.client.OK(all).Text, p.forge.tip("main"), "origin/main "+first[:12]+"..", "tags/v2 new", "tags/v1 skipped", "origin/old/new skipped")
	wantEqual(t, p.id("origin/main"), p.forge.tip("main"))
	wantEqual(t, p.id("v2"), p.forge.git("rev-parse", "v2"))
	wantEqual(t, p.id("v1"), first)
	wantEqual(t, p.Git("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads"), "refs/heads/main "+first+"\n")
	wantEqual(t, p.Git("status", "--porcelain"), " M README\n")
	p.Git("fsck", "--strict")

	p.Git("fetch", "-q", "--prune", "--force", "--tags")
	wantIn(t, p.client.OK(all).Text, "already up to date")
	p.Git("switch", "-q", "-c", "mine", "origin/main")
	p.commit("mine", "mine\n")
	wantIn(t, p.approve(&pb.PushGitRequest{}), "(1 commit", "the branch is new", "1 file changed in all")
}

func TestALocalRemoteMustLieOutsideTheWorkspaces(t *testing.T) {
	t.Parallel()
	p := newPublisher(rig.New(t))
	home := func(name string) string { return filepath.Join(p.Home, name) }
	second := p.Mkdir(home("above/second"))
	p.Admin("workspace", "add", second)
	for _, dir := range []string{"inner.git", second + "/other.git", home("outside.git"), home("hooked.git")} {
		p.Git("init", "-q", "--bare", dir)
	}
	p.Git("init", "-q", home("above"))
	p.Git("worktree", "add", "-q", home("linked"))
	p.Must(os.Symlink(p.Path("inner.git"), home("link-in")))
	p.Must(os.Symlink(home("outside.git"), p.Path("link-out")))
	p.Must(os.RemoveAll(home("hooked.git/hooks")))
	p.Must(os.Symlink(p.Path("hooks"), home("hooked.git/hooks")))
	for _, url := range []string{
		"inner.git", "file://" + p.Path("inner"), ".", second + "/other.git", "../link-in", "link-out", "../above", "~/linked", "../hooked.git", string(p.State) + "/mirrors",
	} {
		p.Git("remote", "set-url", "origin", url)
		wantIn(t, p.client.Fails("denied", &pb.PushGitRequest{}).Message, "its hooks cannot run")
		p.client.Fails("denied", &pb.FetchGitRequest{})
	}

	p.Git("remote", "set-url", "origin", "../outside.git")
	p.program(home("outside.git/hooks/post-receive"), "echo deployed")
	wantIn(t, p.publish().Text, `"url":"`+home("outside.git"), "remote: deployed")
	wantEqual(t, p.Run("git", "-C", home("outside.git"), "rev-parse", "main"), p.id("HEAD")+"\n")
	p.allowFetch("file://" + home("outside.git"))
	p.client.OK(&pb.FetchGitRequest{})

	// Nor may the operator's own config, which names programs, be one that a job can write.
	p.Git("config", "--global", "include.path", p.Path("dotfiles/git"))
	wantIn(t, p.client.Fails("denied", &pb.FetchGitRequest{}).Message, "dotfiles/git lies in a workspace")
}

func TestOtherShapesOfRepositoryPushOrAreRefusedByName(t *testing.T) {
	t.Parallel()
	p := newPublisher(rig.New(t))
	p.commit("part/file", "one\n")
	p.Git("push", "-q", "origin", "main")
	p.forge.git("config", "uploadpack.allowFilter", "true")
	open := func(dir string) *publisher {
		moved := *p.Rig
		moved.Workspace = filepath.Join(p.Home, dir)
		return &publisher{Rig: &moved, forge: p.forge, client: moved.Connect(), unlock: p.unlock}
	}
	for name, flag := range map[string]string{"shallow": "--depth=1", "partial": "--filter=blob:none"} {
		p.Run("git", "clone", "-q", flag, p.forge.url, name)
		clone := open(name)
		wantIn(t, clone.client.Fails("invalid_argument", &pb.PushGitRequest{}).Message, name+" clone")
		wantIn(t, clone.client.Fails("invalid_argument", &pb.FetchGitRequest{}).Message, name+" clone")
	}

	p.Run("git", "clone", "-q", p.forge.url, "whole")
	p.Run("git", "-C", "whole", "worktree", "add", "-q", "../linked")
	linked := open("linked")
	linked.Git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",vendor/lib")
	linked.commit(".gitmodules", "[submodule \"lib\"]\npath = vendor/lib\nurl = ../lib.git\n")
	wantIn(t, linked.publish().Text, "submodules", "vendor/lib")
	wantEqual(t, linked.id("origin/linked"), p.forge.tip("linked"))

	p.Run("git", "clone", "-q", p.forge.url, "mono")
	part := open("mono/part")
	part.commit("file", "two\n")
	wantIn(t, part.publish().Text, "only a part of its repository")
	wantEqual(t, part.id("origin/main"), p.forge.tip("main"))
}

func TestASHA256RepositoryPushesAndFetches(t *testing.T) {
	t.Parallel()
	p := newPublisher(rig.New(t), "--object-format=sha256")
	p.publish()
	theirs := p.forge.advance("main", "main")
	p.allowFetch(p.forge.url)
	p.client.OK(&pb.FetchGitRequest{})
	wantEqual(t, p.id("origin/main"), theirs)
}
