package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/e2e/signin"
	"paddock/internal/ingress"
	"paddock/internal/pb"
)

// served is a rig with a passphrase and a gateway.
func served(t *testing.T, args ...string) (r *rig.Rig, g *rig.Gateway, passphrase string) {
	t.Helper()
	r = rig.New(t)
	passphrase = r.SetPassphrase()
	return r, r.Serve(args...), passphrase
}

func authorize(g *rig.Gateway, params url.Values) signin.Answer {
	return rig.Must(g.Do(http.MethodGet, ingress.AuthorizePath+"?"+params.Encode(), ""))
}

func with(form url.Values, name string, values ...string) url.Values {
	form = maps.Clone(form)
	form[name] = values
	return form
}

type connection struct {
	ID          string
	ClientName  string `json:"client_name"`
	LastUsed    string `json:"last_used"`
	LastAddress string `json:"last_address"`
}

func connections(r *rig.Rig) []connection { return rig.AdminJSON[[]connection](r, "client", "list") }

func TestOnlyARegisteredRedirectOnAnAllowedHostIsEverFollowed(t *testing.T) {
	t.Parallel()
	r, g, passphrase := served(t)
	id := rig.Must(g.Register("app", "http://localhost/callback", "https://claude.ai/api/mcp/auth_callback", "https://unlisted.test/cb"))
	for uri, allowed := range map[string]bool{
		"http://localhost:50123/callback": true, "http://localhost/callback": true, "https://claude.ai/api/mcp/auth_callback": true,
		"http://localhost:50123/other": false, "https://localhost:50123/callback": false, "http://127.0.0.1:50123/callback": false,
		"http://localhost:50123/callback?x=1": false, "http://localhost:1@unlisted.test/callback": false, "https://unlisted.test/cb": false,
		"https://claude.ai:8443/api/mcp/auth_callback": false, "": false,
	} {
		attempt := signin.NewAttempt(id, uri)
		answer := authorize(g, attempt.Params)
		if to := answer.Header.Get("Location"); allowed != strings.HasPrefix(to, ingress.ConsentPath) || !allowed && (to != "" || answer.Status != http.StatusBadRequest) {
			t.Errorf("%q: %d to %q", uri, answer.Status, to)
		}
		cancelled := rig.Must(g.Post(ingress.ConsentPath, with(attempt.Params, "decision", "cancel")))
		wantEqual(t, cancelled.Location().Get("error") == "access_denied", allowed)
	}
	good := signin.NewAttempt(id, "http://localhost/callback").Params
	for _, params := range []url.Values{
		with(good, "client_id", "client_nobody"), with(good, "redirect_uri", "http://localhost/callback", "http://localhost:1/callback"),
		with(good, "Redirect_URI", "https://unlisted.test/cb"), with(good, "state", "\xff"),
	} {
		answer := authorize(g, params)
		wantEqual(t, fmt.Sprint(answer.Status, answer.Header.Get("Location")), "400")
		wantIn(t, answer.Body, "cannot connect")
	}

	_, err := g.Register("app", "https://unlisted.test/cb")
	wantIn(t, fmt.Sprint(err), "invalid_redirect_uri", "--add-redirect-host unlisted.test")
	r.AdminFails("passphrase", "gateway", "set", "--add-redirect-host", "unlisted.test")
	r.Admin("gateway", "set", "--add-redirect-host", "Unlisted.TEST", passphrase)
	_, code := r.Pair()
	tokens := rig.Must(g.Site.SignIn(signin.NewAttempt(rig.Must(g.Register("app", "https://unlisted.test/cb")), "https://unlisted.test/cb"), code))
	wantEqual(t, g.Accepts(tokens.Access), true)
	r.Admin("gateway", "set", "--remove-redirect-host", "unlisted.test")
	wantEqual(t, g.Accepts(tokens.Access), false)
}

