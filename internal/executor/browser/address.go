package browser

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"paddock/internal/executor/egress"
	"paddock/internal/fault"
	"paddock/internal/tool"
)

const blank = "about:blank"

// bareAddress is a host with no scheme, such as localhost:3000/app.
var bareAddress = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?([/?#]|$)`) })

// CheckURL returns the URL to load for what a caller gave, which must be a web page's.
func CheckURL(text string) (string, error) {
	text = strings.TrimSpace(text)
	if parts := bareAddress().FindStringSubmatch(text); parts != nil {
		if _, err := netip.ParseAddr(strings.Trim(parts[1], "[]")); err == nil || parts[2] != "" || parts[1] == "localhost" {
			return "http://" + text, nil
		}
		return "https://" + text, nil
	}
	if text == blank || isWeb(text) {
		return text, nil
	}
	if scheme, _, found := strings.Cut(text, ":"); found && !strings.ContainsAny(scheme, " /") {
		return "", fault.New(fault.Denied, "%q is not a web page: only http and https are ever opened", tool.Clip(text, 100)).
			WithHint("to see a workspace's file, serve it from a job, as with `python3 -m http.server`, and open localhost")
	}
	return "", fault.New(fault.InvalidArgument, "%q is not a URL", tool.Clip(text, 100)).WithHint("write one such as http://localhost:3000/")
}

func isWeb(address string) bool {
	start := strings.ToLower(address[:min(len(address), len("https://"))])
	return start == "https://" || strings.HasPrefix(start, "http://")
}

// appSchemes are those for which a browser starts another program without asking. A link to one shows an error page instead.
var appSchemes = []string{"mailto", "news", "snews"}

// mayShow reports whether a document is one that a web page could have made.
func mayShow(address string) bool {
	address, _, _ = strings.Cut(address, "#")
	scheme, _, _ := strings.Cut(address, ":")
	return address == "" || address == blank || slices.Contains(appSchemes, scheme) || isWeb(strings.TrimPrefix(address, "blob:"))
}

// destinationOf is where the browser connects for a URL that it has made canonical.
func destinationOf(address string) (egress.Destination, bool) {
	scheme, rest, _ := strings.Cut(address, "://")
	// Go refuses some paths that a browser sends.
	authority, _, _ := strings.Cut(rest, "/")
	parsed, err := url.Parse(scheme + "://" + authority[strings.LastIndexByte(authority, '@')+1:])
	if err != nil || !slices.Contains([]string{"http", "ws", "https", "wss"}, scheme) {
		return egress.Destination{}, false
	}
	to, err := egress.DestinationOf(parsed)
	return to, err == nil
}

// CanonicalEndpoint is text in the form that a browser-attach grant holds.
func CanonicalEndpoint(text string) (string, error) {
	address := strings.TrimSuffix(strings.TrimPrefix(text, "http://"), "/")
	if port, ok := strings.CutPrefix(address, "localhost:"); ok {
		address = "127.0.0.1:" + port
	}
	endpoint, err := netip.ParseAddrPort(address)
	if err != nil || !endpoint.Addr().IsLoopback() || endpoint.Port() == 0 || endpoint.Addr().Zone() != "" {
		return "", fault.New(fault.InvalidArgument, "%q is not a port of this machine's loopback", tool.Clip(text, 100)).
			WithHint("give the browser's --remote-debugging-port as endpoint=127.0.0.1:9222")
	}
	return netip.AddrPortFrom(endpoint.Addr().Unmap(), endpoint.Port()).String(), nil
}
