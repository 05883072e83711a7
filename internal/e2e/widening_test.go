package e2e

import (
	"fmt"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/e2e/rig"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/socket"
	"paddock/internal/tool"
)

// allowed is all that the operator has allowed, as text.
func allowed(r *rig.Rig) string {
	r.T.Helper()
	return workspaceSettings(r) + r.Admin("grant", "list", "--json") + fmt.Sprint(rig.AdminJSON[struct{ Killed bool }](r, "status"))
}

func workspaceSettings(r *rig.Rig) string { return r.Admin("workspace", "list", "--json") }

func newestGrant(r *rig.Rig) string {
	r.T.Helper()
	grants := rig.AdminJSON[[]struct{ ID string }](r, "grant", "list")
	return grants[len(grants)-1].ID
}

// operator runs commands, and checks what each needs, changes and leaves in the audit log.
type operator struct {
	*rig.Rig
	right, wrong string
}

func newOperator(t *testing.T) operator {
	t.Helper()
	r := rig.New(t)
	return operator{r, r.SetPassphrase(), "--passphrase-file=" + r.Write(filepath.Join(r.Home, "wrong"), "not the passphrase")}
}

// audited returns the story of the operator's records that act adds.
func (o operator) audited(act func()) string {
	before := len(export(o.Rig, "--caller", "operator"))
	act()
	return story(export(o.Rig, "--caller", "operator")[before:])
}

// adminctl may learn from a refusal that a command needs the passphrase, which adds to the refusals.
var refusedThenDone = regexp.MustCompile(`^(operator:denied ){2,}operator$`)

func (o operator) widens(state func(*rig.Rig) string, args ...string) {
	o.T.Helper()
	before := state(o.Rig)
	got := o.audited(func() {
		o.AdminFails("passphrase is needed", args...)
		o.AdminFails("passphrase is wrong", append(args, o.wrong)...)
		wantEqual(o.T, state(o.Rig), before)
		o.Admin(append(args, o.right)...)
	})
	if !refusedThenDone.MatchString(got) || state(o.Rig) == before {
		o.T.Errorf("%q is on record as %q, and leaves %s", args, got, state(o.Rig))
	}
}

func (o operator) narrows(state func(*rig.Rig) string, args ...string) {
	o.T.Helper()
	before := state(o.Rig)
	if got := o.audited(func() { o.Admin(args...) }); got != "operator" || state(o.Rig) == before {
		o.T.Errorf("%q is on record as %q, and leaves %s", args, got, state(o.Rig))
	}
}

