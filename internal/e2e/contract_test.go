package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

const noBudgets = `
[budgets]
calls = "unlimited"
time = "unlimited"
changed_files = "unlimited"
output = "unlimited"
`

const openContract = "tools.allow = ['*']\npaths.write = ['.']\n"

func saveContract(r *rig.Rig, text string) string {
	return r.Write(filepath.Join(r.Home, marker()+".toml"), text)
}

func underContract(r *rig.Rig, text string) *rig.Client {
	return r.Connect("--workspace", r.Workspace, "--contract", saveContract(r, text))
}

func commitAll(r *rig.Rig) {
	r.Git("init", "-q", "-b", "main")
	r.Git("config", "user.name", "Test")
	r.Git("config", "user.email", "test@example.com")
	r.Git("add", ".")
	r.Git("commit", "-qm", "first", "--allow-empty")
}

func TestAContractsPathsBindToolsJobsAndGit(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t, secret := r.T, marker()
		for _, name := range []string{"src/a", "src/gen/b", "docs/c", "README"} {
			r.Write(name, "public\n")
		}
		commitAll(r)
		r.Write("Private/list", secret)
		r.Write("src/notes", secret)
		free := r.Connect()
		c := underContract(r, `task = "Fix it"
tools.allow = ["*"]
git.commit = "allow"
[paths]
read = ["."]
write = ["src/**", "README"]
read_only = ["src/gen/"]
deny = ["private", "./src/notes"]`+noBudgets)
		wantIn(t, c.OK(&pb.DescribeWorkspacesRequest{}).Text, "Task: Fix it", "May write: README, src, but not")

		c.OK(appendTo("src/a", "tool\n"))
		c.OK(appendTo("README", "tool\n"))
		c.ShellOK("echo job >> src/a && mkdir src/new && cat docs/c src/gen/b")
		c.ShellOK("ln -s ../docs src/way; echo mine > ~/file")
		before := treeOf(r)
		for _, path := range []string{"docs/c", "src/gen/b", "src/gen/new", "new", "src/notes", "src/way/c", "DOCS/new"} {
			wantIn(t, c.Fails("denied", appendTo(path, "x")).Message, "contract")
			wantEqual(t, c.Shell("echo x >> "+path).Succeeded(), false)
		}
		wantIn(t, c.Shell("touch new").Hint, "the contract")
		c.Fails("denied", &pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_DELETE, Path: "src"})
		c.Fails("denied", &pb.WriteGitRequest{Args: []string{"mv", "docs/c", "src/c"}})
		c.Fails("denied", &pb.WriteGitRequest{Args: []string{"add", "Private/list"}})
		wantEqual(t, c.Shell("mv src/gen src/moved || rm -f src/notes").Succeeded(), false)
		wantEqual(t, treeOf(r), before)

		c.Fails("denied", &pb.ReadFileRequest{Path: "Private/list"})
		wantNotIn(t, c.OK(&pb.SearchFilesRequest{Pattern: "marker"}).Body+c.Shell("cat Private/* src/notes; grep -r marker .").Body, secret)
		wantIn(t, free.ShellOK("echo free >> docs/c; cat Private/list src/notes; test ! -e ~/file"), secret+secret)
		edited := free.OK(appendTo("Private/list", secret))
		wantNotIn(t, c.OK(&pb.ListChangesRequest{ChangeId: edited.ChangeID}).Text+c.OK(&pb.ListChangesRequest{}).Text, secret, "Private/list")
		wantIn(t, fmt.Sprint(c.OK(undo(edited.ChangeID)).Left), "hidden")

		c.OK(&pb.WriteGitRequest{Args: []string{"add", "src"}})
		c.OK(&pb.WriteGitRequest{Args: []string{"commit", "-m", "second"}})
		wantEqual(t, r.Git("show", "--name-only", "--format="), "src/a\nsrc/way\n")

		// A file that the operator saves by rename is masked again for a job that is running.
		job := c.OK(&pb.RunJobRequest{Command: "echo up; read; until ! cat src/notes >/dev/null 2>&1; do sleep 0.05; done", Pty: true, Until: "up"}).JobID
		r.Must(os.Rename(r.Write("saved", secret), r.Path("src/notes")))
		c.Call(&pb.SendInputRequest{JobId: job, Text: "\n"})
		wantNotIn(t, ended(c, job).State, "running")
	})
}

