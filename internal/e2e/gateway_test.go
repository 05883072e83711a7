package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/e2e/signin"
	"paddock/internal/ingress"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"rig","version":"1"}}}`

func listens(g *rig.Gateway) bool {
	conn, err := net.Dial("tcp", g.Listen.String())
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func failsToServe(r *rig.Rig, want string, args ...string) {
	r.T.Helper()
	out, err := r.Command(paths.Gateway, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), want) {
		r.T.Errorf("serve %q: want a failure with %q, got %v\n%s", args, want, err, out)
	}
}

func TestTheGatewayChecksHostAndOrigin(t *testing.T) {
	t.Parallel()
	r, g, _ := served(t, "--public-url", "HTTPS://Paddock.Example.TEST:443/mcp")
	wantEqual(t, g.Gateway.URL(), "https://paddock.example.test/mcp")
	token := g.SignIn().Access
	for _, each := range []struct {
		host, origin string
		want         int
	}{
		{"paddock.example.test", "", 200}, {"PADDOCK.example.test:443", "https://paddock.example.test", 200}, {g.Listen.String(), "", 200},
		{"other.test", "", 403}, {"other.test", "http://other.test", 403}, {"paddock.example.test:8443", "", 403},
		{"paddock.example.test", "https://other.test", 403}, {"paddock.example.test", "http://paddock.example.test", 403},
		{g.Listen.String(), "http://localhost:3000", 403}, {"paddock.example.test", "null", 403},
	} {
		headers := []string{"Host", each.host, "X-Forwarded-Host", "paddock.example.test"}
		if each.origin != "" {
			headers = append(headers, "Origin", each.origin)
		}
		if got := [2]int{rig.Must(g.MCP(token, initialize, headers...)).Status, rig.Must(g.Do(http.MethodGet, "/healthz", "", headers...)).Status}; got != [2]int{each.want, each.want} {
			t.Errorf("%+v: got %v", each, got)
		}
	}
	wantIn(t, rig.Must(g.Do(http.MethodGet, ingress.ServerMetadataPath, "", "X-Forwarded-Host", "other.test", "X-Forwarded-Proto", "http")).Body,
		`"issuer":"https://paddock.example.test"`, `"code_challenge_methods_supported":["S256"]`)

	failsToServe(r, "must be HTTPS", "--public-url", "http://paddock.example.test")
	failsToServe(r, "plain HTTP", "--listen", "0.0.0.0:0")
	failsToServe(r, "no other path", "--public-url", "https://example.test/paddock")
	failsToServe(r, "is in use", "--listen", g.Listen.String())
}

func TestATokenGetsNothingOfAnotherWorkspaceScopeResourceOrClient(t *testing.T) {
	t.Parallel()
	r, g, _ := served(t)
	secret := marker()
	other := filepath.Dir(r.Write(filepath.Join(r.Home, "other", "file"), secret))
	first, twin, reader := g.SignIn(), g.SignIn(), g.SignIn("--workspace", r.Workspace, other, "--scopes", "read")

	wantEqual(t, reader.OK(&pb.ReadFileRequest{Workspace: "other", Path: "file"}).Body, secret)
	first.Fails("not_found", &pb.ReadFileRequest{Workspace: "other", Path: "file"})
	wantNotIn(t, first.Shell("cat "+other+"/file").Text+first.OK(&pb.DescribeWorkspacesRequest{}).Text, secret, `"other"`)

	write := &pb.WriteFileRequest{Workspace: "project", Path: "new", Content: new(""), RequestKey: "k"}
	wantIn(t, reader.Fails("denied", write).Hint, "adminctl connect --scopes")
	wantNotIn(t, string(reader.Await(reader.Request("tools/list", "{}")).Result), `"name":"file_write"`, `"name":"job_run"`)
	wantIn(t, string(first.Await(first.Request("tools/list", "{}")).Result), `"name":"file_write"`, `"name":"job_run"`)
	first.OK(write)
	wantEqual(t, first.OK(write).Replayed, true)
	twin.Fails("conflict", write)

	elsewhere := r.Serve()
	wantEqual(t, elsewhere.Accepts(first.Access), false)
	wantEqual(t, elsewhere.Refresh(first.ClientID, first.Refresh).Error, "invalid_grant")

	command, name := sleeper()
	job := first.Background(command)
	for _, c := range []*rig.Client{twin.Client, r.Connect()} {
		c.Fails("not_found", &pb.ReadJobRequest{JobId: job})
		c.Fails("not_found", &pb.StopJobRequest{JobId: job})
		wantNotIn(t, c.OK(&pb.ListJobsRequest{}).Text+c.Shell("ps -A -o args=").Body, job, name)
	}
	wantIn(t, first.OK(&pb.ListJobsRequest{}).Text, job, "running")

	// Nor does a job reach the gateway, whatever the settings say.
	r.Admin("workspace", "set", r.Workspace, "--network", g.Listen.String(), "--passphrase-file", filepath.Join(r.Home, "passphrase"))
	wantNotIn(t, first.Shell("curl -s -m 5 "+g.Site.URL+"/healthz; curl -s -m 5 --noproxy '' "+g.Site.URL+"/healthz").Body, "ok\n")
}

func TestRevokingAClientEndsItsCallsJobsAndGrants(t *testing.T) {
	t.Parallel()
	r, g, passphrase := served(t)
	second := r.Mkdir(filepath.Join(r.Home, "second"))
	doomed, spared, both := g.SignIn(), g.SignIn(), g.SignIn("--workspace", r.Workspace, "--workspace", second)
	command, name := sleeper()
	doomed.Background(command)
	kept := spared.Background("echo up; sleep 600")
	r.Admin("grant", "add", "ssh", "host=box.test", "--workspace", r.Workspace, "--caller", doomed.ID, passphrase)
	waiting := doomed.Send(&pb.RunJobRequest{Command: "touch started; sleep 600"})
	r.WaitFor("the second job", func() bool { return r.Exists("started") })

	r.Admin("client", "revoke", doomed.ID)
	wantEqual(t, r.Processes(name), 0)
	wantIn(t, doomed.Reply(waiting).Text, "revoked this client")
	wantEqual(t, r.Admin("grant", "list", "--json"), "[]\n")
	wantEqual(t, g.Accepts(doomed.Access), false)
	wantEqual(t, g.Refresh(doomed.ClientID, doomed.Refresh).Error, "invalid_grant")
	wantEqual(t, spared.OK(&pb.ReadJobRequest{JobId: kept, WaitMs: new(uint32(0))}).State, "running")
	r.AdminFails("no client", "client", "revoke", doomed.ID)

	// A workspace that is removed and added again does not come back to them.
	r.Admin("workspace", "remove", r.Workspace)
	r.Admin("workspace", "add", r.Workspace, passphrase)
	wantEqual(t, g.Accepts(spared.Access), false)
	both.Fails("not_found", &pb.ListFilesRequest{Workspace: "project"})
	both.OK(&pb.ListFilesRequest{Workspace: "second"})

	r.Admin("stop")
	r.Run(paths.Executor, "--reset-passphrase")
	wantEqual(t, g.Accepts(both.Access), false)
}

func TestACancellationReachesOnlyItsOwnSessionsCall(t *testing.T) {
	t.Parallel()
	r, g, _ := served(t)
	owner, other := g.SignIn(), g.SignIn()
	open := func(token string) string { return rig.Must(g.MCP(token, initialize)).Header.Get("Mcp-Session-Id") }
	session := open(owner.Access)
	run := func(name string) <-chan signin.Answer {
		answered := make(chan signin.Answer, 1)
		go func() {
			answered <- rig.Must(g.MCP(owner.Access, `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"job_run","arguments":`+
				`{"command":"touch `+name+`; until test -e go; do sleep 0.02; done; rm go; echo finished"}}}`, "Mcp-Session-Id", session))
		}()
		r.WaitFor("the job", func() bool { return r.Exists(name) })
		return answered
	}
	cancel := func(token, session string) int {
		return rig.Must(g.MCP(token, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`, "Mcp-Session-Id", session)).Status
	}

	answered := run("first")
	wantEqual(t, [4]int{cancel(other.Access, ""), cancel(other.Access, open(other.Access)), cancel(other.Access, session), cancel(owner.Access, open(owner.Access))},
		[4]int{202, 202, 404, 202})
	r.Write("go", "")
	wantIn(t, (<-answered).Body, "finished")

	answered = run("second")
	wantEqual(t, cancel(owner.Access, session), http.StatusAccepted)
	wantEqual(t, (<-answered).Body, "")
	r.WaitFor("the job to end", func() bool { return !strings.Contains(r.Admin("job", "list"), "running") })
}

