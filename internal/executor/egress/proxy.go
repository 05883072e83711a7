package egress

import (
	"context"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"paddock/internal/executor/call"
)

const handshakeTimeout = 10 * time.Second

// Proxy serves the jobs of one sandbox.
type Proxy struct {
	// bounds hold for all its sessions.
	bounds  *Bounds
	machine machine
	address *net.TCPAddr
	// private is set where only this sandbox's jobs can connect, so that a client needs no credential.
	private bool
	policy  atomic.Pointer[policy]

	ctx              context.Context
	close            func()
	clients, servers slots
	handshakeTimeout time.Duration
	web              *handoff

	mu   sync.Mutex
	jobs map[string]*Session
	// shared serves what cannot be traced to one job. It has no grants, and ends with the last job.
	shared *Session
}

func newProxy(m machine, rules *policy, private bool) *Proxy {
	p := &Proxy{
		machine: m, private: private, jobs: map[string]*Session{},
		clients: make(slots, maxConnections), servers: make(slots, maxConnections), handshakeTimeout: handshakeTimeout,
	}
	p.policy.Store(rules)
	return p
}

// start serves until close, or the end of ctx. The listener stays the caller's.
func (p *Proxy) start(ctx context.Context, listener net.Listener) {
	ctx, cancel := context.WithCancel(ctx)
	p.ctx, p.address = ctx, listener.Addr().(*net.TCPAddr)
	p.web = &handoff{ctx: ctx, address: p.address, conns: make(chan net.Conn)}
	release := func() {}
	if !p.private {
		release = ownPorts.claim(portOf(listener))
	}
	serve(ctx, listener, p.clients, p.greet)
	go p.webServer().Serve(p.web) //nolint:errcheck // It only ever says that the listener closed.
	p.close = sync.OnceFunc(func() {
		cancel()
		release()
	})
	context.AfterFunc(ctx, p.close)
}

// greet tells the protocols apart by their first byte.
func (p *Proxy) greet(_ context.Context, client *accepted) {
	// Decided now, or a request that a job left queued could pass for a later job's.
	anonymous := p.anonymous()
	first := make([]byte, 1)
	_ = client.SetDeadline(time.Now().Add(p.handshakeTimeout)) // It fails only if the read will.
	switch _, err := io.ReadFull(client, first); {
	case err != nil:
		client.Close()
	case first[0] == socksVersion:
		defer client.Close()
		p.serveSOCKS(client.Conn, anonymous)
	default:
		_ = client.SetDeadline(time.Time{}) // The HTTP server sets its own.
		p.web.give(&webClient{accepted: client, unread: first, anonymous: anonymous})
	}
}

// Begin gives a job its way out. The session must be closed.
func (p *Proxy) Begin(grants call.Grants) *Session {
	s := p.newSession(grants)
	s.secret = rand.Text()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.jobs[s.secret] = s
	return s
}

func (p *Proxy) forget(s *Session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if delete(p.jobs, s.secret); len(p.jobs) == 0 && p.shared != nil {
		p.shared.cancel()
		p.shared = nil
	}
}

// session returns nil for a secret that is no live job's.
func (p *Proxy) session(secret string) *Session {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.jobs[secret]
}

// anonymous is the session of a client that shows no credential, or nil if it must show one.
func (p *Proxy) anonymous() *Session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.private || len(p.jobs) == 0 {
		return nil
	}
	if len(p.jobs) == 1 {
		for _, only := range p.jobs {
			return only
		}
	}
	return p.sharedSession()
}

// sharedSession needs p.mu held, and a live job.
func (p *Proxy) sharedSession() *Session {
	if p.shared == nil {
		p.shared = p.newSession(call.Grants{})
	}
	return p.shared
}

// update returns once each connection that the new policy does not allow is closed.
func (p *Proxy) update(rules *policy) {
	p.policy.Store(rules)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.jobs {
		s.sweep()
	}
	if p.shared != nil {
		p.shared.sweep()
	}
}

// mirror leads a listener on the sandbox's private loopback to the same port of the host's.
func (p *Proxy) mirror(listener net.Listener, port uint16) (stop func()) {
	end := serve(p.ctx, listener, p.clients, func(_ context.Context, client *accepted) {
		defer client.Close()
		if s := p.anonymous(); s != nil {
			if server, err := s.connect(s.ctx, Destination{name: localhost, port: port}); err == nil {
				defer server.Close()
				relay(server.ctx, client.Conn, server.Conn, nil)
			}
		}
	})
	return func() {
		end()
		listener.Close()
	}
}

// handoff is the listener from which the HTTP server takes the clients that speak HTTP.
type handoff struct {
	ctx     context.Context
	address net.Addr
	conns   chan net.Conn
}

func (h *handoff) give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.ctx.Done():
		conn.Close()
	}
}

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.ctx.Done():
		return nil, http.ErrServerClosed
	}
}

func (h *handoff) Addr() net.Addr { return h.address }

func (*handoff) Close() error { return nil }
