package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

func TestAServiceCallNeedsAGrantAndKeepsToItsRoutes(t *testing.T) {
	t.Parallel()
	s := newServiceRig(t)
	a := startAPI(t, sayOK, "Bearer "+s.token)
	wantIn(t, s.Fails("not_found", serviceGet("api", "/a")).Hint, "adminctl service add")
	s.add("api", a.URL+"/v1/", "--allow", "/items/**", "--deny", "/items/private")
	wantIn(t, s.OK(&pb.DescribeWorkspacesRequest{}).Text, "api: GET "+a.URL+"/v1")
	wantNotIn(t, s.Connect().OK(&pb.DescribeWorkspacesRequest{}).Text, a.URL)

	held := s.Fails("approval_required", serviceGet("api", "/items/1"))
	wantIn(t, s.Admin("approve", held.ApprovalID, s.passphrase), "GET "+a.URL+"/v1/items/1")
	wantEqual(t, s.OK(&pb.CallServiceRequest{Service: "API", Path: "items//x/../1", Query: map[string]string{"q": "a&b"}}).Body, "ok")
	s.Fails("approval_required", serviceGet("api", "/items/1"))
	wantEqual(t, a.asked(), "GET /v1/items/1?q=a%26b")

	s.grant("api")
	refused := []*pb.CallServiceRequest{
		servicePost("api", "/items", "{}"), serviceGet("api", "/other"), serviceGet("api", "/items/../other"), serviceGet("api", "/items/x/%2e%2e/%50rivate/1"),
	}
	for _, request := range refused {
		s.Fails("denied", request)
	}
	s.Fails("invalid_argument", serviceGet("api", "/../items"))
	s.Admin("workspace", "set", s.Workspace, "--deny-host", "127.0.0.1")
	wantIn(t, s.Fails("denied", serviceGet("api", "/items")).Message, "deny list")
	s.Admin("workspace", "set", s.Workspace, "--undeny-host", "127.0.0.1", s.passphrase)
	wantEqual(t, a.asked(), "")

	// A service that takes the name inherits no grant.
	s.Admin("service", "remove", "api")
	wantEqual(t, strings.TrimSpace(s.Admin("grant", "list", "--json")+s.Admin("requests", "--json")), "[]\n[]")
	s.add("api", a.URL+"/v1", "--methods", "get,post")
	s.Fails("approval_required", refused[0])
	s.grant("api")
	for _, request := range refused {
		wantEqual(t, s.OK(request).Status, http.StatusOK)
	}
	a.asked()
	keyed := servicePost("api", "/items", `{"n":1}`)
	keyed.RequestKey = "once"
	wantEqual(t, s.OK(keyed).Body+s.OK(keyed).Body, `ok{"n":1}ok{"n":1}`)
	wantEqual(t, a.asked(), "POST /v1/items")

	s.Admin("diagnostics", "enable", s.passphrase)
	s.Admin("stop")
	s.OK(refused[1])
	s.Admin("stop")
	s.Run("paddock-executor", "--reset-passphrase")
	s.Fails("not_found", refused[1])
	wantIn(t, s.Admin("diagnostics", "show"), "disabled")
}

func TestAReadOnlyWorkspaceOnlyReadsAService(t *testing.T) {
	t.Parallel()
	s := newServiceRig(t)
	a := startAPI(t, sayOK, "Bearer "+s.token)
	s.add("api", a.URL, "--methods", "GET,POST")
	s.Admin("workspace", "set", s.Workspace, "--read-only")
	wantIn(t, s.Fails("denied", servicePost("api", "/items", "{}")).Hint, "--read-only=false")
	s.grant("api")
	s.Fails("denied", servicePost("api", "/items", "{}"))
	s.OK(serviceGet("api", "/items"))
	s.OK(&pb.CallServiceRequest{Service: "api", Path: "/items", Method: pb.HttpMethod_HTTP_METHOD_HEAD})
	wantEqual(t, a.asked(), "GET /items; HEAD /items")
}

