package egress

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"paddock/internal/fault"
)

const (
	maxHeaderBytes = 64 << 10
	idleTimeout    = 90 * time.Second
	maxIdleServers = 32
)

// A job could fill the executor's log with its own mistakes.
var silent = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)

// webClient is a connection that speaks HTTP.
type webClient struct {
	*accepted
	unread    []byte
	anonymous *Session
}

func (c *webClient) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

type clientKey struct{}

func (p *Proxy) webServer() *http.Server {
	return &http.Server{
		Handler:           http.HandlerFunc(p.serveHTTP),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: p.handshakeTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          silent,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, clientKey{}, conn)
		},
	}
}

// serveHTTP takes each request by itself, whatever came before it on the connection.
func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	client := r.Context().Value(clientKey{}).(*webClient)
	s := client.anonymous
	credential := http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
	if _, secret, ok := credential.BasicAuth(); ok {
		s = p.session(secret)
	}
	if s == nil {
		challenge(w, "this proxy needs the credential in the job's HTTP_PROXY")
		return
	}
	if r.Method == http.MethodConnect {
		s.serveConnect(w, r, client)
		return
	}
	if r.URL.Scheme != "http" && r.URL.Scheme != "https" {
		s.answer(w, fault.New(fault.InvalidArgument, "this is a proxy, and takes CONNECT or a whole http or https URL"))
		return
	}
	to, err := DestinationOf(r.URL)
	if err != nil {
		s.answer(w, err)
		return
	}
	// The transport keeps connections by this, and a kept one is closed as soon as it is no longer allowed.
	r.URL.Host, r.Host = to.String(), to.Authority(r.URL.Scheme)
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 always can.
	s.web().ServeHTTP(w, r)
}

func (s *Session) serveConnect(w http.ResponseWriter, r *http.Request, client *webClient) {
	to, err := ParseDestination(r.RequestURI)
	var server *link
	if err == nil {
		// The request's context would end when a client that has sent everything closes its half.
		server, err = s.connect(s.ctx, to)
	}
	if err != nil {
		s.answer(w, err)
		return
	}
	defer server.Close()
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	early, _ := buffered.Peek(buffered.Reader.Buffered()) // They are there.
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err == nil {
		s.tunnel(client.Conn, server, bytes.Clone(early))
	}
}

func (s *Session) newReverseProxy() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		// It would drop a query that Go cannot parse, which is the server's to judge.
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				to, err := ParseDestination(address)
				if err != nil {
					return nil, err
				}
				server, err := s.connect(ctx, to)
				if err != nil {
					return nil, err
				}
				return server, nil
			},
			DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes, TLSHandshakeTimeout: connectTimeout,
			MaxIdleConns: maxIdleServers, MaxIdleConnsPerHost: maxIdleServers, IdleConnTimeout: idleTimeout,
		},
		FlushInterval: -1,
		BufferPool:    bodyBuffers,
		ErrorLog:      silent,
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, err error) { s.answer(w, err) },
	}
}

func (s *Session) answer(w http.ResponseWriter, err error) {
	why, status := fault.From(err), http.StatusBadGateway
	switch why.Code {
	case fault.Denied:
		status = http.StatusForbidden
		if s.secret == "" {
			// Clients such as git show their credential only when asked, and then the refusal is their job's.
			challenge(w, why.Line())
			return
		}
	case fault.InvalidArgument:
		status = http.StatusBadRequest
	case fault.RateLimited:
		status = http.StatusServiceUnavailable
	}
	http.Error(w, "paddock: "+why.Line(), status)
}

func challenge(w http.ResponseWriter, why string) {
	w.Header().Set("Proxy-Authenticate", `Basic realm="paddock"`)
	http.Error(w, "paddock: "+why, http.StatusProxyAuthRequired)
}

// Copying a body is fastest through a large buffer, which only a few bodies get at once.
const smallBuffer, largeBuffer = 32 << 10, 1 << 20

type bufferPool struct {
	large sync.Pool
	taken slots
}

var bodyBuffers = &bufferPool{sync.Pool{New: func() any { return new([largeBuffer]byte) }}, make(slots, 8)}

func (p *bufferPool) Get() []byte {
	if !p.taken.take() {
		return make([]byte, smallBuffer)
	}
	return p.large.Get().(*[largeBuffer]byte)[:]
}

func (p *bufferPool) Put(buffer []byte) {
	if len(buffer) == largeBuffer {
		p.large.Put((*[largeBuffer]byte)(buffer))
		p.taken.free()
	}
}
