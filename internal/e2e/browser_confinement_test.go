package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

var everyRoute = []string{
	"/image", "/script", "/style", "/frame", "/fetch", "/redirect", "/websocket", "/events", "/beacon", "/worker", "/shared-worker", "/service-worker",
}

func requestedHosts(r *rig.Rig) (hosts []string) {
	for _, request := range rig.AdminJSON[[]struct{ Params []struct{ Value string } }](r, "requests") {
		for _, param := range request.Params {
			hosts = append(hosts, param.Value)
		}
	}
	return hosts
}

func TestBrowserReachesOnlyWhatTheNetworkSettingsAllow(t *testing.T) {
	r := rig.New(t)
	names := serveNames(r)
	passphrase := r.SetPassphrase()
	w := newWitness(r, saying("witness"))
	s := newSurfer(r)
	named := "witness.test:" + w.port
	try := func(host string) string {
		s.open(w.routes(host))
		s.act(`"action":"wait","text":"all tried"`)
		return s.view(pb.PageView_PAGE_VIEW_NETWORK)
	}

	wantIn(t, try("witness.test"), "GET http://"+named+"/image: "+named+" is blocked: the workspace's network is off", "adminctl approve",
		"WebSocket ws://"+named, "/worker: "+named, "/service-worker: "+named, "/shared-worker: "+named, "/redirect: "+named)
	// The loopback is the jobs', under any of its names.
	wantIn(t, try("127.0.0.1"), "no job of the workspace listens on localhost:"+w.port)
	for _, host := range []string{"localhost", "app.localhost", "[::1]", "0.0.0.0"} {
		wantIn(t, s.Fails("unavailable", &pb.OpenPageRequest{Url: host + ":" + w.port}).Hint, "job_run")
	}
	asked := s.Fails("approval_required", &pb.OpenPageRequest{Url: "http://" + named})
	wantEqual(t, s.Fails("approval_required", &pb.OpenPageRequest{Url: "https://" + named}).ApprovalID, asked.ApprovalID)
	wantEqual(t, w.String(), "  ")
	wantEqual(t, names.wasAsked("witness.test"), false)
	wantEqual(t, strings.Count(s.view(pb.PageView_PAGE_VIEW_TABS), "\n"), 2)

	secret := marker()
	file := s.Write("page.html", secret)
	for _, url := range []string{"file://" + file, " FILE:///etc/passwd", "chrome://version", "about:version", "view-source:" + s.origin, "javascript:alert(1)", "devtools://devtools/"} {
		s.Fails("denied", &pb.OpenPageRequest{Url: url})
	}
	p := s.show(`<a href="file:///etc/passwd">File</a><a href="chrome://version">Inner</a><iframe src="file:///etc/passwd"></iframe>`)
	wantEqual(t, s.act(p.on("click", "File"), p.on("click", "Inner")).URL, p.URL)
	wantNotIn(t, s.view(pb.PageView_PAGE_VIEW_TEXT), "nobody:", "Chromium")
	s.Fails("unavailable", &pb.OpenPageRequest{Url: s.origin + "/redirect?to=file://" + file})
	wantIn(t, s.open("page.html").Body, secret)
	proxy := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(s.ShellOK("echo $HTTP_PROXY"))
	wantIn(t, s.Fails("denied", &pb.OpenPageRequest{Url: proxy}).Message, "Paddock's own ports")

	// Even a public network gets none of the browser's own requests, so no other name is looked up.
	r.Admin("workspace", "set", r.Workspace, "--network", "public,127.0.0.1:"+w.port, passphrase)
	try("witness.test")
	for _, route := range everyRoute {
		r.WaitFor(route+" among"+w.String(), func() bool { return w.saw(route) })
	}
	wantIn(t, s.OK(&pb.OpenPageRequest{Url: "localhost:" + w.port}).Body, "witness")
	wantEqual(t, w.saw("udp"), false)
	wantEqual(t, fmt.Sprint(requestedHosts(r)), "["+named+"]")

	r.Admin("workspace", "set", r.Workspace, "--network", "off")
	before := w.String()
	wantIn(t, s.eval(`fetch('/again').then((r) => r.text())`), "no job of the workspace listens")
	wantEqual(t, w.String(), before)
	r.Admin("approve", asked.ApprovalID, passphrase)
	r.Admin("grant", "add", "network", "host=127.0.0.1:"+w.port, "--workspace", r.Workspace, passphrase)
	wantIn(t, s.OK(&pb.OpenPageRequest{Url: "http://" + named}).Body, "witness")

	names.mu.Lock()
	defer names.mu.Unlock()
	for name := range names.asked {
		wantEqual(t, name, "witness.test")
	}
}

