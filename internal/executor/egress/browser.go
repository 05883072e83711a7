package egress

import (
	"context"
	"net"
	"slices"
	"strings"

	"paddock/internal/executor/call"
	"paddock/internal/fault"
)

// Pages is what a proxy knows of the browser that it serves.
type Pages interface {
	// Want reports whether a page has asked for a destination, or does so shortly.
	// Any other request is the browser's own.
	Want(ctx context.Context, to Destination) bool
	// Dialled hears how each connection for a page went; err is nil if it was made.
	Dialled(to Destination, err error)
}

// Browsing is one browser's use of the network. It is a job's, except that the
// loopback is that of the workspace's jobs, and that only pages get anywhere.
type Browsing struct {
	session *Session
	network *Network
	pages   Pages
}

// Browse serves a browser's proxy until ctx ends. The listener is one of the browser's
// sandbox; if it is nil, the proxy is on the host's loopback and wants a credential.
func (n *Network) Browse(ctx context.Context, listener net.Listener, grants call.Grants, bounds *Bounds, pages Pages) (*Browsing, error) {
	private := listener != nil
	if !private {
		var err error
		if listener, err = listenOnHost(ctx, 0); err != nil {
			return nil, err
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.rules == nil {
		n.read()
	}
	p := newProxy(n.machine, n.rules, private)
	p.bounds = bounds
	p.start(ctx, listener)
	b := &Browsing{session: p.Begin(grants), network: n, pages: pages}
	b.session.browsing = b
	n.browsers = append(n.browsers, p)
	context.AfterFunc(ctx, func() {
		listener.Close()
		n.mu.Lock()
		defer n.mu.Unlock()
		n.browsers = slices.DeleteFunc(n.browsers, func(other *Proxy) bool { return other == p })
	})
	return b, nil
}

// Address is the proxy's, as the browser sees it.
func (b *Browsing) Address() string { return b.session.proxy.address.String() }

// Credential is what a proxy on the host's loopback wants.
func (b *Browsing) Credential() (user, password string) { return proxyUser, b.session.secret }

// Renew lets the next page ask the operator for as many hosts as a new job could.
func (b *Browsing) Renew() {
	b.session.mu.Lock()
	defer b.session.mu.Unlock()
	b.session.refusals = nil
}

func (b *Browsing) dial(ctx context.Context, to Destination) (conn net.Conn, taken route, err error) {
	switch {
	case to.isLocal():
		conn, taken, err = b.dialLocal(ctx, Destination{name: localhost, port: to.port})
	case b.pages.Want(ctx, to):
		conn, taken, err = b.session.dial(ctx, to)
	default:
		return nil, route{}, fault.New(fault.Denied, "no page asked for %s", to)
	}
	b.pages.Dialled(to, err)
	return conn, taken, err
}

// isLocal reports whether a browser takes the destination for this machine.
func (d Destination) isLocal() bool {
	return d.name == localhost || strings.HasSuffix(d.name, "."+localhost) || d.addr.IsUnspecified() || slices.Contains(localhostAddrs, d.addr)
}

// dialLocal reaches a job's server, or else a port of the host's that the operator has opened.
// It files no request: a server that is not up yet is the likelier cause.
func (b *Browsing) dialLocal(ctx context.Context, to Destination) (net.Conn, route, error) {
	s := b.session
	rules := s.proxy.policy.Load()
	if err := rules.forbid(to); err != nil {
		return nil, route{}, s.refuse(to, err)
	}
	if slices.Contains(rules.loopbackPorts(), to.port) && s.proxy.bounds.Forbid(to) == nil {
		return s.dial(ctx, to)
	}
	servers, own := b.network.servers(to.port, s.proxy.bounds)
	if own {
		return nil, route{}, s.refuse(to, fault.New(fault.Denied, "%s is one of Paddock's own ports, which no page may reach", to))
	}
	for _, box := range servers {
		if conn, err := box.Dial(ctx, to.port); err == nil {
			return conn, route{to: to, inside: true}, nil
		}
	}
	if s.proxy.bounds.Forbid(to) != nil {
		return nil, route{}, fault.New(fault.Unavailable, "no job under this contract listens on %s", to).WithHint("start the server with job_run")
	}
	if s.try(to) {
		return s.dial(ctx, to)
	}
	return nil, route{}, fault.New(fault.Unavailable, "no job of the workspace listens on %s", to).
		WithHint("start the server with job_run; for one that runs outside the sandbox, the operator can add %s to the workspace's --network", to)
}

// servers lists the sandboxes whose jobs may listen on a port, unless that port is Paddock's own.
func (n *Network) servers(port uint16, bounds *Bounds) (boxes []Box, own bool) {
	n.mu.Lock()
	attached := slices.Clone(n.boxes)
	n.mu.Unlock()
	own = n.shared && ownPorts.has(port)
	for _, a := range attached {
		own = own || a.proxy.address.Port == int(port)
		// A page under wider bounds would carry out what its server may not send, and one under narrower would read more than its caller.
		alike := bounds.reaches(a.proxy.bounds) && a.proxy.bounds.reaches(bounds)
		// On a shared loopback, any other port is some other program's.
		if block, ok := a.Box.(interface{ Owns(port uint16) bool }); (!n.shared || ok && block.Owns(port)) && alike {
			boxes = append(boxes, a.Box)
		}
	}
	return boxes, own
}