func TestABadAuthorizationIsSentBackWithItsStateAndTheIssuer(t *testing.T) {
	t.Parallel()
	r, g, _ := served(t)
	attempt := signin.NewAttempt(rig.Must(g.Register("app", signin.Callback)), signin.Callback)
	_, code := r.Pair()
	for _, bad := range []struct{ name, value, want string }{
		{"code_challenge", "", "invalid_request"}, {"code_challenge", "short", "invalid_request"},
		{"code_challenge_method", "plain", "invalid_request"}, {"code_challenge_method", "", "invalid_request"},
		{"response_type", "token", "unsupported_response_type"}, {"resource", "https://other.test/mcp", "invalid_target"},
	} {
		// Posting straight to the page gets round nothing.
		for _, answer := range []signin.Answer{
			authorize(g, with(attempt.Params, bad.name, bad.value)), rig.Must(g.Post(ingress.ConsentPath, with(attempt.Consent(code), bad.name, bad.value))),
		} {
			got := answer.Location()
			wantEqual(t, [4]string{got.Get("error"), got.Get("state"), got.Get("iss"), got.Get("code")}, [4]string{bad.want, attempt.Params.Get("state"), g.Issuer(), ""})
		}
	}
	attempt.Params.Set("resource", g.Issuer()+"/mcp/")
	attempt.Params.Set("scope", " read  exec offline_access openid")
	wantEqual(t, rig.Must(g.Site.SignIn(attempt, code)).Scope, "read exec")
}

func TestCodesWorkOnceAndOnlyForTheirOwnClient(t *testing.T) {
	t.Parallel()
	r, g, _ := served(t)
	r.AdminFails("passphrase", "connect", "--workspace", r.Workspace)
	attempt := signin.NewAttempt(rig.Must(g.Register("app", signin.Callback)), signin.Callback)
	unused, unusedCode := r.Pair()
	r.Admin("client", "revoke", unused)
	wantIn(t, rig.Must(g.Post(ingress.ConsentPath, attempt.Consent(unusedCode))).Body, "code is wrong")

	_, pairingCode := r.Pair()
	for _, header := range [][]string{{"Origin", "https://other.test"}, {"Origin", "null"}, {"Sec-Fetch-Site", "cross-site"}} {
		wantEqual(t, rig.Must(g.Post(ingress.ConsentPath, attempt.Consent(pairingCode), header...)).Status, http.StatusForbidden)
	}
	codes := make(chan string, 8)
	var racing sync.WaitGroup
	for range cap(codes) {
		racing.Go(func() {
			if code := rig.Must(g.Post(ingress.ConsentPath, attempt.Consent(pairingCode))).Location().Get("code"); code != "" {
				codes <- code
			}
		})
	}
	racing.Wait()
	wantEqual(t, len(codes), 1)

	// It outlasts the executor.
	r.Admin("stop")
	exchange := attempt.Exchange(<-codes)
	for name, bad := range map[string][2]string{
		"code_verifier": {strings.Repeat("a", 43), "invalid_grant"}, "redirect_uri": {"http://127.0.0.1:9/callback", "invalid_grant"},
		"client_id": {rig.Must(g.Register("other", signin.Callback)), "invalid_grant"}, "resource": {"https://other.test/mcp", "invalid_target"},
		"grant_type": {"password", "unsupported_grant_type"}, "code": {pairingCode, "invalid_grant"},
	} {
		wantEqual(t, rig.Must(g.Token(with(exchange, name, bad[0]))).Error, bad[1])
	}
	wantEqual(t, rig.Must(g.Token(with(exchange, "code_verifier"))).Error, "invalid_grant")
	wantEqual(t, rig.Must(g.Do(http.MethodGet, ingress.TokenPath+"?"+exchange.Encode(), "")).Status, http.StatusMethodNotAllowed)
	wantEqual(t, rig.Must(g.Post(ingress.TokenPath+"?"+exchange.Encode(), nil)).Status, http.StatusBadRequest)
	tokens := rig.Must(g.Token(exchange))
	wantEqual(t, tokens.ExpiresIn, 3600)
	wantEqual(t, g.Accepts(tokens.Access), true)
	wantEqual(t, g.Accepts(tokens.Refresh), false)

	r.Admin("stop")
	r.Must(filepath.WalkDir(string(r.State), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			for _, secret := range []string{tokens.Access, tokens.Refresh, exchange.Get("code"), pairingCode, strings.ReplaceAll(pairingCode, "-", "")} {
				wantEqual(t, strings.Contains(string(content), secret[len(secret)-12:]), false)
			}
		}
		return nil
	}))

	wantEqual(t, rig.Must(g.Token(exchange)).Error, "invalid_grant")
	wantEqual(t, g.Accepts(tokens.Access), false)
	wantIn(t, r.Admin("audit", "export"), "register_client", `"consent"`, "client_connected", "used twice")
}

