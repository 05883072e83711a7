package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

func TestSomeDirectoriesCannotBeWorkspaces(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Admin("workspace", "add", r.Workspace)
	alias := filepath.Join(r.Home, "alias")
	r.Must(os.Symlink(r.Home, alias))
	// A job could have made this link, to have a client's next start register its target.
	r.Must(os.Symlink(r.Mkdir(filepath.Join(r.Home, "private")), r.Path("planted")))
	for dir, why := range map[string]string{
		r.Home: "home directory", alias: "home directory", "/": "home directory", "/etc": "system directory",
		r.Mkdir(filepath.Join(r.Home, ".ssh", "keys")): "credential store",
		r.Mkdir(filepath.Join(r.Home, ".config")):      "credential store",
		filepath.Dir(r.State.AdminSocket()):            "Paddock's state",
		r.Mkdir(".git/hooks"):                          "git repository",
		r.Path("planted"):                              "link",
		r.Path("missing"):                              "does not exist",
		r.Write("file", ""):                            "not a directory",
	} {
		r.AdminFails(why, "workspace", "add", dir)
		wantIn(t, r.Connect("--workspace", dir).Call(&pb.ListFilesRequest{}).Message, why)
	}
	wantEqual(t, len(rig.AdminJSON[[]struct{}](r, "workspace", "list")), 1)
}

func TestAClientRevivesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase := r.SetPassphrase()
	c := r.Connect()
	refused := func(why string) {
		t.Helper()
		wantIn(t, c.Fails("denied", &pb.ListFilesRequest{}).Message, why)
		r.Admin("stop")
		wantIn(t, r.Connect().Fails("denied", &pb.RunJobRequest{Command: "true"}).Message, why)
	}

	command, name := sleeper()
	c.Background(command)
	r.Write("kept", "")
	r.Admin("workspace", "remove", r.Workspace)
	wantEqual(t, r.Processes(name), 0)
	refused("removed")
	r.Admin("workspace", "add", r.Workspace)
	wantEqual(t, c.ShellOK("ls"), "kept\n")

	c.Background(command)
	r.Admin("workspace", "set", r.Workspace, "--expires", "500ms")
	r.WaitFor("the expiry to end the job", func() bool { return r.Processes(name) == 0 })
	refused("expired")
	r.Admin("workspace", "remove", r.Workspace)
	r.AdminFails("passphrase", "workspace", "add", r.Workspace)
	r.Admin("workspace", "add", r.Workspace, passphrase)

	c.Background(command)
	r.Admin("workspace", "set", r.Workspace, "--read-only")
	wantEqual(t, r.Processes(name), 0)
	r.Admin("stop")
	r.Connect().Fails("denied", &pb.WriteFileRequest{Path: "new", Content: new("")})
	wantEqual(t, c.ShellOK("touch new 2>/dev/null; ls"), "kept\n")
}

func TestAClientCannotOverlapAWorkspace(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase := r.SetPassphrase()
	r.Write("web/page", "")
	both := []string{"--workspace", r.Path("web"), "--workspace", r.Workspace}
	c := r.Connect(both...)
	c.OK(&pb.ReadFileRequest{Path: "web/page"})
	wantIn(t, c.OK(&pb.DescribeWorkspacesRequest{}).Text, "overlap", "adminctl workspace add "+r.Path("web"))

	r.Admin("workspace", "remove", r.Workspace)
	wantIn(t, r.Connect(both[:2]...).Fails("denied", &pb.ListFilesRequest{}).Message, "was removed")
	r.Admin("workspace", "add", r.Workspace)
	r.Admin("workspace", "add", r.Path("web"), passphrase)
	r.Connect(both...).OK(&pb.ReadFileRequest{Workspace: "web", Path: "page"})
}

