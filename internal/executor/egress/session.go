package egress

import (
	"cmp"
	"context"
	"net"
	"net/http/httputil"
	"slices"
	"sync"

	"paddock/internal/executor/call"
	"paddock/internal/fault"
)

// Session is one job's use of a proxy: its credential, its grants and its connections.
type Session struct {
	proxy  *Proxy
	grants call.Grants
	secret string
	ctx    context.Context
	cancel context.CancelFunc
	web    func() *httputil.ReverseProxy
	// browsing is set if the job is a browser.
	browsing *Browsing

	// asking lets one connection at a time ask for a grant, so that the job uses it once.
	asking sync.Mutex

	mu       sync.Mutex
	held     map[Destination]bool
	links    map[*link]bool
	refusals []*refusal
}

func (p *Proxy) newSession(grants call.Grants) *Session {
	s := &Session{proxy: p, grants: grants, held: map[Destination]bool{}, links: map[*link]bool{}}
	s.ctx, s.cancel = context.WithCancel(p.ctx)
	s.web = sync.OnceValue(s.newReverseProxy)
	return s
}

// Close ends the job's connections, its credential and its uses of grants.
func (s *Session) Close() {
	s.cancel()
	s.proxy.forget(s)
}

// link is a connection to a server. Its context ends when it is closed, for whatever reason.
type link struct {
	net.Conn
	route  route
	ctx    context.Context
	cancel context.CancelFunc
}

func (l *link) Close() error {
	l.cancel()
	return l.Conn.Close()
}

// connect is the one way to a server.
func (s *Session) connect(ctx context.Context, to Destination) (_ *link, err error) {
	if !s.proxy.servers.take() {
		return nil, fault.New(fault.RateLimited, "the workspace's jobs have %d connections open", maxConnections).WithHint("close some, then try again")
	}
	linkCtx, cancel := context.WithCancel(s.ctx)
	context.AfterFunc(linkCtx, s.proxy.servers.free)
	defer func() {
		if err != nil {
			cancel()
		}
	}()
	ctx, stop := context.WithTimeout(ctx, connectTimeout)
	defer stop()
	defer context.AfterFunc(linkCtx, stop)()

	dial := s.dial
	if s.browsing != nil {
		dial = s.browsing.dial
	}
	conn, taken, err := dial(ctx, to)
	if err != nil {
		return nil, err
	}
	l := &link{Conn: conn, route: taken, ctx: linkCtx, cancel: cancel}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.links[l] = true
	context.AfterFunc(linkCtx, func() {
		conn.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.links, l)
	})
	// A sweep during the dial has missed this link.
	if !s.permits(taken) {
		return nil, fault.New(fault.Denied, "access to %s ended while it was being dialled", to)
	}
	return l, nil
}

func (s *Session) dial(ctx context.Context, to Destination) (net.Conn, route, error) {
	routes, err := s.admit(ctx, to)
	if err != nil {
		return nil, route{}, err
	}
	return s.proxy.machine.dialFirst(ctx, routes)
}

// admit returns the routes to a destination that may be dialled.
func (s *Session) admit(ctx context.Context, to Destination) ([]route, error) {
	if s.ctx.Err() != nil {
		return nil, fault.New(fault.Denied, "the job has ended")
	}
	rules := s.proxy.policy.Load()
	if err := cmp.Or(rules.forbid(to), s.proxy.bounds.Forbid(to)); err != nil {
		return nil, s.refuse(to, err)
	}
	if !rules.allowsName(to) {
		if err := s.acquire(to, rules.unlisted()); err != nil {
			return nil, err
		}
	}
	routes, err := s.proxy.machine.routes(ctx, to)
	if err != nil {
		return nil, err
	}
	if routes, err = sift(routes, func(r route) error { return rules.forbid(to.at(r.addr)) }); err != nil {
		return nil, s.refuse(to, err)
	}
	if open := s.permitted(routes); len(open) > 0 {
		return open, nil
	}
	// The grant may be for any of a name's addresses, and their order varies.
	slices.SortFunc(routes, func(a, b route) int { return a.addr.Compare(b.addr) })
	if !slices.ContainsFunc(routes[1:], func(r route) bool { return s.try(r.grant()) }) {
		if err := s.acquire(routes[0].grant(), rules.unopened(routes[0])); err != nil {
			return nil, err
		}
	}
	if open := s.permitted(routes); len(open) > 0 {
		return open, nil
	}
	return nil, call.ErrGrantEnded
}

func (s *Session) permitted(routes []route) []route {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(routes), func(r route) bool { return !s.permits(r) })
}

// permits needs s.mu held.
func (s *Session) permits(r route) bool {
	if r.inside {
		return s.proxy.policy.Load().forbid(r.to) == nil
	}
	needs, err := s.proxy.policy.Load().judge(r)
	return err == nil && ownPorts.forbid(r) == nil && !slices.ContainsFunc(needs, func(need Destination) bool { return !s.held[need] })
}

// sweep closes the links that are no longer allowed.
func (s *Session) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for l := range s.links {
		if !s.permits(l.route) {
			_ = l.Close() // It may be closed already.
		}
	}
}

// tunnel joins a client to its link. early is what the client has sent ahead.
func (s *Session) tunnel(client net.Conn, server *link, early []byte) {
	relay(server.ctx, client, server.Conn, func() error {
		opening, serverName := readOpening(client, early)
		if err := s.checkServerName(server.route.to, serverName); err != nil {
			return err
		}
		_, err := server.Write(opening)
		return err
	})
}

// checkServerName keeps a TLS client from asking an allowed address for another of the hosts that share it.
func (s *Session) checkServerName(to Destination, serverName string) error {
	if serverName == "" {
		return nil
	}
	name, _, why := parseHost(serverName)
	if why != "" {
		return s.refuse(to, fault.New(fault.Denied, "a TLS handshake with %s named no valid host", to))
	}
	if name == "" || name == to.name {
		return nil
	}
	named, rules := Destination{name: name, port: to.port}, s.proxy.policy.Load()
	if err := rules.forbid(named); err != nil {
		return s.refuse(named, err)
	}
	// Whoever allows an address allows the hosts on it.
	if to.name != "" && to.name != localhost && !rules.allowsName(named) {
		return s.refuse(named, fault.New(fault.Denied, "a TLS handshake named %s on a connection to %s", name, to))
	}
	return nil
}
