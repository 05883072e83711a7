package egress

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	socks "golang.org/x/net/proxy"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

func (w *world) socks(secret, to string) (net.Conn, error) {
	var auth *socks.Auth
	if secret != "" {
		auth = &socks.Auth{User: "job", Password: secret}
	}
	return must(socks.SOCKS5("tcp", w.address.String(), auth, socks.Direct)).Dial("tcp", to)
}

func TestABlockedNameIsNeverLookedUp(t *testing.T) {
	w := newWorld(t, "a.test")
	job := w.job()
	w.client().expect(job.secret, "GET http://b.test/", "403 paddock: b.test:80 is blocked: it is not on the workspace's host list; the operator can allow it with `adminctl approve a_1`")
	w.client().expect(job.secret, "CONNECT B.test.:80", "403")
	if _, err := w.socks(job.secret, "c.test:7"); err == nil || !strings.Contains(err.Error(), "not allowed") {
		t.Errorf("SOCKS: %v", err)
	}
	w.grant("denied.test:7")
	w.client().expect(job.secret, "CONNECT denied.test:7", "403 paddock: denied.test:7 is on the workspace's deny list")
	w.client().expect(job.secret, "CONNECT api.openai.com:443", "403 paddock: api.openai.com:443 is a model API")
	w.client().expect(job.secret, "CONNECT 0x7f.1:7", "400")
	w.client().expect(job.secret, "GET /", "400")
	w.happened("ask b.test:80", "ask c.test:7")

	var got []string
	for _, host := range job.Blocked() {
		got = append(got, host.GetHost()+"="+host.GetApprovalId())
	}
	if fmt.Sprint(got) != "[b.test:80=a_1 c.test:7=a_1 denied.test:7= api.openai.com:443=]" || w.job().Blocked() != nil {
		t.Errorf("blocked: %q", got)
	}
	w.client().expect(job.secret, "CONNECT A.test.:7", "200").echoes()
	w.happened("look up a.test", "dial "+publicAddr+":7")
}

func TestEachRequestOnAConnectionIsJudged(t *testing.T) {
	w := newWorld(t, "a.test,b.test")
	job, c := w.job(), w.client()
	c.expect(job.secret, "GET http://A.test./@x%2fy?a;b=%", "200 GET a.test /@x%2fy?a;b=% ")
	if got := c.ask(job.secret, "GET http://a.test:80/", ""); got != "200 GET a.test / " {
		t.Errorf("the server saw %q", got)
	}
	c.expect(job.secret, "GET http://c.test/", "403").expect(job.secret, "GET http://b.test/", "200 GET b.test").expect("", "GET http://a.test/", "407")
	w.happened("look up a.test", "dial "+publicAddr+":80", "ask c.test:80", "look up b.test", "dial "+publicAddr+":80")

	w.update(newPolicy(&pb.Settings{Network: network("b.test")}))
	c.expect(job.secret, "GET http://a.test/", "403")
	web := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(must(url.Parse(job.url())))}}
	upload := strings.Repeat("x", 1<<20)
	response, err := web.Post("http://b.test/up", "text/plain", strings.NewReader(upload))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if got := string(must(io.ReadAll(response.Body))); got != "POST b.test /up "+upload {
		t.Errorf("the upload arrived as %.50q", got)
	}
}

func TestANameThatTurnsPrivateIsRefused(t *testing.T) {
	w := newWorld(t, "a.test")
	job := w.job()
	w.answers["a.test"] = "10.1.1.1 ::ffff:127.0.0.1 " + publicAddr
	w.client().expect(job.secret, "CONNECT a.test:7", "200").echoes()
	w.happened("look up a.test", "dial "+publicAddr+":7")

	w.answers["a.test"] = "10.1.1.2 10.1.1.1"
	w.client().expect(job.secret, "CONNECT a.test:7", "403 paddock: 10.1.1.1:7 is blocked: a.test resolves to it, and it is a private address")
	w.happened("look up a.test", "ask 10.1.1.1:7")

	w.grant("10.1.1.2:7")
	w.client().expect(job.secret, "CONNECT a.test:7", "200").echoes()
	w.happened("look up a.test", "use 10.1.1.2:7", "dial 10.1.1.2:7")
}

func TestOneUseOfAGrantIsOneJob(t *testing.T) {
	w := newWorld(t, "off")
	job := w.job()
	revoke := w.grant(publicAddr + ":7")
	clients := make([]*client, 20)
	var opening sync.WaitGroup
	for i := range clients {
		clients[i] = w.client()
		opening.Go(func() { clients[i].expect(job.secret, "CONNECT "+publicAddr+":7", "200").echoes() })
	}
	opening.Wait()
	w.client().expect(w.job().secret, "CONNECT "+publicAddr+":7", "403 paddock: "+publicAddr+":7 is blocked: the workspace's network is off")

	w.grant("kept.test:7")
	kept := w.client().expect(job.secret, "CONNECT kept.test:7", "200")
	revoke()
	for _, c := range clients {
		c.isClosed()
	}
	kept.echoes()
	w.client().expect(job.secret, "CONNECT "+publicAddr+":7", "403")
}

