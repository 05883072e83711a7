package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"paddock/internal/device"
	"paddock/internal/e2e/rig"
	"paddock/internal/e2e/signin"
	"paddock/internal/e2e/testca"
	"paddock/internal/gateway/relay"
	"paddock/internal/ingress"
	"paddock/internal/paths"
)

// relayServer is a running relay, on a machine of its own.
type relayServer struct {
	*rig.Rig
	// url is public, and dial is where that leads. authority vouches for the relay's own name.
	url, dial, authority string
	flags                []string
	stop                 func()
}

// background runs cmd until the test ends or stop is called. start is cmd.Start, or wraps it.
func background(r *rig.Rig, cmd *exec.Cmd, start func() error) (stop func()) {
	var said bytes.Buffer
	cmd.Stdout, cmd.Stderr = &said, &said
	r.Must(start())
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); r.T.Failed() || strings.Contains(said.String(), "panic") {
			r.T.Errorf("%s said:\n%s", cmd.Path, &said)
		}
	})
	r.T.Cleanup(stop)
	return stop
}

// certify writes a certificate with its key, and returns the flags that serve it and its authority.
func certify(r *rig.Rig, hosts ...string) (flags []string, authority string) {
	authority, withKey, err := testca.SelfSigned(24*time.Hour, hosts...)
	r.Must(err)
	file := r.Write(filepath.Join(r.Home, hosts[0]+".pem"), withKey)
	return []string{"--cert", file, "--key", file}, authority
}

// startRelay serves the domain localhost, which needs no name server.
func startRelay(t *testing.T) *relayServer {
	t.Helper()
	listen := unusedAddress()
	return startRelayAs(t, "https://"+strings.Replace(listen, "127.0.0.1", "localhost", 1), listen)
}

func startRelayAs(t *testing.T, url, listen string, flags ...string) *relayServer {
	t.Helper()
	s := &relayServer{Rig: rig.New(t), url: url, dial: listen}
	s.flags, s.authority = certify(s.Rig, device.Host(url))
	s.flags = slices.Concat([]string{"relay", "--public-url", url, "--listen", listen}, s.flags, flags)
	s.start()
	return s
}

func (s *relayServer) start() {
	cmd := s.Command(paths.Gateway, s.flags...)
	s.stop = background(s.Rig, cmd, cmd.Start)
	s.WaitFor("the relay", func() bool { return accepts(s.dial) && s.Exists(filepath.Join(s.State.Relay(), "run", "sock")) })
}

func accepts(address string) bool {
	conn, err := net.Dial("tcp", address)
	return err == nil && conn.Close() == nil
}

func order[T any](s *relayServer, args ...string) (decoded T) {
	s.T.Helper()
	s.Must(json.Unmarshal([]byte(s.Run(paths.Gateway, slices.Concat([]string{"relay"}, args, []string{"--json"})...)), &decoded))
	return decoded
}

func (s *relayServer) fails(want string, args ...string) {
	s.T.Helper()
	if out, err := s.Command(paths.Gateway, append([]string{"relay"}, args...)...).CombinedOutput(); err == nil || !strings.Contains(string(out), want) || !strings.Contains(string(out), "hint: ") {
		s.T.Errorf("relay %q: want a failure with %q and a hint, got %v\n%s", args, want, err, out)
	}
}

func (s *relayServer) invite(label string, flags ...string) string {
	return order[relay.Device](s, append([]string{"invite", label}, flags...)...).Code
}

// awaitState waits for what the owner sees of a device.
func (s *relayServer) awaitState(label, state string) {
	s.T.Helper()
	s.WaitFor(label+" to be "+state, func() bool {
		return slices.ContainsFunc(order[[]relay.Device](s, "list"), func(d relay.Device) bool { return strings.HasPrefix(d.Host, label+".") && d.State == state })
	})
}

// transport leads every name to the relay.
func (s *relayServer) transport(authority string) *http.Transport {
	return &http.Transport{TLSClientConfig: device.Trusting(authority), DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", s.dial)
	}}
}

// pairArgs pair r under a label, with a certificate that the relay has no part in.
func (s *relayServer) pairArgs(r *rig.Rig, label string) (args []string, authority string) {
	flags, authority := certify(r, label+"."+device.Host(s.url))
	return append([]string{"relay", "pair", s.url, s.invite(label), "--ca", r.Write(filepath.Join(r.Home, "relay-ca.pem"), s.authority)}, flags...), authority
}

// computer is paired while its gateway runs, and is reached only through the relay.
type computer struct {
	*rig.Rig
	gateway               *rig.Gateway
	passphrase, authority string
}

func (s *relayServer) newComputer(label string) computer {
	s.T.Helper()
	r, g, passphrase := served(s.T)
	args, authority := s.pairArgs(r, label)
	r.Admin(append(args, passphrase)...)
	g.Gateway, g.Site = ingress.Running(r.State)[0], signin.Site{URL: device.Under(s.url, label), Transport: s.transport(authority)}
	s.awaitState(label, "online")
	return computer{r, g, passphrase, authority}
}

// answers reports whether the computer's own gateway answers through the relay.
func (c computer) answers() bool {
	answer, err := c.gateway.Do(http.MethodGet, ingress.HealthPath, "")
	return err == nil && answer.Header.Get(ingress.InstanceHeader) == c.gateway.Instance
}
