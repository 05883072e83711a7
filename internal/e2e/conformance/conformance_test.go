//go:build conformance

// Package conformance runs the official MCP conformance suite against a real gateway.
package conformance

import (
	"bufio"
	"embed"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/e2e/signin"
	"paddock/internal/ingress"
)

//go:embed package.json package-lock.json
var project embed.FS

func TestMain(m *testing.M) { rig.Main(m) }

type suite struct {
	*rig.Rig
	program string
}

func (s suite) command(args ...string) *exec.Cmd {
	return exec.Command("node", append([]string{s.program}, args...)...)
}

// checks reads the results that a run left in dir, by "SCENARIO:CHECK".
func (s suite) checks(dir string, visit func(name, status, message string)) {
	stamp := regexp.MustCompile(`^(server|authorization-server)-(.*)-\d{4}-\d\d-\d\dT.*$`)
	files := rig.Must(filepath.Glob(filepath.Join(dir, "*", "checks.json")))
	for _, file := range files {
		var checks []struct{ ID, Status, ErrorMessage string }
		s.Must(json.Unmarshal(rig.Must(os.ReadFile(file)), &checks))
		for _, check := range checks {
			visit(stamp.ReplaceAllString(filepath.Base(filepath.Dir(file)), "$2")+":"+check.ID, check.Status, check.ErrorMessage)
		}
	}
}

func TestConformance(t *testing.T) {
	s := suite{rig.New(t), filepath.Join(rig.Must(rig.InstallNode(project)), "node_modules", ".bin", "conformance")}
	s.SetPassphrase()
	// The suite cannot send a token, so a proxy adds one, and leaves Host and Origin as they are.
	proxy := httptest.NewUnstartedServer(nil)
	g := s.Serve()
	token := g.SignIn().Access
	forward := &httputil.ReverseProxy{FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(rig.Must(url.Parse(g.Site.URL)))
		r.Out.Host = r.In.Host
		r.Out.Header.Set("Authorization", "Bearer "+token)
	}}
	proxy.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Otherwise a quick answer closes the request's body under the transport, which then drops the connection.
		_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 always can.
		forward.ServeHTTP(w, r)
	})
	proxy.Start()
	defer proxy.Close()

	excused := map[string]bool{}
	for _, version := range []string{"2025-11-25", "2026-07-28"} {
		dir := t.TempDir()
		// Its exit status counts the exclusions too.
		out, _ := s.command("server", "--url", proxy.URL+ingress.MCPPath, "--suite", "all", "--spec-version", version, "--timeout", "10000", "-o", dir).CombinedOutput()
		s.authorize(g, version, dir)
		passed := map[string]int{}
		s.checks(dir, func(name, status, message string) {
			scenario, _, _ := strings.Cut(name, ":")
			switch pattern := exclusionFor(name); {
			case pattern != "":
				excused[pattern] = excused[pattern] || status != "SUCCESS"
			case status == "SUCCESS":
				passed[scenario]++
			case status != "INFO":
				t.Errorf("%s %s: %s %s", version, name, status, message)
			}
		})
		for _, scenario := range required[version] {
			if passed[scenario] == 0 {
				t.Errorf("%s: no check of %s passed\n%s", version, scenario, out[max(len(out)-500, 0):])
			}
		}
		t.Logf("%s: checks passed: %v", version, passed)
	}
	for _, exclusion := range exclusions {
		t.Logf("excluded, since %s: %s", exclusion.why, strings.Join(exclusion.patterns, " "))
		for _, pattern := range exclusion.patterns {
			if !excused[pattern] {
				t.Errorf("%s excuses nothing any more", pattern)
			}
		}
	}
}

func exclusionFor(name string) string {
	for _, exclusion := range exclusions {
		for _, pattern := range exclusion.patterns {
			if matched, _ := path.Match(pattern, name); matched {
				return pattern
			}
		}
	}
	return ""
}

// authorize runs the authorization scenarios, and plays the person who opens the URL that they print.
func (s suite) authorize(g *rig.Gateway, version, dir string) {
	free := rig.Must(net.Listen("tcp4", "127.0.0.1:0"))
	_, port, _ := net.SplitHostPort(free.Addr().String())
	free.Close()
	_, code := s.Pair()
	cmd := s.command("authorization", "--url", g.Issuer(), "--client-id", rig.Must(g.Register("suite", signin.Callback)),
		"--resource", g.Gateway.URL(), "--port", port, "--spec-version", version, "-o", dir)
	lines := bufio.NewScanner(rig.Must(cmd.StdoutPipe()))
	s.Must(cmd.Start())
	defer func() { _ = cmd.Process.Kill() }()
	for lines.Scan() {
		if start, ok := strings.CutPrefix(lines.Text(), g.Issuer()+ingress.AuthorizePath); ok {
			page := signin.Attempt{Params: rig.Must(g.Do(http.MethodGet, ingress.AuthorizePath+start, "")).Location()}
			callback := rig.Must(g.Post(ingress.ConsentPath, page.Consent(code))).Header.Get("Location")
			s.WaitFor("the suite's callback", func() bool {
				_, err := signin.Site{URL: callback}.Do(http.MethodGet, "", "")
				return err == nil
			})
		}
	}
	s.Must(cmd.Wait())
}
