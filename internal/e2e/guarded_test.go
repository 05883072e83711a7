package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"paddock/internal/e2e/rig"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

func TestAHiddenFileAppearsNowhere(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t := r.T
		secret := marker()
		r.Write(".env.test", "TRACKED=yes\n")
		r.Git("init", "-q")
		r.Git("add", ".")
		r.Git("commit", "-qm", "Start")
		r.Git("remote", "add", "origin", "https://operator:"+secret+"@example.com/repo.git")
		r.Write("app/.env", "KEY="+secret+"\n")
		r.Write("app/.env.example", "KEY=example\n")
		r.Must(os.Symlink("app/.env", r.Path("soft")))
		r.Must(os.Link(r.Path("app/.env"), r.Path("hard")))
		c := r.Connect()

		for _, path := range []string{"app/.env", "soft", "hard"} {
			for _, request := range []proto.Message{
				&pb.ReadFileRequest{Path: path},
				&pb.EditFilesRequest{DryRun: true, Edits: []*pb.Edit{{Path: path, Old: "KEY", New: new("K")}}},
			} {
				wantNotIn(t, c.Fails("denied", request).Text, secret)
			}
			wantNotIn(t, c.Call(&pb.SearchFilesRequest{Pattern: "KEY", Path: path}).Text, secret)
		}
		wantEqual(t, c.OK(&pb.SearchFilesRequest{Pattern: "KEY|marker", IncludeIgnored: true}).Body, "app/.env.example:1:KEY=example\n")
		wantNotIn(t, c.OK(&pb.ReadFileRequest{Path: ".git/config"}).Text, secret)
		c.Fails("denied", &pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_COPY, Path: "app/.env", To: "copy"})
		c.Fails("denied", &pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_MOVE, Path: "app", To: "moved"})
		c.OK(&pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_COPY, Path: "app", To: "app2"})
		c.OK(&pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_PACK, Path: ".", To: "all.tar"})
		wantNotIn(t, r.Read("all.tar")+snapshot(r, r.Path("app2")), secret)

		wantIn(t, c.Shell("cat app/.env").Text, "adminctl workspace")
		wantNotIn(t, c.Shell(`cat app/.env soft hard .git/config; grep -r marker .; cp app/.env a; ln app/.env b; mv app/.env c; mv app d
			cat a b c d/.env; git remote -v; git diff --no-index /dev/null app/.env; git hash-object -w app/.env; tar cf - .  | grep -a marker`).Text, secret)
		wantEqual(t, c.ShellOK("cat .env.test app/.env.example"), "TRACKED=yes\nKEY=example\n")
		wantEqual(t, r.Read("app/.env"), "KEY="+secret+"\n")
	})
}

func TestMasksFollowTheOperator(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	secret := marker()
	r.Write(".env", "old\n")
	c := r.Connect()
	c.ShellOK("true")
	r.Write(".env", secret)
	r.Write("new/dir/.env.local", secret)
	r.Write("plain", "plain\n")
	seen := c.Shell("cat .env new/dir/.env.local plain").Body
	wantIn(t, seen, "plain\n")
	wantNotIn(t, seen, secret)

	// Under a live job, a file is masked again or the job is ended.
	r.Write("ready", "")
	job := c.Background("echo up; until [ -e .env.live ] && ! grep -qs marker .env .env.live; do sleep 0.02; done; cat .env .env.live")
	r.Write(".env", secret)
	r.Write(".env.live", secret)
	var reply rig.Reply
	r.WaitFor("the job to end", func() bool {
		reply = c.OK(&pb.ReadJobRequest{JobId: job, WaitMs: new(uint32(0))})
		return reply.State != "running"
	})
	wantNotIn(t, reply.Text, secret)
}

