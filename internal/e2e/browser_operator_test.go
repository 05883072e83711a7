package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"paddock/internal/e2e/rig"
	"paddock/internal/executor/browser"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// inBackground starts a program in a session of its own, which ends with the test.
func inBackground(r *rig.Rig, cmd *exec.Cmd) {
	r.Must(cmd.Start())
	r.T.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
		_ = cmd.Wait()
	})
}

// giveScreen gives the rig's programs a display, which a Mac has already.
func giveScreen(r *rig.Rig) {
	if runtime.GOOS != "linux" {
		return
	}
	r.AdminFails("no screen", "browser", "login", r.Workspace)
	server := r.Command("Xvfb", "-displayfd", "1", "-nolisten", "tcp")
	out, err := server.StdoutPipe()
	r.Must(err)
	inBackground(r, server)
	number, err := bufio.NewReader(out).ReadString('\n')
	r.Must(err)
	r.Env = append(r.Env, "DISPLAY=:"+strings.TrimSpace(number))
}

// The login window runs outside the sandbox, as every browser does on macOS, so only its flags keep it to the proxy.
func TestBrowserLoginLastsAndNeedsAGrant(t *testing.T) {
	r := rig.New(t)
	serveNames(r)
	passphrase := r.SetPassphrase()
	outsider := newWitness(r, nil)
	site := newWitness(r, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch request.URL.Path {
		case "/login":
			// The script stands in for the operator, who signs in and then closes the window.
			signInPage(w, request)
			_, _ = w.Write([]byte(`<iframe src="` + outsider.routes("127.0.0.1") + `"></iframe><img src="http://elsewhere.test/">
				<script>setInterval(() => frames[0].document.body?.innerText.includes('all tried') && fetch('/finished'), 50)</script>`))
		case "/routes.html", "/worker.js":
			http.ServeFile(w, request, browserFixtures+request.URL.Path)
		case "/redirect":
			http.Redirect(w, request, request.FormValue("to"), http.StatusFound)
		default:
			signInPage(w, request)
		}
	}))
	url := "http://localhost:" + site.port
	r.Admin("workspace", "add", r.Workspace, "--network", "localhost:"+site.port, passphrase)
	c := r.Connect()
	signedIn := &pb.OpenPageRequest{Url: url, SignedIn: true}
	wantIn(t, c.Fails("not_found", signedIn).Hint, "adminctl browser login")
	giveScreen(r)
	r.AdminFails("passphrase", "browser", "login", r.Workspace)

	login := r.Command(paths.Adminctl, "browser", "login", r.Workspace, url+"/login", passphrase)
	inBackground(r, login)
	r.WaitFor("the page to try every route", func() bool { return site.saw("/finished") })
	wantEqual(t, outsider.String(), "  ")
	wantEqual(t, len(browserProcesses(r, "--headless")), 0)
	c.Fails("conflict", signedIn)
	r.Must(login.Process.Signal(os.Interrupt))
	r.WaitFor("the window to close", func() bool { return len(browserProcesses(r)) == 0 })
	// The executor frees the profile when it learns of that, which is later.
	r.WaitFor("the profile to be free", func() bool { return c.Call(signedIn).Error != "conflict" })

	wantIn(t, c.OK(&pb.OpenPageRequest{Url: url}).Body, `"cookies:"`)
	r.Admin("approve", c.Fails("approval_required", signedIn).ApprovalID, passphrase)
	wantIn(t, c.OK(signedIn).Body, "cookies: who=operator")
	wantEqual(t, len(requestedHosts(r)), 0)
	r.Admin("grant", "revoke", newestGrant(r))
	r.WaitFor("the signed-in browser to end", func() bool { return len(browserProcesses(r, "-logins")) == 0 })
	c.Fails("approval_required", signedIn)

	// Closing the window ends the command too.
	closing := newWitness(r, saying(`<!doctype html><img src="http://elsewhere.test/" onerror="setInterval(() => window.close(), 50)">`))
	r.Admin("workspace", "set", r.Workspace, "--network", "localhost:"+closing.port, passphrase)
	login = r.Command(paths.Adminctl, "browser", "login", r.Workspace, "localhost:"+closing.port, passphrase)
	var out bytes.Buffer
	login.Stdout, login.Stderr = &out, &out
	r.Must(login.Start())
	defer time.AfterFunc(30*time.Second, func() { _ = login.Process.Kill() }).Stop()
	r.Must(login.Wait())
	wantIn(t, out.String(), "kept the window from elsewhere.test:80", "grant add browser-profile")
}

