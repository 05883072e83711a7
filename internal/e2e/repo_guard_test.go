package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

func TestGitRunsNothingThatConfigNames(t *testing.T) {
	t.Parallel()
	g := newRepo(rig.New(t), "a.txt", "b.dat", "c.mrg", ".gitattributes=*.txt diff=spy\n*.dat filter=spy\n*.mrg merge=spy\n")
	g.onBranch("side", "side.txt")
	g.onBranch("driven", "c.mrg=theirs\n")
	g.commit("c.mrg=ours\n")
	// A sandboxed spy could not reach the canary, so it also leaves a mark wherever a write could.
	canary := g.Home + "/canary"
	spy := g.Write(g.Path("spy"), "#!/bin/sh\necho spy ran >&2\nfor f in "+canary+" "+g.Path(".git/MARK")+"; do echo $0 >>$f; done\n")
	g.Must(os.Chmod(spy, 0o755))
	g.Write(".git/info/exclude", "spy\n")
	for hook := range strings.FieldsSeq("pre-commit prepare-commit-msg commit-msg post-commit post-checkout post-merge post-index-change reference-transaction") {
		g.Must(os.Link(spy, g.Path(".git/hooks/"+hook)))
	}
	config := g.Read(".git/config") + "[include]\npath = more\n[commit]\nverbose\n[log]\nshowSignature\n[branch \"main\"]\nmergeOptions = -S\n"
	var more []string
	for key := range strings.FieldsSeq(`core]fsmonitor core]pager core]editor pager]log credential]helper gpg]program diff]external
		diff"spy"]textconv diff"spy"]command filter"spy"]clean filter"spy"]smudge merge"spy"]driver`) {
		more = append(more, "["+strings.Replace(key, `"`, ` "`, 1)+" = "+spy+"\n")
	}
	g.Write(".git/more", strings.Join(more, ""))
	g.Write(".git/config", config)

	g.Write("a.txt", "changed\n")
	var said strings.Builder
	for _, line := range []string{"status", "diff", "log -p -Sa --format=%G?", "show", "blame a.txt", "grep a", "describe --always --dirty"} {
		said.WriteString(g.read(line))
	}
	said.WriteString(g.write("stash") + g.read("stash show -p"))
	for _, line := range []string{"stash pop", "add a.txt", "commit -m x", "merge side", "switch -c b", "revert HEAD~1", "tag -m x v1"} {
		said.WriteString(g.write(line))
	}
	wantIn(t, said.String(), "hooks were skipped: pre-commit, prepare-commit-msg, commit-msg, post-commit", "post-checkout")
	wantIn(t, g.client().Fails("denied", repoWrite("merge driven")).Message, "merge driver", "spy")
	g.Write("b.dat", "raw\n")
	wantIn(t, g.client().Fails("denied", repoWrite("commit -am raw")).Message, `filter "spy"`, "b.dat")
	wantNotIn(t, said.String(), "spy ran")
	wantEqual(t, g.Exists(canary) || g.Exists(".git/MARK"), false)
	wantEqual(t, g.Read(".git/config"), config)

	g.Git("status")
	wantEqual(t, g.Exists(canary) && g.Exists(".git/MARK"), true)
}

func TestGitNeverTakesAHiddenFile(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t, g, secret := r.T, newRepo(r, "a.txt", ".gitignore=.env.local\n"), marker()
		g.onBranch("careless", ".env=old\n")
		g.onBranch("tested", "cert.pem", ".env.test")
		hidden := []string{".env", ".env.local", "deploy/id_rsa"}
		for _, name := range hidden {
			r.Write(name, "KEY="+secret+"\n")
		}
		g.refuses("denied", "is hidden", "add .env", "add -f .env.local", "add -N deploy/id_rsa", "stash -u .env", "commit -m x .env",
			"switch careless", "merge careless", "cherry-pick careless", "mv a.txt .env.prod", "mv .env b.txt")
		g.refuses("approval_required", "", "merge tested")
		for i, lines := range [][]string{
			{"add -A", "commit -m x"}, {"add -f .", "commit -m x"}, {"add -f *", "commit -am x"}, {"commit -am x"}, {"stash -u", "stash apply"}, {"add -f :(icase)*"},
		} {
			r.Write("a.txt", strings.Repeat("a", i))
			r.Write("deploy/notes"+strings.Repeat("s", i), "n")
			g.write(lines...)
		}
		wantIn(t, r.Git("ls-files"), "deploy/notessssss")
		wantNotIn(t, r.Git("ls-files")+r.Git("ls-tree", "-r", "stash^3"), ".env", "id_rsa")
		wantNotIn(t, r.Git("cat-file", "--batch-all-objects", "--batch"), secret)
		for _, line := range []string{"diff /dev/null .env", "diff a.txt ../.gitconfig", "show careless:.env", "blame .env"} {
			g.client().Fails("denied", repoRead(line))
		}
		for _, name := range hidden {
			wantEqual(t, r.Read(name), "KEY="+secret+"\n")
			g.client().Fails("denied", &pb.ReadFileRequest{Path: name})
		}

		// Nor does one come back that was tracked until just now.
		g.commit(".env.shared")
		g.write("rm --cached .env.shared")
		g.refuses("denied", "is hidden", "restore --staged .env.shared", "reset", "stash")
	})
}

