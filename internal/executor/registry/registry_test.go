package registry

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"paddock/internal/executor/policy"
	"paddock/internal/executor/store/storetest"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

type fixture struct {
	*Registry
	t    *testing.T
	home string
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	home := Resolve(t.TempDir())
	r, err := Open(storetest.New(t), paths.State(t.TempDir()), []string{home}, func() ([]string, error) {
		return []string{"modules.test:443", "Packages.test:443"}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return fixture{r, t, home}
}

func (f fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) refused(err error, code fault.Code, says string) {
	f.t.Helper()
	if !fault.Is(err, code) || !strings.Contains(fault.From(err).Line(), says) {
		f.t.Errorf("want %v with %q, got %v", code, says, err)
	}
}

func (f fixture) dir(name string) string {
	dir := filepath.Join(f.home, name)
	f.must(os.MkdirAll(dir, 0o700))
	return dir
}

func (f fixture) add(name string, change *pb.SettingsChange, review Review) (*pb.Workspace, error) {
	_, ws, err := f.Add(&pb.AddWorkspaceRequest{Directory: f.dir(name), Change: change}, review)
	return ws, err
}

func (f fixture) added(name string, change *pb.SettingsChange, review Review) *pb.Workspace {
	f.t.Helper()
	ws, err := f.add(name, change, review)
	f.must(err)
	return ws
}

func (f fixture) remove(name string) {
	_, err := f.Remove(f.dir(name))
	f.must(err)
}

func (f fixture) attach(name string) error {
	_, _, err := f.Attach(f.dir(name))
	return err
}

func unlocked(*pb.Workspace, []string) error { return nil }

func locked(_ *pb.Workspace, widened []string) error {
	if len(widened) == 0 {
		return nil
	}
	return fault.New(fault.Denied, "%s", strings.Join(widened, " and "))
}

func shown(ws *pb.Workspace) string {
	_, rest, _ := strings.Cut(string(tool.JSON(ws.GetSettings())), `"history_age":"720h0m0s"}`)
	return rest
}

func TestSettingsAreStoredInOneForm(t *testing.T) {
	f := newFixture(t)
	ws := f.added("a", &pb.SettingsChange{
		Network: []string{"Packages", " A.test.", "a.test", "packages.test:443"}, DenyHosts: []string{"B.test", "b.test", "c.test"},
		Rules: []*pb.Rule{
			{Verdict: policy.Allow, Tool: "job_run"}, {Verdict: policy.Deny, Tool: "file_write", Path: "dist/**"}, {Verdict: policy.Ask, Tool: "JOB_RUN"},
		},
		AddModelRuntimes: []string{"Models.test", "codex"}, RemoveModelRuntimes: []string{"aider"},
		Forward: []*pb.Forward{{JobPort: 23000}, {JobPort: 80, HostPort: 23080}},
	}, unlocked)
	const want = `,"network":{"hosts":["a.test","packages.test:443","modules.test:443"]},"deny_hosts":["b.test","c.test"],` +
		`"rules":[{"verdict":"deny","tool":"file_write","path":"dist/**"},{"verdict":"ask","tool":"job_run"}],` +
		`"model_runtimes":{"added":["models.test"],"removed":["aider"]},` +
		`"forwards":[{"job_port":80,"host_port":23080},{"job_port":23000,"host_port":23000}]}`
	if got := shown(ws); got != want {
		t.Errorf("got %s", got)
	}
	ws = f.added("a", &pb.SettingsChange{
		Network: []string{"OFF"}, UndenyHosts: []string{"b.TEST", "c.test"}, Unforward: []uint32{80, 23000},
		DropRules:        []*pb.Rule{{Tool: "Job_run"}, {Tool: "file_write", Path: "dist/**"}},
		AddModelRuntimes: []string{"aider"}, RemoveModelRuntimes: []string{"models.test"},
	}, unlocked)
	if got := shown(ws); got != "}" {
		t.Errorf("undoing it all leaves %s", got)
	}
}

func TestABadChangeSaysWhyAndChangesNothing(t *testing.T) {
	f := newFixture(t)
	before := f.added("a", nil, locked)
	numbered := func(format string, n int) (list []string) {
		for i := range n {
			list = append(list, fmt.Sprintf(format, i))
		}
		return list
	}
	many := &pb.SettingsChange{}
	for i, path := range numbered("dir%d", maxRules+1) {
		many.Rules = append(many.Rules, &pb.Rule{Verdict: policy.Deny, Tool: "file_write", Path: path})
		many.Forward = append(many.Forward, &pb.Forward{JobPort: uint32(40000 + i)})
	}
	timeouts := func(usual, longest time.Duration) *pb.SettingsChange {
		return &pb.SettingsChange{Limits: &pb.Limits{JobTimeout: durationpb.New(usual), MaxJobTimeout: durationpb.New(longest)}}
	}
	for code, changes := range map[fault.Code]map[string]*pb.SettingsChange{
		fault.InvalidArgument: {
			"every service": {Network: []string{"localhost"}}, "off alone": {Network: []string{"public", "off"}}, "URL": {Network: []string{"https://a.test"}}, "a port": {DenyHosts: []string{"a.test:0"}},
			"names no tool":  {Rules: []*pb.Rule{{Verdict: policy.Deny, Tool: "job_rum"}}},
			"neither a":      {AddModelRuntimes: []string{"/bin/agent"}},
			"1 to 65535":     {Forward: []*pb.Forward{{JobPort: 70000, HostPort: 8080}}},
			"forward 80:808": {Forward: []*pb.Forward{{JobPort: 80}}},
			"no time":        timeouts(-time.Second, time.Hour), "the most is 24h": timeouts(time.Hour, 25*time.Hour), "maximum of 1h": timeouts(2*time.Hour, time.Hour),
		},
		fault.NotFound: {
			"deny list": {UndenyHosts: []string{"a.test"}}, "no rule": {DropRules: []*pb.Rule{{Tool: "job_run"}}},
			"model runtimes": {RemoveModelRuntimes: []string{"own"}}, "not forwarded": {Unforward: []uint32{3000}},
		},
		fault.TooLarge: {
			"256 hosts": {Network: numbered("h%d.test", maxHosts+1)}, "one list": {DenyHosts: numbered("h%d.test", 100_000)},
			"256 model": {AddModelRuntimes: numbered("agent%d", maxRuntimes+1)}, "1000 rules": {Rules: many.GetRules()}, "32 forwarded": {Forward: many.GetForward()},
		},
	} {
		for says, change := range changes {
			change.ReadOnly = new(true)
			_, _, err := f.Update("a", change, unlocked)
			f.refused(err, code, says)
		}
	}
	for says, err := range map[string]error{"names a package registry": nil, "no toolchain": errors.New("no toolchain")} {
		f.packages = func() ([]string, error) { return nil, err }
		if _, _, err := f.Update("a", &pb.SettingsChange{Network: []string{"packages"}}, unlocked); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
	if f.Get(before.GetId()) != before {
		t.Errorf("the workspace became %v", f.Get(before.GetId()))
	}
}

func TestOneWorkspaceForwardsAHostPort(t *testing.T) {
	f := newFixture(t)
	forward := func(job uint32) *pb.SettingsChange {
		return &pb.SettingsChange{Forward: []*pb.Forward{{JobPort: job, HostPort: 23001}}}
	}
	f.added("a", forward(3000), unlocked)
	f.added("a", forward(3000), locked)
	_, _, err := f.Update("a", forward(4000), unlocked)
	f.refused(err, fault.Conflict, "--unforward 3000")
	_, err = f.add("b", forward(3000), unlocked)
	f.refused(err, fault.Conflict, "of the workspace a")
	f.remove("a")
	f.added("b", forward(3000), unlocked)
	f.added("a", nil, locked)
}

func TestOnlyTheOperatorLetsWorkspacesOverlap(t *testing.T) {
	f := newFixture(t)
	f.must(f.attach("src/shop"))
	f.must(f.attach("src/shop2"))
	for name, says := range map[string]string{"src/shop/web": "that workspace alone", "src": "holds the workspace"} {
		f.refused(f.attach(name), fault.Denied, says)
		_, err := f.add(name, nil, locked)
		f.refused(err, fault.Denied, "overlaps")
	}
	f.added("src/shop/web", nil, unlocked)
	f.must(f.attach("src/shop/web"))
	f.added("src/shop", &pb.SettingsChange{ReadOnly: new(true)}, locked)

	f.remove("src/shop")
	_, err := f.add("src/shop", nil, locked)
	f.refused(err, fault.Denied, "overlaps")
}

func TestARemovedWorkspaceStillKeepsClientsOut(t *testing.T) {
	f := newFixture(t)
	f.added("plain/a", nil, locked)
	f.added("strict/a", &pb.SettingsChange{DenyHosts: []string{"a.test"}}, locked)
	f.remove("plain/a")
	f.remove("strict/a")
	for _, name := range []string{"plain", "plain/a", "plain/a/b", "strict", "strict/a/b"} {
		f.refused(f.attach(name), fault.Denied, "was removed")
	}
	f.added("plain/a/b", nil, locked)
	f.must(f.attach("plain/a/b"))
	_, err := f.add("strict/a/b", nil, locked)
	f.refused(err, fault.Denied, "restrictions")
	f.added("strict/a/b", nil, unlocked)
}

func TestAResetRemovesWorkspacesThatOverlap(t *testing.T) {
	f := newFixture(t)
	f.added("alone", nil, locked)
	f.added("shop", &pb.SettingsChange{ReadOnly: new(true)}, locked)
	f.added("shop/web", nil, unlocked)
	f.must(f.TakeBackWidenings())
	if left := f.List(); len(left) != 1 || left[0].GetName() != "alone" {
		t.Errorf("left %v", left)
	}
	_, err := f.add("shop/web", nil, locked)
	f.refused(err, fault.Denied, "restrictions")
	f.added("shop", nil, locked)
}

func TestNetworkSettingsThatCannotBeMeantAreRefused(t *testing.T) {
	f := newFixture(t)
	_, err := f.add("a", &pb.SettingsChange{Network: []string{"None"}}, unlocked)
	f.refused(err, fault.InvalidArgument, "off")
	change := &pb.SettingsChange{Network: []string{"localhost:23004"}, Forward: []*pb.Forward{{JobPort: 23004, HostPort: 23005}}}
	_, err = f.add("a", change, unlocked)
	f.refused(err, fault.Conflict, "forwarded")
	change.Network, change.AddModelRuntimes = []string{"none:80", "localhost:23006"}, []string{"*-models.*.test"}
	f.added("a", change, unlocked)
}

func TestARevivalAndAResetKeepOnlyTheRestrictions(t *testing.T) {
	for _, undo := range []func(fixture){
		func(f fixture) { f.must(f.TakeBackWidenings()) },
		func(f fixture) { f.remove("a"); f.added("a", nil, locked) },
	} {
		f := newFixture(t)
		id := f.added("a", &pb.SettingsChange{
			ReadOnly: new(true), Network: []string{"public"}, DenyHosts: []string{"a.test"}, TrustedHost: new(true), Forward: []*pb.Forward{{JobPort: 23002}},
			Rules:              []*pb.Rule{{Verdict: policy.Ask, Tool: "job_*"}, {Verdict: policy.Allow, Tool: "job_run"}},
			AllowModelRuntimes: new(true), AddModelRuntimes: []string{"own"}, RemoveModelRuntimes: []string{"codex"},
		}, unlocked).GetId()
		undo(f)
		const want = `,"deny_hosts":["a.test"],"rules":[{"verdict":"ask","tool":"job_*"}],"model_runtimes":{"added":["own"]}}`
		if ws := f.Get(id); shown(ws) != want || !ws.GetSettings().GetReadOnly() {
			t.Errorf("got %v", ws.GetSettings())
		}
	}
}

func TestAGuardedNameCannotBeLeftAboveTheRoot(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{".git", ".GIT/hooks", ".vscode", ".claude", ".claude/skills/x", ".devcontainer/x", ".aws"} {
		_, err := f.add("p/"+name, nil, unlocked)
		f.refused(err, fault.Denied, "cannot be a workspace")
		f.refused(f.attach("p/"+name), fault.Denied, "cannot be a workspace")
	}
	for _, name := range []string{"p/.claude/worktrees/x", ".config/nvim", "mise"} {
		f.must(f.attach(name))
	}
}

func TestANameIsRefusedForOneReason(t *testing.T) {
	f := newFixture(t)
	f.added("shop", nil, locked)
	named := func(name string) error {
		_, _, err := f.Add(&pb.AddWorkspaceRequest{Scratch: true, Name: name}, locked)
		return err
	}
	f.refused(named("SHOP"), fault.Conflict, "another workspace has")
	f.refused(named("a/b"), fault.InvalidArgument, "no slash")
	f.must(named("shop 2"))
}

func TestPinTakesOnlyARepositoryAtTheTop(t *testing.T) {
	f := newFixture(t)
	_, scratch, err := f.Add(&pb.AddWorkspaceRequest{Scratch: true}, locked)
	f.must(err)
	f.must(exec.Command("git", "init", "-q", f.dir("outer")).Run())
	for _, ws := range []*pb.Workspace{scratch, f.added("outer/inner", nil, locked)} {
		_, err := f.Pin(ws.GetId())
		f.refused(err, fault.NotFound, "no repository at the top")
		f.must(exec.Command("git", "init", "-q", ws.GetPath()).Run())
		pinned, err := f.Pin(ws.GetId())
		f.must(err)
		if pinned.GetRepository().GetGitDir() != filepath.Join(Resolve(ws.GetPath()), ".git") || f.Get(ws.GetId()) != pinned {
			t.Errorf("got %v", pinned)
		}
	}
}
