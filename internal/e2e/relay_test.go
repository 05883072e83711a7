package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"paddock/internal/device"
	"paddock/internal/e2e/rig"
	"paddock/internal/fault"
	"paddock/internal/gateway/relay"
	"paddock/internal/gateway/tunnel"
	"paddock/internal/ingress"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func TestTwoDevicesGetOnlyTheirOwnTrafficAndAreRevokedAlone(t *testing.T) {
	t.Parallel()
	s := startRelay(t)
	one, two := s.newComputer("one"), s.newComputer("two")
	first, second := one.gateway.SignIn(), two.gateway.SignIn()
	wantIn(t, one.Admin("status"), device.Under(s.url, "one")+ingress.MCPPath)

	// Each file is larger than a stream's window.
	contents := map[*rig.Client]string{first.Client: marker(), second.Client: marker()}
	var calls sync.WaitGroup
	for client, content := range contents {
		for i := range 8 {
			calls.Go(func() {
				path := fmt.Sprint("file", i)
				client.OK(&pb.WriteFileRequest{Path: path, Content: new(strings.Repeat(content+"\n", 20000))})
				wantIn(t, client.OK(&pb.ReadFileRequest{Path: path}).Body, content)
			})
		}
	}
	calls.Wait()
	wantEqual(t, one.Read("file7"), strings.Repeat(contents[first.Client]+"\n", 20000))
	wantEqual(t, two.Read("file7"), strings.Repeat(contents[second.Client]+"\n", 20000))
	wantEqual(t, two.gateway.Accepts(first.Access), false)
	// The name in the handshake decides, and the other's in Host leads nowhere.
	crossed := rig.Must(one.gateway.MCP(second.Access, "{}", "Host", strings.TrimPrefix(two.gateway.Site.URL, "https://")))
	wantEqual(t, crossed.Status, http.StatusForbidden)
	wantEqual(t, crossed.Header.Get(ingress.InstanceHeader), one.gateway.Instance)
	for _, name := range []string{"three.localhost", "x.one.localhost", "one.elsewhere.test", "one"} {
		_, err := tls.Dial("tcp", s.dial, &tls.Config{ServerName: name, MinVersion: tls.VersionTLS12})
		wantIn(t, fmt.Sprint(err), "unrecognized name")
	}

	pairing := rig.Must(device.Load(one.State))
	wantNotIn(t, s.Read(filepath.Join(s.State.Relay(), "devices.json"))+one.Admin("audit", "export")+one.Run("ps", "-A", "-ww", "-o", "args="), pairing.Credential)
	wantEqual(t, order[relay.Device](s, "rename", "one", "Ada's laptop").Host, "one.localhost")
	wantEqual(t, one.answers(), true)
	wantEqual(t, order[relay.Device](s, "revoke", "Ada's laptop").State, "revoked")
	wantEqual(t, one.answers(), false)
	one.WaitFor("the gateway to learn of it", func() bool { return strings.Contains(one.Read(device.StatusFile(one.State)), "has revoked") })
	wantEqual(t, two.gateway.Accepts(second.Access), true)

	// Neither a restart nor a new owner of the name brings the credential back.
	s.stop()
	code := s.invite("one")
	s.start()
	successor := rig.Must(device.Pairing{Relay: s.url}.Trade(t.Context(), s.transport(s.authority), code))
	_, err := tunnel.Dial(t.Context(), s.transport(s.authority), pairing)
	wantEqual(t, fault.Is(err, fault.Denied), true)
	rig.Must(tunnel.Dial(t.Context(), s.transport(s.authority), successor)).Close()

	two.WaitFor("the other to return", two.answers)
	two.Admin("client", "revoke", second.ID)
	wantEqual(t, two.gateway.Accepts(second.Access), false)
	wantEqual(t, two.answers(), true)
}