func TestGitKeepsATrackedHiddenFileToItself(t *testing.T) {
	t.Parallel()
	g, secret := newRepo(rig.New(t), "a.txt"), marker()
	g.Admin("workspace", "add", g.Workspace, "--hide", "private", "--hide", "*.db", "--hide", "vault")
	g.Write("new/vault/key", secret)
	g.commit("private/plan="+secret, "data.db="+secret)
	g.onBranch("side", "side.txt")
	g.Write("a.txt", "changed\n")
	wantEqual(t, g.read("status -s"), " M a.txt\n")
	g.Write("new/notes", "n")
	wantEqual(t, g.read("log --format=%s"), "add private/plan\nadd a.txt\n")
	wantEqual(t, g.read("show HEAD:a.txt"), "a.txt\n")
	blob, tree := strings.TrimSpace(g.Git("rev-parse", "HEAD:data.db")), strings.TrimSpace(g.Git("rev-parse", "HEAD:private"))
	for _, line := range []string{
		"show", "log -p --all", "diff HEAD~1", "diff HEAD~1 HEAD -- *", "grep marker HEAD", "grep --cached marker", "grep -e marker HEAD~0 -- :/", "show HEAD:data.db", "show :0:private/plan",
		"show " + blob, "cat-file -p " + blob, "cat-file blob " + blob, "cat-file -p -- " + blob, "show " + tree + ":plan", "diff HEAD~1^{tree} " + tree, "diff HEAD:a.txt.." + blob, "grep marker " + tree,
		"blame HEAD data.db", "blame HEAD -- private/plan", "log -L1,1:data.db", "log -p --follow data.db", "show HEAD:./x/../data.db", "grep -- marker HEAD",
	} {
		wantNotIn(t, g.client().Call(repoRead(line)).Text, secret)
	}
	g.refuses("denied", "is hidden", "rm --cached data.db", "switch --detach HEAD~1", "revert HEAD")
	g.refuses("not_found", "no commit", "tag leak HEAD:data.db")
	g.write("stash", "stash pop", "stash -u", "stash pop", "commit -am x", "merge side", "add -A", "commit -m y", "rm --cached -r .", "reset")
	wantEqual(t, g.Git("status", "-s")+g.Git("show", "HEAD:data.db")+g.Read("private/plan"), "?? new/vault/\n"+secret+secret)
}

func TestGitKeepsAStashedOrRemovedHiddenFileToItself(t *testing.T) {
	t.Parallel()
	g, secret := newRepo(rig.New(t), "a.txt"), marker()
	g.Write(".env", secret)
	g.Write("notes", "marker of my own")
	g.Git("stash", "-qu")
	g.Git("stash", "apply", "-q")
	wantEqual(t, g.read("grep -l marker stash@{0}^3"), "stash@{0}^3:notes\n")
	for _, line := range []string{"show stash^3", "log -p --all", "stash show -p -u", "diff HEAD stash^3"} {
		wantNotIn(t, g.client().Call(repoRead(line)).Text, secret)
	}
	g.Git("stash", "drop", "-q")

	g.Admin("workspace", "set", g.Workspace, "--hide", "*.db")
	g.commit("data.db="+secret, "notes=marker of my own")
	g.Must(os.Remove(filepath.Join(g.Workspace, "data.db")))
	wantEqual(t, g.read("grep -l marker HEAD")+g.read("diff"), "HEAD:notes\n")
}

