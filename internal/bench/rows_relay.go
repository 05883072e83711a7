package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"paddock/internal/device"
	"paddock/internal/e2e/signin"
	"paddock/internal/e2e/testca"
	"paddock/internal/gateway/relay"
	"paddock/internal/gateway/tunnel"
	"paddock/internal/ingress"
	"paddock/internal/paths"
)

const (
	idleDevices = 1000
	// idleTime lets each tunnel send and answer a ping.
	idleTime = 20 * time.Second
)

// relayed is a running relay, whose certificate in pem is its one computer's too.
type relayed struct {
	*rig
	url, listen, pem, authority string
	pid                         int
}

func (r *rig) relay() (*relayed, error) {
	free, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &relayed{rig: r, listen: free.Addr().String(), pem: filepath.Join(r.dir, "relay.pem")}
	s.url = "https://" + strings.Replace(s.listen, "127.0.0.1", "localhost", 1)
	authority, withKey, err := testca.SelfSigned(time.Hour, "localhost", "bench.localhost")
	if err = errors.Join(err, free.Close(), os.WriteFile(s.pem, []byte(withKey), 0o600)); err != nil {
		return nil, err
	}
	cmd := r.command(r.ctx, filepath.Join(r.bin, paths.Gateway), "relay", "--public-url", s.url, "--listen", s.listen, "--cert", s.pem, "--key", s.pem)
	said, err := cmd.StderrPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return nil, err
	}
	r.cleanUps = append(r.cleanUps, func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	if first, _ := bufio.NewReader(said).ReadString('\n'); !strings.Contains(first, "relaying") {
		return nil, fmt.Errorf("the relay did not start: %s", first)
	}
	go io.Copy(io.Discard, said) //nolint:errcheck // It ends with the relay.
	s.authority, s.pid = authority, cmd.Process.Pid
	return s, nil
}

func (s *relayed) invite(label string) (code string, err error) {
	invited, err := relay.Give(s.ctx, s.state.Relay(), relay.Order{Verb: relay.Invite, Device: label, Life: relay.CodeLife})
	if err != nil {
		return "", err
	}
	return invited[0].Code, nil
}

// transport leads every name to the relay, from an address of the loopback.
func (s *relayed) transport(from netip.Addr) *http.Transport {
	return &http.Transport{TLSClientConfig: device.Trusting(s.authority), DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: from.AsSlice()}}).DialContext(ctx, "tcp", s.listen)
	}}
}

// relayDelay is how much longer a read takes through the relay, with TLS, than in plain HTTP at the same gateway's listener.
func relayDelay(r *rig) (sample, sample, error) {
	s, relayErr := r.relay()
	g, err := r.gateway()
	if err = errors.Join(relayErr, err, r.put(fileName, page(0))); err != nil {
		return nil, nil, err
	}
	code, err := s.invite("bench")
	if err == nil {
		_, err = r.admin("relay", "pair", s.url, code, "--ca", s.pem, "--cert", s.pem, "--key", s.pem, g.passphrase)
	}
	g.site = signin.Site{URL: device.Under(s.url, "bench"), Transport: s.transport(g.Listen.Addr())}
	for ; err == nil; time.Sleep(100 * time.Millisecond) {
		if _, away := g.site.Do(http.MethodGet, ingress.HealthPath, ""); away == nil {
			break
		}
		err = r.ctx.Err()
	}
	if err != nil {
		return nil, nil, err
	}
	direct, directErr := g.connect()
	g.dial = func() (net.Conn, error) {
		config := device.Trusting(s.authority)
		config.ServerName = device.Host(g.site.URL)
		return tls.Dial("tcp", s.listen, config)
	}
	through, throughErr := g.connect()
	round := 0
	return func() (float64, error) {
		var took [2]float64
		var failures [2]error
		round++
		for turn := range took {
			side := (round + turn) & 1
			took[side], failures[side] = r.readOurs([2]*client{through, direct}[side])
		}
		return took[0] - took[1], errors.Join(failures[:]...)
	}, func() (float64, error) { return 1, nil }, errors.Join(directErr, throughErr)
}

// relayMemory is the relay's peak while it pairs devices, each from an address of its own, and holds their tunnels.
func relayMemory(r *rig) (sample, sample, error) {
	s, err := r.relay()
	if err != nil {
		return nil, nil, err
	}
	from := netip.MustParseAddr("127.1.0.0")
	for i := range idleDevices {
		from = from.Next()
		code, err := s.invite(fmt.Sprint("device-", i))
		if err != nil {
			return nil, nil, err
		}
		pairing, err := device.Pairing{Relay: s.url}.Trade(r.ctx, s.transport(from), code)
		if err != nil {
			return nil, nil, err
		}
		t, err := tunnel.Dial(r.ctx, s.transport(from), pairing)
		if err != nil {
			return nil, nil, err
		}
		r.cleanUps = append(r.cleanUps, t.Close)
	}
	time.Sleep(idleTime)
	return func() (float64, error) {
		devices, err := relay.Give(r.ctx, r.state.Relay(), relay.Order{Verb: relay.List})
		online := 0
		for _, d := range devices {
			if d.State == "online" {
				online++
			}
		}
		peak, peakErr := procMiB(s.pid, "status", "VmHWM")
		return peak, expect(errors.Join(err, peakErr), "the number online", fmt.Sprint(online), fmt.Sprint(idleDevices))
	}, func() (float64, error) { return 200, nil }, nil
}
