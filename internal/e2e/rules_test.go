package e2e

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

func fileAction(action, path, to string) *pb.ManageFileRequest {
	return &pb.ManageFileRequest{Action: pb.FileAction(pb.FileAction_value["FILE_ACTION_"+strings.ToUpper(action)]), Path: path, To: to}
}

// heldOnce shows that a call is held with nothing changed, approves it, and returns what the operator saw and the reply.
func heldOnce(r *rig.Rig, c *rig.Client, passphrase string, request proto.Message) (summary string, reply rig.Reply) {
	r.T.Helper()
	before := snapshot(r, r.Workspace)
	held := c.Fails("approval_required", request)
	wantEqual(r.T, snapshot(r, r.Workspace), before)
	summary = r.Admin("requests", "--json")
	r.Admin("approve", held.ApprovalID, passphrase)
	return summary, c.OK(request)
}

func TestARuleOnAToolDeniesOrAsks(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase := r.SetPassphrase()
	r.Write("a", "text\n")
	c := r.Connect()
	c.OK(&pb.ListJobsRequest{})
	r.Admin("workspace", "set", r.Workspace, "--deny", "file_read", "--deny", "job_list", "--ask", "job_run")
	r.Admin("workspace", "set", r.Workspace, "--allow", "file_*", passphrase)
	wantIn(t, c.Fails("denied", &pb.ReadFileRequest{Path: "a"}).Text, "deny file_read", "--drop-rule file_read")
	wantIn(t, r.Admin("workspace", "explain", r.Workspace, "a"), "deny file_read", "--drop-rule file_read")
	c.Fails("denied", &pb.ListJobsRequest{})
	c.Fails("denied", appendTo(".envrc", "x"))

	const token = "ghp_0123456789abcdefghijklmnopqrstuvwxyzAB"
	run := &pb.RunJobRequest{Command: "echo ran >> log\n# " + token, Stdin: strings.Repeat("x", 5000), Env: map[string]string{"LD_PRELOAD": ""}}
	held := c.Fails("approval_required", run)
	summary := r.Admin("requests")
	wantIn(t, summary, "job_run command: echo ran", "ask job_run", "| echo ran >> log", "LD_PRELOAD=", "only the start of 5000 bytes")
	wantNotIn(t, summary, token)
	r.Admin("approve", held.ApprovalID, passphrase)
	c.Fails("approval_required", &pb.RunJobRequest{Command: "echo other >> log"})
	run.RequestKey, run.MaxBytes = "k", 2000
	c.OK(run)
	wantEqual(t, c.OK(run).Replayed, true)
	run.RequestKey = ""
	c.Fails("approval_required", run)
	wantEqual(t, r.Read("log"), "ran\n")

	r.Admin("workspace", "set", r.Workspace, "--drop-rule", "file_read", passphrase)
	wantEqual(t, c.OK(&pb.ReadFileRequest{Path: "a"}).Body, "text\n")
}

