package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
)

func unusedAddress() string {
	listener := rig.Must(net.Listen("tcp4", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

// startCaddy serves the shipped Caddyfile under a certificate authority of its own, whose certificate it returns.
func startCaddy(r *rig.Rig, site, upstream string) (authority string) {
	dir := r.Mkdir(filepath.Join(r.Home, "caddy"))
	config := r.Write(filepath.Join(dir, "Caddyfile"), "{\nadmin off\nlocal_certs\nskip_install_trust\nauto_https disable_redirects\n"+
		"default_bind 127.0.0.1\nstorage file_system "+dir+"\n}\n"+string(rig.Must(os.ReadFile("../../deploy/caddy/Caddyfile"))))
	cmd := r.Command("caddy", "run", "--config", config)
	var said bytes.Buffer
	cmd.Env, cmd.Stderr = append(cmd.Env, "PADDOCK_SITE="+site, "PADDOCK_LISTEN="+upstream), &said
	r.Must(cmd.Start())
	r.T.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); r.T.Failed() {
			r.T.Logf("Caddy said:\n%s", &said)
		}
	})
	authority = filepath.Join(dir, "pki", "authorities", "local", "root.crt")
	r.WaitFor("Caddy", func() bool { return r.Command("curl", "-s", "--cacert", authority, "https://"+site).Run() == nil })
	return authority
}

func findChromium(r *rig.Rig) string {
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	r.T.Fatal("the end-to-end tests need Chromium")
	return ""
}

func TestOfficialClientSignsInThroughCaddyAndStaysConnected(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.SetPassphrase()
	r.Admin("gateway", "set", "--access-lifetime", "4s")
	listen, site := unusedAddress(), strings.Replace(unusedAddress(), "127.0.0.1", "localhost", 1)
	flags := []string{"--listen", listen, "--public-url", "https://" + site, "--trusted-proxy", "127.0.0.1"}
	g := r.Serve(flags...)
	authority := startCaddy(r, site, listen)
	status := func(url string) string {
		return r.Run("curl", "-s", "-o", os.DevNull, "-w", "%{http_code}", "--cacert", authority, url)
	}
	wantEqual(t, status(g.Site.URL+"/healthz")+status("https://"+site+"/healthz"), "200404")

	for _, protocol := range []string{"2025-11-25", "2026-07-28"} {
		id, code := r.Pair()
		cmd := r.Command("node", r.OfficialClient("remote.mjs"), protocol, g.Gateway.URL(), findChromium(r), code)
		var said bytes.Buffer
		cmd.Env, cmd.Stderr = append(cmd.Env, "NODE_EXTRA_CA_CERTS="+authority), &said
		input, output := rig.Must(cmd.StdinPipe()), rig.Must(cmd.StdoutPipe())
		r.Must(cmd.Start())
		if line, _ := bufio.NewReader(output).ReadString('\n'); line == "connected\n" {
			wantIn(t, r.Admin("client", "list"), id, `<img src=x onerror=alert(1)>`, "from 127.0.0.1")
			g.Stop()
			r.Admin("stop")
			g = r.Serve(flags...)
			fmt.Fprintln(input)
		}
		if err := cmd.Wait(); err != nil {
			t.Fatalf("%s: %v\n%s", protocol, err, &said)
		}
		wantEqual(t, r.Read(protocol+".txt"), "from afar\n")
		wantIn(t, r.Admin("audit", "export", "--caller", id), "client_connected", "file_write", "refresh", "signed out")
	}
	wantEqual(t, len(connections(r)), 0)
	// doctor trusts only what the system does.
	r.AdminFails("certificate", "doctor")
}