func TestAServicesCredentialIsInNoReplyOrJob(t *testing.T) {
	t.Parallel()
	s := newServiceRig(t)
	bare, encoded := strings.TrimSuffix(s.token, "/+="), basic("ada", s.token)[len("Basic ")+8:][:24]
	a := startAPI(t, echoCredential, "Bearer "+s.token, basic("ada", s.token))
	s.Admin("workspace", "set", s.Workspace, "--trusted-host", s.passphrase)
	onHost := &pb.RunJobRequest{Command: "env", Profile: pb.JobProfile_JOB_PROFILE_TRUSTED_HOST}
	wantIn(t, s.OK(onHost).Body, "API_TOKEN")

	for name, auth := range map[string]string{"a": "bearer", "b": "basic:ada"} {
		s.add(name, a.URL, "--auth", auth, "--deny", "/admin")
		s.grant(name)
		for _, path := range []string{"/", "/broken", "/long"} {
			request := serviceGet(name, path)
			request.RequestKey = name + path
			text := s.Call(request).Text
			wantIn(t, text, "[masked]")
			wantNotIn(t, text, bare[:16], encoded, "cookie-value")
		}
		wantNotIn(t, s.OK(serviceGet(name, "/moved")).Text, bare[:16], encoded)
	}
	whole, request := "", serviceGet("a", "/long")
	for more := true; more; more = request.GetCursor() != "" {
		page := s.OK(request)
		whole, request.Cursor = whole+page.Body, page.NextCursor
	}
	wantEqual(t, whole == strings.Repeat("Bearer [masked]\n", 3000), true)
	request.Path, request.Cursor = "/", s.OK(request).NextCursor
	s.Fails("stale", request)

	environment := s.OK(onHost).Body + s.ShellOK("env")
	wantIn(t, environment, "OTHER_SETTING=kept")
	wantNotIn(t, environment, "API_TOKEN")
}

func TestAServicesCredentialIsInNoFileAndNoRefusal(t *testing.T) {
	t.Parallel()
	s := newServiceRig(t)
	a := startAPI(t, echoCredential, "Bearer "+s.token)
	bare := strings.TrimSuffix(s.token, "/+=")
	for want, flags := range map[string][]string{
		"never the secret":     {"--url", a.URL, "--credential", bare},
		"not the secret":       {"--url", a.URL, "--credential", "env:" + bare},
		"cannot have a login":  {"--url", "https://ada:" + bare + "@a.test", "--credential", "git"},
		"over plain HTTP":      {"--url", "http://a.test", "--credential", "git"},
		"user's name":          {"--url", a.URL, "--credential", "git", "--auth", "basic:ada:" + bare},
		"--methods GET,DELETE": {"--url", a.URL, "--credential", "git", "--allow", "DELETE /a"},
	} {
		s.AdminFails(want, append([]string{"service", "add", "a", s.passphrase}, flags...)...)
	}
	s.add("a", a.URL)
	s.grant("a")
	for _, path := range []string{"/", "/broken"} {
		wantIn(t, s.Call(&pb.CallServiceRequest{Service: "a", Path: path, RequestKey: path}).Text, "[masked]")
	}
	wantNowhereInState(s.Rig, bare)
}

func TestAServiceCallFollowsNoRedirectToAnotherOrigin(t *testing.T) {
	t.Parallel()
	s := newServiceRig(t)
	other := startAPI(t, sayOK)
	a := newAPI(t, func(w http.ResponseWriter, r *http.Request) {
		switch to := r.URL.Query().Get("to"); {
		case r.URL.Path == "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case r.URL.Path == "/huge":
			fmt.Fprint(w, strings.Repeat("x", 4<<20+1))
		case r.URL.Path == "/binary":
			fmt.Fprint(w, "%PDF\x00\xff")
		case to != "":
			w.Header().Set("Location", to)
			w.WriteHeader(http.StatusTemporaryRedirect)
		default:
			sayOK(w, r)
		}
	}, "Bearer "+s.token)
	a.Config.ErrorLog = log.New(io.Discard, "", 0)
	a.StartTLS()
	s.add("untrusted", a.URL)
	s.grant("untrusted")
	wantIn(t, s.Fails("unavailable", serviceGet("untrusted", "/")).Hint, "--ca-file")
	wantEqual(t, a.asked(), "")

	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Certificate().Raw})
	s.add("a", a.URL, "--methods", "GET,POST", "--deny", "/admin", "--ca-file", s.Write(filepath.Join(s.Home, "ca.pem"), string(authority)))
	s.grant("a")
	wantEqual(t, s.OK(serviceGet("a", "/?to=/here")).Body, "ok")
	wantEqual(t, a.asked(), "GET /?to=%2Fhere; GET /here")
	away := s.OK(serviceGet("a", "/?to="+other.URL+"/there"))
	wantEqual(t, fmt.Sprint(away.Status, " ", away.Location), "307 "+other.URL+"/there")
	wantIn(t, away.Note, "another origin")
	wantIn(t, s.OK(serviceGet("a", "/?to=/admin")).Note, "denies")
	wantIn(t, s.OK(servicePost("a", "/?to=/here", "{}")).Note, "only a GET")
	wantEqual(t, strings.Count(a.asked(), "?to="), 3)
	wantEqual(t, other.asked(), "")
	for path, note := range map[string]string{"/loop": "too many", "/huge": "over 4 MiB", "/binary": "not text"} {
		wantIn(t, s.OK(serviceGet("a", path)).Note, note)
	}
}

