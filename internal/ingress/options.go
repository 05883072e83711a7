// Package ingress says where a gateway listens and under which URL it is known,
// and keeps the record by which other programs find one that is running.
package ingress

import (
	"cmp"
	"hash/crc32"
	"net"
	"net/netip"
	"net/url"
	"runtime"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"paddock/internal/fault"
	"paddock/internal/paths"
)

// The paths of a gateway.
const (
	MCPPath              = "/mcp"
	HealthPath           = "/healthz"
	ResourceMetadataPath = "/.well-known/oauth-protected-resource"
	ServerMetadataPath   = "/.well-known/oauth-authorization-server"
	AuthorizePath        = "/oauth/authorize"
	ConsentPath          = "/oauth/consent"
	RegisterPath         = "/oauth/register"
	TokenPath            = "/oauth/token" //nolint:gosec // It is a path.
	RevokePath           = "/oauth/revoke"
)

// InstanceHeader is in every answer, and tells one running gateway from any other.
const InstanceHeader = "Paddock-Instance"

// DoctorAgent is the User-Agent of `adminctl doctor`, whose requests are not a client's steps.
const DoctorAgent = "adminctl doctor"

// SigningAlgorithms are those with which a client may sign its assertion.
var SigningAlgorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

const defaultPort = 7223

// Options are the flags of `paddock-gateway serve`, which `adminctl install` and `up` pass on.
type Options struct {
	// Listen is unset for the default.
	Listen netip.AddrPort `json:"listen,omitzero"`
	// PublicURL is an origin in canonical form, or empty for the listener's own.
	PublicURL      string         `json:"public_url,omitempty"`
	TrustedProxies []netip.Prefix `json:"trusted_proxies,omitempty"`
	// Relayed is no flag. It marks a running gateway whose PublicURL is its name at a relay.
	Relayed bool `json:"relayed,omitempty"`
}

// Flags is a flag set, of the standard library or of pflag.
type Flags interface {
	Func(name, usage string, set func(string) error)
}

// Bind declares the flags.
func (o *Options) Bind(flags Flags) {
	flags.Func("listen", "listen on `ADDR`, such as 127.0.0.1:7223; a port alone means the loopback", func(text string) (err error) {
		if o.Listen = (netip.AddrPort{}); text != "" {
			o.Listen, err = parseListen(text)
		}
		return err
	})
	flags.Func("public-url", "the `URL` at which clients reach your reverse proxy, such as https://paddock.example.com", func(text string) (err error) {
		if o.PublicURL = ""; text != "" {
			o.PublicURL, err = parseOrigin(text)
		}
		return err
	})
	flags.Func("trusted-proxy", "believe X-Forwarded-For from the addresses or ranges in `LIST`", AppendRanges(&o.TrustedProxies))
}

// AppendRanges parses a flag that lists addresses and ranges.
func AppendRanges(ranges *[]netip.Prefix) func(string) error {
	return func(list string) error {
		for text := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
			prefix, err := netip.ParsePrefix(text)
			if address, notOne := netip.ParseAddr(text); notOne == nil {
				prefix, err = address.Unmap().Prefix(address.Unmap().BitLen())
			}
			if err != nil {
				return fault.New(fault.InvalidArgument, "%q is neither an address nor a range, such as 127.0.0.1 or 10.0.0.0/8", text)
			}
			*ranges = append(*ranges, prefix)
		}
		return nil
	}
}

// Args is the inverse of Bind.
func (o Options) Args() (args []string) {
	if o.Listen.IsValid() {
		args = append(args, "--listen", o.Listen.String())
	}
	if o.PublicURL != "" {
		args = append(args, "--public-url", o.PublicURL)
	}
	for _, proxy := range o.TrustedProxies {
		args = append(args, "--trusted-proxy", proxy.String())
	}
	return args
}

// Settle fills in the default address, and refuses options that would expose plain HTTP.
func (o Options) Settle(state paths.State) (Options, error) {
	if !o.Listen.IsValid() {
		o.Listen = netip.AddrPortFrom(loopback, defaultPort)
		// Two installations never meet.
		if home, _ := paths.Home(); state != paths.DefaultState(runtime.GOOS, home) {
			o.Listen = netip.AddrPortFrom(loopback, uint16(20000+crc32.ChecksumIEEE([]byte(state))%10000))
		}
	}
	if !o.Listen.Addr().IsLoopback() && !strings.HasPrefix(o.PublicURL, "https:") {
		return o, fault.New(fault.InvalidArgument, "%s is not on the loopback, so tokens would cross a network in plain HTTP", o.Listen).
			WithHint("listen on 127.0.0.1, or give the HTTPS address of the reverse proxy in front with --public-url")
	}
	return o, nil
}

// Issuer is the URL under which a gateway with settled options is known.
func (o Options) Issuer() string { return cmp.Or(o.PublicURL, "http://"+o.Listen.String()) }

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func parseListen(text string) (netip.AddrPort, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = "", text
	}
	if host == "" || strings.EqualFold(host, "localhost") {
		host = loopback.String()
	}
	address, err := netip.ParseAddrPort(net.JoinHostPort(host, port))
	if err != nil {
		return address, fault.New(fault.InvalidArgument, "it is not an address and a port, such as 127.0.0.1:%d", defaultPort)
	}
	return address, nil
}

// IsLoopback reports whether a URL's host name means this machine.
func IsLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || address.IsLoopback()
}

func parseOrigin(text string) (string, error) {
	origin, ok := Origin(strings.TrimSpace(text))
	if !ok {
		return "", fault.New(fault.InvalidArgument, "it must be a scheme and a host with no other path than %s, such as https://paddock.example.com", MCPPath)
	}
	if u, _ := url.Parse(origin); u.Scheme != "https" && !IsLoopback(u.Hostname()) {
		return "", fault.New(fault.InvalidArgument, "it must be HTTPS, unless it is on the loopback")
	}
	return origin, nil
}

// Origin is the canonical origin of a URL that names a gateway or its MCP endpoint, however a person typed it.
func Origin(text string) (origin string, ok bool) {
	u, err := url.Parse(text)
	if err != nil || u.User != nil || strings.ContainsAny(text, "?#") || !utf8.ValidString(u.Host) {
		return "", false
	}
	usualPort := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if path := strings.TrimSuffix(u.EscapedPath(), "/"); usualPort == "" || path != "" && path != MCPPath {
		return "", false
	}
	host, err := idna.Lookup.ToASCII(u.Hostname())
	if address, notOne := netip.ParseAddr(u.Hostname()); notOne == nil && address.Zone() == "" {
		host, err = address.String(), nil
	}
	port, portErr := strconv.ParseUint(cmp.Or(u.Port(), usualPort), 10, 16)
	if err != nil || portErr != nil || host == "" || port == 0 {
		return "", false
	}
	return u.Scheme + "://" + strings.TrimSuffix(net.JoinHostPort(host, strconv.FormatUint(port, 10)), ":"+usualPort), true
}
