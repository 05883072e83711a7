package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

// api is an HTTP service that remembers what it was asked.
type api struct {
	*httptest.Server
	mu   sync.Mutex
	seen []string
}

// newAPI is not started. It answers only a request whose Authorization is one of accepted.
func newAPI(t *testing.T, handler http.HandlerFunc, accepted ...string) *api {
	t.Helper()
	a := &api{}
	a.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		a.seen = append(a.seen, r.Method+" "+r.RequestURI)
		a.mu.Unlock()
		if !slices.Contains(accepted, r.Header.Get("Authorization")) {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		handler(w, r)
	}))
	t.Cleanup(a.Close)
	return a
}

func startAPI(t *testing.T, handler http.HandlerFunc, accepted ...string) *api {
	t.Helper()
	a := newAPI(t, handler, accepted...)
	a.Start()
	return a
}

// asked returns the requests since it was last called.
func (a *api) asked() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	seen := strings.Join(a.seen, "; ")
	a.seen = nil
	return seen
}

func sayOK(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "ok%s", body)
}

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// echoCredential gives the Authorization header back in every place that a reply could show.
func echoCredential(w http.ResponseWriter, r *http.Request) {
	got := r.Header.Get("Authorization")
	switch r.URL.Path {
	case "/broken":
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n%s\r\n\r\n", got)
		conn.Close()
	case "/moved":
		http.Redirect(w, r, "/admin/"+url.PathEscape(got), http.StatusFound)
	case "/long":
		fmt.Fprint(w, strings.Repeat(got+"\n", 3000))
	default:
		w.Header().Set("Content-Type", "text/plain; echo="+got)
		w.Header().Set("Link", "</?echo="+url.QueryEscape(got)+`>; rel="next"`)
		w.Header().Set("Set-Cookie", "session=cookie-value")
		fmt.Fprintf(w, "%s %q %s", got, url.QueryEscape(got), base64.StdEncoding.EncodeToString([]byte(got)))
	}
}

// forgejoIssues pages as Forgejo documents it, and like one behind a proxy has its own host wrong.
func forgejoIssues(w http.ResponseWriter, r *http.Request) {
	const self = "<https://forge.test/api/v1/repos/ada/shop/issues?limit=1&page="
	if r.URL.Path != "/api/v1/repos/ada/shop/issues" {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("X-Total-Count", "2")
	if r.URL.Query().Get("page") == "2" {
		w.Header().Set("Link", self+`1>; rel="first",`+self+`1>; rel="prev"`)
		fmt.Fprint(w, `[{"title":"second"}]`)
		return
	}
	w.Header().Set("Link", self+`2>; rel="next",`+self+`2>; rel="last"`)
	fmt.Fprint(w, `[{"title":"first"}]`)
}

// paperlessDocuments pages as Paperless-ngx documents it, and like Django redirects to a closing slash.
func paperlessDocuments(w http.ResponseWriter, r *http.Request) {
	switch {
	case !strings.HasSuffix(r.URL.Path, "/"):
		w.Header().Set("Location", r.URL.Path+"/?"+r.URL.RawQuery)
		w.WriteHeader(http.StatusMovedPermanently)
	case r.URL.Query().Get("page") == "2":
		fmt.Fprint(w, `{"count":2,"next":null,"results":[{"title":"second"}]}`)
	default:
		fmt.Fprintf(w, `{"count":2,"next":"http://%s/api/documents/?page=2&query=tax","previous":null,"results":[{"title":"first"}]}`, r.Host)
	}
}

// serviceRig is an operator whose executor has a token in API_TOKEN, and a client with the scope.
type serviceRig struct {
	*rig.Rig
	*rig.Client
	token, passphrase string
}

func newServiceRig(t *testing.T) serviceRig {
	t.Helper()
	r, token := rig.New(t), marker()
	r.Env = append(r.Env, "API_TOKEN="+token+"/+=", "OTHER_SETTING=kept")
	s := serviceRig{Rig: r, token: token + "/+=", passphrase: r.SetPassphrase()}
	r.Admin("workspace", "add", r.Workspace)
	s.Client = r.Connect("--workspace", r.Workspace, "--scopes", "read,write,exec,services")
	return s
}

// add adds a service, whose credential is API_TOKEN unless flags name another.
func (s serviceRig) add(name, address string, flags ...string) {
	s.T.Helper()
	s.Admin(append([]string{"service", "add", name, "--url", address, "--credential", "env:API_TOKEN", s.passphrase}, flags...)...)
}

func (s serviceRig) grant(name string) {
	s.T.Helper()
	s.Admin("grant", "add", "service", "service="+name, "--workspace", s.Workspace, s.passphrase)
}

func serviceGet(name, path string) *pb.CallServiceRequest {
	return &pb.CallServiceRequest{Service: name, Path: path}
}

func servicePost(name, path, body string) *pb.CallServiceRequest {
	return &pb.CallServiceRequest{Service: name, Path: path, Method: pb.HttpMethod_HTTP_METHOD_POST, Body: body}
}

// wantNowhereInState searches every file of Paddock's, the store and the log among them.
func wantNowhereInState(r *rig.Rig, secret string) {
	r.T.Helper()
	r.Admin("stop")
	wantIn(r.T, r.Read(r.State.Store()), "service_call")
	r.Must(filepath.WalkDir(string(r.State), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); strings.Contains(string(content), secret) {
				r.T.Errorf("%s holds the secret", path)
			}
		}
		return nil
	}))
}
