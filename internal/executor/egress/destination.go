// Package egress is the only way from a sandbox to the network: one proxy that
// speaks HTTP, CONNECT and SOCKS5, and the forwards that lead the other way.
//
// Clients, and the answers of DNS, are untrusted. A destination is parsed once
// and judged by its name before any lookup, so a refused name leaves the machine
// in no form. Then each address is judged, and that very address is dialled.
package egress

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

const (
	localhost    = "localhost"
	notAHost     = "it is not a valid name or address"
	maxNameBytes = 253
	// maxTextBytes leaves room for a name whose Unicode form is longer than its ASCII one.
	maxTextBytes = 1024
)

var (
	// Real hosts have underscores, and hyphens where IDNA would allow none.
	toASCII   = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	validName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^([a-z0-9_*][a-z0-9_*-]{0,62}\.)*[a-z0-9_][a-z0-9_-]{0,62}$`)
	})
	// The C library reads 2130706433, 0x7f.1 and 0177.0.0.1 as addresses, and other parsers disagree on which.
	endsInNumber = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
)

// Destination is one host and port, in canonical form. It is comparable.
type Destination struct {
	// Either name or addr is set.
	name string
	addr netip.Addr
	port uint16
}

// ParseDestination reads HOST:PORT.
func ParseDestination(text string) (Destination, error) {
	entry, err := ParseEntry(text)
	switch {
	case err != nil:
		return Destination{}, err
	case entry.port == 0:
		return Destination{}, invalid(text, "it has no port").WithHint("write HOST:PORT, such as example.com:443")
	case strings.Contains(entry.name, "*"), entry.name == "" && !entry.prefix.IsSingleIP():
		return Destination{}, invalid(text, "it names more than one host").WithHint("wildcards and ranges belong in a workspace's --network list")
	}
	return Destination{name: entry.name, addr: entry.prefix.Addr(), port: entry.port}, nil
}

// usualPorts are those of the web's schemes.
var usualPorts = map[string]string{"http": "80", "ws": "80", "https": "443", "wss": "443"}

// DestinationOf is where a URL leads. One of another scheme than the web's must name its port.
func DestinationOf(u *url.URL) (Destination, error) {
	return ParseDestination(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), usualPorts[u.Scheme])))
}

// Authority is the destination as a URL of that scheme names it.
func (d Destination) Authority(scheme string) string {
	return strings.TrimSuffix(d.String(), ":"+usualPorts[scheme])
}

// Host is the name or the address, without brackets.
func (d Destination) Host() string {
	if d.name != "" {
		return d.name
	}
	return d.addr.String()
}

// Port is never zero.
func (d Destination) Port() uint16 { return d.port }

func (d Destination) String() string { return net.JoinHostPort(d.Host(), strconv.Itoa(int(d.port))) }

func (d Destination) at(addr netip.Addr) Destination { return Destination{addr: addr, port: d.port} }

func (d Destination) entry() Entry {
	return Entry{name: d.name, prefix: netip.PrefixFrom(d.addr, d.addr.BitLen()), port: d.port}
}

// parseHost returns a name, which may hold wildcards, or else a range of addresses.
func parseHost(host string) (name string, prefix netip.Prefix, why string) {
	if strings.Contains(host, "%") {
		return "", prefix, "a zone or an escape has no place in a host"
	}
	if strings.Contains(host, "/") {
		prefix, err := netip.ParsePrefix(host)
		if err != nil || prefix.Addr().Is4In6() {
			return "", prefix, "it is neither a host nor a range of addresses"
		}
		return "", prefix.Masked(), ""
	}
	name, err := toASCII.ToASCII(host)
	if err != nil || !utf8.ValidString(host) {
		return "", prefix, notAHost
	}
	name = strings.TrimSuffix(name, ".")
	if addr, err := netip.ParseAddr(name); err == nil && addr.Zone() == "" {
		addr = addr.Unmap()
		return "", netip.PrefixFrom(addr, addr.BitLen()), ""
	}
	switch {
	case len(name) > maxNameBytes, !validName().MatchString(name), strings.Contains(name, "**"):
		return "", prefix, notAHost
	case endsInNumber.MatchString(name):
		return "", prefix, "an IPv4 address must be four decimal numbers with no leading zeros"
	}
	return name, prefix, ""
}

func invalid(text, why string) *fault.Error {
	return fault.New(fault.InvalidArgument, "%+q cannot be used as a host: %s", tool.Clip(text, 100), why)
}
