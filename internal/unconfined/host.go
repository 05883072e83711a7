package unconfined

import (
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"paddock/internal/fault"
)

const maxHostBytes = 256

// No part starts with a dash, which ssh would read as an option, or holds what a
// shell would interpret where ssh's configuration puts it into a command.
var hostForm = regexp.MustCompile(`^(?:(\w[\w.@+-]*)@)?(?:(\w[\w.-]*)|\[([0-9A-Fa-f:.]+)\])(?::([0-9]+))?$`)

// Host is where ssh logs in. What is unset is left to the operator's ssh configuration.
type Host struct {
	User string
	// Name keeps its letter case, in which ssh tells one alias from another.
	Name string
	Port uint16
}

// ParseHost reads [USER@]HOST[:PORT], where HOST is a name, an alias or an address.
func ParseHost(text string) (Host, error) {
	invalid := fault.New(fault.InvalidArgument, "%.100q is not an ssh host", text).
		WithHint("write [USER@]HOST[:PORT], with an IPv6 address in brackets; HOST may be an alias from the operator's ssh configuration")
	parts := hostForm.FindStringSubmatch(text)
	if parts == nil || len(text) > maxHostBytes {
		return Host{}, invalid
	}
	host := Host{User: parts[1], Name: parts[2]}
	if parts[3] != "" {
		address, err := netip.ParseAddr(parts[3])
		if err != nil {
			return Host{}, invalid
		}
		host.Name = address.Unmap().String()
	}
	if parts[4] != "" {
		port, err := strconv.ParseUint(parts[4], 10, 16)
		if err != nil || port == 0 {
			return Host{}, invalid
		}
		host.Port = uint16(port)
	}
	return host, nil
}

// String is the form that an ssh grant holds.
func (h Host) String() string {
	text := h.Name
	if strings.Contains(text, ":") {
		text = "[" + text + "]"
	}
	if h.User != "" {
		text = h.User + "@" + text
	}
	if h.Port != 0 {
		text += ":" + strconv.Itoa(int(h.Port))
	}
	return text
}

// CanonicalHost is text in the form that an ssh grant holds.
func CanonicalHost(text string) (string, error) {
	host, err := ParseHost(text)
	return host.String(), err
}