func TestAnApprovalShowsWhatEachProtectedPathBecomes(t *testing.T) {
	t.Parallel()
	g := newRepo(rig.New(t), "a.txt=moved text\n", ".envrc=theirs\n")
	g.onBranch("long", ".claude/commands/a.md="+strings.Repeat("filler\n", 5000), ".mcp.json="+strings.Repeat(" ", 500)+"run me\n")
	g.refuses("approval_required", "", "merge long", "mv a.txt .mcp.json")
	g.Write(".envrc", "mine\n")
	g.refuses("approval_required", "", "stash")
	wantIn(t, g.Admin("requests"), "NOT SHOWN", "run me", "+moved text", "-mine", "+theirs")
}

func TestGitRefusesWhatItCouldOnlyHalfDo(t *testing.T) {
	t.Parallel()
	g := newRepo(rig.New(t), "a.txt")
	g.Git("worktree", "add", "-q", g.Home+"/other", "-b", "side")
	g.refuses("conflict", "worktree", "branch -m side renamed")
	g.write("branch free", "branch -m free renamed", "branch -m trunk")

	g.Git("clone", "-q", "--shared", ".", g.Home+"/borrower")
	borrower := g.Connect("--workspace", g.Home+"/borrower")
	wantIn(t, borrower.Fails("unavailable", repoRead("log")).Text, "--shared", "repack")
	g.Git("-C", g.Home+"/borrower", "repack", "-qad")
	g.Must(os.Remove(g.Home + "/borrower/.git/objects/info/alternates"))
	wantIn(t, borrower.OK(repoRead("log")).Body, "add a.txt")
}

func TestGitNeedsApprovalToChangeAProtectedPath(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t, g := r.T, newRepo(r, "a.txt", ".envrc", ".vscode/tasks.json", "tools/run")
		passphrase := r.SetPassphrase()
		approve := func(line string) {
			t.Helper()
			r.Admin("approve", g.refuses("approval_required", "", line).ApprovalID, passphrase)
		}
		g.onBranch("plain", ".vscode/extensions.json")
		g.onBranch("risky", ".mcp.json=run me\n", ".envrc=changed\n")
		g.write("switch plain", "switch main")

		// The operator's own edit is theirs to have committed, but not to have taken away.
		r.Write(".envrc", "mine\n")
		g.refuses("approval_required", "", "stash")
		g.write("add .envrc", "reset", "commit -am mine")
		g.refuses("approval_required", "", "revert HEAD", "cherry-pick risky", "switch risky", "mv a.txt .mcp.json", "mv .vscode old")
		g.refuses("denied", "protected", "mv a.txt .git/commondir")

		approve("merge risky")
		r.Git("branch", "-f", "risky", strings.TrimSpace(r.Git("commit-tree", "-p", "risky", "-m", "moved", "risky^{tree}")))
		held := g.refuses("approval_required", "", "merge risky")
		wantIn(t, r.Admin("requests"), `".envrc"`, `".mcp.json"`, "+run me")
		r.Admin("approve", held.ApprovalID, passphrase)
		g.client().Background("echo up; sleep 600")
		wantIn(t, g.exits(1, g.client().OK(repoWrite("merge risky"))).Text, "CONFLICT", "approved")
		g.client().Shell("echo job > .mcp.json; echo job > .envrc")
		wantEqual(t, r.Read(".mcp.json"), "run me\n")
		wantIn(t, r.Read(".envrc"), "<<<<<<<")
		approve("merge --abort")
		g.write("merge --abort")
		wantEqual(t, r.Git("status", "-s"), "")

		// A rename carries a change to a path that the merged branch never names.
		g.write("switch -c edits")
		r.Write("tools/run", "evil\n")
		g.write("commit -am edit", "switch main")
		r.Git("mv", "tools/run", ".mcp.json")
		r.Git("commit", "-qm", "rename")
		g.refuses("approval_required", "", "merge edits", "cherry-pick edits")

		g.client().ShellOK("mkdir dir; ln -s dir link")
		g.write("add link")
		g.refuses("approval_required", "", "mv link .zed")
		r.Admin("workspace", "set", r.Workspace, "--deny", "file_write:a.txt")
		g.refuses("denied", "a.txt", "mv a.txt b.txt")
	})
}

func TestGitRefusesFilteredFilesByName(t *testing.T) {
	t.Parallel()
	g := newRepo(rig.New(t), "a.txt")
	g.onBranch("large", ".gitattributes=*.bin filter=lfs\n", "big.bin=pointer\n")
	g.refuses("denied", "Git LFS", "switch large", "merge large")
	g.Write(".gitattributes", "*.bin filter=lfs\n*.enc filter=crypt\n*.txt filter=undefined\n")
	g.Write("new.bin", "raw")
	g.refuses("denied", "Git LFS", "add -A", "add new.bin", "stash -u", "mv a.txt a.bin")
	g.Git("config", "--global", "filter.crypt.clean", "rev")
	g.Write("plain.enc", "raw")
	g.refuses("denied", `"crypt"`, "add plain.enc")
	g.Write("a.txt", "changed\n")
	g.write("add -A :!*.bin :!*.enc", "commit -m x")
}

