package device

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"time"
	"unicode"

	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/tool"
)

// The paths of a relay. Each takes a code or a credential as a bearer token.
const (
	// PairingPath makes a pairing by POST, and ends one by DELETE.
	PairingPath = "/v1/pairing"
	TunnelPath  = "/v1/tunnel"
)

const (
	tradeTimeout = 15 * time.Second
	maxAnswer    = 4096
)

// Issued is what a relay gives for a code.
type Issued struct {
	// Label stands before the relay's domain in the computer's host name.
	Label      string `json:"label"`
	Credential string `json:"credential"`
}

// IsLabel reports whether text is one part of a host name, in canonical form.
func IsLabel(text string) bool {
	return regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`).MatchString(text) && !strings.HasPrefix(text, "xn--")
}

// isSecret holds for the alphabet of codes and credentials.
func isSecret(text string) bool {
	return len(text) >= 16 && len(text) <= 128 && strings.Trim(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// ParseRelay gives the origin of a relay, from its URL or its bare name.
func ParseRelay(text string) (string, error) {
	// Taken for a host name, a code would go to the name server.
	if regexp.MustCompile(`^\s*([A-Z2-7]{5}-){3}[A-Z2-7]{5}\s*$`).MatchString(text) {
		return "", fault.New(fault.InvalidArgument, "that is a pairing code, not a relay's URL").WithHint("the URL comes first: `adminctl relay pair URL CODE`")
	}
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "https://" + text
	}
	origin, ok := ingress.Origin(text)
	if _, notAddress := netip.ParseAddr(Host(origin)); !ok || !strings.HasPrefix(origin, "https:") || notAddress == nil || strings.HasSuffix(Host(origin), ".") {
		return "", fault.New(fault.InvalidArgument, "%q is not a relay's URL", tool.Clip(text, 200)).
			WithHint("give HTTPS and a host name with no path, such as https://relay.example.com")
	}
	return origin, nil
}

// Under is the origin of the computer with a label.
func Under(relay, label string) string {
	return "https://" + label + "." + strings.TrimPrefix(relay, "https://")
}

// Trade completes a pairing with the URL and credential that its relay gives for a code.
func (p Pairing) Trade(ctx context.Context, transport http.RoundTripper, code string) (Pairing, error) {
	code = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.Is(unicode.Pd, r) {
			return -1
		}
		return unicode.ToUpper(r)
	}, code)
	if !isSecret(code) {
		return p, fault.New(fault.InvalidArgument, "that is not a relay's pairing code").WithHint("the relay's owner makes one with `paddock-gateway relay invite LABEL`")
	}
	answer, err := p.ask(ctx, transport, http.MethodPost, code)
	if err != nil {
		return p, err
	}
	var issued Issued
	if json.Unmarshal(answer, &issued) != nil || !IsLabel(issued.Label) || !isSecret(issued.Credential) {
		return p, fault.New(fault.Unavailable, "%s did not answer as a relay does", p.Relay).WithHint("check the URL with the relay's owner")
	}
	p.URL, p.Credential = Under(p.Relay, issued.Label), issued.Credential
	return p, nil
}

// Resign has the relay forget the credential, and succeeds if it already has.
func (p Pairing) Resign(ctx context.Context, transport http.RoundTripper) error {
	if _, err := p.ask(ctx, transport, http.MethodDelete, p.Credential); !fault.Is(err, fault.Denied) {
		return err
	}
	return nil
}

// Transport reaches the relay and the computer's own name directly, as the gateway does.
func (p Pairing) Transport() *http.Transport {
	return &http.Transport{TLSClientConfig: Trusting(Roots(p.Authorities)), DisableKeepAlives: true}
}

// ask follows no redirect.
func (p Pairing) ask(ctx context.Context, transport http.RoundTripper, method, secret string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, tradeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, p.Relay+PairingPath, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+secret)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, Unreachable(p.Relay, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, Refusal(response)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxAnswer))
}

// Unreachable explains a failure to get any answer.
func Unreachable(relay string, err error) error {
	hint := "check that the relay runs, and that this computer can connect to it without a proxy"
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		hint = "if a private authority signed its certificate, name that with `adminctl relay pair --ca FILE`"
	}
	return fault.New(fault.Unavailable, "cannot reach the relay %s: %s", relay, tool.Clip(err.Error(), 500)).WithHint("%s", hint)
}

// Refusal explains an answer in words of our own, since a relay's could tell the operator to run anything.
func Refusal(response *http.Response) error {
	switch response.StatusCode {
	case http.StatusForbidden:
		return fault.New(fault.InvalidArgument, "the code is wrong, used or expired").WithHint("the relay's owner makes a new one with `paddock-gateway relay invite LABEL`")
	case http.StatusUnauthorized:
		return fault.New(fault.Denied, "the relay has revoked this computer").WithHint("run `adminctl relay unpair`, and pair again with a new code")
	case http.StatusTooManyRequests:
		return fault.New(fault.RateLimited, "the relay has had too many attempts").WithHint("wait a minute, and check that no other computer has a copy of this one's state")
	default:
		return fault.New(fault.Unavailable, "the relay answered with status %d", response.StatusCode).WithHint("check the URL with the relay's owner, whose log may say why")
	}
}
