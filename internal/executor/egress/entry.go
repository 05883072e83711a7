package egress

import (
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/pb"
)

const entryForms = "write a host with no scheme or path, such as example.com, *.example.com:443, 10.0.0.0/8 or [::1]:5000"

// Entry is an item of a host list or a deny list.
type Entry struct {
	// Either name or prefix is set.
	name   string
	prefix netip.Prefix
	// port is zero for any.
	port uint16
}

// ParseEntry reads HOST[:PORT]. HOST is a name, an address or a range of addresses.
// In a name, a first label of * stands for one or more labels, and any other * for a part of one.
func ParseEntry(text string) (Entry, error) {
	var entry Entry
	host, port, why := splitPort(text)
	if why == "" {
		entry.port = port
		entry.name, entry.prefix, why = parseHost(host)
	}
	switch {
	case host == "*":
		return Entry{}, invalid(text, "a wildcard needs a domain").WithHint("the mode `public` allows every public host")
	case why != "":
		return Entry{}, invalid(text, why).WithHint(entryForms)
	}
	return entry, nil
}

func splitPort(text string) (host string, port uint16, why string) {
	host, digits, hasPort := strings.Cut(text, ":")
	switch {
	case len(text) > maxTextBytes:
		return "", 0, "it is too long"
	case strings.Contains(text, "://"):
		return "", 0, "it is a URL"
	case strings.HasPrefix(text, "["):
		inside, rest, closed := strings.Cut(text[1:], "]")
		host = inside
		if digits, hasPort = strings.CutPrefix(rest, ":"); !closed || !strings.Contains(host, ":") || rest != "" && !hasPort {
			return "", 0, "brackets go around an IPv6 address"
		}
	case strings.Contains(digits, ":"):
		host, hasPort = text, false
	}
	if !hasPort {
		return host, 0, ""
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || number == 0 {
		return "", 0, "a port is a number from 1 to 65535"
	}
	return host, uint16(number), ""
}

func (e Entry) String() string {
	host := e.name
	switch {
	case e.prefix.IsSingleIP():
		host = e.prefix.Addr().String()
	case e.prefix.IsValid():
		host = e.prefix.String()
	}
	if e.prefix.Addr().Is6() {
		host = "[" + host + "]"
	}
	if e.port != 0 {
		host += ":" + strconv.Itoa(int(e.port))
	}
	return host
}

// Covers reports whether e matches everything that other matches.
func (e Entry) Covers(other Entry) bool {
	switch {
	case e.port != 0 && e.port != other.port:
		return false
	case other.name != "":
		return e.name != "" && coversName(e.name, other.name)
	case e.name == localhost:
		return other.prefix.IsSingleIP() && slices.Contains(localhostAddrs, other.prefix.Addr())
	}
	return e.prefix.Contains(other.prefix.Addr()) && e.prefix.Bits() <= other.prefix.Bits()
}

// Admits reports whether e matches a destination.
func (e Entry) Admits(to Destination) bool { return e.Covers(to.entry()) }

// coversName lets a wildcard in name be matched only by one that reaches as far.
func coversName(pattern, name string) bool {
	if !strings.Contains(pattern, "*") {
		return pattern == name
	}
	want, labels := strings.Split(pattern, "."), strings.Split(name, ".")
	if want[0] == "*" && len(labels) >= len(want) {
		labels = labels[len(labels)-len(want):]
	}
	return slices.EqualFunc(want, labels, func(pattern, label string) bool {
		matched, _ := path.Match(pattern, label) // A name has no special character but *.
		return matched
	})
}

// isLoopback reports whether the entry names only the loopback.
func (e Entry) isLoopback() bool {
	return e.name == localhost || e.prefix.Addr().IsLoopback()
}

func parseEntries(texts []string) ([]Entry, error) {
	entries := make([]Entry, len(texts))
	for i, text := range texts {
		var err error
		if entries[i], err = ParseEntry(text); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// Widens reports whether after may allow a connection that before does not.
func Widens(before, after *pb.Network) bool {
	had, _ := parseEntries(before.GetHosts()) // A list that cannot be read allows nothing.
	has, err := parseEntries(after.GetHosts())
	if err != nil || after.GetPublic() && !before.GetPublic() {
		return true
	}
	return slices.ContainsFunc(has, func(entry Entry) bool {
		if before.GetPublic() && entry.name != "" && entry.name != localhost {
			return false
		}
		// A part of a range can open what the whole does not, such as one of the machine's own addresses.
		return !slices.ContainsFunc(had, func(old Entry) bool {
			return old.Covers(entry) && (old.name != "" || old.prefix == entry.prefix)
		})
	})
}

// Describe is a network as the operator would write it.
func Describe(network *pb.Network) string {
	words := network.GetHosts()
	if network.GetPublic() {
		words = append([]string{"public"}, words...)
	}
	if len(words) == 0 {
		return "off"
	}
	return strings.Join(words, ",")
}
