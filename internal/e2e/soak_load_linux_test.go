//go:build soak

package e2e

import (
	"fmt"
	"image"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/e2e/signin"
	"paddock/internal/pb"
	"paddock/internal/proof"
)

// soak is one installation with every surface set up.
type soak struct {
	*rig.Rig
	*rig.Client
	lap        int
	passphrase string

	relay     *relayServer
	gateway   *rig.Gateway
	remote    rig.Remote
	publisher *publisher
	surfer    surfer
	tab       string
	desk      *desk
	app       *panel
	web       *webFixture
	api       *api
	services  serviceRig
	ssh       *sshHost
	bound     *rig.Client
}

// surface is one kind of work. All that are due in a lap run at once, and each checks every reply.
type surface struct {
	every int
	use   func()
}

const rarestSurface = 6

func (s *soak) surfaces() []surface {
	return []surface{
		{1, s.files}, {1, s.search}, {1, s.jobs}, {1, s.terminal}, {1, s.shells}, {1, s.schedules}, {1, s.proxy}, {1, s.browser},
		{1, s.desktop}, {1, s.service}, {1, s.reconnect}, {1, s.overHTTP}, {1, s.contract}, {1, s.operator},
		{2, s.outside}, {3, s.git}, {3, s.grants}, {rarestSurface, s.proof},
	}
}

func newSoak(t *testing.T) *soak {
	t.Helper()
	s := &soak{relay: startRelay(t)}
	c := s.relay.newComputer("soak")
	s.Rig, s.gateway, s.passphrase = c.Rig, c.gateway, c.passphrase
	// The executor that lasts must have the service's token, and the ssh that knows the host.
	s.ssh = startSSHHost(s.Rig)
	token := marker()
	s.Env = append(s.Env, "API_TOKEN="+token)
	s.Admin("stop")
	s.Admin("status")

	s.publisher = newPublisher(s.Rig)
	s.Client = s.publisher.client
	s.Git("config", "--global", "user.name", "Operator")
	s.Git("config", "--global", "user.email", "operator@example.com")
	s.publisher.publish()
	s.publisher.allowFetch(s.publisher.forge.url)
	s.web = serveWeb(s.Rig, anyPort, saying(strings.Repeat("from the web\n", 10_000)))
	s.Admin("workspace", "set", s.Workspace, s.passphrase, "--network", s.web.address.String(), "--ask", "state_set", "--trusted-host",
		"--history-size", fmt.Sprint(historyKiB, "KiB"), "--log-size", fmt.Sprint(jobLogKiB, "KiB"))
	// The browser's server is a job, and must last for the whole run.
	s.Admin("workspace", "set", s.Workspace, s.passphrase, "--job-timeout", "24h")
	s.Admin("grant", "add", "ssh", "--workspace", s.Workspace, "host=build", s.passphrase)
	s.Admin("diagnostics", "enable", s.passphrase)

	s.api = startAPI(t, sayOK, "Bearer "+token)
	s.services = serviceRig{s.Rig, s.Connect("--workspace", s.Workspace, "--scopes", "services,diagnostics"), token, s.passphrase}
	s.services.add("api", s.api.URL, "--methods", "get,post")
	s.services.grant("api")

	s.desk = bareDesk(t, s.Rig)
	s.desk.startDesktopd(nil)
	s.desk.control("panel")
	s.desk.grant("desktop-clipboard", "access=read")
	s.desk.grant("desktop-clipboard", "access=write")
	s.app = s.desk.panel("panel", 100, 100, magenta)
	s.desk.ready("panel", "Pad")

	s.surfer = newSurfer(s.Rig)
	s.tab = s.surfer.open("controls.html").TabID
	s.remote = s.gateway.SignIn()
	for i := range 200 {
		s.Write(fmt.Sprintf("tree/%d/%d.txt", i/20, i), strings.Repeat("some text\n", 100)+fmt.Sprintln("needle", i))
	}
	s.Mkdir("bound")
	s.bound = underContract(s.Rig, "tools.allow = ['file_*', 'job_*']\npaths.write = ['bound']\n"+noBudgets)
	// The tables of jobs and notices start full, as they are on any day but the first.
	for _, c := range []*rig.Client{s.Client, s.bound} {
		for range keptJobs / 2 {
			id := c.OK(&pb.RunJobRequest{Command: "sleep 0.01; echo filler", WaitMs: new(uint32(0))}).JobID
			wantEqual(t, ended(c, id).Body, "filler\n")
		}
	}
	return s
}