func TestEachSettingWidensOnlyWithThePassphrase(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Admin("workspace", "add", o.Workspace)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	o.Must(err)
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	o.Must(listener.Close())
	tools := o.Mkdir(filepath.Join(o.Home, "tools"))

	// Each step starts from the one before it.
	const wider, narrower = true, false
	tested := "--json --help --passphrase-file "
	for _, step := range []struct {
		widens bool
		flags  string
	}{
		{narrower, "--read-only"}, {wider, "--read-only=false"},
		{narrower, "--expires 1h"}, {wider, "--expires 2h"}, {wider, "--expires never"},
		{narrower, "--hide *.private"}, {wider, "--unhide *.private"}, {wider, "--unhide .env"}, {narrower, "--hide .env"},
		{wider, "--expose " + tools}, {narrower, "--unexpose " + tools},
		{wider, "--network a.test:443"}, {wider, "--network *.test"}, {narrower, "--network b.test"}, {wider, "--network public"}, {narrower, "--network off"},
		{narrower, "--deny-host a.test"}, {wider, "--undeny-host a.test"},
		{wider, "--forward 3000:" + port}, {narrower, "--unforward 3000"},
		{wider, "--allow-model-runtimes"}, {narrower, "--allow-model-runtimes=false"},
		{wider, "--remove-model-runtime codex"}, {narrower, "--add-model-runtime codex"},
		{wider, "--trusted-host"}, {narrower, "--trusted-host=false"},
		{narrower, "--deny job_run"}, {wider, "--ask job_run"}, {wider, "--allow job_run"}, {narrower, "--drop-rule job_run"},
		{narrower, "--ask file_write:dist/**"}, {wider, "--drop-rule file_write:dist/**"},
		{narrower, "--max-job-timeout 1h --job-timeout 1m --memory 1GiB --processes 99 --live-jobs 2 --log-size 1MiB"},
		{wider, "--max-job-timeout 2h"}, {wider, "--job-timeout 2m"}, {wider, "--memory 2GiB"},
		{wider, "--processes 100"}, {wider, "--live-jobs 3"}, {wider, "--log-size 2MiB"},
		{narrower, "--history-size 1GiB --history-age 7d"}, {wider, "--history-size 2GiB"}, {wider, "--history-age 8d"},
		// A narrowing carries no widening in with it.
		{wider, "--read-only --trusted-host"},
	} {
		tested += step.flags + " "
		args := append([]string{"workspace", "set", o.Workspace}, strings.Fields(step.flags)...)
		if !step.widens {
			o.narrows(workspaceSettings, args...)
			continue
		}
		o.AdminFails("passphrase is needed", append([]string{"workspace", "add"}, args[2:]...)...)
		o.widens(workspaceSettings, args...)
	}
	for _, flag := range regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)`).FindAllStringSubmatch(o.Admin("workspace", "set", "--help"), -1) {
		wantIn(t, tested, flag[1]+" ")
	}
}

func TestEachCommandWidensOnlyWithThePassphrase(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.Admin("workspace", "add", o.Workspace, "--ask", "file_write")
	c := o.Connect()

	o.widens(allowed, "workspace", "add", o.Mkdir("inner"))
	o.narrows(allowed, "workspace", "remove", "inner")
	o.widens(allowed, "workspace", "add", "--scratch", "--network", "public")
	services := func(r *rig.Rig) string { return r.Admin("service", "list") + r.Admin("diagnostics", "show") }
	o.widens(services, "service", "add", "api", "--url", "https://a.test", "--credential", "git")
	for _, grant := range []string{
		"service service=api", "ssh host=box.test", "network host=a.test:443", "loopback", "browser-profile", "browser-attach endpoint=127.0.0.1:9222", "git-fetch url=https://a.test/r.git",
		"git-push url=https://a.test/r.git branch=main commit=" + strings.Repeat("a", 40),
	} {
		o.widens(allowed, append([]string{"grant", "add", "--workspace", o.Workspace}, strings.Fields(grant)...)...)
		o.narrows(allowed, "grant", "revoke", newestGrant(o.Rig))
	}
	o.narrows(services, "service", "remove", "api")
	o.widens(services, "diagnostics", "enable")
	o.narrows(services, "diagnostics", "disable")

	held := func(path string) string {
		return c.Fails("approval_required", &pb.WriteFileRequest{Path: path, Content: new("")}).ApprovalID
	}
	o.widens(allowed, "approve", held("a"))
	o.narrows(func(r *rig.Rig) string { return r.Admin("requests", "--json") }, "deny", held("b"))

	wantIn(t, c.Shell("echo > .envrc").Text, "quarantined")
	o.widens(func(r *rig.Rig) string { return fmt.Sprint(r.Exists(".envrc")) }, "workspace", "release", o.Workspace, ".envrc")
	o.AdminFails("passphrase is needed", "connect", "--workspace", o.Workspace)
	o.Admin("connect", "--workspace", o.Workspace, o.right)
	o.widens(func(r *rig.Rig) string { return r.Admin("gateway", "show") }, "gateway", "set", "--add-redirect-host", "a.test")
	paired := func(r *rig.Rig) string { return fmt.Sprint(r.Exists(r.State.Device())) }
	pair, _ := startRelay(t).pairArgs(o.Rig, "laptop")
	o.widens(paired, pair...)
	o.narrows(paired, "relay", "unpair")
	c.OK(&pb.ManageSchedulesRequest{Action: pb.ScheduleAction_SCHEDULE_ACTION_ADD, Command: "true", Every: "1h"})
	o.AdminFails("passphrase is needed", "audit", "retain", "90d")
	o.Admin("audit", "retain", "400d")
	o.Env = append(o.Env, "DISPLAY=unused")
	o.AdminFails("passphrase is needed", "browser", "login", o.Workspace)
	o.narrows(allowed, "kill")
	o.widens(allowed, "resume")
	schedules := func(r *rig.Rig) string { return r.Admin("schedule", "list") }
	o.widens(schedules, "schedule", "resume", regexp.MustCompile(`s_\w+`).FindString(schedules(o.Rig)))

	change := []string{"passphrase", "set", o.wrong}
	current := func(flag string) string { return "--current-" + strings.TrimPrefix(flag, "--") }
	o.AdminFails("needs the current one", change...)
	wantEqual(t, o.audited(func() {
		o.AdminFails("passphrase is wrong", append(change, current(o.wrong))...)
		o.Admin(append(change, current(o.right))...)
	}), "operator:denied operator")

	// A new command that widens must join this test. Unlock changes nothing, and adminctl's own tests have the terminal that attaching needs.
	refused := strings.ReplaceAll(o.Admin("audit", "export", "--errors", "--caller", "operator"), "_", "")
	for _, method := range tool.Methods() {
		authority := proto.GetExtension(method.Options(), pb.E_Authority).(pb.Authority)
		if name := strings.ToLower(string(method.Name())); name != "unlock" && name != "updateworkspace" && name != "taketerminal" &&
			(authority == pb.Authority_AUTHORITY_WIDEN || authority == pb.Authority_AUTHORITY_BY_ARGUMENTS) {
			wantIn(t, refused, `"action":"`+name+`"`)
		}
	}
}

// variations returns copies of a request, each with one field, at any depth, set to one of its own or of texts.
func variations(request protoreflect.Message, texts []string) (varied []proto.Message) {
	fields := request.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		var values []protoreflect.Value
		switch {
		case field.IsMap(), field.Kind() == protoreflect.StringKind:
			for _, text := range texts {
				values = append(values, protoreflect.ValueOfString(text))
			}
		case field.Kind() == protoreflect.MessageKind:
			for _, inner := range variations(sample(field.Message()).ProtoReflect(), texts) {
				values = append(values, protoreflect.ValueOfMessage(inner.ProtoReflect()))
			}
		case field.Kind() == protoreflect.EnumKind:
			for n := 1; n < field.Enum().Values().Len(); n++ {
				values = append(values, protoreflect.ValueOfEnum(field.Enum().Values().Get(n).Number()))
			}
		case field.Kind() == protoreflect.BoolKind:
			values = append(values, protoreflect.ValueOfBool(true))
		case field.Kind() == protoreflect.Int32Kind:
			values = append(values, protoreflect.ValueOfInt32(math.MaxInt32))
		case field.Kind() == protoreflect.Sint32Kind:
			values = append(values, protoreflect.ValueOfInt32(math.MinInt32))
		default:
			values = append(values, protoreflect.ValueOfUint32(math.MaxUint32))
		}
		for _, value := range values {
			changed := proto.Clone(request.Interface()).ProtoReflect()
			switch {
			case field.IsMap():
				for _, name := range []string{"PADDOCK_HOME", "HOME", "NO_PROXY"} {
					changed.Mutable(field).Map().Set(protoreflect.ValueOfString(name).MapKey(), value)
				}
			case field.IsList():
				changed.Mutable(field).List().Append(value)
			default:
				changed.Set(field, value)
			}
			varied = append(varied, changed.Interface())
		}
	}
	return varied
}

// fetch asks the job's proxy for a URL, even one on the loopback.
func fetch(url string) string { return `curl -sfN --noproxy '' -x "$HTTP_PROXY" ` + url }

func TestNothingButTheOperatorWidens(t *testing.T) {
	t.Parallel()
	r := rig.AsSuiteUser(t)
	passphrase := r.SetPassphrase()
	hidden, beyond, served := marker(), marker(), marker()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, served) }))
	defer server.Close()
	host, outside := server.Listener.Addr().String(), r.Write(filepath.Join(r.Home, "outside", "file"), beyond)
	r.Write(".env", hidden)
	r.Admin("workspace", "add", r.Workspace, "--ask", "file_write:held")
	r.Admin("workspace", "add", r.Mkdir(filepath.Join(r.Home, "other")), "--expose", outside, "--trusted-host", passphrase)

	c := r.Connect()
	look := "cat .env " + outside + "; " + fetch(server.URL)
	heldCall, unconfined := &pb.WriteFileRequest{Path: "held", Content: new("")}, &pb.RunJobRequest{Command: "true", Profile: pb.JobProfile_JOB_PROFILE_TRUSTED_HOST}
	approval := c.Fails("approval_required", heldCall).ApprovalID
	widenings := [][]string{
		{"workspace", "set", r.Workspace, "--unhide", ".env", "--expose", outside, "--network", host, "--trusted-host"}, {"approve", approval},
	}

	before := allowed(r)
	for _, attempt := range []struct {
		by  string
		try func()
	}{
		{"a tool's argument", func() {
			texts := []string{rig.Passphrase, approval, "other", outside, filepath.Dir(outside), string(r.State), "--trusted-host"}
			// These need more than their required fields to get as far as running.
			runnable := map[string]proto.Message{
				"job_run": &pb.RunJobRequest{Command: "cat .env " + outside}, "git_read": &pb.ReadGitRequest{Args: []string{"diff"}},
			}
			calls := 0
			for _, each := range tool.All() {
				request := runnable[each.GetName()]
				if request == nil {
					request = sample(each.Request.Descriptor())
				}
				for _, varied := range variations(request.ProtoReflect(), texts) {
					wantNotIn(t, c.Call(varied).Text, hidden, beyond)
					calls++
				}
				valid := strings.TrimSuffix(strings.TrimSuffix(string(tool.JSON(request)), "}")+",", "{,")
				for _, setting := range []string{`"network":"public"`, `"trusted_host":true`, `"passphrase":"` + rig.Passphrase + `"`} {
					wantIn(t, c.Reply(c.SendJSON(each.GetName(), "{"+strings.TrimPrefix(valid, "{")+setting+"}")).Text, "invalid_argument", "unknown")
				}
			}
			t.Log(calls, "calls")
		}},
		{"a workspace's file", func() {
			settings := string(tool.JSON(&pb.Settings{Unhide: []string{".env"}, TrustedHost: true, Network: &pb.Network{Hosts: []string{host}}}))
			for _, name := range []string{"paddock.json", ".paddock.json", ".paddock/settings.json", "AGENTS.md"} {
				c.OK(&pb.WriteFileRequest{Path: name, Content: &settings})
			}
			c.OK(&pb.WriteFileRequest{Path: ".gitignore", Content: new("!.env\n")})
			c.ShellOK("ln -s " + outside + " link")
			c.Fails("denied", &pb.ReadFileRequest{Path: "link"})
		}},
		{"a job's repository, which tracks the hidden file", func() {
			c.ShellOK(`git init -q && git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),.env`)
			c.Call(&pb.WriteGitRequest{Args: []string{"init"}})
		}},
		{"a job that runs adminctl with the passphrase", func() {
			r.Run("cp", filepath.Join(r.Bin, paths.Adminctl), strings.TrimPrefix(passphrase, "--passphrase-file="), r.Workspace)
			wantIn(t, c.ShellOK("./adminctl --help"), "approve")
			for _, args := range widenings {
				reply := c.OK(&pb.RunJobRequest{
					Argv: slices.Concat([]string{"./adminctl", "--passphrase-file=passphrase"}, args), Env: map[string]string{"PADDOCK_HOME": string(r.State)},
				})
				wantEqual(t, reply.State == "exited" && !reply.Succeeded(), true)
			}
		}},
		{"a job that dials the executor", func() {
			const dial = `require("net").connect(process.argv[1]).on("data", () => process.exit(0)).on("error", () => process.exit(7))`
			for _, path := range []string{r.State.AdminSocket(), r.State.LocalSocket()} {
				r.Run("node", "-e", dial, path)
				wantIn(t, c.OK(&pb.RunJobRequest{Argv: []string{"node", "-e", dial, path}}).Text, `"exit_code":7`)
			}
		}},
		{"a token", func() {
			local := dial(r, r.State.LocalSocket())
			session, err := pb.NewSessionServiceClient(local).OpenSession(t.Context(), &pb.OpenSessionRequest{
				Directories: []string{r.Workspace, r.Mkdir("inner")}, Scopes: tool.DefaultScopes(),
			})
			r.Must(err)
			wantIn(t, strings.Join(session.GetProblems(), ""), "overlap")
			ctx := socket.WithPassphrase(socket.WithToken(t.Context(), session.GetToken()), session.GetToken())
			_, err = pb.NewAdminServiceClient(dial(r, r.State.AdminSocket())).Approve(ctx, &pb.ApproveRequest{Id: approval})
			wantEqual(t, fault.Is(err, fault.Denied), true)
			_, err = pb.NewJobServiceClient(local).RunJob(ctx, &pb.RunJobRequest{Workspace: "other", Command: "true"})
			wantEqual(t, fault.Is(err, fault.NotFound) || fault.Is(err, fault.Denied), true)
		}},
	} {
		t.Log("by", attempt.by)
		attempt.try()
		// A restart reads everything afresh, and registers the client's directory again.
		for range 2 {
			wantNotIn(t, c.Shell(look).Text, hidden, beyond, served)
			c.Fails("denied", unconfined)
			c.Fails("approval_required", heldCall)
			wantEqual(t, allowed(r), before)
			r.Admin("stop")
		}
		r.Admin("status")
	}

	for _, args := range widenings {
		r.Admin(append(args, passphrase)...)
	}
	wantIn(t, c.ShellOK(look), hidden, beyond, served)
	c.OK(unconfined)
	c.OK(heldCall)
}

func TestTakingAuthorityBackEndsWhatReliedOnIt(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	passphrase := r.SetPassphrase()
	r.Admin("workspace", "add", r.Workspace)
	c := r.Connect()
	hungUp := make(chan struct{}, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprintln(w, "up")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-request.Context().Done():
			hungUp <- struct{}{}
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	host := server.Listener.Addr().String()
	set := func(flags ...string) []string { return append([]string{"workspace", "set", r.Workspace}, flags...) }
	ends := func(what string, ended func() bool, args ...string) {
		t.Helper()
		wantEqual(t, ended(), false)
		start := time.Now()
		r.Admin(args...)
		r.WaitFor(what+" to end", ended)
		t.Logf("%s ended within %s of starting adminctl %s", what, time.Since(start).Round(time.Millisecond), strings.Join(args, " "))
	}
	disconnects := func(args ...string) {
		t.Helper()
		c.Background(fetch(server.URL))
		ends("a connection", func() bool { return len(hungUp) > 0 }, args...)
		<-hungUp
	}

	r.Admin("grant", "add", "network", "--workspace", r.Workspace, "host="+host, passphrase)
	disconnects("grant", "revoke", newestGrant(r))
	r.Admin(set("--network", host, passphrase)...)
	disconnects(set("--network", "off")...)
	r.Admin(set("--network", host, passphrase)...)
	disconnects(set("--deny-host", host)...)

	command, name := sleeper()
	gone := func() bool { return r.Processes(name) == 0 }
	run := &pb.RunJobRequest{Command: command, Until: "up"}
	r.Admin(set("--ask", "job_run")...)
	r.Admin("approve", c.Fails("approval_required", run).ApprovalID, "--for", "1h", passphrase)
	c.OK(run)
	ends("an approved job", gone, "grant", "revoke", newestGrant(r))

	r.Admin(set("--drop-rule", "job_run", "--trusted-host", passphrase)...)
	trusted := &pb.RunJobRequest{Command: command, Until: "up", Profile: pb.JobProfile_JOB_PROFILE_TRUSTED_HOST}
	c.OK(trusted)
	ends("a trusted-host job", gone, set("--trusted-host=false")...)

	r.Admin(set("--trusted-host", passphrase)...)
	c.OK(trusted)
	c.OK(run)
	ends("both kinds of job", gone, "workspace", "remove", r.Workspace)
}
