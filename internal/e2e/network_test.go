package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"paddock/internal/e2e/rig"
	"paddock/internal/pb"
)

const (
	anyPort = "127.0.0.1:0"
	// curl fails on a refusal, and prints it.
	curl = "curl -sSL --fail-with-body "
	// viaProxy also sends the loopback's names there.
	viaProxy = curl + "--noproxy '' "
	goGet    = `go get fixture.test/greet@v1.0.0 && cat "$(go list -m -f '{{.Dir}}' fixture.test/greet)/greet.go"`
	npmGet   = "npm install --no-audit greet && cat node_modules/greet/index.js"
)

type blockedHost struct {
	Host       string `json:"host"`
	ApprovalID string `json:"approval_id"`
	Reason     string `json:"reason"`
}

// networkRig is a registered workspace, whose executor asks only the test's own DNS.
type networkRig struct {
	*rig.Rig
	*rig.Client
	names      *nameServer
	passphrase string
}

func startNetworkRig(r *rig.Rig) *networkRig {
	n := &networkRig{Rig: r, names: serveNames(r)}
	r.Write("go.mod", "module project\n\ngo 1.21\n")
	r.Write("package.json", `{"name":"project"}`)
	n.passphrase, n.Client = r.SetPassphrase(), r.Connect()
	n.ShellOK("true")
	return n
}

func (n *networkRig) set(flags ...string) {
	n.T.Helper()
	n.Admin(append([]string{"workspace", "set", n.Workspace, n.passphrase}, flags...)...)
}

func (n *networkRig) prints(command, want string) {
	n.T.Helper()
	if got := n.ShellOK(command); !strings.Contains(got, want) {
		n.T.Fatalf("%s: want %q, got %s", command, want, got)
	}
}

// isBlocked runs a command that must fail, having been refused one host and no other.
func (n *networkRig) isBlocked(command, host string) blockedHost {
	n.T.Helper()
	reply := n.Shell(command)
	var head struct{ Blocked []blockedHost }
	n.Must(json.NewDecoder(strings.NewReader(reply.Text)).Decode(&head))
	if reply.Succeeded() || len(head.Blocked) != 1 || head.Blocked[0].Host != host {
		n.T.Fatalf("%s: want %s blocked, got %s", command, host, reply.Text)
	}
	return head.Blocked[0]
}

// useRegistry makes a host the operator's own registry for Go and npm.
func useRegistry(r *rig.Rig, host string) {
	r.Env = append(r.Env, "GOPROXY=http://"+host, "GOSUMDB=off")
	r.Write(filepath.Join(r.Home, ".npmrc"), "registry=http://"+host+"/\n")
}

func TestAJobFetchesPackagesAndReachesNothingElse(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	registry, other := serveWeb(r, anyPort, packageRegistry()), serveWeb(r, anyPort, saying("other"))
	// The twin has the registry's port on a second address of the loopback.
	second := netip.MustParseAddr(map[string]string{"linux": "127.0.0.2", "darwin": "::1"}[runtime.GOOS])
	twin := serveWeb(r, netip.AddrPortFrom(second, registry.address.Port()).String(), saying("twin"))
	host := registry.as("registry.test")
	useRegistry(r, host)
	n := startNetworkRig(r)

	n.set("--network", host)
	n.isBlocked(curl+host+"/hello", registry.address.String())
	listed := host + "," + registry.address.String()
	n.set("--network", listed)
	n.prints(goGet, "hello from go")
	n.prints(npmGet, "hello from npm")
	n.prints(curl+"--proxytunnel "+host+"/hello", "hello from the registry")
	n.prints(curl+`--proxy "socks5h://${ALL_PROXY#http://}" `+host+"/hello", "hello from the registry")

	byName, byAddress := other.as("other.test"), other.address.String()
	attempts := map[string]string{
		curl + byName:                    byName,
		curl + "--proxytunnel " + byName: byName,
		curl + `--proxy "socks5h://${ALL_PROXY#http://}" ` + byName: byName,
		curl + "'" + host + "/go?to=http://" + byName + "'":         byName,
		viaProxy + byAddress: byAddress,
		viaProxy + "'" + host + "/go?to=http://" + byAddress + "'": byAddress,
		viaProxy + "-g " + other.as("[::ffff:127.0.0.1]"):          byAddress,
		curl + other.as("registry.test"):                           other.as("registry.test"),
	}
	for command, blocked := range attempts {
		n.isBlocked(command, blocked)
	}
	if reply := n.Shell(curl + "--noproxy '*' " + byAddress); reply.Succeeded() {
		t.Errorf("around the proxy: %s", reply.Text)
	}
	n.prints(curl+"-H 'Host: "+byName+"' "+host+"/greet", "http://"+host+"/greet.tgz")
	n.names.move("registry.test", second)
	if got := n.isBlocked(curl+host, twin.address.String()); !strings.Contains(got.Reason, "registry.test resolves to it") {
		t.Errorf("after the name moved: %+v", got)
	}
	if other.connections.Load()+twin.connections.Load() > 0 || n.names.wasAsked("other.test") {
		t.Fatal("another fixture was reached, or its name looked up")
	}

	n.set("--network", strings.Join([]string{listed, twin.address.String()}, ","))
	n.prints(curl+host, "twin")
	n.names.move("registry.test", registry.address.Addr())
	n.set("--network", strings.Join([]string{listed, "*.test", byAddress}, ","))
	for command := range attempts {
		n.prints(command, "other")
	}
}