// operatorsBrowser starts one with a debugging port and a tab for each URL, and returns its endpoint.
func operatorsBrowser(r *rig.Rig, url string) string {
	candidates := browser.Candidates(runtime.GOOS, r.Home)
	installed := slices.IndexFunc(candidates, func(name string) bool { _, err := exec.LookPath(name); return err == nil })
	if installed < 0 {
		r.T.Fatal(browser.ErrNotInstalled)
	}
	profile := filepath.Join(r.Home, "own-profile")
	// Its own calls home go to a proxy that is this test's.
	inBackground(r, r.Command(candidates[installed], "--headless", "--remote-debugging-port=0", "--user-data-dir="+profile,
		"--proxy-server=127.0.0.1:"+newWitness(r, http.NotFoundHandler()).port, "--password-store=basic", "--use-mock-keychain", url))
	r.T.Cleanup(func() {
		for pid := range strings.FieldsSeq(r.Run("sh", "-c", `ps -A -ww -o pid=,args= | awk -v p="$0" 'index($0, "--user-data-dir=" p) && !/awk/ {print $1}'`, profile)) {
			_ = exec.Command("kill", "-9", pid).Run() // It may have gone with its parent.
		}
	})
	var port []byte
	r.WaitFor("the operator's browser", func() bool {
		content, _ := os.ReadFile(filepath.Join(profile, "DevToolsActivePort"))
		var whole bool
		port, _, whole = bytes.Cut(content, []byte("\n"))
		return whole
	})
	return "127.0.0.1:" + string(port)
}

func tabsAt(r *rig.Rig, endpoint string) string {
	response, err := http.Get("http://" + endpoint + "/json/list") //nolint:noctx // The test's own browser.
	r.Must(err)
	defer response.Body.Close()
	var targets []struct{ Type, URL string }
	r.Must(json.NewDecoder(response.Body).Decode(&targets))
	var urls []string
	for _, target := range targets {
		if target.Type == "page" {
			urls = append(urls, target.URL)
		}
	}
	slices.Sort(urls)
	return strings.Join(urls, " ")
}

func TestBrowserAttachesOnlyByGrantAndLeavesTheOperatorsTabs(t *testing.T) {
	r := rig.New(t)
	passphrase := r.SetPassphrase()
	origin := "http://127.0.0.1:" + newWitness(r, http.HandlerFunc(signInPage)).port
	endpoint := operatorsBrowser(r, origin+"/login")
	r.WaitFor("the operator's tab", func() bool { return tabsAt(r, endpoint) == origin+"/login" })
	s := surfer{Rig: r, Client: r.Connect()}
	attach := &pb.OpenPageRequest{Attach: true}
	grant := func(endpoint string) []string {
		return []string{"grant", "add", "browser-attach", "--workspace", r.Workspace, "endpoint=" + endpoint, passphrase}
	}

	r.AdminFails("loopback", grant("browser.test:9222")...)
	r.Admin(grant(endpoint)...)
	wantIn(t, s.Fails("denied", attach).Hint, "--trusted-host")
	r.Admin("grant", "revoke", newestGrant(r))
	r.Admin("workspace", "set", r.Workspace, "--trusted-host", passphrase)
	wantIn(t, s.Fails("denied", attach).Hint, "grant add browser-attach")
	wantEqual(t, s.Reply(s.SendJSON("browser_open", `{"attach":true,"endpoint":"`+endpoint+`"}`)).Error, "invalid_argument")
	r.Admin(grant(endpoint)...)

	theirTab := func() string {
		t.Helper()
		tabs := s.OK(attach).Body
		wantEqual(t, strings.Count(tabs, "\n"), 0)
		wantIn(t, tabs, " attached "+origin+"/login")
		return strings.Fields(tabs)[0]
	}
	theirs := theirTab()
	wantIn(t, s.act(s.page(&pb.ReadPageRequest{TabId: theirs}).on("click", "Press")).Body, `"Press1"`)
	wantIn(t, s.OK(&pb.ClosePageRequest{TabId: theirs}).Text, "stays open")
	s.Fails("not_found", &pb.ReadPageRequest{TabId: theirs})
	s.OK(&pb.ClosePageRequest{})

	for _, end := range []func(){
		func() { r.Admin("workspace", "set", r.Workspace, "--trusted-host=false") },
		func() { r.Admin("kill") },
	} {
		r.Admin("workspace", "set", r.Workspace, "--trusted-host", passphrase)
		wantIn(t, s.OK(&pb.ReadPageRequest{TabId: theirTab()}).Body, "Press1")
		own := s.page(&pb.OpenPageRequest{Attach: true, Url: origin + "/own"})
		wantIn(t, own.Body, "who=operator")
		wantEqual(t, tabsAt(r, endpoint), origin+"/login "+origin+"/own")
		end()
		wantEqual(t, s.Call(&pb.ReadPageRequest{TabId: own.TabID}).IsError, true)
		r.WaitFor("only the operator's tab to be left", func() bool { return tabsAt(r, endpoint) == origin+"/login" })
	}
}
