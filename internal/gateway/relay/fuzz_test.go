package relay

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
)

// scripted is a visitor who sends some bytes and hangs up.
type scripted struct {
	net.Conn
	sends io.Reader
	hears io.Writer
}

func (s scripted) Read(p []byte) (int, error)  { return s.sends.Read(p) }
func (s scripted) Write(p []byte) (int, error) { return s.hears.Write(p) }

// Peeking loses no byte and says nothing, however the bytes are cut, with or without a balancer's header.
func FuzzHello(f *testing.F) {
	var hello bytes.Buffer
	_ = tls.Client(scripted{sends: strings.NewReader(""), hears: &hello}, &tls.Config{ServerName: "A.relay.example", CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake()
	if name, _, _ := readHello(scripted{sends: bytes.NewReader(hello.Bytes())}); name != "a.relay.example" {
		f.Fatalf("the seed is for %q", name)
	}
	f.Add(hello.Bytes())
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, sends []byte) {
		var heard bytes.Buffer
		slow := scripted{sends: iotest.OneByteReader(bytes.NewReader(sends)), hears: &heard}
		balanced := &arrival{Conn: scripted{sends: strings.NewReader("PROXY TCP4 192.0.2.7 192.0.2.1 9 443\r\n" + string(sends)), hears: &heard}}
		if !balanced.readProxyHeader() || balanced.from.String() != "192.0.2.7:9" {
			t.Fatalf("the header gave %s", balanced.from)
		}
		names := map[string]bool{}
		for _, conn := range []net.Conn{slow, balanced} {
			name, sent, ok := readHello(conn)
			if rest, _ := io.ReadAll(conn); !bytes.Equal(append(sent, rest...), sends) || len(sent) > maxHello || heard.Len() > 0 {
				t.Errorf("it kept %q, left %q and said %q", sent, rest, &heard)
			}
			names[fmt.Sprint(ok, name)] = true
		}
		if len(names) != 1 {
			t.Errorf("it has two readings: %v", names)
		}
	})
}

// A header gives an address, and only what follows it is passed on.
func FuzzProxyHeader(f *testing.F) {
	f.Add("PROXY TCP6 2001:db8::7 2001:db8::1 9 443\r\nrest")
	f.Add("PROXY UNKNOWN\r\n")
	f.Add("\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c\xc0\x00\x02\x07\xc0\x00\x02\x01\x00\x09\x01\xbbrest")
	f.Fuzz(func(t *testing.T, sends string) {
		if a := (&arrival{Conn: scripted{sends: strings.NewReader(sends)}}); a.readProxyHeader() {
			if rest, _ := io.ReadAll(a); !a.from.IsValid() || !strings.HasSuffix(sends[1:], string(rest)) {
				t.Errorf("%q is from %s, with %q", sends, a.from, rest)
			}
		}
	})
}