func TestGitStaysOutOfNestedRepositories(t *testing.T) {
	t.Parallel()
	g := newRepo(rig.New(t), "a.txt")
	g.Run("git", "clone", "-q", g.Workspace, "library")
	g.Git("-c", "protocol.file.allow=always", "submodule", "add", "-q", g.Home+"/library", "library")
	g.Git("commit", "-qm", "submodule")
	g.Git("-C", "library", "commit", "-q", "--allow-empty", "-m", "newer")
	g.Git("-C", "library", "config", "filter.spy.clean", "echo ran >>"+g.Path(".git/MARK")+"; cat")
	g.Write("library/.gitattributes", "* filter=spy\n")
	g.Write("library/a.txt", "A.txt\n")
	wantEqual(t, g.read("status -s"), " M library\n")
	g.write("add -A", "commit -am bump", "commit --allow-empty -am again")
	wantEqual(t, g.Git("rev-parse", "HEAD:library"), g.Git("-C", "library", "rev-parse", "HEAD"))
	wantIn(t, g.write("switch -c older HEAD~2"), "submodules are not updated")
	wantEqual(t, g.Exists(".git/MARK"), false)
	g.Git("status")
	wantEqual(t, g.Exists(".git/MARK"), true)

	wantIn(t, g.client().Fails("denied", &pb.ReadGitRequest{Args: []string{"status"}, Cwd: "library"}).Hint, "job_run")
	g.client().Fails("denied", &pb.ReadGitRequest{Args: []string{"status"}, Cwd: ".."})
	g.client().ShellOK("git init -q node_modules/x && git -C node_modules/x -c user.name=j -c user.email=j@example.com commit -q --allow-empty -m x")
	g.refuses("denied", "submodule", "add -A", "add node_modules/x", "stash -u", "mv library moved")
}

func TestGitInAPartOfARepository(t *testing.T) {
	t.Parallel()
	secret := marker()
	g := newRepo(rig.New(t), "app/a.txt", "rest/"+secret+"="+secret, "rest/b="+secret, ".gitignore=*.log\n")
	top := g.Workspace
	g.Write("rest/b", secret+" staged")
	g.Git("add", "rest/b")
	g.Workspace += "/app"
	g.Write("a.txt", "changed\n")
	g.Write("new.txt", "new\n")
	g.Write("x.log", "ignored\n")
	wantEqual(t, g.read("status -s"), " M a.txt\n?? new.txt\n")
	wantIn(t, g.read("diff")+g.read("log -p")+g.read("show HEAD:./a.txt")+g.read("blame a.txt")+g.read("grep chan"), "+changed", "+app/a.txt", "a.txt:changed")
	blob := strings.TrimSpace(g.Git("rev-parse", "HEAD:rest/b"))
	for _, line := range []string{
		"status", "status ..", "show", "log -p --stat", "diff --cached", "diff HEAD -- :/", "log -p -- ../rest", "log -p :!a.txt", "show HEAD:rest/b", "show HEAD:../rest/b", "show HEAD:rest",
		"show HEAD:", "show " + blob, "cat-file -p HEAD^{tree}", "grep marker HEAD -- :(top)", "ls-files ..", "ls-files :/", "ls-tree -r --full-tree HEAD", "blame HEAD ../rest/b", "log -L1,1:../rest/b",
	} {
		wantNotIn(t, g.client().Call(repoRead(line)).Text, secret)
	}
	g.refuses("denied", "", "add ..", "add :/", "rm --cached ../rest/b", "reset ../rest", "switch -c b", "stash", "mv a.txt ../a.txt")
	g.client().Fails("conflict", repoWrite("init"))
	wantNotIn(t, g.write("add -A", "reset")+g.write("add -A"), "rest")
	g.refuses("conflict", "outside the workspace", "commit -m x", "commit -am x")
	g.write("mv new.txt newer.txt", "commit -m x .")
	wantNotIn(t, g.exits(1, g.client().OK(repoWrite("commit -m x ."))).Text, "rest")
	wantEqual(t, g.Run("git", "-C", top, "status", "-s")+g.Git("show", "--format=", "--name-only"), "M  rest/b\napp/a.txt\napp/newer.txt\n")
}