func TestAContractThatLetsOnlySomePathsBeRead(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	secret := marker()
	r.Write("app/web/page", "public\n")
	r.Write("app/server/key", secret)
	r.Write("top", secret)
	commitAll(r)
	c := underContract(r, "tools.allow = ['file_*', 'job_run']\npaths.read = ['app/web']"+noBudgets)
	wantEqual(t, c.OK(&pb.ReadFileRequest{Path: "app/web/page"}).Body+c.ShellOK("cat app/web/page"), "public\npublic\n")
	for _, path := range []string{"top", "app/server/key", ".git/HEAD"} {
		c.Fails("denied", &pb.ReadFileRequest{Path: path})
	}
	wantNotIn(t, c.Shell("cat top app/server/*; git show HEAD:top; touch app/web/new").Body+c.OK(&pb.SearchFilesRequest{Pattern: "marker"}).Body, secret)
	wantEqual(t, r.Exists("app/web/new"), false)
}

func TestAContractThatCannotBeEnforcedIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("tracked", "1")
	r.Mkdir("real")
	r.Write("Once/tracked", "1")
	commitAll(r)
	r.Git("rm", "-rq", "--cached", "Once")
	r.Git("commit", "-qm", "untrack")
	r.Must(os.Symlink("real", r.Path("link")))
	for paths, want := range map[string]string{
		"paths.deny = ['*.pem']":        "line 3: the sandbox cannot enforce the pattern",
		"paths.deny = ['tracked']":      "which git tracks",
		"paths.deny = ['once']":         "history would still show",
		"paths.deny = ['link']":         "is a link",
		"paths.read_only = ['missing']": "does not exist",
		"paths.deny = ['.git']":         "does not let .git be read",
		"paths.wirte = ['.']":           `line 3: there is no key "paths.wirte"`,
	} {
		wantIn(t, underContract(r, openContract+paths+noBudgets).Call(&pb.RunJobRequest{Command: "touch ran"}).Message, want)
	}
	inside := r.Write("task.toml", openContract+noBudgets)
	wantIn(t, r.Connect("--workspace", r.Workspace, "--contract", inside).Fails("invalid_argument", create("ran", "")).Message, "its own file")
	r.Must(os.Symlink(saveContract(r, openContract+noBudgets), r.Path("way.toml")))
	wantIn(t, r.Connect("--workspace", r.Workspace, "--contract", r.Path("way.toml")).Fails("invalid_argument", create("ran", "")).Message, "its own file")
	wantEqual(t, r.Exists("ran"), false)

	r.Write("real/list", "1")
	c := underContract(r, openContract+"paths.deny = ['real']"+noBudgets)
	c.ShellOK("true")
	r.Git("add", "real")
	r.Git("commit", "-qm", "track")
	c.Fails("denied", &pb.RunJobRequest{Command: "git show HEAD:real/list"})
	r.Write("task.toml", openContract+"paths.read_only = ['task.toml']"+noBudgets)
	r.Connect("--workspace", r.Workspace, "--contract", inside).ShellOK("touch ran; ! echo >> task.toml")
}

func TestAContractOnlyNarrows(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	commitAll(r)
	allowed, other := serveWeb(r, anyPort, saying("allowed")), serveWeb(r, anyPort, saying("other"))
	r.Write(".env", "hidden")
	passphrase := trustHost(r)
	r.Admin("workspace", "set", r.Workspace, "--network", allowed.address.String()+","+other.address.String(), "--deny", "file_patch", passphrase)

	strictest := underContract(r, "")
	strictest.OK(&pb.DescribeWorkspacesRequest{})
	strictest.Fails("denied", &pb.ListFilesRequest{})

	c := underContract(r, fmt.Sprintf(`paths.write = ["."]
network.allow = [%q]
git.commit = "ask"
[tools]
allow = ["*"]
ask = ["file_manage"]
deny = ["state_*"]`, allowed.address.String())+noBudgets)
	c.Fails("denied", &pb.GetStateRequest{})
	c.Fails("denied", &pb.ReadFileRequest{Path: ".env"})
	wantIn(t, c.Fails("denied", &pb.PatchFilesRequest{Patch: "x"}).Message, "the rule")
	wantIn(t, c.Fails("denied", &pb.PushGitRequest{}).Message, "git.push")
	outside := &pb.RunJobRequest{Command: "true", Profile: pb.JobProfile_JOB_PROFILE_TRUSTED_HOST}
	c.Fails("denied", outside)
	r.Connect().OK(outside)

	wantIn(t, c.ShellOK(viaProxy+allowed.address.String()), "allowed")
	wantIn(t, c.Shell(viaProxy+other.address.String()).Text, "network.allow")
	wantEqual(t, c.Shell("curl -sf --noproxy '*' "+other.address.String()).Succeeded(), false)
	wantIn(t, r.Connect().ShellOK("curl -sf --noproxy '*' "+other.address.String()), "other")

	for _, request := range []proto.Message{
		&pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_MKDIR, Path: "made"}, &pb.WriteGitRequest{Args: []string{"commit", "--allow-empty", "-m", "second"}},
	} {
		id := c.Fails("approval_required", request).ApprovalID
		wantIn(t, r.Admin("approve", id, passphrase), "contract")
		c.OK(request)
		c.Fails("approval_required", request)
	}

	// A remote client's contract comes with its pairing code.
	g := r.Serve()
	remote := g.SignIn("--workspace", r.Workspace, "--contract", saveContract(r, "tools.allow = ['file_list']\npaths.read = ['.']"+noBudgets))
	remote.OK(&pb.ListFilesRequest{})
	remote.Fails("denied", create("remote", ""))
}

func TestBudgetsSurviveAReconnectAndARestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	budgeted := func(budget, amount string) string {
		return openContract + strings.Replace(noBudgets, budget+` = "unlimited"`, budget+" = "+amount, 1)
	}
	for range 2 {
		underContract(r, budgeted("calls", "2")).OK(&pb.ListFilesRequest{})
		r.Admin("stop")
	}
	c := underContract(r, "# The same terms.\r\n"+budgeted("calls", "2"))
	wantIn(t, c.Fails("denied", &pb.ListFilesRequest{}).Message, "budgets.calls")
	wantIn(t, c.OK(&pb.DescribeWorkspacesRequest{}).Text, `"left":"0 calls"`)

	c = underContract(r, budgeted("output", `"2KB"`))
	c.ShellOK("seq 100")
	c.ShellOK("seq 1000")
	wantIn(t, c.Fails("denied", &pb.ListFilesRequest{}).Message, "budgets.output")

	c = underContract(r, budgeted("changed_files", "2"))
	c.OK(create("dir/a", "1"))
	c.ShellOK("echo 1 > b")
	r.Admin("stop")
	wantIn(t, c.Fails("denied", create("c", "1")).Message, "budgets.changed_files")
	c.OK(appendTo("dir/a", "2"))
	hourly := &pb.ManageSchedulesRequest{Action: pb.ScheduleAction_SCHEDULE_ACTION_ADD, Command: "true", Every: "1h"}
	c.OK(hourly)
	server := c.Background("echo up; sleep 600")
	c.Shell("echo 1 > d")
	wantIn(t, ended(c, server).Note, "budgets.changed_files")
	kept := rig.AdminJSON[[]struct{ ID string }](r, "schedule", "list")
	wantEqual(t, len(kept), 1)
	r.Admin("schedule", "remove", kept[0].ID)
	wantEqual(t, c.Shell("cat b && echo 1 > e").Succeeded() || r.Exists("c") || r.Exists("e"), false)

	c = underContract(r, budgeted("time", `"3s"`))
	c.OK(hourly)
	wantIn(t, c.Shell("sleep 600").Note, "budgets.time")
	c.Fails("denied", &pb.ListFilesRequest{})
	wantIn(t, r.Admin("schedule", "list"), "no schedules")
}

func TestTryingAContractOut(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	file := saveContract(r, `task = "Café menu"
tools = {allow = ["file_*", "git_push"], ask = ["job_run"]}
paths = {read = ["."], write = ["src"]}
git = {push = "allow", branches = ["agent/*"]}
budgets = {calls = 7, time = "1h", changed_files = 1, output = "1MB"}`)
	wantIn(t, r.Admin("contract", "explain", file), "Task: Café menu", "With approval of each call: job_run", "May write: src", "Network: none", "7 calls, 1h0m0s")
	wantIn(t, r.Admin("contract", "validate", saveContract(r, "")), "valid")
	r.AdminFails("line 2", "contract", "validate", saveContract(r, "[budgets]\ncalls = 'many'"))

	plan := r.Write(filepath.Join(r.Home, "plan"), `{"tool": "file_write", "arguments": {"path": "src/a", "content": ""}}
{"tool": "job_run", "arguments": {"command": "touch ran"}}
[{"tool": "git_push", "arguments": {"branch": "agent/fix"}}, {"tool": "file_list"}]`)
	type verdicts struct{ Calls []struct{ Verdict string } }
	wantEqual(t, fmt.Sprint(rig.AdminJSON[verdicts](r, "contract", "check", file, plan)), "{[{allow} {ask} {allow} {allow}]}")
	for call, want := range map[string]string{
		`{"tool": "file_write", "arguments": {"path": "src/../b", "content": ""}}`: "paths.write",
		`{"tool": "file_write", "arguments": {"path": "src/b", "content": ""}}`:    "budgets.changed_files",
		`{"tool": "git_push", "arguments": {"branch": "main"}}`:                    "git.branches",
		`{"tool": "shell_run", "arguments": {"command": "true"}}`:                  "does not allow shell_run",
		strings.Repeat(`{"tool": "file_list"}`, 4):                                 "budgets.calls",
	} {
		out, err := r.Command("adminctl", "contract", "check", file, r.Write(plan+".more", r.Read(plan)+call)).CombinedOutput()
		wantEqual(t, err != nil, true)
		wantIn(t, string(out), want)
	}
	wantEqual(t, r.Exists("ran") || r.Exists("src"), false)
}
