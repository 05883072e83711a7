package egress

import (
	"cmp"
	"net/netip"
	"slices"

	"paddock/internal/executor/runtimes"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// policy is a workspace's settings, parsed. It is pure, and its zero value allows nothing.
type policy struct {
	public              bool
	allow, deny, models []Entry
	// only, if set, is all that is allowed, wherever it leads.
	only Destination
	// broken refuses everything, since a deny list that cannot be read cannot be kept.
	broken error
}

func newPolicy(settings *pb.Settings) *policy {
	_, modelHosts := runtimes.Denied(settings.GetModelRuntimes())
	allow, allowErr := parseEntries(settings.GetNetwork().GetHosts())
	deny, denyErr := parseEntries(settings.GetDenyHosts())
	models, modelsErr := parseEntries(modelHosts)
	return &policy{
		public: settings.GetNetwork().GetPublic(), allow: allow, deny: deny, models: models,
		broken: cmp.Or(allowErr, denyErr, modelsErr),
	}
}

func (p *policy) isOff() bool { return !p.public && len(p.allow) == 0 }

// forbid refuses what no entry and no grant can allow.
func (p *policy) forbid(to Destination) error {
	const undo = "no approval lifts this; the operator can run `adminctl workspace set DIR %s %s`"
	if p.broken != nil {
		return fault.New(fault.Denied, "the workspace's network settings cannot be read: %v", p.broken).WithHint("the operator can set them again")
	}
	for _, entry := range p.deny {
		if denies(entry, to) {
			return fault.New(fault.Denied, "%s is on the workspace's deny list", to).WithHint(undo, "--undeny-host", fault.Words(entry.String()))
		}
	}
	for _, entry := range p.models {
		if denies(entry, to) {
			return fault.New(fault.Denied, "%s is a model API, which jobs are kept from", to).WithHint(undo, "--remove-model-runtime", fault.Words(entry.String()))
		}
	}
	if to.name == "" && !isHost(to.addr) {
		return fault.New(fault.Denied, "%s is not the address of a host", to)
	}
	return nil
}

// denies reads an entry broadly: a server on the loopback answers to more than one address.
func denies(entry Entry, to Destination) bool {
	if entry.isLoopback() && to.entry().isLoopback() {
		return entry.port == 0 || entry.port == to.port
	}
	return entry.Admits(to) || to.name == "" && entry.Admits(to.at(embedded(to.addr)))
}

// allowsName reports whether the settings let a name be looked up. An address
// and localhost need no lookup, and are judged by allowsAddress alone.
func (p *policy) allowsName(to Destination) bool {
	return to.name == "" || to.name == localhost || p.public || to == p.only ||
		slices.ContainsFunc(p.allow, func(entry Entry) bool { return entry.Admits(to) })
}

// allowsAddress reports whether the settings let an allowed name, or a bare address, lead to addr.
func (p *policy) allowsAddress(to Destination, addr netip.Addr, own interfaces) bool {
	class, restricted := own.classify(addr)
	if to == p.only || !restricted && (to.name != "" || p.public) {
		return true
	}
	return slices.ContainsFunc(p.allow, func(entry Entry) bool {
		narrowEnough := !restricted || entry.name == localhost || entry.prefix.Bits() >= class.block.Bits()
		return narrowEnough && entry.Admits(to.at(addr))
	})
}

// route is a destination and one address that it leads to.
type route struct {
	to   Destination
	addr netip.Addr
	own  interfaces
	// inside is set, and addr is not, if it leads to a server of the workspace's own jobs.
	inside bool
}

// grant is what must be granted for the route's address, if the settings do not allow it.
func (r route) grant() Destination {
	if r.to.name == localhost {
		return r.to
	}
	return r.to.at(r.addr)
}

// judge returns the grants that a route needs, or why none would do.
func (p *policy) judge(r route) (needs []Destination, err error) {
	if err := cmp.Or(p.forbid(r.to), p.forbid(r.to.at(r.addr))); err != nil {
		return nil, err
	}
	if !p.allowsName(r.to) {
		needs = append(needs, r.to)
	}
	if !p.allowsAddress(r.to, r.addr, r.own) {
		needs = append(needs, r.grant())
	}
	return needs, nil
}

// unlisted says why the settings do not allow a host.
func (p *policy) unlisted() string {
	switch {
	case p.only != Destination{}:
		return "only " + p.only.String() + " was granted"
	case p.isOff():
		return "the workspace's network is off"
	}
	return "it is not on the workspace's host list"
}

// unopened says why the settings do not allow a route's address.
func (p *policy) unopened(r route) string {
	class, restricted := r.own.classify(r.addr)
	switch {
	case !restricted || p.only != Destination{}:
		return p.unlisted()
	case r.grant() == r.to:
		return "it is " + class.what + ", which needs an entry of its own"
	}
	return r.to.name + " resolves to it, and it is " + class.what + ", which needs an entry of its own"
}

// loopbackPorts are the ports of the host's loopback that entries name.
func (p *policy) loopbackPorts() (ports []uint16) {
	for _, entry := range p.allow {
		to := Destination{name: localhost, port: entry.port}
		if entry.port != 0 && (entry.name == localhost || to.entry().Covers(entry)) && p.forbid(to) == nil {
			ports = append(ports, entry.port)
		}
	}
	return ports
}