// text is new in each lap.
func (s *soak) text(lines int) string { return strings.Repeat(fmt.Sprintln("lap", s.lap), lines) }

func (s *soak) manage(action pb.FileAction, path, to string) {
	s.OK(&pb.ManageFileRequest{Action: action, Path: path, To: to})
}

func (s *soak) files() {
	dir := fmt.Sprint("files", s.lap)
	a, b, body := dir+"/in/a", dir+"/in/b", s.text(4000)
	keyed := &pb.WriteFileRequest{Path: a, Content: new("one\n" + body), RequestKey: dir}
	s.OK(keyed)
	wantEqual(s.T, s.OK(keyed).Replayed, true)
	s.OK(create(b, "one\n"))
	s.OK(&pb.WriteFileRequest{Path: b, Content: &body, Mode: pb.WriteMode_WRITE_MODE_APPEND})
	s.Fails("conflict", create(b, "again"))
	s.OK(&pb.EditFilesRequest{Edits: []*pb.Edit{{Path: a, Old: "one", New: new("two")}, {Path: b, Old: "one", New: new("two")}}})
	patched := s.OK(&pb.PatchFilesRequest{Patch: "--- a/" + a + "\n+++ b/" + a + "\n@@\n-two\n+three\n"})
	wantIn(s.T, s.OK(&pb.ListChangesRequest{ChangeId: patched.ChangeID}).Body, "+three")
	s.OK(&pb.UndoChangeRequest{ChangeId: patched.ChangeID})
	wantEqual(s.T, s.OK(&pb.ReadFileRequest{Path: a, EndLine: 2}).Body, "two\n"+s.text(1))
	s.manage(pb.FileAction_FILE_ACTION_PACK, dir+"/in", dir+"/in.tgz")
	s.manage(pb.FileAction_FILE_ACTION_UNPACK, dir+"/in.tgz", dir+"/out")
	s.manage(pb.FileAction_FILE_ACTION_MOVE, dir+"/out/in", dir+"/moved")
	wantEqual(s.T, s.Read(dir+"/moved/b") == "two\n"+body, true)
	s.manage(pb.FileAction_FILE_ACTION_DELETE, dir, "")
	s.Fails("not_found", &pb.ReadFileRequest{Path: a})
	s.Fails("denied", &pb.ReadFileRequest{Path: "../passphrase"})
}

func (s *soak) search() {
	n := s.lap % 200
	wantEqual(s.T, strings.TrimSpace(s.OK(&pb.SearchFilesRequest{Path: "tree", Pattern: fmt.Sprintf(`needle %d$`, n)}).Body), fmt.Sprintf("tree/%d/%d.txt:101:needle %[2]d", n/20, n))
	wantEqual(s.T, strings.Count(s.OK(&pb.ListFilesRequest{Path: "tree", Glob: "**/*.txt"}).Body, ".txt"), 200)
	// A search that is left after its first page.
	wantEqual(s.T, s.OK(&pb.SearchFilesRequest{Path: "tree", Pattern: "some"}).NextCursor != "", true)
	wantIn(s.T, notices(s.Client), s.Workspace)
}

func (s *soak) jobs() {
	wantEqual(s.T, s.ShellOK(fmt.Sprint("echo lap ", s.lap, " | tee by-a-job")), s.text(1))
	wantIn(s.T, s.OK(&pb.RunJobRequest{Command: "seq 100000"}).Body, "\n100000\n")
	wantEqual(s.T, s.OK(&pb.RunJobRequest{Command: "sleep 600", TimeoutMs: 50}).State, "timed_out")
	server := s.Background("sleep 600 & echo up; wait")
	wantIn(s.T, s.OK(&pb.ListJobsRequest{}).Text, server)
	wantEqual(s.T, s.OK(&pb.StopJobRequest{JobId: server}).State, "stopped")
}

