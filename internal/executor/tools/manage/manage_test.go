package manage_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"paddock/internal/executor/tools/manage"
	"paddock/internal/executor/tools/tooltest"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

type files = map[string]string

const marker = "CANARY-7f3a"

var _ pb.ManageServiceServer = manage.Service{}

// fixture runs commands of the form "action path [to or mode]".
type fixture struct {
	*tooltest.Fixture
	t *testing.T
}

func setUp(t *testing.T, tree files) fixture {
	t.Helper()
	return fixture{tooltest.New(t, tree), t}
}

func (f fixture) try(command string) (*pb.ManageFileResponse, error) {
	words := append(strings.Fields(command), "")
	request := &pb.ManageFileRequest{Action: pb.FileAction(pb.FileAction_value["FILE_ACTION_"+strings.ToUpper(words[0])]), Path: words[1]}
	if words[0] == "chmod" {
		request.Mode = words[2]
	} else {
		request.To = words[2]
	}
	return manage.Service{}.ManageFile(f.Ctx, request)
}

func (f fixture) do(command string) *pb.ManageFileResponse {
	f.t.Helper()
	reply, err := f.try(command)
	if err != nil {
		f.t.Fatalf("%s: %v", command, err)
	}
	return reply
}

// refuses also checks that nothing changed, inside the workspace or beside it.
func (f fixture) refuses(command string, code fault.Code, words ...string) {
	f.t.Helper()
	before := f.TreeAt(filepath.Dir(f.Root))
	_, err := f.try(command)
	if !fault.Is(err, code) {
		f.t.Fatalf("%s gave %v, want %v", command, err, code)
	}
	f.Refused(err, code, words...)
	f.holds("..", before)
}

func (f fixture) holds(dir string, want files) {
	f.t.Helper()
	if diff := cmp.Diff(want, f.TreeAt(f.Path(dir))); diff != "" {
		f.t.Fatalf("%s differs (-want +got):\n%s", dir, diff)
	}
}

func (f fixture) hasMode(rel string, want fs.FileMode) {
	f.t.Helper()
	info, err := os.Stat(f.Path(rel))
	f.must(err)
	if info.Mode()&^fs.ModeDir != want {
		f.t.Errorf("%s has mode %v, want %v", rel, info.Mode(), want)
	}
}