func TestADeniedWriteCannotBeGotRound(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t := r.T
		passphrase := r.SetPassphrase()
		r.Write("app/dist/a", "old\n")
		r.Write("spare/dist/b", "b\n")
		r.Must(os.Symlink("app/dist", r.Path("link")))
		c := r.Connect()
		c.OK(fileAction("pack", "spare/dist", "dist.zip"))
		r.Admin("workspace", "set", r.Workspace, "--deny", "file_write:app/dist/**", "--deny", "file_write:new/dist/**")
		before := snapshot(r, r.Workspace)

		edit := &pb.EditFilesRequest{Edits: []*pb.Edit{{Path: "link/a", Old: "old", New: new("new")}}}
		for _, request := range []proto.Message{
			appendTo("app/dist/a", "x"), appendTo("APP/Dist/c", "x"), edit,
			&pb.PatchFilesRequest{Patch: "--- a/app/dist/a\n+++ b/app/dist/a\n@@ -1 +1 @@\n-old\n+new\n"},
			fileAction("delete", "app/dist/a", ""), fileAction("delete", "app", ""), fileAction("move", "app", "away"),
			fileAction("move", "spare", "new"), fileAction("move", "link", "new"), fileAction("copy", "dist.zip", "link/z"),
			fileAction("unpack", "dist.zip", "app"), fileAction("unpack", "dist.zip", "new"), fileAction("pack", "spare", "link/a.zip"),
			fileAction("mkdir", "new/dist", ""), &pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_CHMOD, Path: "link/a", Mode: "+x"},
		} {
			wantIn(t, c.Fails("denied", request).Text, "deny file_write:", "--drop-rule")
		}
		for _, command := range []string{"echo x >> link/a", "touch app/dist/c", "rm -r app", "mv app away", "ln app/dist/a hard"} {
			if c.Shell(command).Succeeded() {
				t.Errorf("a job could %s", command)
			}
		}
		wantIn(t, c.Shell("ln -s spare new").Text, "quarantined")
		wantEqual(t, snapshot(r, r.Workspace), before)
		wantIn(t, c.Shell("cp -r spare copy && mv copy new").Text, "quarantined", "deny file_write:new/dist/**")
		wantEqual(t, r.Exists("new/dist"), false)
		wantEqual(t, c.ShellOK("cat link/a")+c.OK(&pb.ReadFileRequest{Path: "link/a"}).Body, "old\nold\n")
		wantIn(t, r.Admin("workspace", "explain", r.Workspace, "link/a"), "deny file_write:app/dist/**", "--drop-rule")
		wantIn(t, r.Admin("workspace", "explain", r.Workspace, "app"), "cannot be moved", "--drop-rule")

		r.Admin("workspace", "set", r.Workspace, "--drop-rule", "file_write:app/dist/**", passphrase)
		c.OK(edit)
		wantEqual(t, c.ShellOK("echo x >> link/a; cat link/a"), "new\nx\n")
	})
}

func TestAReadUnderARuleAppearsNowhereUnapproved(t *testing.T) {
	t.Parallel()
	for verdict, code := range map[string]string{"--deny": "denied", "--ask": "approval_required"} {
		t.Run(verdict, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			passphrase, secret := r.SetPassphrase(), marker()
			r.Write("tracked", "")
			r.Git("init", "-q")
			r.Git("add", ".")
			r.Write("data/Café/list", secret+"\n")
			r.Write("data/open", "marker\n")
			r.Must(os.Symlink("data/Café/list", r.Path("soft")))
			r.Must(os.Link(r.Path("data/Café/list"), r.Path("hard")))
			c := r.Connect()
			wantIn(t, c.ShellOK("cat soft"), secret)
			r.AdminFails("history", "workspace", "set", r.Workspace, verdict, "file_read:tracked")
			r.AdminFails("file_read:data", "workspace", "set", r.Workspace, verdict, "job_run:data")
			r.Admin("workspace", "set", r.Workspace, verdict, "file_read:cafe\u0301")

			for _, request := range []proto.Message{
				&pb.ReadFileRequest{Path: "soft"}, &pb.ReadFileRequest{Path: "hard"}, &pb.ListFilesRequest{Path: "data/Café"},
				&pb.SearchFilesRequest{Pattern: "marker", Path: "data/Café"}, fileAction("copy", "data/Café", "copy"),
				fileAction("move", "data", "moved"), fileAction("move", "hard", "moved"), fileAction("pack", "soft", "a.tar"),
				&pb.EditFilesRequest{DryRun: true, Edits: []*pb.Edit{{Path: "soft", Old: "marker", New: new("m")}}},
			} {
				wantNotIn(t, c.Fails(code, request).Text, secret)
			}
			wantEqual(t, c.OK(&pb.SearchFilesRequest{Pattern: "marker"}).Body, "data/open:1:marker\n")
			wantNotIn(t, c.OK(&pb.ListFilesRequest{Depth: 9}).Body, "\ndata/Café/list")
			c.OK(fileAction("copy", "data", "copy"))
			c.OK(fileAction("pack", ".", "all.tar"))
			wantNotIn(t, r.Read("all.tar")+snapshot(r, r.Path("copy")), secret)
			wantNotIn(t, c.Shell("cat soft hard; grep -r marker .; mv data moved; cat moved/*/*").Text, secret)
			c.Fails("denied", &pb.RunJobRequest{Command: "ls", Cwd: "data/Café"})
			if code == "denied" {
				return
			}

			summary, reply := heldOnce(r, c, passphrase, &pb.ReadFileRequest{Path: "soft"})
			wantIn(t, summary, "file_read data/Café/list (path: soft)")
			wantIn(t, reply.Body, secret)
			c.Fails(code, &pb.ReadFileRequest{Path: "soft"})
			_, reply = heldOnce(r, c, passphrase, &pb.SearchFilesRequest{Pattern: "marker", Path: "data/Café"})
			wantIn(t, reply.Body, secret)
		})
	}
}