func TestAScratchWorkspaceIsDisposable(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	type workspace struct{ Name, Path string }
	for _, dispose := range [][]string{{"remove", "scratch"}, {"set", "scratch", "--expires", "1ms"}} {
		r.Admin("workspace", "add", "--scratch")
		scratch := rig.AdminJSON[[]workspace](r, "workspace", "list")[0]
		c := r.Connect("--workspace", scratch.Path)
		c.OK(&pb.WriteFileRequest{Path: "a", Content: new("hi\n")})
		wantEqual(t, c.ShellOK("cat a; mkdir -p locked/in ~/locked/in; chmod 500 locked ~/locked"), "hi\n")
		wantEqual(t, c.Shell("cat "+r.State.Store()).Succeeded(), false)

		r.Admin(append([]string{"workspace"}, dispose...)...)
		r.WaitFor("its deletion", func() bool { return !r.Exists(scratch.Path) })
		c.Fails("denied", &pb.ListFilesRequest{})
		wantEqual(t, snapshot(r, r.State.Sandboxes()), "")
	}
}

func TestSeveralWorkspacesAndAMissingOne(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	// Only the login shell knows where this operator's tools are.
	r.Must(os.Chmod(r.Write(filepath.Join(r.Home, "tools", "bin", "greet"), "#!/bin/sh\necho hello\n"), 0o755))
	r.Write(filepath.Join(r.Home, ".profile"), "echo Welcome\nexport PATH=$HOME/tools/bin:$PATH\n")
	r.Env = []string{"HOME=" + r.Home, "PADDOCK_HOME=" + string(r.State), "SHELL=/bin/sh"}
	second := filepath.Join(r.Home, "Café")
	c := r.Connect("--workspace", r.Workspace, "--workspace", second)
	wantEqual(t, c.ShellOK("greet"), "hello\n")
	wantIn(t, c.OK(&pb.DescribeWorkspacesRequest{}).Text, "unavailable", "does not exist")

	r.Write(filepath.Join(second, "menu"), "")
	c = r.Connect("--workspace", r.Workspace, "--workspace", second)
	wantIn(t, c.Fails("invalid_argument", &pb.ListFilesRequest{}).Hint, "project", "Café")
	wantIn(t, c.OK(&pb.ListFilesRequest{Workspace: "cafe\u0301"}).Body, "menu")

	// A directory that goes and comes back is the same workspace.
	run := &pb.RunJobRequest{Workspace: "Café", Command: "ls"}
	wantEqual(t, c.OK(run).Body, "menu\n")
	r.Must(os.RemoveAll(second))
	c.Fails("unavailable", run)
	r.Write(filepath.Join(second, "new menu"), "")
	wantEqual(t, c.OK(run).Body, "new menu\n")
}

func TestInfoAndExplain(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Write("AGENTS.md", "")
	r.Git("init", "-qb", "trunk")
	r.Git("add", ".")
	r.Git("commit", "-qm", "Start")
	r.Write(".env", "")
	head := strings.TrimSpace(r.Git("rev-parse", "HEAD"))
	wantIn(t, r.Connect().OK(&pb.DescribeWorkspacesRequest{}).Text,
		`"branch":"trunk"`, head, `"rule_files":["AGENTS.md"]`, `"network":"off"`, `"job_timeout":"30m0s"`)

	type explanation struct {
		Readable, Writable bool
		Reason             string
	}
	explain := func(path string, readable, writable bool) {
		t.Helper()
		got := rig.AdminJSON[explanation](r, "workspace", "explain", r.Workspace, path)
		if got.Readable != readable || got.Writable != writable || got.Reason == "" {
			t.Errorf("%s: %+v", path, got)
		}
	}
	explain("AGENTS.md", true, true)
	explain(".git/HEAD", true, false)
	explain(".env", false, false)
	explain("../elsewhere", false, false)
	r.AdminFails("track", "workspace", "set", r.Workspace, "--hide", "*.md")
	r.AdminFails("track", "workspace", "add", r.Workspace, "--hide", "*.md")
	r.Admin("workspace", "set", r.Workspace, "--read-only")
	explain("AGENTS.md", true, false)
	wantIn(t, r.Admin("workspace", "show", r.Workspace), ".git", ".env")
}