func TestBrowserIsConfinedAndEndsWithItsAuthority(t *testing.T) {
	rig.EachUser(t, func(r *rig.Rig) {
		t := r.T
		passphrase := r.SetPassphrase()
		c := r.Connect()
		open := func(c *rig.Client) {
			t.Helper()
			c.OK(&pb.OpenPageRequest{Url: "about:blank"})
			wantEqual(t, len(browserProcesses(r)) > 0, true)
		}
		wantEqual(t, len(browserProcesses(r)), 0)
		open(c)
		wantEqual(t, len(browserProcesses(r, "--remote-debugging-port")), 0)
		wantEqual(t, len(browserProcesses(r, "--remote-debugging-pipe", "--site-per-process")) > 0, true)
		root := strings.TrimSpace(r.Run("id", "-u")) == "0"
		wantEqual(t, len(browserProcesses(r, "--no-sandbox")) > 0, root)
		if runtime.GOOS == "linux" {
			main := fmt.Sprint("/proc/", browserProcesses(r, "--site-per-process")[0])
			wantEqual(t, r.Exists(main+"/root/usr"), true)
			wantEqual(t, r.Exists(main+"/root"+r.Workspace) || r.Exists(main+"/root"+r.State.Store()), false)
			// Only the browser may make the namespaces of its own sandbox.
			wantEqual(t, c.Shell("unshare --user true").Succeeded(), false)
		}
		r.Admin("kill")
		wantEqual(t, len(browserProcesses(r)), 0)
		r.Admin("resume", passphrase)
		if root {
			return
		}

		open(c)
		r.Crash()
		r.WaitFor("the browser to end with the executor", func() bool { return len(browserProcesses(r)) == 0 })
		open(c)
		r.Admin("stop")
		wantEqual(t, len(browserProcesses(r)), 0)

		remote := r.Serve().SignIn("--scopes", "browser")
		open(remote.Client)
		r.Admin("client", "revoke", remote.ID)
		wantEqual(t, len(browserProcesses(r)), 0)

		open(c)
		r.Admin("workspace", "remove", r.Workspace)
		wantEqual(t, len(browserProcesses(r)), 0)
		wantNotIn(t, r.Run("ls", r.State.Sandboxes()), "browser")
	})
}

func TestBrowserStopsWhenIdle(t *testing.T) {
	r := rig.New(t)
	r.Env = append(r.Env, "PADDOCK_BROWSER_IDLE=2s")
	s := surfer{Rig: r, Client: r.Connect()}
	p := s.page(&pb.OpenPageRequest{})
	wantEqual(t, s.eval("new Promise((resolve) => setTimeout(resolve, 2500, 'a call is no idleness'))"), "a call is no idleness")
	r.WaitFor("the browser to stop", func() bool { return len(browserProcesses(r)) == 0 })
	s.Fails("not_found", &pb.ReadPageRequest{TabId: p.TabID})
}