func TestToolsThatBypassProxiesReachAListedLoopbackPort(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	registry := serveWeb(r, anyPort, packageRegistry())
	useRegistry(r, registry.as("localhost"))
	n := startNetworkRig(r)
	hello := curl + registry.address.String() + "/hello"
	n.set("--network", "packages")
	n.prints(hello, "hello from the registry")
	n.prints(goGet, "hello from go")
	n.prints(npmGet, "hello from npm")
	n.set("--network", "off")
	if reply := n.Shell(hello); reply.Succeeded() {
		t.Errorf("with the network off: %s", reply.Text)
	}
}

func TestABlockedHostIsOneApprovalAway(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	registry := serveWeb(r, anyPort, packageRegistry())
	host := registry.as("registry.test")
	useRegistry(r, host)
	n := startNetworkRig(r)
	// Only a fixture needs this: a real registry's address is public.
	n.Admin("grant", "add", "network", "--workspace", r.Workspace, "host="+registry.address.String(), n.passphrase)
	for _, command := range []string{goGet, npmGet, curl + host + "/hello " + host + "/hello"} {
		n.Admin("approve", n.isBlocked(command, host).ApprovalID, n.passphrase)
		n.prints(command, "hello from")
	}
	n.isBlocked(curl+host+"/hello", host)
}

func TestWithNoGrantAtAllAMissingPackageNamesItsHost(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	registry := serveWeb(r, anyPort, packageRegistry())
	host := registry.as("registry.test")
	useRegistry(r, host)
	n := startNetworkRig(r)
	first, second := n.isBlocked(goGet, host), n.isBlocked(npmGet, host)
	if requests := rig.AdminJSON[[]struct{ ID string }](r, "requests"); len(requests) != 1 || first.ApprovalID != requests[0].ID || second != first {
		t.Errorf("%+v and %+v filed %+v", first, second, requests)
	}
	if n.names.wasAsked("registry.test") {
		t.Error("the name was looked up")
	}
}

func TestNoApprovalLiftsTheDenyListOrAModelAPI(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	server := serveWeb(r, anyPort, saying("reached"))
	n := startNetworkRig(r)
	n.set("--network", "public,"+server.address.String(), "--deny-host", "*.denied.test", "--add-model-runtime", "model.test")
	hosts := []string{server.as("x.denied.test"), server.as("model.test")}
	for _, host := range hosts {
		if got := n.isBlocked(curl+host, host); got.ApprovalID != "" || !strings.Contains(got.Reason, "no approval lifts this") {
			t.Errorf("%+v", got)
		}
	}
	n.set("--undeny-host", "*.denied.test", "--allow-model-runtimes")
	for _, host := range hosts {
		n.prints(curl+host, "reached")
	}
}