func TestTheGatewayRefusesWhatIsTooLargeAndLivesOn(t *testing.T) {
	t.Parallel()
	r, g, _ := served(t)
	remote := g.SignIn()
	content := strings.Repeat("a", 20<<20)
	remote.OK(&pb.WriteFileRequest{Path: "big", Content: &content})
	wantEqual(t, len(r.Read("big")), len(content))

	// With its length stated, and without.
	for _, length := range []int64{tool.MaxRequestBytes + 1, -1} {
		request := rig.Must(http.NewRequest(http.MethodPost, g.Site.URL+"/mcp", strings.NewReader(strings.Repeat(" ", tool.MaxRequestBytes+1))))
		request.ContentLength, request.Header = length, http.Header{"Authorization": {"Bearer " + remote.Access}, "Content-Type": {"application/json"}}
		response, err := signin.Transport.RoundTrip(request)
		r.Must(err)
		wantIn(t, fmt.Sprint(response.StatusCode, string(rig.Must(io.ReadAll(response.Body)))), "413", "too_large")
		response.Body.Close()
	}
	for _, bad := range []string{"", "{", "[]", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"file_list","arguments":{"a":}}}`} {
		wantEqual(t, rig.Must(g.MCP(remote.Access, bad)).Status, http.StatusBadRequest)
	}
	wantEqual(t, rig.Must(g.Do(http.MethodGet, "/mcp", "", "Authorization", "Bearer "+remote.Access)).Status, http.StatusMethodNotAllowed)
	wantIn(t, remote.Reply(remote.SendJSON("file_list", `{"nonsense":1}`)).Text, "invalid_argument")
}

func TestKillRevokesEveryTokenClosesTheListenerAndRemovesIngress(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		t, passphrase, g := r.T, r.SetPassphrase(), r.Serve()
		proof := filepath.Join(r.Home, "ingress removed")
		r.AdminFails("passphrase", "gateway", "set", "--on-kill", "touch '"+proof+"'")
		r.Admin("gateway", "set", "--on-kill", "touch '"+proof+"'", passphrase)
		remote := g.SignIn()
		_, unused := r.Pair()

		// The executor hangs, and learns of it only later.
		pid := r.ExecutorPID()
		r.Must(syscall.Kill(pid, syscall.SIGSTOP))
		wantIn(t, r.Admin("kill"), "ingress ran")
		wantEqual(t, [2]bool{listens(g), r.Exists(proof)}, [2]bool{false, true})
		r.Crash()

		r.Admin("resume", passphrase)
		r.WaitFor("the listener", func() bool { return listens(g) })
		wantEqual(t, g.Accepts(remote.Access), false)
		wantEqual(t, g.Refresh(remote.ClientID, remote.Refresh).Error, "invalid_grant")
		wantIn(t, rig.Must(g.Post(ingress.ConsentPath, signin.NewAttempt(remote.ClientID, signin.Callback).Consent(unused))).Body, "code is wrong")
		g.SignIn().OK(&pb.ListFilesRequest{})

		// So does the gateway.
		r.Admin("gateway", "set", "--on-kill", "echo no tunnel; exit 3", passphrase)
		r.Must(syscall.Kill(g.PID, syscall.SIGSTOP))
		r.AdminFails("thrown, but your command for removing ingress failed: exit status 3: no tunnel", "kill")
		wantEqual(t, listens(g), false)

		r.Admin("resume", passphrase)
		r.Admin("gateway", "set", "--on-kill", "", passphrase)
		r.Serve()
		r.Admin("kill", "--stop")
		wantEqual(t, len(ingress.Running(r.State))+r.ExecutorPID(), 0)
	})
}

func TestDoctorShowsHowFarAFailingClientCame(t *testing.T) {
	t.Parallel()
	r, g, _ := served(t)
	wantIn(t, r.Admin("doctor"), g.Gateway.URL()+" leads to process")
	wantNotIn(t, r.Admin("doctor"), "remote client")

	rig.Must(g.MCP("", initialize, "Host", "typo.test"))
	wantIn(t, r.Admin("doctor"), `the step "arrival", which failed`, "typo.test")
	attempt := signin.NewAttempt(rig.Must(g.Register("Editor", signin.Callback)), signin.Callback)
	authorize(g, with(attempt.Params, "resource", "https://typo.test/mcp"))
	r.Admin("stop")
	wantIn(t, r.Admin("doctor"), `"Editor" from 127.0.0.1 reached the step "authorization", which failed: the only resource`, "--public-url")

	_, code := r.Pair()
	tokens := rig.Must(g.Site.SignIn(attempt, code))
	wantIn(t, r.Admin("doctor"), `the step "token", and went no further`)
	wantEqual(t, g.Accepts(tokens.Access), true)
	wantNotIn(t, r.Admin("doctor"), "remote client")

	// A URL that leads to another gateway is a fault.
	r.Serve("--public-url", g.Site.URL)
	r.AdminFails("something other than this gateway", "doctor")
}