func TestACallRetriedAcrossARelayRestartRunsOnce(t *testing.T) {
	t.Parallel()
	s := startRelay(t)
	c := s.newComputer("laptop")
	remote := c.gateway.SignIn()
	job := &pb.RunJobRequest{Command: "echo ran >> runs; until [ -e go ]; do sleep 0.05; done; echo finished", RequestKey: "once"}
	cut := make(chan error)
	go func() {
		_, err := c.gateway.MCP(remote.Access, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"job_run","arguments":`+string(tool.JSON(job))+`}}`)
		cut <- err
	}()
	c.WaitFor("the job to start", func() bool { return c.Exists("runs") })
	s.stop()
	if <-cut == nil {
		t.Fatal("the call outlasted the relay")
	}
	s.start()
	c.WaitFor("the tunnel to return", c.answers)
	retry := remote.Send(job)
	c.Write("go", "")
	wantIn(t, remote.Reply(retry).Body, "finished")
	wantEqual(t, c.Read("runs"), "ran\n")
	job.RequestKey = "twice"
	remote.OK(job)
	wantEqual(t, c.Read("runs"), "ran\nran\n")
}

func TestTheKillSwitchAndUnpairingDropTheTunnel(t *testing.T) {
	t.Parallel()
	s := startRelay(t)
	c := s.newComputer("laptop")
	wantEqual(t, c.answers(), true)
	c.Admin("kill")
	wantEqual(t, c.answers(), false)
	s.awaitState("laptop", "offline")
	c.Admin("resume", c.passphrase)
	c.WaitFor("the tunnel to return", c.answers)

	// A second gateway leaves the tunnel to the first.
	wantEqual(t, c.Serve().Relayed, false)
	c.AdminFails("paired already", "relay", "pair", s.url, s.invite("again"), "--acme-directory", s.url, c.passphrase)

	wantNotIn(t, c.Admin("relay", "unpair"), "could not be told")
	wantEqual(t, c.answers() || c.Exists(c.State.Device()), false)
	s.fails("there is no device", "revoke", "laptop")
	wantIn(t, c.Admin("relay", "unpair"), "not paired")
	c.WaitFor("the gateway to serve the loopback again", func() bool { return strings.Contains(c.Admin("status"), "http://"+c.gateway.Listen.String()) })
}

func TestARelayCodeWorksOnceAndGuessesAreLimited(t *testing.T) {
	t.Parallel()
	s := startRelay(t)
	trade := func(code string) (device.Pairing, error) {
		return device.Pairing{Relay: s.url}.Trade(t.Context(), s.transport(s.authority), code)
	}
	refused := func(code, want string) {
		t.Helper()
		_, err := trade(code)
		wantIn(t, fmt.Sprint(err), want)
	}
	replaced, code, brief, late := s.invite("laptop"), s.invite("laptop"), s.invite("brief", "--for", "1ms"), s.invite("late")
	_, err := tunnel.Dial(t.Context(), s.transport(s.authority), device.Pairing{Relay: s.url, Credential: strings.ReplaceAll(code, "-", "")})
	wantEqual(t, fault.Is(err, fault.Denied), true)
	pairing := rig.Must(trade(" " + strings.ToLower(strings.ReplaceAll(code, "-", " – ")) + "\n"))
	wantEqual(t, pairing.URL, device.Under(s.url, "laptop"))
	for _, wrong := range []string{code, replaced, brief, pairing.Credential, strings.Repeat("A", 20)} {
		refused(wrong, "wrong, used or expired")
	}
	refused(late, "too many attempts")
	s.stop()
	s.start()
	rig.Must(trade(late))

	// A new tunnel replaces one that may have died in its sleep, but not without end.
	var last *tunnel.Tunnel
	for range 10 {
		next := rig.Must(tunnel.Dial(t.Context(), s.transport(s.authority), pairing))
		if last != nil {
			<-last.Ended()
		}
		s.awaitState("laptop", "online")
		last = next
	}
	s.WaitFor("the limit", func() bool {
		_, err = tunnel.Dial(t.Context(), s.transport(s.authority), pairing)
		return fault.Is(err, fault.RateLimited)
	})

	s.fails("has the name laptop already", "invite", "LAPTOP")
	s.fails("cannot begin a host name", "invite", "a.b")
	s.fails("up to 24h", "invite", "x", "--for", "25h")
	s.fails("visible characters", "rename", "laptop", "\x1b[2J")
	s.fails("NAME is missing", "rename", "laptop")
	s.fails("no relay keeps its state", "list", "--state", s.Workspace)
	s.fails("using", s.flags[1:]...)
	s.fails("not a relay's URL", "--public-url", "http://localhost", "--acme-directory", s.url)
	s.fails("go together", "--public-url", s.url, "--cert", "x")
}

func TestPairingChecksTheRelayAndTheCertificate(t *testing.T) {
	t.Parallel()
	s, r := startRelay(t), rig.New(t)
	passphrase := r.SetPassphrase()
	args, _ := s.pairArgs(r, "laptop")
	args = append(args, passphrase)
	other, stranger := certify(r, "other.localhost")
	r.AdminFails("--ca FILE", append(args, "--ca", r.Write("stranger.pem", stranger))...)
	r.AdminFails("holds no certificate", append(args, "--ca", r.Write("empty.pem", ""))...)
	r.AdminFails("does not match", append(args, "--key", other[1])...)
	// None of those spent the code. The name is known only after that.
	r.AdminFails("must be for laptop.localhost", append(args, other...)...)
	wantEqual(t, len(order[[]relay.Device](s, "list")), 0)

	args, _ = s.pairArgs(r, "laptop")
	r.Admin(append(args, passphrase)...)
	wantNotIn(t, r.Admin("audit", "export"), args[3])
	wantIn(t, r.Admin("connect", "--workspace", r.Workspace, passphrase), device.Under(s.url, "laptop")+ingress.MCPPath)
	r.Admin("stop")
	r.Run("paddock-executor", "--reset-passphrase")
	wantEqual(t, r.Exists(r.State.Device()), false)
}

func TestOneAddressCannotFillADevice(t *testing.T) {
	t.Parallel()
	s := startRelay(t)
	c := s.newComputer("laptop")
	config := device.Trusting(c.authority)
	config.ServerName = "laptop.localhost"
	var held []net.Conn
	for range 64 {
		conn := rig.Must(tls.Dial("tcp", s.dial, config))
		defer conn.Close() //nolint:errcheck // Nothing was written.
		held = append(held, conn)
	}
	_, err := tls.Dial("tcp", s.dial, config)
	wantIn(t, fmt.Sprint(err), "access denied")
	held[0].Close()
	c.WaitFor("room for another", c.answers)

	// Past its allowance of handshakes, an address is hung up on before it is read.
	c.WaitFor("the limit on handshakes", func() bool {
		_, err := tls.Dial("tcp", s.dial, &tls.Config{ServerName: "nobody.localhost", MinVersion: tls.VersionTLS12})
		return strings.Contains(err.Error(), io.EOF.Error()) || strings.Contains(err.Error(), syscall.ECONNRESET.Error())
	})
}

func TestRelaysShardBehindHAProxy(t *testing.T) {
	t.Parallel()
	r, front := rig.New(t), unusedAddress()
	_, port, _ := net.SplitHostPort(front)
	a := startRelayAs(t, "https://localhost:"+port, unusedAddress(), "--trusted-proxy", "127.0.0.1")
	b := startRelayAs(t, "https://b.test:"+port, unusedAddress(), "--trusted-proxy", "127.0.0.1")
	cmd := r.Command("sh", "-c", `PATH=$PATH:$0 exec haproxy -db -f "$1"`, os.Getenv("PATH"), r.Write("haproxy.cfg", strings.NewReplacer(
		"bind :443", "bind "+front, "a.relay.example.com", "localhost", "b.relay.example.com", "b.test", "10.0.0.11:8443", a.dial, "10.0.0.12:8443", b.dial,
	).Replace(string(rig.Must(os.ReadFile("../../deploy/haproxy/haproxy.cfg"))))))
	background(r, cmd, cmd.Start)
	r.WaitFor("HAProxy", func() bool { return accepts(front) })
	a.dial, b.dial = front, front

	rig.Must(device.Pairing{Relay: b.url}.Trade(t.Context(), b.transport(b.authority), b.invite("laptop")))
	c := a.newComputer("laptop")
	// Linux has all of 127/8, so there the visitor's address can differ from the balancer's.
	from := "127.0.0.1"
	if spare, err := net.Listen("tcp", "127.0.0.77:0"); err == nil && spare.Close() == nil {
		from = "127.0.0.77"
	}
	c.gateway.Transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}, Timeout: time.Minute}).Dial("tcp", front)
	}
	c.gateway.Header = http.Header{"X-Forwarded-For": {"192.0.2.1"}}
	c.gateway.SignIn().OK(&pb.ListFilesRequest{})
	wantIn(t, c.Admin("client", "list"), "from "+from+" ")
}

func TestResettingThePassphraseDropsTheTunnel(t *testing.T) {
	t.Parallel()
	s := startRelay(t)
	c := s.newComputer("laptop")
	wantEqual(t, c.answers(), true)
	// The gateway is left running, as one under a service manager would be.
	c.Crash()
	c.WaitFor("the reset", func() bool { return c.Command("paddock-executor", "--reset-passphrase").Run() == nil })
	s.awaitState("laptop", "offline")
	wantEqual(t, c.answers() || c.Exists(c.State.Device()), false)
}
