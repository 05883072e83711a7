package egress

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const patience = 30 * time.Second

// world is a proxy on a made-up machine, whose every dial arrives at the test's own server.
type world struct {
	*testing.T
	*Proxy

	mu sync.Mutex
	// answers has the names that do not resolve to publicAddr.
	answers map[string]string
	// events are the lookups, dials, uses of grants and requests for them, in order.
	events  []string
	granted map[string]chan struct{}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener := must(listenOnHost(t.Context(), 0))
	t.Cleanup(func() { listener.Close() })
	return listener
}

// echo serves until the client has closed its half, and then says goodbye.
func echo(t *testing.T) net.Listener {
	t.Helper()
	listener := listen(t)
	serve(t.Context(), listener, make(slots, maxConnections), func(_ context.Context, conn *accepted) {
		defer conn.Close()
		_, _ = io.Copy(conn, conn)
		_, _ = io.WriteString(conn, "bye")
	})
	return listener
}

func describeRequest(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s %s %s %s%s", r.Method, r.Host, r.RequestURI, r.Header.Get("Proxy-Authorization"), body)
}

func newWorld(t *testing.T, hosts string, adjust ...func(*Proxy)) *world {
	t.Helper()
	web, raw := httptest.NewServer(http.HandlerFunc(describeRequest)), echo(t)
	t.Cleanup(web.Close)
	w := &world{T: t, answers: map[string]string{}, granted: map[string]chan struct{}{}}
	w.Proxy = newProxy(machine{
		lookUp: func(_ context.Context, name string) (addrs []netip.Addr, _ error) {
			w.note("look up " + name)
			for addr := range strings.FieldsSeq(w.answers[name]) {
				addrs = append(addrs, netip.MustParseAddr(addr))
			}
			if addrs == nil {
				addrs = append(addrs, netip.MustParseAddr(publicAddr))
			}
			return addrs, nil
		},
		dial: func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
			w.note("dial " + to.String())
			if to.Port() == 80 {
				return net.Dial("tcp", web.Listener.Addr().String())
			}
			return net.Dial("tcp", raw.Addr().String())
		},
		interfaces: func() (interfaces, error) { return fakeInterfaces, nil },
	}, newPolicy(&pb.Settings{Network: network(hosts), DenyHosts: []string{"denied.test"}}), false)
	for _, f := range adjust {
		f(w.Proxy)
	}
	w.start(t.Context(), listen(t))
	return w
}

func (w *world) note(event string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, event)
}

// happened checks the events since it was last called.
func (w *world) happened(want ...string) {
	w.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.events, want) {
		w.Errorf("got %q, want %q", w.events, want)
	}
	w.events = nil
}

// grant allows one use.
func (w *world) grant(to string) (revoke func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ended := make(chan struct{})
	w.granted[to] = ended
	return func() { close(ended) }
}

func (w *world) job() *Session {
	return w.Begin(call.Grants{
		Try: func(need call.Need) (*call.Hold, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			ended := w.granted[need.Values[0]]
			if ended == nil {
				return nil, nil
			}
			delete(w.granted, need.Values[0])
			w.events = append(w.events, "use "+need.Values[0])
			return &call.Hold{Ended: ended, Release: func() {}}, nil
		},
		Ask: func(_ context.Context, need call.Need) (*call.Hold, error) {
			w.note("ask " + need.Values[0])
			return nil, &fault.Error{Code: fault.ApprovalRequired, ApprovalID: "a_1"}
		},
	})
}

type client struct {
	t *testing.T
	*net.TCPConn
	in *bufio.Reader
}

func dial(t *testing.T, address string) *client {
	t.Helper()
	conn := must(net.Dial("tcp", address))
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return &client{t, conn.(*net.TCPConn), bufio.NewReader(conn)}
}

func (w *world) client() *client { return dial(w.T, w.address.String()) }

// ask sends a request whose Host header names another host, and returns the status and the body.
func (c *client) ask(secret, line, ahead string) string {
	c.t.Helper()
	if line += " HTTP/1.1\r\nHost: other.test\r\n"; secret != "" {
		line += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("job:"+secret)) + "\r\n"
	}
	fmt.Fprint(c, line+"\r\n"+ahead)
	response := must(http.ReadResponse(c.in, nil)) //nolint:bodyclose // A tunnel's body is the connection.
	if response.StatusCode == http.StatusOK && strings.HasPrefix(line, "CONNECT") {
		return "200"
	}
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", string(must(io.ReadAll(response.Body))))
}

func (c *client) expect(secret, line, want string) *client {
	c.t.Helper()
	if got := c.ask(secret, line, ""); !strings.HasPrefix(got, want) {
		c.t.Fatalf("%s: got %q, want %q", line, got, want)
	}
	return c
}

func (c *client) echoes() *client {
	c.t.Helper()
	fmt.Fprintln(c, "ping")
	if got, err := c.in.ReadString('\n'); got != "ping\n" {
		c.t.Fatalf("the echo is %q, %v", got, err)
	}
	return c
}

func (c *client) isClosed() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.in); len(rest) > 0 || err != nil && !strings.Contains(err.Error(), "reset") {
		c.t.Fatalf("the connection is not closed: %q, %v", rest, err)
	}
}
