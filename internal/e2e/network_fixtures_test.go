package e2e

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/net/dns/dnsmessage"

	"paddock/internal/e2e/rig"
)

// nameServer is the executor's DNS. Every name is 127.0.0.1 until it is moved.
type nameServer struct {
	mu    sync.Mutex
	moved map[string]netip.Addr
	asked map[string]bool
}

// serveNames must come before the executor starts.
func serveNames(r *rig.Rig) *nameServer {
	conn, err := net.ListenPacket("udp4", "127.0.0.1:0")
	r.Must(err)
	r.T.Cleanup(func() { _ = conn.Close() })
	r.Env = append(r.Env, "PADDOCK_DNS="+conn.LocalAddr().String())
	s := &nameServer{moved: map[string]netip.Addr{}, asked: map[string]bool{}}
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			var query dnsmessage.Message
			if query.Unpack(packet[:n]) == nil && len(query.Questions) == 1 {
				reply := dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true}, Questions: query.Questions}
				reply.Answers = s.answer(query.Questions[0])
				packed, _ := reply.Pack()
				_, _ = conn.WriteTo(packed, from)
			}
		}
	}()
	return s
}

func (s *nameServer) answer(q dnsmessage.Question) []dnsmessage.Resource {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := strings.TrimSuffix(q.Name.String(), ".")
	s.asked[name] = true
	addr, moved := s.moved[name]
	if !moved {
		addr = netip.MustParseAddr("127.0.0.1")
	}
	header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
	switch {
	case q.Type == dnsmessage.TypeA && addr.Is4():
		return []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}}}
	case q.Type == dnsmessage.TypeAAAA && addr.Is6():
		return []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}}}
	}
	return nil
}

func (s *nameServer) move(name string, to netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moved[name] = to
}

func (s *nameServer) wasAsked(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked[name]
}

// webFixture is a server on the loopback that counts the connections that reach it.
type webFixture struct {
	address     netip.AddrPort
	connections atomic.Int32
}

func serveWeb(r *rig.Rig, address string, handler http.Handler) *webFixture {
	listener, err := net.Listen("tcp", address)
	r.Must(err)
	f := &webFixture{address: netip.MustParseAddrPort(listener.Addr().String())}
	server := httptest.NewUnstartedServer(handler)
	server.Listener.Close()
	server.Listener = listener
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			f.connections.Add(1)
		}
	}
	server.Start()
	r.T.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return f
}

// as is the server's port under another host.
func (f *webFixture) as(host string) string { return fmt.Sprint(host, ":", f.address.Port()) }

func saying(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

// packageRegistry has the Go module fixture.test/greet and the npm package greet, and redirects /go?to=URL.
func packageRegistry() http.Handler {
	const module, goMod = "/fixture.test/greet/@v/", "module fixture.test/greet\n"
	mux := http.NewServeMux()
	mux.Handle("/hello", saying("hello from the registry"))
	mux.HandleFunc("/go", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.URL.Query().Get("to"))
		w.WriteHeader(http.StatusFound)
	})
	mux.Handle(module+"list", saying("v1.0.0\n"))
	mux.Handle(module+"v1.0.0.info", saying(`{"Version":"v1.0.0"}`))
	mux.Handle(module+"v1.0.0.mod", saying(goMod))
	mux.HandleFunc(module+"v1.0.0.zip", func(w http.ResponseWriter, _ *http.Request) {
		archive := zip.NewWriter(w)
		for name, content := range map[string]string{"go.mod": goMod, "greet.go": "package greet // hello from go\n"} {
			file, _ := archive.Create("fixture.test/greet@v1.0.0/" + name)
			_, _ = io.WriteString(file, content)
		}
		_ = archive.Close()
	})
	mux.HandleFunc("/greet", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")

		fmt.Fprintf(w, `{"name":"greet","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"greet","version":"1.0.0","dist":{"tarball":"http://%s/greet.tgz"}}}}`, r.Host)
	})
	mux.HandleFunc("/greet.tgz", func(w http.ResponseWriter, _ *http.Request) {
		compressed := gzip.NewWriter(w)
		archive := tar.NewWriter(compressed)
		for _, file := range [][2]string{{"package.json", `{"name":"greet","version":"1.0.0"}`}, {"index.js", "// hello from npm\n"}} {
			_ = archive.WriteHeader(&tar.Header{Name: "package/" + file[0], Mode: 0o644, Size: int64(len(file[1]))})
			_, _ = io.WriteString(archive, file[1])
		}
		_, _ = archive.Close(), compressed.Close()
	})
	return mux
}