func TestTakingAccessAwayCutsALiveConnection(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	ended := make(chan time.Time, 8)
	server := serveWeb(r, anyPort, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "up")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		ended <- time.Now()
	}))
	n, host := startNetworkRig(r), server.address.String()
	cuts := func(command string, narrow func(jobID string)) {
		t.Helper()
		jobID := n.Background(command + "-N " + host)
		if len(ended) > 0 {
			t.Fatalf("%s ended by itself", command)
		}
		narrow(jobID)
		narrowed := time.Now()
		r.WaitFor("the connection to end", func() bool { return len(ended) > 0 })
		if late := (<-ended).Sub(narrowed); late > time.Second {
			t.Errorf("%s lasted %v more", command, late)
		}
	}
	for _, command := range []string{viaProxy, viaProxy + "--proxytunnel "} {
		n.Admin("approve", n.isBlocked(command+host, host).ApprovalID, n.passphrase)
		cuts(command, func(string) {
			r.Admin("grant", "revoke", rig.AdminJSON[[]struct{ ID string }](r, "grant", "list")[0].ID)
		})
	}
	n.set("--network", host)
	cuts(viaProxy, func(jobID string) { n.OK(&pb.StopJobRequest{JobId: jobID}) })
	cuts(curl, func(string) { r.Admin("workspace", "set", r.Workspace, "--network", "off") })
	n.set("--network", host)
	cuts(viaProxy, func(string) { r.Admin("workspace", "remove", r.Workspace) })
}

func TestAJobsServerIsForwardedToTheOperator(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	squatter, err := net.Listen("tcp4", anyPort)
	r.Must(err)
	address := squatter.Addr().String()
	_, port, _ := net.SplitHostPort(address)
	n := startNetworkRig(r)
	r.AdminFails("is taken", "workspace", "set", r.Workspace, "--forward", port, n.passphrase)
	squatter.Close()

	n.set("--forward", port)
	n.Background(`node -e 'require("http").createServer((_, w) => w.end("from the job")).listen(` + port + `, "localhost", () => console.log("up"))'`)
	n.prints(curl+"localhost:"+port, "from the job")
	response, err := http.Get("http://" + net.JoinHostPort(map[string]string{"linux": "127.0.0.1", "darwin": "localhost"}[runtime.GOOS], port))
	r.Must(err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); string(body) != "from the job" {
		t.Errorf("the operator got %q", body)
	}
	if runtime.GOOS == "linux" {
		r.Admin("grant", "add", "network", "--workspace", r.Workspace, "host="+address, n.passphrase)
		if got := n.isBlocked(viaProxy+address, address); !strings.Contains(got.Reason, "Paddock's own ports") {
			t.Errorf("from a job: %+v", got)
		}
		// It could not be bound if the forward held more than 127.0.0.1.
		serveWeb(r, "127.0.0.2:"+port, saying(""))
	}
	r.Admin("workspace", "set", r.Workspace, "--unforward", port)
	serveWeb(r, address, saying(""))
}

func TestAnExposedPathThatBecameALinkIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	neighbour := r.Mkdir(filepath.Join(r.Home, "neighbour"))
	tools, private := filepath.Join(neighbour, "tools"), filepath.Join(r.Home, "private")
	r.Must(os.Chmod(r.Write(filepath.Join(tools, "greet"), "#!/bin/sh\necho greetings\n"), 0o755))
	r.Write(filepath.Join(private, "diary"), "marker")
	r.Env = append(r.Env, "PATH="+tools+":"+rig.SystemPath(t))
	n, next := startNetworkRig(r), r.Connect("--workspace", neighbour)
	next.ShellOK("true")
	n.set("--expose", tools)
	n.prints("greet", "greetings")

	next.ShellOK("mv tools moved && ln -s " + private + " tools")
	n.set("--hide", "anything")
	read := &pb.RunJobRequest{Command: "cat " + tools + "/diary"}
	if reply := n.Fails("denied", read); !strings.Contains(reply.Hint, "--unexpose "+tools) {
		t.Errorf("the refusal: %s", reply.Text)
	}
	next.ShellOK("rm tools && mv moved tools")
	n.prints("greet", "greetings")
}