func TestAnApprovedWriteLandsOnceAndWhereItWasShown(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase := r.SetPassphrase()
	r.Write("conf/a", "a\n")
	r.Write("conf/b", "b\n")
	r.Write("stage/sub/c", "c\n")
	r.Must(os.Symlink("conf/a", r.Path("link")))
	c := r.Connect()
	c.OK(fileAction("pack", "stage/sub", "sub.zip"))
	r.Admin("workspace", "set", r.Workspace, "--ask", "file_write:conf/**", "--ask", "file_write:out/**", "--ask", "file_write:*.lock")
	// What is approved must not be taken for this job's work.
	c.Background("echo up; sleep 600")
	wantEqual(t, c.Shell("echo job >> conf/a").Succeeded(), false)
	c.OK(appendTo("free", "x"))

	r.Admin("approve", c.Fails("approval_required", appendTo("link", "more\n")).ApprovalID, passphrase)
	c.ShellOK("ln -sf conf/b link")
	c.Fails("approval_required", appendTo("link", "more\n"))
	c.ShellOK("ln -sf conf/a link")
	c.OK(appendTo("link", "more\n"))
	c.Fails("approval_required", appendTo("link", "more\n"))
	wantEqual(t, r.Read("conf/a")+r.Read("conf/b"), "a\nmore\nb\n")

	for _, request := range []proto.Message{
		appendTo("out/deep/new", "new\n"), appendTo("stage/a.lock", "lock\n"), fileAction("copy", "stage", "copy"),
		fileAction("unpack", "sub.zip", "conf"), fileAction("move", "stage", "moved"),
		&pb.EditFilesRequest{Edits: []*pb.Edit{{Path: "free", Old: "x", New: new("y")}, {Path: "conf/b", Old: "b", New: new("B")}}},
	} {
		heldOnce(r, c, passphrase, request)
	}
	wantEqual(t, c.ShellOK("cat out/deep/new copy/a.lock moved/a.lock conf/sub/c conf/b"), "new\nlock\nlock\nc\nB\n")
	wantEqual(t, c.Shell("echo job >> out/deep/new").Succeeded(), false)
	heldOnce(r, c, passphrase, fileAction("delete", "moved", ""))
	wantEqual(t, r.Exists("moved"), false)
}

func TestALaterAllowOnAPathLiftsAnAskOnTheTool(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase := r.SetPassphrase()
	r.Write(".ignore", "*.tmp\n")
	r.Write("docs/a.tmp", "")
	r.Admin("workspace", "add", r.Workspace)
	c := r.Connect()
	r.Admin("workspace", "set", r.Workspace, "--ask", "file_*")
	r.Admin("workspace", "set", r.Workspace, "--allow", "file_*:docs/**", passphrase)
	c.OK(appendTo("docs/a", "x"))
	wantEqual(t, c.OK(&pb.ListFilesRequest{Path: "docs"}).Body, "docs/a\n")
	c.Fails("denied", appendTo("docs/.envrc", "x"))
	c.ShellOK("ln -s .. docs/up")
	for _, request := range []proto.Message{appendTo("docs/up/b", "x"), fileAction("move", "docs/a", "a"), &pb.ListFilesRequest{}} {
		heldOnce(r, c, passphrase, request)
	}
}

func TestGitNeverStumblesOnAnExceptionToARule(t *testing.T) {
	t.Parallel()
	g := newRepo(rig.New(t), "docs/hand/h")
	passphrase := g.SetPassphrase()
	g.onBranch("side", "docs/hand/h=changed")
	g.Write("data/open/p", "")
	g.Admin("workspace", "add", g.Workspace, "--ask", "file_write:docs/**", "--ask", "file_read:data/**")
	g.Admin("workspace", "set", g.Workspace, "--allow", "file_write:docs/hand/**", "--allow", "file_read:data/open/**", passphrase)
	heldOnce(g.Rig, g.client(), passphrase, repoWrite("switch side"))
	wantEqual(t, g.Read("docs/hand/h"), "changed")
	g.refuses("denied", "a rule holds reads", "add data/open/p")
}

