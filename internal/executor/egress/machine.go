package egress

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"paddock/internal/fault"
)

// DNSVariable names, as ADDRESS:PORT in the executor's environment, a server to ask in place of the system's.
const DNSVariable = "PADDOCK_DNS"

const (
	// connectTimeout bounds a lookup and its dials together.
	connectTimeout = 30 * time.Second
	// headStart is how long one address is tried alone before the next joins in.
	headStart = 300 * time.Millisecond
)

// machine is all that a proxy asks of the host's network.
type machine struct {
	lookUp     func(ctx context.Context, name string) ([]netip.Addr, error)
	dial       func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	interfaces func() (interfaces, error)
}

func thisMachine() machine {
	return machine{
		lookUp: lookUp,
		dial: func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", to.String())
		},
		interfaces: readInterfaces,
	}
}

func lookUp(ctx context.Context, name string) ([]netip.Addr, error) {
	resolver := net.DefaultResolver
	if text := os.Getenv(DNSVariable); text != "" {
		server, err := netip.ParseAddrPort(text)
		if err != nil {
			return nil, fault.New(fault.Unavailable, "the executor's %s is not ADDRESS:PORT", DNSVariable).WithHint("correct it, then run `adminctl stop`")
		}
		resolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server.String())
		}}
	}
	addrs, err := resolver.LookupNetIP(ctx, "ip", name)
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		// Its own text names the operator's DNS server.
		if failure.IsNotFound {
			return nil, fault.New(fault.Unavailable, "no host is named %s", name)
		}
		return nil, fault.New(fault.Unavailable, "%s could not be looked up", name).WithHint("the machine may be offline")
	}
	return addrs, err
}

func readInterfaces() (interfaces, error) {
	addrs, err := net.InterfaceAddrs()
	var own interfaces
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			own = append(own, prefix)
		}
	}
	return own, err
}

// sift keeps the routes that neither forbid refuses nor lead to a port of Paddock's. With none left, it gives the first refusal.
func sift(routes []route, forbid func(route) error) ([]route, error) {
	var refusal error
	routes = slices.DeleteFunc(routes, func(r route) bool {
		err := cmp.Or(forbid(r), ownPorts.forbid(r))
		refusal = cmp.Or(refusal, err)
		return err != nil
	})
	if len(routes) == 0 {
		return nil, refusal
	}
	return routes, nil
}

// dialSifted is for the executor's own connections, where no grant counts.
func (m machine) dialSifted(ctx context.Context, to Destination, forbid func(route) error) (net.Conn, error) {
	routes, err := m.routes(ctx, to)
	if err == nil {
		routes, err = sift(routes, forbid)
	}
	if err != nil {
		return nil, err
	}
	conn, _, err := m.dialFirst(ctx, routes)
	return conn, err
}

// routes looks a destination up. They are never empty without an error.
func (m machine) routes(ctx context.Context, to Destination) (routes []route, err error) {
	addrs := []netip.Addr{to.addr}
	if to.name == localhost {
		addrs = localhostAddrs
	} else if to.name != "" {
		if addrs, err = m.lookUp(ctx, to.name); err != nil {
			return nil, err
		}
	}
	if len(addrs) == 0 {
		return nil, fault.New(fault.Unavailable, "%s has no address", to.name)
	}
	own, err := m.interfaces()
	for _, addr := range addrs {
		routes = append(routes, route{to: to, addr: addr.Unmap().WithZone(""), own: own})
	}
	return routes, err
}

// dialFirst returns the first route that answers, so that a family of addresses that drops packets costs little.
func (m machine) dialFirst(ctx context.Context, routes []route) (net.Conn, route, error) {
	type attempt struct {
		conn net.Conn
		by   route
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, won := make(chan attempt), make(chan struct{})
	defer close(won)
	for started, failed := 0, 0; ; {
		var next <-chan time.Time
		if started < len(routes) {
			go func(r route) {
				conn, err := m.dial(ctx, netip.AddrPortFrom(r.addr, r.to.port))
				select {
				case results <- attempt{conn, r, err}:
				case <-won:
					if err == nil {
						conn.Close()
					}
				}
			}(routes[started])
			started, next = started+1, time.After(headStart)
		}
		select {
		case <-next:
		case result := <-results:
			if result.err == nil {
				return result.conn, result.by, nil
			}
			if failed++; failed == len(routes) {
				return nil, route{}, unreachable(result.by.to, result.err)
			}
		}
	}
}

func unreachable(to Destination, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fault.New(fault.Unavailable, "cannot connect to %s: %v", to, errno)
	}
	return fault.New(fault.Unavailable, "%s did not answer", to)
}

// portSet counts listeners by port.
type portSet struct {
	mu        sync.Mutex
	listeners map[uint16]int
	// others may be nil.
	others func(port uint16) bool
}

// ReserveOthers adds the ports on which Paddock's other programs listen to those that no job may reach.
func ReserveOthers(listens func(port uint16) bool) {
	ownPorts.mu.Lock()
	defer ownPorts.mu.Unlock()
	ownPorts.others = listens
}

// ownPorts are those on which this process listens on the host's loopback, for any workspace.
var ownPorts = portSet{listeners: map[uint16]int{}}

// claim returns a release that must be called once.
func (s *portSet) claim(port uint16) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners[port]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.listeners[port]--; s.listeners[port] == 0 {
			delete(s.listeners, port)
		}
	}
}

func (s *portSet) has(port uint16) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listeners[port] > 0 || s.others != nil && s.others(port)
}

func (s *portSet) forbid(r route) error {
	if r.own.has(embedded(r.addr)) && s.has(r.to.port) {
		return fault.New(fault.Denied, "%s is one of Paddock's own ports, which no job may reach", r.to)
	}
	return nil
}