func TestConnectionsEndWithWhatAllowedThem(t *testing.T) {
	w := newWorld(t, "public")
	job, other := w.job(), w.job()
	open := func(s *Session, to string) *client { return w.client().expect(s.secret, "CONNECT "+to, "200").echoes() }
	w.grant("granted.test:7")
	dropped, kept, others := open(job, "a.test:7"), open(job, "b.test:7"), open(other, "b.test:7")

	w.update(newPolicy(&pb.Settings{Network: network("b.test")}))
	dropped.isClosed()
	granted := open(job, "granted.test:7")
	w.update(newPolicy(&pb.Settings{Network: network("b.test"), DenyHosts: []string{"granted.test"}}))
	granted.isClosed()
	kept.echoes()

	job.Close()
	kept.isClosed()
	others.echoes()
	w.client().expect(job.secret, "CONNECT b.test:7", "407")
}

func TestNarrowingDuringADialIsNotMissed(t *testing.T) {
	w := newWorld(t, "a.test", func(p *Proxy) {
		dial := p.machine.dial
		p.machine.dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			p.update(&policy{})
			return dial(ctx, to)
		}
	})
	w.client().expect(w.job().secret, "CONNECT a.test:7", "403")
}

func TestAnAddressThatHangsDoesNotHoldUpTheNext(t *testing.T) {
	w := newWorld(t, "a.test", func(p *Proxy) {
		dial := p.machine.dial
		p.machine.dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			if to.Addr().Is6() {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return dial(ctx, to)
		}
	})
	w.answers["a.test"] = "2a00:2::1 " + publicAddr
	w.client().expect(w.job().secret, "CONNECT a.test:7", "200").echoes()
}

func TestStreamsArriveWhole(t *testing.T) {
	w := newWorld(t, "public")
	job := w.job()
	data := make([]byte, 4*bulkBytes)
	_, _ = rand.Read(data)
	data[0] = 0
	c := w.client()
	if got := c.ask(job.secret, "CONNECT a.test:7", "ahead"); got != "200" {
		t.Fatal(got)
	}
	go func() {
		_, _ = c.Write(data)
		_ = c.CloseWrite()
	}()
	if got := must(io.ReadAll(c.in)); string(got) != "ahead"+string(data)+"bye" {
		t.Errorf("%d bytes came back, and are not those sent", len(got))
	}
	for _, to := range []string{"a.test:7", publicAddr + ":7", "[2a00:2::1]:7"} {
		conn := must(w.socks(job.secret, to))
		_, _ = conn.Write([]byte{22})
		_, _ = conn.Write([]byte("not TLS"))
		got := make([]byte, 8)
		if _, err := io.ReadFull(conn, got); err != nil || string(got) != "\x16not TLS" {
			t.Errorf("SOCKS to %s: %q, %v", to, got, err)
		}
		conn.Close()
	}
}

// hello is what a TLS client says first.
func hello(serverName string) []byte {
	near, far := net.Pipe()
	defer far.Close()
	go tls.Client(near, &tls.Config{ServerName: serverName}).Handshake() //nolint:errcheck // Nobody answers.
	first := make([]byte, 16<<10)
	return first[:must(far.Read(first))]
}

func TestATLSHelloCannotNameAnotherHost(t *testing.T) {
	w := newWorld(t, "a.test,b.test,"+publicAddr)
	job := w.job()
	for _, c := range []struct {
		to, named string
		passes    bool
	}{
		{"a.test", "A.test", true}, {"a.test", "b.test", true}, {publicAddr, "c.test", true},
		{"a.test", "c.test", false}, {publicAddr, "denied.test", false}, {publicAddr, "api.openai.com", false},
	} {
		conn, sent := w.client().expect(job.secret, "CONNECT "+c.to+":443", "200"), hello(c.named)
		_, _ = conn.Write(sent[:1])
		_, _ = conn.Write(sent[1:])
		_ = conn.CloseWrite()
		if got, _ := io.ReadAll(conn.in); bytes.HasPrefix(got, sent) != c.passes || !c.passes && len(got) > len("bye") {
			t.Errorf("%+v: %d bytes came back", c, len(got))
		}
	}
	if blocked := job.Blocked(); len(blocked) != 3 {
		t.Errorf("blocked: %v", blocked)
	}
}

