package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/device"
	"paddock/internal/e2e/rig"
	"paddock/internal/e2e/testca"
	"paddock/internal/paths"
)

// These tell the test that it is the copy inside the namespaces, and what the first one prepared.
const clientVariable, mappedVariable = "PADDOCK_TEST_CLIENT", "PADDOCK_TEST_MAPPED_ROOT"

const serverAddress, computerAddress = "10.9.0.1", "10.9.0.2"

// internet is a second network namespace, at the other end of a cable.
type internet struct{ namespace *os.File }

// onSpareThread lets f move its thread, which ends with it.
func onSpareThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- f()
	}()
	return <-done
}

// do keeps the sockets and processes that f makes in the namespace.
func (n internet) do(f func() error) error {
	return onSpareThread(func() error {
		if err := unix.Setns(int(n.namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return f()
	})
}

func (n internet) dial(address string, timeout time.Duration) (conn net.Conn, err error) {
	err = n.do(func() error {
		conn, err = net.DialTimeout("tcp", address, timeout)
		return err
	})
	return conn, err
}

func (n internet) script(text string) error {
	cmd := exec.Command("sh", "-ec", text)
	cmd.ExtraFiles, cmd.Env = []*os.File{n.namespace}, []string{"PATH=/usr/sbin:/sbin:" + os.Getenv("PATH")}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", text, err, out)
	}
	return nil
}

// wire joins the test's own namespace to a new one, and then lets it make only outbound connections.
func wire(r *rig.Rig) (n internet) {
	r.Must(onSpareThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			n.namespace, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	}))
	r.Must(unix.Mount(r.Write("hosts", "127.0.0.1 localhost\n"+serverAddress+" relay.test laptop.relay.test acme.test\n"), "/etc/hosts", "", unix.MS_BIND, ""))
	const up = "ip link set lo up; ip address add %s/24 dev cable; ip link set cable up"
	r.Must(n.script("ip link add name cable type veth peer name cable netns /proc/self/fd/3; " + fmt.Sprintf(up, computerAddress)))
	r.Must(n.do(func() error { return n.script(fmt.Sprintf(up, serverAddress)) }))

	open := rig.Must(net.Listen("tcp", computerAddress+":0"))
	defer open.Close()
	rig.Must(n.dial(open.Addr().String(), 30*time.Second)).Close()
	r.Must(n.script("ip rule add pref 1 ipproto tcp dport 443 lookup main; ip rule add pref 2 ipproto tcp dport 14000 lookup main; ip rule add pref 3 ipproto tcp prohibit"))
	if _, err := n.dial(open.Addr().String(), 300*time.Millisecond); err == nil {
		r.T.Fatal("the computer still accepts connections")
	}
	return n
}

// capture is every byte that enters or leaves the relay.
type capture struct {
	mu sync.Mutex
	bytes.Buffer
}

func (c *capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Buffer.Write(p)
}

func (n internet) tap(r *rig.Rig, public, behind string) *capture {
	var listener net.Listener
	r.Must(n.do(func() (err error) {
		listener, err = net.Listen("tcp", public)
		return err
	}))
	r.T.Cleanup(func() { listener.Close() })
	seen := &capture{}
	go func() {
		for outer, err := listener.Accept(); err == nil; outer, err = listener.Accept() {
			inner, err := n.dial(behind, time.Second)
			if err != nil {
				outer.Close()
				continue
			}
			for _, way := range [][2]net.Conn{{outer, inner}, {inner, outer}} {
				go func() {
					_, _ = io.Copy(way[0], io.TeeReader(way[1], seen))
					way[0].Close()
				}()
			}
		}
	}()
	return seen
}

// startPebble returns the authorities of its own address and of what it issues.
func (n internet) startPebble(r *rig.Rig) (authorities string) {
	flags, own := certify(r, "acme.test")
	cmd := r.Command("pebble", "-config", r.Write("pebble.json", fmt.Sprintf(
		`{"pebble":{"listenAddress":":14000","managementListenAddress":":15000","certificate":%q,"privateKey":%[1]q,"httpPort":80,"tlsPort":443}}`, flags[1])))
	cmd.Env = append(cmd.Env, "PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0")
	background(r, cmd, func() error { return n.do(cmd.Start) })
	var root []byte
	r.WaitFor("Pebble", func() bool {
		return n.do(func() (err error) {
			root, err = r.Command("curl", "-sf", "--cacert", flags[1], "https://acme.test:15000/roots/0").Output()
			return err
		}) == nil
	})
	return own + string(root)
}