func (f fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func TestArguments(t *testing.T) {
	f := setUp(t, files{"a": ""})
	for _, command := range []string{"move a", "copy a", "pack a", "unpack a", "delete a b", "chmod a", "shred a"} {
		f.refuses(command, fault.InvalidArgument)
	}
	_, err := manage.Service{}.ManageFile(f.Ctx, &pb.ManageFileRequest{Action: pb.FileAction_FILE_ACTION_MKDIR, Path: "d", Mode: "700"})
	f.Refused(err, fault.InvalidArgument, "chmod")
}

func TestMkdir(t *testing.T) {
	f := setUp(t, files{"file": "", "out": "-> ../made"})
	if first, again := f.do("mkdir a/b/c/"), f.do("mkdir a/b/c"); first.GetNote() != "" || again.GetNote() == "" {
		t.Errorf("the replies are %v and %v", first, again)
	}
	f.refuses("mkdir file", fault.Conflict)
	f.refuses("mkdir file/x", fault.InvalidArgument)
	f.refuses("mkdir new/"+strings.Repeat("n", 300), fault.InvalidArgument)
	for _, path := range []string{"out", "../x", "new/.git", ".git/hooks", "x/.claude/hooks"} {
		f.refuses("mkdir "+path, fault.Denied)
	}
	f.holds(".", files{"file": "", "out": "-> ../made", "a/b/c/": ""})
}

func TestMove(t *testing.T) {
	f := setUp(t, files{"draft.txt": "draft", "final.txt": "final", "d/x": "x", "empty/": "", "link": "-> d", "dangling": "-> none"})
	f.must(os.Link(f.Path("final.txt"), f.Path("twin")))
	f.refuses("move draft.txt final.txt", fault.Conflict, "already exists")
	f.refuses("move final.txt twin", fault.Conflict)
	f.refuses("move draft.txt dangling", fault.Conflict)
	f.refuses("move d d", fault.Conflict)
	f.refuses("move d empty", fault.Conflict, "empty/d")
	f.refuses("move draft.txt new/", fault.InvalidArgument, "new/draft.txt")
	f.refuses("move d d/sub/d", fault.InvalidArgument, "itself")
	f.refuses("move d link/d", fault.InvalidArgument, "itself")
	f.refuses("move draft.tx x", fault.NotFound, "draft.txt")
	f.refuses("move . x", fault.Denied)
	f.refuses("move draft.txt ../x", fault.Denied)
	f.do("move draft.txt Draft.txt")
	f.do("move link renamed")
	if reply := f.do("move renamed/x new/deep/y"); reply.GetPath() != "d/x" || reply.GetTo() != "new/deep/y" {
		t.Errorf("the reply is %v", reply)
	}
	f.holds(".", files{
		"Draft.txt": "draft", "final.txt": "final", "twin": "final", "d/": "", "empty/": "", "renamed": "-> d", "dangling": "-> none", "new/deep/y": "x",
	})
}

func TestGuardedPathsStayPut(t *testing.T) {
	f := setUp(t, files{"app/.vscode/tasks.json": "{}", "app/main.go": "", "conf/.env": marker, "alias": "-> conf/.env", ".envrc": ""})
	for _, path := range []string{"app/.vscode/tasks.json", "app/.vscode", "app", "conf/.env", "conf", ".envrc"} {
		f.refuses("move "+path+" elsewhere", fault.Denied)
		f.refuses("delete "+path, fault.Denied)
		f.refuses("chmod "+path+" 000", fault.Denied)
	}
	f.refuses("delete conf", fault.Denied, "conf/.env", "--unhide")
	for _, command := range []string{"copy conf/.env x", "pack conf/.env x.zip", "pack alias x.zip", "chmod alias +x"} {
		f.refuses(command, fault.Denied, "hidden")
	}
	f.do("copy .envrc envrc.txt")
	f.do("move app/main.go main.go")
	f.do("chmod app 700")
}

func TestNoGuardedPathAppears(t *testing.T) {
	f := setUp(t, files{
		"x/tasks.json": "{}", "link": "-> x", "plain": "", "node_modules/p/.mcp.json": "{}", "node_modules/q/.env": "", "node_modules/r/.idea": "-> ../../x",
		"node_modules/bare/HEAD": "ref: refs/heads/x", "node_modules/bare/objects/": "", "half/refs/": "",
	})
	for _, command := range []string{
		"move x .vscode", "move x sub/.VSCode", "move link .vscode", "copy link .claude", "move plain .mcp.json", "copy plain .env", "move x .git",
		"copy x new/.git", "move node_modules/p p", "move node_modules/q q", "move node_modules/r r", "move node_modules vendor", "pack x .git/x.zip",
		"move half/refs node_modules/bare/refs", "mkdir node_modules/bare/refs/heads", "copy plain node_modules/bare/commondir",
	} {
		f.refuses(command, fault.Denied)
	}
	if reply := f.do("copy x .vscode"); !strings.Contains(reply.GetNote(), "x/tasks.json (its copy would be protected") {
		t.Errorf("the reply is %v", reply)
	}
	f.holds(".vscode", files{})
	f.do("move x y")
	f.do("move node_modules/p node_modules/p2")
}

func TestCertificatesTravelAndKeysDoNot(t *testing.T) {
	const certificate, key = "-----BEGIN CERTIFICATE-----\nAA\n", "-----BEGIN PRIVATE KEY-----\nAA\n"
	f := setUp(t, files{"tls/ca.pem": certificate, "node_modules/p/test.pem": key, "node_modules/p/a": "a"})
	for _, command := range []string{"move tls certs", "copy certs copy", "pack copy c.zip", "unpack c.zip out", "pack node_modules/p p.zip"} {
		f.do(command)
	}
	f.holds("out", files{"copy/ca.pem": certificate})
	f.refuses("move node_modules/p new/p", fault.Denied, "new/p/test.pem")
	f.refuses("unpack p.zip .", fault.Denied, "p/test.pem")
	if reply := f.do("copy node_modules/p p"); !strings.Contains(reply.GetNote(), "test.pem") || reply.GetEntries() != 2 {
		t.Errorf("the reply is %v", reply)
	}
	f.holds("p", files{"a": "a"})

	for _, action := range []string{"copy", "move"} {
		f.do(action + " certs/ca.pem " + action + ".pem")
		f.refuses(action+" node_modules/p/test.pem new.pem", fault.Denied, "new.pem", "--unhide")
		f.refuses(action+" copy.pem .devcontainer/ca.pem", fault.Denied)
	}
}

func TestCopy(t *testing.T) {
	want := files{"run.sh": "#!", "sub/empty/": "", "sub/out": "-> ../../../outside", "sealed/x": "x"}
	for i := range 40 {
		want[fmt.Sprint("many/", i)] = fmt.Sprint(i)
	}
	f := setUp(t, files{"src/.env": marker, "src/.git/config": "", "../outside": marker})
	for path, content := range want {
		f.Write("src/"+path, content)
	}
	f.must(os.Link(f.Path("src/.env"), f.Path("src/twin")))
	f.must(unix.Mkfifo(f.Path("src/pipe"), 0o600))
	f.must(os.Chmod(f.Path("src/run.sh"), 0o770|fs.ModeSetuid))
	f.must(os.Chmod(f.Path("src/sealed"), 0o550))
	t.Cleanup(func() { _, _ = os.Chmod(f.Path("src/sealed"), 0o700), os.Chmod(f.Path("a/b/sealed"), 0o700) })
	reply := f.do("copy src a/b")
	f.holds("a/b", want)
	f.hasMode("a/b/run.sh", 0o770)
	f.hasMode("a/b/sealed", 0o550)
	const note = "left out: src/.env (hidden), src/.git (its copy would be protected or hidden), src/pipe (not a regular file), src/twin (hidden)"
	if reply.GetNote() != note || reply.GetEntries() != 48 {
		t.Errorf("the reply is %v", reply)
	}
	f.do("copy src/run.sh one")
	f.do("copy src/sub/out link")
	if tree := f.Tree(); tree["one"] != "#!" || tree["link"] != want["sub/out"] {
		t.Errorf("the copies are %q and %q", tree["one"], tree["link"])
	}
	f.refuses("copy src/run.sh one", fault.Conflict)
	f.refuses("copy src src/sub/again", fault.InvalidArgument, "itself")
	f.refuses("copy . backup", fault.InvalidArgument, "itself")
	f.refuses("copy src/pipe p", fault.InvalidArgument)
}

func TestCopyPastTheLimitLeavesNothing(t *testing.T) {
	f := setUp(t, files{"src/a": "a", "src/sparse": ""})
	f.must(os.Truncate(f.Path("src/sparse"), 5<<30))
	for _, command := range []string{"copy src new/copy", "pack src new/src.zip"} {
		_, err := f.try(command)
		f.Refused(err, fault.TooLarge, "4 GiB")
	}
	f.must(os.Truncate(f.Path("src/sparse"), 0))
	f.holds(".", files{"src/a": "a", "src/sparse": ""})
}

func TestDelete(t *testing.T) {
	f := setUp(t, files{"src/old/a": "a", "src/keep": "k", "link": "-> src"})
	for _, path := range []string{".", f.Root, "src/..", "../trash"} {
		f.refuses("delete "+path, fault.Denied)
	}
	f.refuses("delete none", fault.NotFound)
	f.refuses("delete src/keep/", fault.InvalidArgument)
	want := files{f.do("delete link/old").GetTrash() + "/a": "a", f.do("delete link/").GetTrash(): "-> src"}
	for _, content := range []string{"first", "second"} {
		f.Write("src/same", content)
		kept := f.do("delete src/same").GetTrash()
		if want[kept] = content; !strings.HasSuffix(kept, "/src/same") {
			t.Errorf("%s does not say where it came from", kept)
		}
	}
	f.holds(".", files{"src/keep": "k"})
	f.holds("../trash", want)
}

func TestDeleteKeepsTheFileIfTheTrashFails(t *testing.T) {
	f := setUp(t, files{"a": "a", "../trash": "a file is in the way"})
	f.refuses("delete a", fault.Unavailable, "nothing was deleted")
}

func TestChmod(t *testing.T) {
	tree := files{"a": "a", "d/": "", "link": "-> a", "out": "-> ../outside"}
	f := setUp(t, tree)
	for _, step := range []struct {
		mode string
		want fs.FileMode
	}{
		{"644", 0o644}, {"+x", 0o755}, {"go-rwx", 0o700}, {"-x", 0o600}, {"a+X", 0o600}, {"u+x,g=rX", 0o750}, {"0444", 0o444},
		{"+w", 0o644}, {"000", 0}, {"ug+rw-w", 0o440}, {"=r", 0o444}, {"o=", 0o440}, {"0o640", 0o640},
	} {
		if reply := f.do("chmod link " + step.mode); reply.GetMode() != fmt.Sprintf("%03o", step.want) {
			t.Errorf("%s gave %v", step.mode, reply)
		}
		f.hasMode("a", step.want)
	}
	f.do("chmod d u=rwX,go=")
	f.hasMode("d", 0o700)
	for _, mode := range []string{"4755", "2755", "1777", "u+s", "+t"} {
		f.refuses("chmod a "+mode, fault.Denied, "setuid")
	}
	for _, mode := range []string{"7", "999", "x", "+q", "u", "+x,", "rwxr-xr-x", "77777"} {
		f.refuses("chmod a "+mode, fault.InvalidArgument)
	}

	f.must(os.Link(f.Path("a"), f.Path("../outside")))
	f.refuses("chmod out +x", fault.Denied)
	f.refuses("chmod . 777", fault.Denied)
	f.do("chmod a 755")
	f.hasMode("a", 0o755)
	f.hasMode("../outside", 0o640)
	f.holds(".", tree)
}
