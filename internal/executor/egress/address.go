package egress

import (
	"net/netip"
	"slices"
)

var (
	localhostAddrs = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour  = netip.MustParsePrefix("2002::/16")
	thisHost   = netip.MustParsePrefix("0.0.0.0/8")
)

// A class says why an address is not public.
type class struct {
	what string
	// block is the widest range whose entry opens the address.
	block netip.Prefix
}

const (
	metadata = "a cloud's metadata address"
	private  = "a private address"
	reserved = "a reserved address"
)

func block(prefix, what string) class { return class{what, netip.MustParsePrefix(prefix)} }

// special has each block before any that holds it.
var special = []class{
	block("169.254.169.254/32", metadata),
	block("169.254.170.2/32", metadata),
	block("100.100.100.200/32", metadata),
	block("168.63.129.16/32", metadata),
	block("fd00:ec2::254/128", metadata),
	block("10.0.0.0/8", private),
	block("100.64.0.0/10", private),
	block("172.16.0.0/12", private),
	block("192.168.0.0/16", private),
	block("fc00::/7", private),
	block("169.254.0.0/16", "a link-local address"),
	block("fe80::/10", "a link-local address"),
	block("192.0.0.0/24", reserved),
	block("192.0.2.0/24", reserved),
	block("192.88.99.0/24", reserved),
	block("198.18.0.0/15", reserved),
	block("198.51.100.0/24", reserved),
	block("203.0.113.0/24", reserved),
	block("240.0.0.0/4", reserved),
	block("2001::/23", reserved), // Teredo is among these.
	block("2001:db8::/32", reserved),
	block("3fff::/20", reserved),
}

// interfaces are the machine's own addresses, each with the length of its network.
type interfaces []netip.Prefix

func (own interfaces) has(addr netip.Addr) bool {
	return addr.IsLoopback() || slices.ContainsFunc(own, func(p netip.Prefix) bool { return p.Addr() == addr })
}

// classify returns false for a public address.
func (own interfaces) classify(addr netip.Addr) (class, bool) {
	alone := netip.PrefixFrom(addr, addr.BitLen())
	switch {
	case addr.IsLoopback():
		return class{"on this machine's loopback", alone}, true
	case own.has(addr):
		return class{"an address of this machine", alone}, true
	case !isHost(addr):
		return class{reserved, alone}, true
	}
	if inner := embedded(addr); inner != addr {
		found, restricted := own.classify(inner)
		return class{found.what, alone}, restricted
	}
	for _, found := range special {
		if found.block.Contains(addr) {
			return found, true
		}
	}
	if addr.Is4() {
		return class{}, false
	}
	// With IPv6, the printer and the router next door have global addresses.
	for _, network := range own {
		if network.Contains(addr) {
			return class{"on this machine's local network", network.Masked()}, true
		}
	}
	return class{reserved, alone}, !globalIPv6.Contains(addr)
}

// isHost is false for a group, and for the addresses that a system takes to mean itself.
func isHost(addr netip.Addr) bool {
	return addr.IsValid() && !addr.IsUnspecified() && !addr.IsMulticast() && !thisHost.Contains(addr)
}

// embedded is the IPv4 address that a gateway would deliver addr to, or else addr.
func embedded(addr netip.Addr) netip.Addr {
	bytes := addr.As16()
	switch {
	case nat64.Contains(addr):
		return netip.AddrFrom4([4]byte(bytes[12:]))
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(bytes[2:]))
	}
	return addr
}
