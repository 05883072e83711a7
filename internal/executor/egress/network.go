package egress

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Box is the part of a sandbox.Box that a network needs.
type Box interface {
	Proxy(ctx context.Context) (net.Listener, error)
	Listen(ctx context.Context, port uint16) (net.Listener, error)
	Dial(ctx context.Context, port uint16) (net.Conn, error)
	Done() <-chan struct{}
	Close() error
}

// Network is one workspace's proxies and forwards. It is safe for concurrent use.
type Network struct {
	ctx context.Context
	// shared is set where jobs have the host's own loopback.
	shared   bool
	machine  machine
	settings func() *pb.Settings

	mu       sync.Mutex
	rules    *policy
	wanted   []forward
	boxes    []*attached
	browsers []*Proxy
	forwards map[forward]func()
}

type forward struct{ jobPort, hostPort uint16 }

func forwardsOf(settings *pb.Settings) (forwards []forward) {
	for _, f := range settings.GetForwards() {
		forwards = append(forwards, forward{uint16(f.GetJobPort()), uint16(f.GetHostPort())})
	}
	return forwards
}

type attached struct {
	Box
	proxy *Proxy
	// ports are those of the loopback that were opened to its jobs, each with what closes it again.
	ports map[uint16]func()
}

// NewNetwork listens nowhere until a sandbox is attached. settings returns the current ones.
func NewNetwork(ctx context.Context, goos string, settings func() *pb.Settings) *Network {
	return &Network{ctx: ctx, shared: goos != "linux", machine: thisMachine(), settings: settings, forwards: map[forward]func(){}}
}

// Attach serves a sandbox's proxy for as long as the sandbox lasts.
func (n *Network) Attach(ctx context.Context, box Box, bounds *Bounds) (*Proxy, error) {
	listener, err := box.Proxy(ctx)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.rules == nil {
		n.read()
	}
	a := &attached{Box: box, proxy: newProxy(n.machine, n.rules, !n.shared), ports: map[uint16]func(){}}
	a.proxy.bounds = bounds
	a.proxy.start(n.ctx, listener)
	n.boxes = append(n.boxes, a)
	go func() {
		<-box.Done()
		a.proxy.close()
		n.mu.Lock()
		defer n.mu.Unlock()
		n.boxes = slices.DeleteFunc(n.boxes, func(other *attached) bool { return other == a })
	}()
	return a.proxy, nil
}

func (n *Network) read() {
	settings := n.settings()
	n.rules, n.wanted = newPolicy(settings), forwardsOf(settings)
}

// Refresh applies the current settings. When it returns, what they no longer allow is closed.
func (n *Network) Refresh() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.read()
	closeUnwanted(n.forwards, n.wanted)
	for _, a := range n.boxes {
		a.proxy.update(n.rules)
		closeUnwanted(a.ports, n.ports())
	}
	for _, p := range n.browsers {
		p.update(n.rules)
	}
	n.open() // The next job is told what failed.
}

// Prepare opens the forwards and loopback ports that are not open yet, and says which cannot be.
func (n *Network) Prepare() (warnings []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.open()
}

// Close frees the host's ports at once. The end of the network's context does the rest.
func (n *Network) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	closeUnwanted(n.forwards, nil)
}

func closeUnwanted[K comparable](open map[K]func(), wanted []K) {
	maps.DeleteFunc(open, func(key K, stop func()) bool {
		unwanted := !slices.Contains(wanted, key)
		if unwanted {
			stop()
		}
		return unwanted
	})
}

// ports are those of the loopback that jobs need opened. On a shared one that includes their own servers'.
func (n *Network) ports() []uint16 {
	ports := n.rules.loopbackPorts()
	for _, f := range n.wanted {
		if n.shared && n.rules.forbid(Destination{name: localhost, port: f.jobPort}) == nil {
			ports = append(ports, f.jobPort)
		}
	}
	return ports
}