func (s *soak) terminal() {
	id := met(s.T, s.OK(&pb.RunJobRequest{Command: `echo ready; while read -r line; do echo "got $line"; done`, Pty: true, Until: "ready"})).JobID
	met(s.T, s.OK(&pb.SendInputRequest{JobId: id, Text: s.text(1), Until: "got lap", Cols: 60, Rows: 20}))
	wantIn(s.T, s.OK(&pb.ReadJobRequest{JobId: id, Screen: true, WaitMs: new(uint32(0))}).Body, "got lap")
	s.OK(&pb.SendInputRequest{JobId: id, Eof: true})
	wantEqual(s.T, ended(s.Client, id).Succeeded(), true)
}

func (s *soak) shells() {
	wantEqual(s.T, s.OK(&pb.RunInShellRequest{Command: "echo $((laps += 1))"}).Body, fmt.Sprintln(s.lap+1))
	wantEqual(s.T, s.OK(&pb.RunInShellRequest{Shell: "brief", Reset_: true, Command: "echo $((laps += 1))"}).Body, "1\n")
}

func (s *soak) schedules() {
	s.OK(&pb.ManageSchedulesRequest{Action: addSchedule, Command: fmt.Sprint("echo lap ", s.lap, " > scheduled"), At: "1s"})
	never := s.OK(&pb.ManageSchedulesRequest{Action: addSchedule, Command: "false", Every: "24h"}).ScheduleID
	s.OK(&pb.ManageSchedulesRequest{Action: pb.ScheduleAction_SCHEDULE_ACTION_REMOVE, ScheduleId: never})
	s.WaitFor("the scheduled job", func() bool { return s.Exists("scheduled") && s.Read("scheduled") == s.text(1) })
}

func (s *soak) proxy() {
	get := viaProxy + "http://" + s.web.address.String()
	wantEqual(s.T, s.ShellOK("("+get+"; "+get+" --proxytunnel) | grep -c 'from the web'"), "20000\n")
}

// browser keeps one tab for the whole run, and opens and closes another.
func (s *soak) browser() {
	b := s.surfer
	shown := b.page(&pb.OpenPageRequest{TabId: s.tab, Url: fmt.Sprint(b.origin, "/controls.html?", s.lap)})
	wantIn(s.T, b.act(shown.on("click", "Count 0")).Body, "Count 1")
	wantIn(s.T, b.OK(&pb.ReadPageRequest{TabId: s.tab}).Body, "Count 1")
	wantEqual(s.T, b.eval("6 * 7"), "42")
	if s.lap%3 == 1 {
		other := b.open("frame.html")
		_, picture := b.screenshot(&pb.CapturePageRequest{TabId: other.TabID})
		wantEqual(s.T, picture.Bounds().Size(), image.Pt(1280, 720))
		b.OK(&pb.ClosePageRequest{TabId: other.TabID})
	}
}

func (s *soak) desktop() {
	seen, name := s.desk.observe("panel"), fmt.Sprint("lap ", s.lap)
	done := s.desk.act(seen, `{"action":"set_value","ref":%q,"value":%q,"verify":{"value":%[2]q}}`, seen.ref(`label="Name"`), name).ok()
	wantIn(s.T, done.Body, "verified")
	s.desk.input("panel", `{"action":"click",%s}`, seen.at(`button "Save"`)).ok()
	s.WaitFor("the app to be clicked", func() bool { return strings.Count(s.app.output(), "pressed Save") == s.lap+1 })
	wantEqual(s.T, s.desk.call("screenshot", `{"app":"panel"}`).ok().colours(image.Rectangle{})[magenta] > 0, true)
	wantIn(s.T, s.desk.call("element_at", `{%s}`, seen.at(`button "Save"`)).ok().Text, "Save")
	wantEqual(s.T, s.desk.call("app", `{"action":"activate","app":"panel"}`).ok().Verified, true)
	s.desk.call("clipboard", `{"action":"write","text":%q}`, name).ok()
	wantEqual(s.T, s.desk.call("clipboard", `{"action":"read"}`).ok().Body, name)
}

func (s *soak) service() {
	wantEqual(s.T, s.services.OK(serviceGet("api", "/items")).Body, "ok")
	wantEqual(s.T, s.services.OK(servicePost("api", "/items", "{}")).Body, "ok{}")
	wantEqual(s.T, s.api.asked(), "GET /items; POST /items")
}

func (s *soak) outside() {
	command := fmt.Sprint("sleep 600 & echo lap ", s.lap)
	wantEqual(s.T, s.OK(trusted(command)).Body, s.text(1))
	wantEqual(s.T, s.OK(s.ssh.run(command)).Body, s.text(1))
}

