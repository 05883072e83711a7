package egress

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"paddock/internal/executor/call"
	"paddock/internal/fault"
	"paddock/internal/fault/faulttest"
	"paddock/internal/pb"
)

// An entry has one form, and covering is an order: what a wider entry leaves out, no narrower one admits.
func FuzzEntry(f *testing.F) {
	f.Add("*.Example.com.", "*.a*.example.com:443", "x.ab.example.com:443")
	f.Add("10.1.2.3/8", "[::ffff:10.0.0.1]", "10.0.0.1:80")
	f.Add("localhost", "::1", "[::1]:1")
	f.Add("bücher.example", "0x7f.1", "xn--bcher-kva.example:80")
	f.Fuzz(func(t *testing.T, wider, narrower, target string) {
		var entries []Entry
		for _, text := range []string{wider, narrower, target} {
			entry, err := ParseEntry(text)
			if faulttest.Refused(t, err) {
				continue
			}
			if again, err := ParseEntry(entry.String()); err != nil || again != entry || !entry.Covers(entry) {
				t.Errorf("%q is %s, and that %s, %v", text, entry, again, err)
			}
			entries = append(entries, entry)
		}
		if len(entries) == 3 && entries[0].Covers(entries[1]) && entries[1].Covers(entries[2]) && !entries[0].Covers(entries[2]) {
			t.Errorf("%v are not in order", entries)
		}
	})
}

// With the mode public, no spelling leads to an address that the library calls anything else. Nothing is dialled.
func FuzzDestination(f *testing.F) {
	for _, seed := range []string{"Example.com.:443", "[::ffff:a00:1]:80", "[64:ff9b::7f00:1]:80", "[2002:c0a8:1::]:80", "１２７。0.0.1:80", "0177.1:80"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		to, err := ParseDestination(text)
		if faulttest.Refused(t, err) {
			return
		}
		if again, err := ParseDestination(to.String()); err != nil || again != to {
			t.Fatalf("%q is %s, and that %s, %v", text, to, again, err)
		}
		if ip := net.ParseIP(to.Host()); ip != nil {
			needs, err := (&policy{public: true}).judge(route{to: to, addr: to.addr})
			if inner := embedded(to.addr); err == nil && len(needs) == 0 && (!ip.IsGlobalUnicast() || ip.IsPrivate() || !inner.IsGlobalUnicast() || inner.IsPrivate()) {
				t.Errorf("%q passes for public", text)
			}
		}
	})
}

// recording is a client that has sent all that it will.
type recording struct {
	net.Conn
	sent *bytes.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.sent.Read(p) }
func (recording) Write(p []byte) (int, error)  { return len(p), nil }

// A handshake needs the job's secret, and takes no byte of what follows it.
func FuzzSOCKS(f *testing.F) {
	const hello = "\x01\x02\x01\x01u\x06secret"
	f.Add([]byte(hello + "\x05\x01\x00\x03\x0bexample.com\x01\xbbearly"))
	f.Add([]byte(hello + "\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x50"))
	f.Add([]byte("\x01\x00\x05\x01\x00\x04"))
	p := &Proxy{jobs: map[string]*Session{"secret": {}}}
	f.Fuzz(func(t *testing.T, sent []byte) {
		unread := bytes.NewReader(sent)
		c := &socksClient{conn: recording{sent: unread}}
		if p.authenticate(c, nil) == nil {
			return
		}
		start := len(sent) - unread.Len()
		to, code := c.readRequest()
		if c.err != nil || code != replyOK {
			return
		}
		request := sent[start : len(sent)-unread.Len()]
		size := map[byte]int{kindIPv4: 4, kindIPv6: 16, kindName: 1 + int(request[4])}[request[3]]
		if !bytes.HasSuffix(sent[:start], []byte("\x06secret")) || len(request) != 4+size+2 || to.Port() != binary.BigEndian.Uint16(request[4+size:]) {
			t.Errorf("%q leads to %s, with %d bytes left", sent, to, unread.Len())
		}
	})
}

// However requests are written, only the listed host is looked up, and only its port asked for. The machine is made up, and dials nothing.
func FuzzRequests(f *testing.F) {
	f.Add("GET http://Listed.example/a HTTP/1.1\r\nHost: other.example\r\n\r\nCONNECT other.example:80 HTTP/1.1\r\n\r\n")
	f.Add("CONNECT listed.example.:80 HTTP/1.1\r\n\r\nPOST http://listed.example@other.example:81 HTTP/1.1\r\nContent-Length: 1\r\n\r\na")
	f.Add("GET /a HTTP/1.1\r\nHost: listed.example\r\nProxy-Authorization: Basic OmE=\r\n\r\n")
	listed := netip.MustParseAddr("192.0.2.7")
	f.Fuzz(func(t *testing.T, requests string) {
		p := newProxy(machine{
			lookUp: func(_ context.Context, name string) ([]netip.Addr, error) {
				if name != "listed.example" {
					t.Errorf("%q was looked up", name)
				}
				return []netip.Addr{listed}, nil
			},
			dial: func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
				if to != netip.AddrPortFrom(listed, 80) {
					t.Errorf("%s was asked for", to)
				}
				return nil, fault.New(fault.Unavailable, "nothing is dialled")
			},
			interfaces: func() (interfaces, error) { return nil, nil },
		}, newPolicy(&pb.Settings{Network: &pb.Network{Hosts: []string{"listed.example:80", "192.0.2.7:80"}}}), true)
		p.ctx = t.Context()
		ctx := context.WithValue(t.Context(), clientKey{}, &webClient{anonymous: p.Begin(call.Grants{})})
		for from := bufio.NewReader(strings.NewReader(requests)); ; {
			request, err := http.ReadRequest(from)
			if err != nil {
				return
			}
			answer := httptest.NewRecorder()
			if p.serveHTTP(answer, request.WithContext(ctx)); answer.Code < http.StatusBadRequest || !strings.HasPrefix(answer.Body.String(), "paddock: ") {
				t.Errorf("%s %s got %d %s", request.Method, request.RequestURI, answer.Code, answer.Body)
			}
		}
	})
}

// Looking for a hello loses no byte, wherever the first read ends.
func FuzzOpening(f *testing.F) {
	f.Add([]byte("\x16\x03\x01\x00\x05\x01\x00\x00\x01a, and the rest"), uint16(1))
	f.Add(append([]byte("\x16\x03\xff\xff\xff"), make([]byte, 3000)...), uint16(2500))
	f.Add([]byte("SSH-2.0"), uint16(0))
	f.Fuzz(func(t *testing.T, sent []byte, first uint16) {
		cut := min(int(first), len(sent))
		client := recording{sent: bytes.NewReader(sent[cut:])}
		opening, _ := readOpening(client, slices.Clone(sent[:cut]))
		if rest, _ := io.ReadAll(client); !bytes.Equal(append(opening, rest...), sent) {
			t.Errorf("%q became %q and %q", sent, opening, rest)
		}
	})
}