func TestACredentialIsNeededUnlessTheLoopbackIsPrivate(t *testing.T) {
	w := newWorld(t, "a.test")
	w.job()
	for _, secret := range []string{"", "wrong"} {
		w.client().expect(secret, "CONNECT a.test:7", "407")
		if _, err := w.socks(secret, "a.test:7"); err == nil {
			t.Errorf("SOCKS let %q in", secret)
		}
	}
	w.happened()

	w = newWorld(t, "a.test", func(p *Proxy) { p.private = true })
	first := w.job()
	left := w.client().expect("", "GET http://b.test/", "403")
	must(w.socks("", "a.test:7")).Close()
	if len(first.Blocked()) != 1 {
		t.Error("the only job was not told of its refusal")
	}
	// With two, nobody's grant may be spent.
	second := w.job()
	w.grant("c.test:80")
	w.client().expect("", "GET http://c.test/", "407")
	shared := w.client().expect("", "CONNECT a.test:7", "200").echoes()
	first.Close()
	left.expect("", "GET http://c.test/", "403 paddock: the job has ended")
	w.client().expect(second.secret, "GET http://c.test/", "200")
	second.Close()
	shared.isClosed()
}

func TestPaddocksOwnPortsAreOutOfReach(t *testing.T) {
	port := fmt.Sprint(":", newWorld(t, "off").address.Port)
	w := newWorld(t, "public,localhost,10.0.0.9,10.1.1.1")
	job := w.job()
	w.answers["a.test"] = "127.0.0.1"
	for _, host := range []string{"localhost", "127.0.0.1", "[::1]", "10.0.0.9", "a.test"} {
		if got := w.client().ask(job.secret, "CONNECT "+host+port, ""); !strings.Contains(got, "Paddock's own ports") {
			t.Errorf("%s: %s", host, got)
		}
		w.client().expect(job.secret, "CONNECT "+host+":7", "200")
	}
	w.client().expect(job.secret, "CONNECT 10.1.1.1"+port, "200")
}

func TestLimits(t *testing.T) {
	t.Run("requests", func(t *testing.T) {
		w := newWorld(t, "off")
		job, c := w.job(), w.client()
		for i := range 3 * maxRefusals {
			c.expect(job.secret, fmt.Sprintf("GET http://h%d.test/", i), "403")
		}
		if len(job.Blocked()) != maxRefusals || len(w.events) != maxRefusals {
			t.Errorf("%d blocked, %d asked", len(job.Blocked()), len(w.events))
		}
		w.grant("late.test:80")
		c.expect(job.secret, "GET http://late.test/", "200")
	})
	t.Run("header", func(t *testing.T) {
		w := newWorld(t, "a.test")
		w.client().expect(w.job().secret, "GET http://a.test/"+strings.Repeat("x", 2*maxHeaderBytes), "431")
	})
	t.Run("handshake", func(t *testing.T) {
		w := newWorld(t, "off", func(p *Proxy) { p.handshakeTimeout = 20 * time.Millisecond })
		for _, start := range []string{"", "\x05", "GET http://a.test/ HTTP/1.1\r\n"} {
			c := w.client()
			fmt.Fprint(c, start)
			c.isClosed()
		}
	})
	t.Run("connections", func(t *testing.T) {
		w := newWorld(t, "a.test", func(p *Proxy) { p.clients, p.servers = make(slots, 2), make(slots, 1) })
		job := w.job()
		first := w.client().expect(job.secret, "CONNECT a.test:7", "200")
		second := w.client().expect(job.secret, "CONNECT a.test:7", "503")
		w.client().isClosed()
		first.Close()
		second.Close()
		for deadline := time.Now().Add(patience); len(w.clients)+len(w.servers) > 0; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("closed connections keep their slots")
			}
		}
		w.client().expect(job.secret, "CONNECT a.test:7", "200").echoes()
	})
}

func TestATunnelReachesOneDestination(t *testing.T) {
	granted, other := echo(t).Addr().String(), echo(t).Addr().String()
	to := must(ParseDestination(granted))
	if _, _, err := Tunnel(t.Context(), &pb.Settings{DenyHosts: []string{"localhost"}}, to); !fault.Is(err, fault.Denied) {
		t.Errorf("to a denied host: %v", err)
	}
	text, stop, err := Tunnel(t.Context(), &pb.Settings{Network: network("public," + other)}, to)
	if err != nil {
		t.Fatal(err)
	}
	proxy := must(url.Parse(text))
	secret, _ := proxy.User.Password()
	c := dial(t, proxy.Host).expect("", "CONNECT "+granted, "407").expect(secret, "CONNECT "+other, "403").expect(secret, "CONNECT "+granted, "200").echoes()
	stop()
	c.isClosed()
}
