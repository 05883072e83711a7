// Package signin is the least of an OAuth client that gets a token from a gateway, for tests and the benchmark.
package signin

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"paddock/internal/ingress"
)

// Callback is a redirect URI that nothing ever dials.
const Callback = "http://127.0.0.1/callback"

// Site is a gateway, as a client reaches it.
type Site struct {
	// URL has no path.
	URL string
	// Header goes with each request. A Host in it replaces the URL's.
	Header http.Header
	// Transport stands in for the package's, if it is set.
	Transport *http.Transport
}

// Answer is a whole response.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Location is the parameters of a redirect.
func (a Answer) Location() url.Values {
	to, err := url.Parse(a.Header.Get("Location"))
	if err != nil {
		return nil
	}
	return to.Query()
}

// Transport keeps a connection for each of many callers.
var Transport = &http.Transport{MaxIdleConnsPerHost: 256}

// Do follows no redirect. The headers are pairs of a name and a value.
func (s Site) Do(method, path, body string, headers ...string) (Answer, error) {
	request, err := http.NewRequest(method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	maps.Copy(request.Header, s.Header)
	for ; len(headers) >= 2; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := cmp.Or(s.Transport, Transport).RoundTrip(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Answer{response.StatusCode, response.Header, string(text)}, err
}

// Post sends a form.
func (s Site) Post(path string, form url.Values, headers ...string) (Answer, error) {
	return s.Do(http.MethodPost, path, form.Encode(), append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

// MCP sends one JSON-RPC message.
func (s Site) MCP(token, message string, headers ...string) (Answer, error) {
	return s.Do(http.MethodPost, ingress.MCPPath, message,
		append([]string{"Authorization", "Bearer " + token, "Content-Type", "application/json", "Accept", "application/json, text/event-stream"}, headers...)...)
}

// Register returns a new client's id.
func (s Site) Register(name string, redirectURIs ...string) (string, error) {
	metadata, err := json.Marshal(struct {
		Name string   `json:"client_name"`
		URIs []string `json:"redirect_uris"`
	}{name, redirectURIs})
	if err != nil {
		return "", err
	}
	answer, err := s.Do(http.MethodPost, ingress.RegisterPath, string(metadata), "Content-Type", "application/json")
	var client struct {
		ID string `json:"client_id"`
	}
	if err == nil && (answer.Status != http.StatusCreated || json.Unmarshal([]byte(answer.Body), &client) != nil) {
		err = fmt.Errorf("registering: %d %s", answer.Status, answer.Body)
	}
	return client.ID, err
}

// Attempt is one authorization.
type Attempt struct {
	// Params go to the authorization endpoint.
	Params   url.Values
	Verifier string
}

// NewAttempt asks for no scope and no resource.
func NewAttempt(clientID, redirectURI string) Attempt {
	verifier := rand.Text() + rand.Text()
	sum := sha256.Sum256([]byte(verifier))
	return Attempt{Verifier: verifier, Params: url.Values{
		"client_id": {clientID}, "redirect_uri": {redirectURI}, "response_type": {"code"}, "state": {rand.Text()},
		"code_challenge": {base64.RawURLEncoding.EncodeToString(sum[:])}, "code_challenge_method": {"S256"},
	}}
}

// Consent is the form that the consent page posts.
func (a Attempt) Consent(pairingCode string) url.Values {
	form := maps.Clone(a.Params)
	form.Set("code", pairingCode)
	return form
}

// Exchange is the form that trades an authorization code.
func (a Attempt) Exchange(code string) url.Values {
	return url.Values{
		"grant_type": {"authorization_code"}, "code": {code}, "code_verifier": {a.Verifier},
		"client_id": a.Params["client_id"], "redirect_uri": a.Params["redirect_uri"],
	}
}

// Tokens is the token endpoint's answer, with Error set if it refused.
type Tokens struct {
	Access      string `json:"access_token"`
	Refresh     string `json:"refresh_token"`
	ExpiresIn   int    `json:"expires_in"`
	Scope       string `json:"scope"`
	Error       string `json:"error"`
	Description string `json:"error_description"`
}

// Token posts a form to the token endpoint.
func (s Site) Token(form url.Values) (tokens Tokens, err error) {
	answer, err := s.Post(ingress.TokenPath, form)
	if err == nil && (json.Unmarshal([]byte(answer.Body), &tokens) != nil || (answer.Status == http.StatusOK) != (tokens.Error == "")) {
		err = fmt.Errorf("the token endpoint answered %d %s", answer.Status, answer.Body)
	}
	return tokens, err
}

// SignIn takes an attempt from consent to tokens.
func (s Site) SignIn(a Attempt, pairingCode string) (Tokens, error) {
	answer, err := s.Post(ingress.ConsentPath, a.Consent(pairingCode))
	if err != nil {
		return Tokens{}, err
	}
	tokens, err := s.Token(a.Exchange(answer.Location().Get("code")))
	if err == nil && tokens.Error != "" {
		err = fmt.Errorf("signing in: %+v, after the consent answered %d %s", tokens, answer.Status, answer.Body)
	}
	return tokens, err
}