func TestBrowserSurvivesStuckPagesAndItsOwnDeath(t *testing.T) {
	s := newSurfer(rig.New(t))
	calm := s.show("calm")
	stuck := s.show(`<button onclick="console.log('spinning'); for (;;);">Spin</button>`)
	wantIn(t, s.actFails("timeout", stuck.on("click", "Spin")), "1 of 1 steps ran", "endless loop", "browser_close")
	wantIn(t, s.OK(&pb.ReadPageRequest{TabId: calm.TabID}).Body, "calm")
	began := time.Now()
	s.OK(&pb.ClosePageRequest{TabId: stuck.TabID})
	wantEqual(t, time.Since(began) < 2*time.Second, true)

	waiting := s.show(`<a href="/never">Never</a>`)
	wantIn(t, s.actFails("timeout", waiting.on("click", "Never")), "1 of 1 steps ran", "/never has not answered")
	s.OK(&pb.ClosePageRequest{TabId: waiting.TabID})

	noWait := new(uint32(0))
	s.Fails("timeout", &pb.EvaluateInPageRequest{Expression: "for (;;);", WaitMs: noWait})
	wantEqual(t, s.eval("1 + 1"), "2")
	// A message past the limit is dropped, and the next one is read.
	wantEqual(t, s.eval("console.log('x'.repeat(50 << 20)); console.log('after'); 'logged'"), "logged")
	wantIn(t, s.view(pb.PageView_PAGE_VIEW_CONSOLE), "\nlog: after")

	executor := s.ExecutorPID()
	for _, pid := range browserProcesses(s.Rig, "--type=renderer") {
		_ = syscall.Kill(pid, syscall.SIGKILL) // That of the closed tab may have gone.
	}
	s.WaitFor("the crashed tab to close", func() bool { return s.Call(&pb.ReadPageRequest{TabId: calm.TabID}).Error == "not_found" })
	again := s.show("again")
	s.Must(syscall.Kill(browserProcesses(s.Rig, "--site-per-process")[0], syscall.SIGKILL))
	s.WaitFor("the browser to end", func() bool { return len(browserProcesses(s.Rig)) == 0 })
	s.Fails("not_found", &pb.ReadPageRequest{TabId: again.TabID})
	wantIn(t, s.show("relaunched").Body, "relaunched")
	wantEqual(t, s.ExecutorPID(), executor)
	s.OK(&pb.ClosePageRequest{})
	wantEqual(t, len(browserProcesses(s.Rig)), 0)
}

func TestBrowserThatTalksNonsenseIsEnded(t *testing.T) {
	r := rig.New(t)
	program := r.Home + "/programs/browser"
	r.Env = append(r.Env, "PADDOCK_BROWSER="+program)
	c := r.Connect()
	wantIn(t, c.Fails("unavailable", &pb.OpenPageRequest{}).Message, "PADDOCK_BROWSER")
	executor := r.ExecutorPID()
	const answers = `say() { printf '%s\0' "$1" >&4; }; hear() { dd bs=4096 count=1 <&3 >/dev/null 2>&1; }; `
	for script, want := range map[string]string{
		`echo 'FATAL: no such library' >&2`:                                               "no such library",
		`hear; say 'not json'`:                                                            "broke the DevTools protocol",
		`hear; say '{"id":"one"}'`:                                                        "broke the DevTools protocol",
		`hear; say '{"method":"Target.attachedToTarget","params":{}}'`:                    "broke the DevTools protocol",
		`hear; say '{"id":1,"error":{"message":"no"}}'`:                                   "refused: no",
		`for i in 1 2; do hear; say "{\"id\":$i}"; done; hear; say '{"id":3,"result":7}'`: "cannot be used",
	} {
		if !strings.Contains(script, "FATAL") {
			script += "; sleep 600"
		}
		r.Must(os.Chmod(r.Write(program, "#!/bin/sh\n"+answers+script), 0o755))
		wantIn(t, c.Fails("unavailable", &pb.OpenPageRequest{}).Message, want)
		c.OK(&pb.ClosePageRequest{})
	}
	wantEqual(t, r.ExecutorPID(), executor)
	wantEqual(t, c.ShellOK("echo alive"), "alive\n")
}

// signInPage sets a cookie that would end with the browser, and shows the cookies that it got.
func signInPage(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/login" {
		w.Header().Set("Set-Cookie", "who=operator; Path=/; HttpOnly")
	}
	fmt.Fprintf(w, "<!doctype html><title>Site</title>cookies: %s<button onclick='this.append(1)'>Press</button>", r.Header.Get("Cookie"))
}