func (n *Network) open() (warnings []string) {
	if n.ctx.Err() != nil || len(n.boxes) == 0 {
		return nil
	}
	for _, f := range n.wanted {
		if n.forwards[f] != nil || n.shared && f.jobPort == f.hostPort {
			continue
		}
		if err := n.openForward(f); err != nil {
			warnings = append(warnings, fmt.Sprintf("port %d is not forwarded: %s", f.jobPort, elsewhere(f, err).Line()))
		}
	}
	for _, port := range n.ports() {
		for _, a := range n.boxes {
			if err := n.openPort(a, port); err != nil {
				warnings = append(warnings, fmt.Sprintf("port %d of this machine's loopback is not open to jobs: %v", port, err))
			}
		}
	}
	return slices.Compact(warnings)
}

func (n *Network) openPort(a *attached, port uint16) error {
	forwarded := slices.ContainsFunc(n.wanted, func(f forward) bool { return f.jobPort == port })
	if a.ports[port] != nil || !a.proxy.bounds.admitsLoopback(port) && (!forwarded || slices.Contains(n.rules.loopbackPorts(), port)) {
		return nil
	}
	// A port of a shared loopback is opened with whatever listens on it, and no proxy stands between.
	meant := slices.Contains(n.rules.loopbackPorts(), port) || slices.ContainsFunc(n.boxes, func(other *attached) bool { return other.ports[port] != nil })
	if n.shared && (ownPorts.has(port) || !meant) {
		if err := checkFree(port); err != nil {
			return err
		}
	}
	listener, err := a.Listen(n.ctx, port)
	switch {
	case err != nil:
		return err
	case n.shared:
		// A running job's profile cannot be narrowed.
		a.ports[port] = func() { _ = a.Close() }
	default:
		a.ports[port] = a.proxy.mirror(listener, port)
	}
	return nil
}

func (n *Network) openForward(f forward) error {
	if err := checkFree(f.hostPort); err != nil {
		return err
	}
	listener, err := listenOnHost(n.ctx, f.hostPort)
	if err != nil {
		return err
	}
	release := ownPorts.claim(f.hostPort)
	stop := serve(n.ctx, listener, make(slots, maxConnections), func(ctx context.Context, client *accepted) {
		defer client.Close()
		n.mu.Lock()
		boxes := slices.Clone(n.boxes)
		n.mu.Unlock()
		for _, box := range boxes {
			if server, err := box.Dial(ctx, f.jobPort); err == nil {
				relay(ctx, client.Conn, server, nil)
				return
			}
		}
	})
	n.forwards[f] = func() {
		stop()
		listener.Close()
		release()
	}
	return nil
}

func elsewhere(f forward, err error) *fault.Error {
	return fault.From(err).WithHint("free it, or the operator can choose another host port with --forward %d:PORT", f.jobPort)
}

// CheckSettings refuses a change that could not work.
func CheckSettings(before, after *pb.Settings) error {
	p := newPolicy(after)
	if p.broken != nil {
		return p.broken
	}
	for _, entry := range p.allow {
		if entry.isLoopback() && (entry.port == 0 || entry.name == "" && !entry.prefix.IsSingleIP()) {
			return fault.New(fault.InvalidArgument, "%s would open every service on this machine's loopback", entry).
				WithHint("name one with its port, such as localhost:5000")
		}
	}
	had := forwardsOf(before)
	for _, f := range forwardsOf(after) {
		if slices.Contains(p.loopbackPorts(), f.jobPort) {
			return fault.New(fault.Conflict, "the jobs' port %d cannot both lead to your loopback and be forwarded from it", f.jobPort).
				WithHint("have the job's server listen on another port, or take the port off --network")
		}
		if slices.ContainsFunc(had, func(old forward) bool { return old.hostPort == f.hostPort }) {
			continue
		}
		if err := checkFree(f.hostPort); err != nil {
			return elsewhere(f, err)
		}
	}
	return nil
}