func TestARefreshTokenHasAGraceWindowAndThenRevokesItsFamily(t *testing.T) {
	t.Parallel()
	r, g, _ := served(t)
	r.Admin("gateway", "set", "--refresh-grace", "3s")
	remote, other := g.SignIn(), g.SignIn()
	job := remote.Background("echo up; sleep 600")
	wantEqual(t, g.Refresh(other.ClientID, remote.Refresh).Error, "invalid_grant")

	var five [5]signin.Tokens
	var racing sync.WaitGroup
	for i := range five {
		racing.Go(func() { five[i] = g.Refresh(remote.ClientID, remote.Refresh) })
	}
	racing.Wait()
	for i, tokens := range five {
		wantEqual(t, g.Accepts(tokens.Access), true)
		five[i] = g.Refresh(remote.ClientID, tokens.Refresh)
		wantEqual(t, g.Accepts(five[i].Access), true)
	}

	r.WaitFor("the grace window to end", func() bool { return g.Refresh(remote.ClientID, remote.Refresh).Error == "invalid_grant" })
	for _, tokens := range five {
		wantEqual(t, g.Accepts(tokens.Access), false)
		wantEqual(t, g.Refresh(remote.ClientID, tokens.Refresh).Error, "invalid_grant")
	}
	wantIn(t, r.Admin("job", "list", "--json"), job, `"stopped"`, "may have been stolen")
	wantEqual(t, g.Accepts(other.Access), true)
}