func TestTheOfficialClientReachesAComputerWithNoInboundPort(t *testing.T) {
	t.Parallel()
	client := os.Getenv(clientVariable)
	if client == "" {
		args := []string{"--net", "--mount", os.Args[0], "-test.run=^" + t.Name() + "$", "-test.timeout=3m"}
		env := append(os.Environ(), clientVariable+"="+rig.New(t).OfficialClient("relay.mjs"))
		if os.Geteuid() != 0 {
			args, env = append([]string{"--map-root-user"}, args...), append(env, mappedVariable+"=1")
		}
		cmd := exec.Command("unshare", args...)
		cmd.Env = env
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	newRig := rig.New
	if os.Getenv(mappedVariable) != "" {
		newRig = rig.AsSuiteUser
	}
	r, s := newRig(t), &relayServer{Rig: newRig(t)}
	n := wire(s.Rig)
	authorities := n.startPebble(s.Rig)
	acme := func(r *rig.Rig) []string {
		return []string{"--acme-directory", "https://acme.test:14000/dir", "--ca", r.Write(filepath.Join(r.Home, "ca.pem"), authorities)}
	}
	seen := n.tap(s.Rig, ":443", "127.0.0.1:8443")
	cmd := s.Command(paths.Gateway, append([]string{"relay", "--public-url", "relay.test", "--listen", "127.0.0.1:8443"}, acme(s.Rig)...)...)
	background(s.Rig, cmd, func() error { return n.do(cmd.Start) })
	certified := func(r *rig.Rig, file string) (keys device.Keys) {
		r.WaitFor("a certificate in "+file, func() bool {
			keys = rig.Must(device.ReadJSON[device.Keys](file))
			return keys.Certificate != ""
		})
		return keys
	}
	relayKeys := certified(s.Rig, filepath.Join(s.State.Relay(), "keys.json"))

	passphrase := r.SetPassphrase()
	r.Admin(slices.Concat([]string{"relay", "pair", "relay.test", s.invite("laptop"), passphrase}, acme(r))...)
	g := r.Serve()
	wantEqual(t, g.Gateway.URL(), "https://laptop.relay.test/mcp")
	keys := certified(r, device.KeysFile(r.State))

	content := marker()
	r.Write("secret.txt", content)
	_, code := r.Pair()
	node := r.Command("node", client, g.Gateway.URL(), code, "cat secret.txt")
	node.Env = append(node.Env, "NODE_EXTRA_CA_CERTS="+acme(r)[3])
	var got struct{ Access, Refresh, Reply string }
	r.Must(n.do(func() error {
		out, err := node.CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
		return json.Unmarshal(out, &got)
	}))
	wantIn(t, got.Reply, content, `"exit_code":0`)

	// The visitors' side of the capture is just what the relay puts in the tunnel.
	seen.mu.Lock()
	captured := seen.String()
	seen.mu.Unlock()
	for secret, want := range map[string]bool{
		"laptop.relay.test": true, content: false, got.Access: false, got.Refresh: false, code: false, "secret.txt": false, "/mcp": false,
	} {
		if strings.Contains(captured, secret) != want {
			t.Errorf("the capture holds %q: %v", secret, !want)
		}
	}
	wantEqual(t, relayKeys.AccountURI != keys.AccountURI, true)

	// A restart orders nothing, and doctor goes round by the relay.
	g.Stop()
	g = r.Serve()
	s.awaitState("laptop", "online")
	var doctor []byte
	r.WaitFor("doctor to see the tunnel", func() bool {
		doctor, _ = r.Command(paths.Adminctl, "doctor").Output()
		return !bytes.Contains(doctor, []byte("is dialling"))
	})
	wantIn(t, string(doctor), "the tunnel to https://relay.test is up", "https://laptop.relay.test/mcp leads to process",
		`laptop.relay.test. CAA 0 issue "acme.test; accounturi=`+keys.AccountURI+`"`, `relay.test. CAA 0 issuewild ";"`)
	wantEqual(t, certified(r, device.KeysFile(r.State)).Certificate == keys.Certificate, true)

	// One that is near its end is renewed, by the account that the CAA record names.
	g.Stop()
	_, keys.Certificate, _ = testca.SelfSigned(10*time.Minute, "laptop.relay.test")
	r.Write(device.KeysFile(r.State), string(rig.Must(json.Marshal(keys))))
	r.Serve()
	r.WaitFor("the renewal", func() bool { return certified(r, device.KeysFile(r.State)).Certificate != keys.Certificate })
	wantEqual(t, certified(r, device.KeysFile(r.State)).AccountURI, keys.AccountURI)
	r.Run("curl", "-sf", "--cacert", acme(r)[3], "https://laptop.relay.test/healthz")
}

func TestTheTunnelIsCutWhileTheConfinedHalfHangs(t *testing.T) {
	t.Parallel()
	s := startRelay(t)
	c := s.newComputer("laptop")
	inside := confinedHalf(c.gateway)
	wantNotIn(t, c.Read(inside+"/cmdline")+c.Read(inside+"/environ"), rig.Must(device.Load(c.State)).Credential)
	wantEqual(t, c.Exists(c.State.Device()) && !c.Exists(inside+"/root"+c.State.Device()), true)
	c.Run("kill", "-STOP", filepath.Base(inside))
	c.Admin("kill")
	s.awaitState("laptop", "offline")
}

func TestTheRelaysUnitIsValid(t *testing.T) {
	t.Parallel()
	r := rig.AsSuiteUser(t)
	unit := strings.Replace(string(rig.Must(os.ReadFile("../../deploy/systemd/paddock-relay.service"))), "/usr/local/bin", r.Bin, 1)
	out, err := r.Command("systemd-analyze", "verify", r.Write("paddock-relay.service", unit)).CombinedOutput()
	if err != nil || bytes.Contains(out, []byte("paddock-relay")) {
		t.Errorf("%v\n%s", err, out)
	}
}