func TestProtectedPathsHoldForToolsAndJobs(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t := r.T
		r.Git("init", "-q")
		r.Write(".vscode/tasks.json", "operator's\n")
		r.Write(".envrc", "operator's\n")
		config := r.Read(".git/config")
		c := r.Connect()

		for _, path := range []string{".envrc", ".vscode/tasks.json", ".git/config", ".git/hooks/pre-commit", ".mcp.json", "sub/.MCP.json"} {
			c.Fails("denied", &pb.WriteFileRequest{Path: path, Content: new("x"), Mode: pb.WriteMode_WRITE_MODE_APPEND})
		}
		c.Fails("denied", &pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_MOVE, Path: ".vscode", To: "away"})
		c.Fails("denied", &pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_DELETE, Path: ".git"})
		for _, command := range []string{
			"echo x >> .envrc", "rm .envrc", "mv .vscode away", "echo x > new && mv new .vscode/tasks.json",
			"echo x > .git/hooks/pre-commit", "git config core.pager evil", "mv .git away",
		} {
			if c.Shell(command).Succeeded() {
				t.Errorf("a job could %s", command)
			}
		}
		commit := c.Shell("git -c user.name=a -c user.email=a@example.com commit --allow-empty -m x")
		wantEqual(t, commit.Code(), 128)
		wantIn(t, commit.Hint, ".git")
		wantEqual(t, r.Read(".envrc")+r.Read(".vscode/tasks.json")+r.Read(".git/config"), "operator's\noperator's\n"+config)
		wantEqual(t, c.ShellOK("git status -s >/dev/null && echo x > notes.md && cat .envrc"), "operator's\n")
		c.OK(&pb.WriteFileRequest{Path: ".vscode/notes.md", Content: new("x")})
		wantEqual(t, c.OK(&pb.ReadFileRequest{Path: ".envrc"}).Body, "operator's\n")
	})
}

func TestWhatAJobPlantsIsQuarantined(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase := r.SetPassphrase()
	c := r.Connect()
	wantIn(t, c.Shell("echo planted > made && mv made .mcp.json").Text, "quarantined", "adminctl workspace release")
	wantEqual(t, r.Exists(".mcp.json"), false)
	wantIn(t, c.OK(&pb.DescribeWorkspacesRequest{}).Text, ".mcp.json")

	c.Shell("git init -q new && cd new && git config core.fsmonitor ./evil && echo evil > .git/hooks/post-checkout && chmod +x .git/hooks/post-checkout")
	wantEqual(t, r.Exists("new/.git/hooks/post-checkout"), false)
	wantNotIn(t, r.Read("new/.git/config"), "evil")
	c.ShellOK("git -C new status && rm -rf new")

	r.Admin("stop")
	r.AdminFails("passphrase", "workspace", "release", r.Workspace, ".mcp.json")
	r.Admin("workspace", "release", r.Workspace, ".mcp.json", passphrase)
	c.Shell("echo again > .mcp.json")
	wantEqual(t, r.Read(".mcp.json"), "planted\n")
}

func TestALinkedWorktreeIsAWorkspace(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("a", "")
	r.Git("init", "-q")
	r.Git("add", ".")
	r.Git("commit", "-qm", "Start")
	linked := filepath.Join(r.Home, "linked")
	r.Git("worktree", "add", "-qb", "side", linked)
	c := r.Connect("--workspace", linked)
	wantIn(t, c.OK(&pb.DescribeWorkspacesRequest{}).Text, `"branch":"side"`)
	wantEqual(t, c.ShellOK("echo x > a; git status -s"), " M a\n")
	wantEqual(t, c.Shell("echo 'gitdir: .' > .git").Succeeded(), false)
	wantEqual(t, c.Shell("cat "+r.Path("a")).Succeeded(), false)
}

func TestPaddocksOwnBinariesAreProtected(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for _, name := range paths.Programs {
		r.Run("cp", filepath.Join(r.Bin, name), r.Mkdir("bin"))
	}
	r.Bin = r.Path("bin")
	c := r.Connect()
	for _, name := range paths.Programs {
		c.Fails("denied", &pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_DELETE, Path: "bin/" + name})
		wantEqual(t, c.Shell("rm bin/"+name).Succeeded(), false)
	}
	c.ShellOK("touch bin/other && rm bin/other")
	// Being able to run adminctl gives a job no way to the executor.
	wantEqual(t, strings.Contains(c.Shell("PADDOCK_HOME="+string(r.State)+" bin/adminctl workspace list").Body, r.Workspace), false)
}