func TestTakingAuthorityAwayEndsAServiceCall(t *testing.T) {
	t.Parallel()
	s := newServiceRig(t)
	arrived := make(chan struct{}, 32)
	a := startAPI(t, func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		<-r.Context().Done()
	}, "Bearer "+s.token)
	stall := func(request *pb.CallServiceRequest) int {
		id := s.Send(request)
		s.WaitFor("the request", func() bool { return len(arrived) > 0 })
		<-arrived
		return id
	}
	s.add("a", a.URL, "--methods", "GET,POST")
	s.grant("a")
	waiting := stall(serviceGet("a", "/"))
	s.Admin("grant", "revoke", newestGrant(s.Rig))
	wantEqual(t, s.Reply(waiting).Error, "denied")

	s.grant("a")
	var all []int
	for range 16 {
		all = append(all, stall(servicePost("a", "/", "")))
	}
	s.Fails("rate_limited", serviceGet("a", "/"))
	s.Admin("service", "remove", "a")
	for _, id := range all {
		wantEqual(t, s.Reply(id).Error, "outcome_unknown")
	}

	s.add("a", a.URL)
	s.grant("a")
	waiting = stall(serviceGet("a", "/"))
	s.Admin("kill")
	wantEqual(t, s.Reply(waiting).Error, "killed")
}

func TestPresetsAuthenticateAndPage(t *testing.T) {
	t.Parallel()
	s := newServiceRig(t)
	password := marker()
	forge, papers := startAPI(t, forgejoIssues, "Token "+s.token, basic("ada", password)), startAPI(t, paperlessDocuments, "Token "+s.token)
	s.add("forge", forge.URL, "--preset", "forgejo")
	s.add("by-git", forge.URL+"/api/v1", "--preset", "forgejo", "--credential", "git")
	s.add("papers", papers.URL, "--preset", "paperless-ngx")
	for _, name := range []string{"forge", "by-git", "papers"} {
		s.grant(name)
	}

	// Only the operator's helper is asked, never the repository's.
	s.Git("init", "-q")
	s.Git("config", "credential.helper", "!touch "+s.Path("ran")+"; echo username=eve; echo password=planted; :")
	wantIn(t, s.Fails("unavailable", serviceGet("by-git", "/user")).Message, "has no login")
	s.Write(filepath.Join(s.Home, ".git-credentials"), strings.Replace(forge.URL, "//", "//ada:"+password+"@", 1)+"\n")
	s.Git("config", "--global", "credential.helper", "store")

	for name, path := range map[string]string{"forge": "/repos/ada/shop/issues?limit=1", "by-git": "/repos/ada/shop/issues?limit=1", "papers": "/documents?query=tax"} {
		first := s.OK(serviceGet(name, path))
		second := s.OK(serviceGet(name, first.NextPage))
		wantIn(t, first.Body, "first")
		wantIn(t, second.Body, "second")
		wantEqual(t, fmt.Sprint(first.Total, second.NextPage), "2")
	}
	wantEqual(t, papers.asked(), "GET /api/documents?query=tax; GET /api/documents/?query=tax; GET /api/documents/?page=2&query=tax")
	wantIn(t, forge.asked(), "GET /api/v1/repos/ada/shop/issues?limit=1&page=2")
	wantIn(t, s.OK(serviceGet("forge", "/api/v1/user")).Note, "already ends with /api/v1")
	wantEqual(t, s.Exists("ran"), false)
	s.Fails("denied", serviceGet("forge", "/users/ada/tokens"))
	s.Fails("denied", serviceGet("papers", "/profile/"))
}

func TestAContractBindsServicesAndDiagnostics(t *testing.T) {
	t.Parallel()
	s := newServiceRig(t)
	a := startAPI(t, sayOK, "Bearer "+s.token)
	s.add("a", a.URL)
	s.grant("a")
	s.Admin("diagnostics", "enable", s.passphrase)
	under := func(tools, host string) *rig.Client {
		file := s.Write(filepath.Join(s.Home, marker()+".toml"), fmt.Sprintf(
			"[tools]\nallow = [%s]\n[paths]\nread = [\".\"]\n[network]\nallow = [%q]\n[budgets]\ncalls = 10\ntime = \"1h\"\noutput = \"1MB\"\n", tools, host))
		return s.Connect("--workspace", s.Workspace, "--scopes", "services,diagnostics", "--contract", file)
	}
	narrow, wide := under(`"*", "host_*"`, "other.test"), under(`"service_call", "host_info"`, a.Listener.Addr().String())
	wantIn(t, narrow.Fails("denied", serviceGet("a", "/")).Message, "network.allow")
	wantIn(t, narrow.Fails("denied", &pb.InspectHostRequest{}).Message, "contract does not allow host_info")
	wantEqual(t, a.asked(), "")
	wantEqual(t, wide.OK(serviceGet("a", "/")).Body, "ok")
	wantIn(t, wide.OK(&pb.InspectHostRequest{}).Body, "memory")
}