func TestAPatternMayBeAWholePath(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase, link := r.SetPassphrase(), r.Home+"/shortcut"
	r.Write("private", "")
	r.Must(os.Symlink(r.Workspace, link))
	r.Admin("workspace", "add", r.Workspace, "--hide", link+"/private", "--deny", "file_write:"+r.Workspace+"/src/**")
	c := r.Connect()
	c.Fails("denied", &pb.ReadFileRequest{Path: "private"})
	c.Fails("denied", appendTo("src/new", "x"))
	for _, pattern := range []string{"~/project/x", r.Home + "/elsewhere/x", r.Workspace} {
		r.AdminFails("from the top", "workspace", "set", r.Workspace, "--hide", pattern)
	}
	r.Admin("workspace", "set", r.Workspace, "--unhide", r.Workspace+"/private", "--drop-rule", "file_write:"+link+"/src/**", passphrase)
	c.OK(&pb.ReadFileRequest{Path: "private"})
	c.OK(appendTo("src/new", "x"))
}

func TestRulesBindGit(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase, secret := r.SetPassphrase(), marker()
	r.Write("a", "")
	r.Git("init", "-q", "-b", "main")
	r.Git("config", "user.name", "Operator")
	r.Git("config", "user.email", "operator@example.com")
	r.Git("add", ".")
	r.Git("commit", "-qm", "Start")
	for _, branch := range []string{"dist", "conf"} {
		r.Git("switch", "-qc", branch)
		r.Write(branch+"/new", "new\n")
		r.Git("add", ".")
		r.Git("commit", "-qm", "Add")
		r.Git("switch", "-q", "main")
	}
	r.Write("private/list", secret)
	c := r.Connect()
	r.Admin("workspace", "add", r.Workspace, "--deny", "file_write:dist/**", "--ask", "file_write:conf/**", "--deny", "file_read:private")
	c.Background("echo up; sleep 600")

	wantIn(t, c.Fails("denied", &pb.WriteGitRequest{Args: []string{"merge", "dist"}}).Text, "--drop-rule")
	merge := &pb.WriteGitRequest{Args: []string{"merge", "conf"}}
	r.Admin("approve", c.Fails("approval_required", merge).ApprovalID, passphrase)
	c.OK(merge)
	wantEqual(t, c.ShellOK("cat conf/new"), "new\n")
	wantEqual(t, r.Exists("dist"), false)

	r.Write("b", "")
	c.OK(&pb.WriteGitRequest{Args: []string{"add", "-A"}})
	wantEqual(t, strings.TrimSpace(r.Git("diff", "--cached", "--name-only")), "b")
	wantNotIn(t, c.Call(&pb.ReadGitRequest{Args: []string{"grep", "--untracked", "marker"}}).Text, secret)
}

func TestGuardsLeaveEverydayWorkPossible(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t := r.T
		r.Write(".env", "KEY=secret\n")
		r.Write(".vscode/extensions.json", "{}")
		c := r.Connect()
		if runtime.GOOS == "linux" {
			wantEqual(t, c.ShellOK(`. ./.env && echo "[$KEY]" && wc -l < .env`), "[]\n1\n")
			wantIn(t, c.ShellOK("cat .env"), "# Paddock hides", "--unhide /.env")
		}
		wantEqual(t, c.Shell("echo KEY=job >> .env").Succeeded(), false)

		c.ShellOK("mkdir build && echo key > made && mv made build/test.key")
		c.Fails("denied", &pb.ReadFileRequest{Path: "build/test.key"})
		c.Fails("denied", fileAction("move", "build", "away"))
		c.Fails("denied", fileAction("delete", ".env", ""))
		c.OK(fileAction("delete", "build", ""))
		c.ShellOK("mkdir build && rmdir build")

		c.OK(appendTo("tls/ca.pem", "-----BEGIN CERTIFICATE-----\nAA\n"))
		c.Fails("denied", appendTo("keys/ca.pem", "-----BEGIN PRIVATE KEY-----\nAA\n"))
		wantEqual(t, r.Exists("keys"), false)

		c.Background("echo up; sleep 600")
		r.Write(".vscode/settings.json", "operator's\n")
		wantEqual(t, c.Shell("echo job > .vscode/tasks.json").Succeeded(), false)
		wantIn(t, r.Admin("workspace", "explain", r.Workspace, ".vscode/notes"), "jobs cannot write")
		wantEqual(t, c.ShellOK("cat .vscode/settings.json"), "operator's\n")
	})
}