func (s *soak) contract() {
	path := fmt.Sprint("bound/", s.lap)
	s.bound.OK(create(path, s.text(1)))
	wantEqual(s.T, s.bound.ShellOK("cat "+path+" && rm "+path), s.text(1))
	s.bound.Fails("denied", &pb.ReadFileRequest{Path: "README"})
}

// operator looks at the installation, and a diagnostic call at the machine.
func (s *soak) operator() {
	wantIn(s.T, s.Admin("job", "list"), "serve.mjs")
	wantIn(s.T, s.Admin("audit", "tail", "-n", "1000"), "job_run")
	wantIn(s.T, s.services.OK(&pb.InspectHostRequest{View: pb.HostView_HOST_VIEW_PROCESSES, Find: "serve.mjs"}).Body, "node")
}

// reconnect is a client that comes, and dies with a call in flight.
func (s *soak) reconnect() {
	c := s.Connect()
	wantEqual(s.T, c.OK(&pb.ReadFileRequest{Path: "README"}).Body, "first\n")
	job := c.Background("echo up; sleep 600")
	defer s.OK(&pb.StopJobRequest{JobId: job})
	c.Send(&pb.ReadJobRequest{JobId: job, Until: "never"})
	c.OK(&pb.GetStateRequest{})
	c.Close()
}

// overHTTP reads through the relay and at the listener, with new tokens and connections from time to time.
func (s *soak) overHTTP() {
	read := func(c *rig.Client) {
		wantEqual(s.T, c.OK(&pb.ReadFileRequest{Path: "README"}).Body, "first\n")
	}
	for range 10 {
		read(s.remote.Client)
	}
	direct := signin.Site{URL: "http://" + s.gateway.Listen.String()}
	wantIn(s.T, rig.Must(direct.MCP(s.remote.Access, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"file_read","arguments":{"path":"README"}}}`)).Body, `first\n`)
	s.gateway.Transport.CloseIdleConnections()
	if s.lap%3 != 1 {
		return
	}
	s.remote.Tokens = s.gateway.Refresh(s.remote.ClientID, s.remote.Refresh)
	s.remote.Client = s.gateway.Client(s.remote.Access)
	id, code := s.Pair()
	visitor := rig.Must(s.gateway.Site.SignIn(signin.NewAttempt(s.remote.ClientID, signin.Callback), code))
	read(s.gateway.Client(visitor.Access))
	s.Admin("client", "revoke", id)
	wantEqual(s.T, s.gateway.Accepts(visitor.Access), false)
}

func (s *soak) git() {
	p := s.publisher
	s.ShellOK(fmt.Sprint("echo lap ", s.lap, " > tracked"))
	for _, args := range [][]string{{"add", "tracked"}, {"commit", "-m", s.text(1)}} {
		wantEqual(s.T, *s.OK(&pb.WriteGitRequest{Args: args}).ExitCode, 0)
	}
	wantEqual(s.T, s.OK(&pb.ReadGitRequest{Args: []string{"show", "HEAD:tracked"}}).Body, s.text(1))
	p.publish()
	wantEqual(s.T, p.forge.tip("main"), p.id("HEAD"))
	theirs := p.forge.advance("topic", "main")
	wantIn(s.T, s.OK(&pb.FetchGitRequest{Branch: "topic"}).Text, theirs)
}

// grants has one call approved, and another denied.
func (s *soak) grants() {
	note := &pb.SetStateRequest{Key: "note", Value: new(s.text(1))}
	s.Admin("approve", s.Fails("approval_required", note).ApprovalID, s.passphrase)
	s.OK(note)
	s.Admin("deny", s.Fails("approval_required", &pb.SetStateRequest{Key: "note", Value: new("not " + s.text(1))}).ApprovalID)
	wantEqual(s.T, s.OK(&pb.GetStateRequest{Key: "note"}).Body, s.text(1))
}

func (s *soak) proof() {
	file := filepath.Join(s.Home, "proof.json")
	s.OK(&pb.ListFilesRequest{Depth: 1})
	s.Admin("proof", "create", "--workspace", s.Workspace, "--since", "30s", "--out", file)
	wantEqual(s.T, rig.AdminJSON[proof.Account](s.Rig, "proof", "verify", file).Calls.Allowed > 0, true)
	s.Must(os.Remove(file))
}
