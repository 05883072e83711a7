package front

import (
	"net/http"
	"net/netip"
	"net/url"
	"testing"

	"paddock/internal/ingress"
)

// What a visitor puts before the proxy's own entry counts for nothing, and so does all that a stranger says.
func FuzzVisitor(f *testing.F) {
	f.Add("198.51.100.1, 127.0.0.1")
	f.Add("::ffff:127.0.0.1,,unknown")
	trusted := []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	f.Fuzz(func(t *testing.T, claim string) {
		for peer, forwarded := range map[string]string{"127.0.0.1:1": claim + ", 192.0.2.7", "192.0.2.7:1": claim} {
			if got := visitor(&http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": {claim, forwarded}}}, trusted); got.String() != "192.0.2.7" {
				t.Errorf("%q from %s passes for %s", forwarded, peer, got)
			}
		}
	})
}

// No page of another site gets through, under any name.
func FuzzMisdirected(f *testing.F) {
	f.Add("Paddock.example:443", "https://paddock.example")
	f.Add("localhost:7223", "http://localhost:7223")
	f.Add("other.example", "http://other.example")
	f.Fuzz(func(t *testing.T, host, origin string) {
		const issuer = "https://paddock.example"
		passes := misdirected(&http.Request{Host: host, Header: http.Header{"Origin": {origin}}}, issuer) == ""
		if page, err := url.Parse(origin); passes && origin != issuer && err == nil && !ingress.IsLoopback(page.Hostname()) {
			t.Errorf("a page of %q passes at %q", origin, host)
		}
	})
}