func TestMissingExpiredAndRevokedTokensAreChallenged(t *testing.T) {
	t.Parallel()
	r, g, _ := served(t)
	metadata := fmt.Sprintf(`resource_metadata="%s/.well-known/oauth-protected-resource/mcp"`, g.Issuer())
	challenged := func(token string) {
		t.Helper()
		answer := rig.Must(g.MCP(token, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"file_list"}}`))
		wantEqual(t, answer.Status, http.StatusUnauthorized)
		wantIn(t, answer.Header.Get("WWW-Authenticate"), `Bearer error="invalid_token"`, metadata)
	}
	remote := g.SignIn()
	for _, method := range []string{http.MethodPost, http.MethodGet, http.MethodDelete} {
		missing := rig.Must(g.Do(method, "/mcp?access_token="+remote.Access, "{}"))
		wantEqual(t, fmt.Sprint(missing.Status, missing.Header.Get("WWW-Authenticate")), "401Bearer "+metadata)
	}
	challenged("made-up")
	challenged("é")
	challenged(remote.Access[:len(remote.Access)-1])

	wantEqual(t, connections(r)[0].LastUsed, "")
	remote.OK(&pb.ListFilesRequest{})
	wantEqual(t, connections(r)[0].LastUsed != "", true)
	r.Admin("gateway", "set", "--access-lifetime", "1s")
	short := g.Refresh(remote.ClientID, remote.Refresh)
	r.Crash()
	r.WaitFor("the token to expire", func() bool { return !g.Accepts(short.Access) })
	challenged(short.Access)
	wantEqual(t, g.Refresh(remote.ClientID, short.Refresh).Error, "")
	r.AdminFails("passphrase", "gateway", "set", "--access-lifetime", "1h")

	// Only its own client can revoke a token.
	revoke := func(clientID, token string) {
		wantEqual(t, rig.Must(g.Post(ingress.RevokePath, url.Values{"client_id": {clientID}, "token": {token}})).Status, http.StatusOK)
	}
	revoke(rig.Must(g.Register("other", signin.Callback)), remote.Access)
	revoke(remote.ClientID, "made-up")
	wantEqual(t, g.Accepts(remote.Access), true)
	revoke(remote.ClientID, remote.Access)
	challenged(remote.Access)
	wantEqual(t, len(connections(r)), 0)
}

func TestWrongCodesAreLimitedWithoutCuttingOffAnyone(t *testing.T) {
	t.Parallel()
	r, g, _ := served(t, "--trusted-proxy", "127.0.0.1")
	untrusting := r.Serve()
	remote := g.SignIn()
	attempt := signin.NewAttempt(remote.ClientID, signin.Callback)
	try := func(g *rig.Gateway, address, code string) int {
		return rig.Must(g.Post(ingress.ConsentPath, attempt.Consent(code), "X-Forwarded-For", "198.51.100.9, "+address)).Status
	}
	// failUntilLimited counts the guesses that were looked at.
	failUntilLimited := func(g *rig.Gateway, address func(int) string) (n int) {
		for try(g, address(n), "wrong") != http.StatusTooManyRequests && n < 1000 {
			n++
		}
		return n
	}
	one, many := func(int) string { return "192.0.2.1" }, func(n int) string { return fmt.Sprintf("2001:db8:%x::1", n) }

	_, code := r.Pair()
	wantEqual(t, failUntilLimited(g, one), 10)
	wantEqual(t, try(g, "192.0.2.1", code), http.StatusTooManyRequests)
	wantEqual(t, try(g, "192.0.2.2", code), http.StatusSeeOther)
	// From anyone but a trusted proxy, the header changes nothing.
	wantEqual(t, failUntilLimited(untrusting, many), 10)
	wantEqual(t, failUntilLimited(g, many) < 100, true)

	flooded := false
	for n := 0; n < 20_000 && !flooded; n++ {
		wantEqual(t, g.Accepts("made-up"), false)
		flooded = authorize(g, attempt.Params).Status == http.StatusTooManyRequests
	}
	wantEqual(t, flooded, true)
	remote.OK(&pb.ListFilesRequest{})
	wantEqual(t, g.Refresh(remote.ClientID, remote.Refresh).Error, "")
	wantEqual(t, len(export(r, "--errors")) <= 110, true)
	_, code = r.Pair()
	wantEqual(t, try(g, "192.0.2.1", code), http.StatusSeeOther)
}

func TestRegistrationIsCheckedAndLimited(t *testing.T) {
	t.Parallel()
	_, g, _ := served(t)
	register := func(metadata string) signin.Answer {
		return rig.Must(g.Do(http.MethodPost, ingress.RegisterPath, metadata))
	}
	const uris = `"redirect_uris":["http://127.0.0.1/"]`
	for metadata, want := range map[string]string{
		`[]`: "invalid_client_metadata", `{}`: "invalid_redirect_uri", `{"redirect_uris":["javascript://localhost/%0aalert(1)"]}`: "invalid_redirect_uri",
		`{"redirect_uris":["http://claude.ai/cb"]}`: "invalid_redirect_uri", `{"redirect_uris":["https://claude.ai/cb#x"]}`: "invalid_redirect_uri",
		`{` + uris + `,"grant_types":["client_credentials"]}`: "invalid_client_metadata", `{` + uris + `,"token_endpoint_auth_method":"private_key_jwt"}`: "invalid_client_metadata",
		`{` + uris + `,"jwks_uri":"https://unlisted.test/keys"}`: "--add-metadata-host", strings.Repeat(" ", 1<<20): "bytes",
	} {
		answer := register(metadata)
		wantEqual(t, answer.Status/100, 4)
		wantIn(t, answer.Body, want)
	}
	var client struct {
		Name   string  `json:"client_name"`
		Method string  `json:"token_endpoint_auth_method"`
		Secret *string `json:"client_secret"`
	}
	body := register(`{` + uris + `,"client_name":"a\u202eb\n c","token_endpoint_auth_method":"client_secret_post","logo_uri":null}`).Body
	if err := json.Unmarshal([]byte(body), &client); err != nil || client.Name != `a\u202eb c` || client.Method != "none" || client.Secret != nil {
		t.Errorf("got %s", body)
	}
	n := 1
	for n < 100 && register(`{`+uris+`}`).Status == http.StatusCreated {
		n++
	}
	wantEqual(t, n, 60)
	wantEqual(t, register(`{`+uris+`}`).Status, http.StatusTooManyRequests)
}
