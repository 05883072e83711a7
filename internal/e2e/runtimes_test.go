package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

// installProgram puts a program that prints "NAME ran" at a place in the operator's home directory.
func installProgram(r *rig.Rig, place, name string) string {
	path := r.Write(filepath.Join(r.Home, place), "#!/bin/sh\necho "+name+" ran\n")
	r.Must(os.Chmod(path, 0o755))
	return path
}

func TestModelRuntimesAreDeniedUntilAllowed(t *testing.T) {
	t.Parallel()
	rig.EachUser(t, func(r *rig.Rig) {
		agent := installProgram(r, "npm/lib/node_modules/@corp/agent/cli", "codex")
		installProgram(r, "npm/bin/mine", "mine")
		r.Must(os.Symlink(agent, r.Home+"/npm/bin/codex"))
		r.Env = append(r.Env, "PATH="+r.Home+"/npm/bin:"+rig.SystemPath(r.T))
		c := r.Connect("--workspace", r.Workspace)
		passphrase := r.SetPassphrase()
		expect := func(runs bool, commands ...string) {
			r.T.Helper()
			for _, command := range commands {
				reply := c.Shell(command)
				explained := strings.Contains(reply.Body, "adminctl workspace set "+r.Workspace+" --allow-model-runtimes") ||
					runtime.GOOS == "darwin" && strings.Contains(command, "/")
				if reply.Succeeded() != runs || strings.Contains(reply.Body, " ran") != runs || !runs && !explained || strings.Contains(reply.Hint, "chmod") {
					r.T.Errorf("%s: want it to run: %t; got %s", command, runs, reply.Text)
				}
			}
		}
		attempts := []string{"codex", "env codex", r.Home + "/npm/bin/codex", agent, "sh " + agent}
		expect(false, attempts...)
		expect(true, "mine")

		r.Admin("workspace", "set", r.Workspace, "--add-model-runtime", "mine", "--remove-model-runtime", "codex", passphrase)
		expect(true, attempts...)
		expect(false, "mine")
		r.Admin("workspace", "set", r.Workspace, "--add-model-runtime", "codex")
		expect(false, "codex")
		r.Admin("workspace", "set", r.Workspace, "--allow-model-runtimes", passphrase)
		expect(true, append(attempts, "mine")...)
	})
}

func TestANewInstallIsSeenWithoutARestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Env = append(r.Env, "PATH="+r.Mkdir(r.Home+"/tools")+":"+rig.SystemPath(t))
	c := r.Connect("--workspace", r.Workspace)
	if reply := c.Shell("fresh"); reply.Succeeded() {
		t.Fatalf("it ran before it was installed: %s", reply.Text)
	}
	installProgram(r, "fresh/bin/fresh", "fresh")
	r.Write(r.Home+"/.profile", `PATH="$HOME/fresh/bin:$PATH"`)
	wantIn(t, c.ShellOK("fresh"), "fresh ran")
	installProgram(r, "tools/codex", "codex")
	wantIn(t, c.Shell("codex").Body, "--allow-model-runtimes")

	// A running job is never ended for it.
	id := c.Background("echo up; sleep 300")
	installProgram(r, "tools/aider", "aider")
	c.ShellOK("true")
	if reply := c.OK(&pb.ReadJobRequest{JobId: id, WaitMs: new(uint32(1))}); reply.State != "running" {
		t.Errorf("the running job: %s", reply.Text)
	}
}

func TestAnExposedProgramIsFoundByName(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	installProgram(r, "apart/bin/apart", "apart")
	c := r.Connect("--workspace", r.Workspace)
	wantIn(t, c.Shell("apart").Hint, "--expose")
	r.Admin("workspace", "set", r.Workspace, "--expose", r.Home+"/apart", r.SetPassphrase())
	wantIn(t, c.ShellOK("apart"), "apart ran")
}

func TestPythonOutputIsSeenAtOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Connect("--workspace", r.Workspace).Background(`python3 -c 'import time; print("up"); time.sleep(300)'`)
}

func TestTLSWorksThroughTheProxyWithTheOperatorsAuthorities(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "over TLS") }))
	defer server.Close()
	r := rig.New(t)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	r.Env = append(r.Env, "CURL_CA_BUNDLE="+r.Write(r.Home+"/corp.pem", string(authority)))
	c := r.Connect("--workspace", r.Workspace)
	r.Admin("workspace", "set", r.Workspace, "--network", server.Listener.Addr().String(), r.SetPassphrase())
	fetch := `curl -sS --noproxy '' --proxy "$HTTPS_PROXY" ` + server.URL
	wantIn(t, c.ShellOK(fetch), "over TLS")
	wantIn(t, c.Shell("unset CURL_CA_BUNDLE; "+fetch).Body, "certificate")
}
