package device

import (
	"fmt"
	"path/filepath"
	"regexp"

	"paddock/internal/paths"
)

// Keys are what an ACME client keeps between runs. On a computer, the confined gateway writes them.
type Keys struct {
	// Directory is the server at which AccountURI is registered, and Issuer is that server's name in CAA records.
	Directory  string `json:"directory,omitempty"`
	Issuer     string `json:"issuer,omitempty"`
	AccountURI string `json:"account_uri,omitempty"`
	// AccountKey is in SEC 1 form.
	AccountKey []byte `json:"account_key,omitempty"`
	// Certificate is from EncodeCertificate.
	Certificate string `json:"certificate,omitempty"`
}

// KeysFile holds the Keys.
func KeysFile(state paths.State) string { return filepath.Join(state.Device(), "keys.json") }

// Status is what the confined gateway last said of the tunnel.
type Status struct {
	// Instance is the gateway's, since the file outlasts it.
	Instance  string `json:"instance"`
	Connected bool   `json:"connected"`
	// Certified holds while it has a certificate to serve.
	Certified          bool    `json:"certified"`
	TunnelProblem      Problem `json:"tunnel_problem,omitzero"`
	CertificateProblem Problem `json:"certificate_problem,omitzero"`
}

// Problem is a failure, as the file carries it.
type Problem struct {
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}

// StatusFile holds the Status.
func StatusFile(state paths.State) string { return filepath.Join(state.Device(), "status.json") }

// CAA gives the DNS records that leave the computer's name to its own ACME account, or none if it has no account yet.
// A wildcard certificate is judged by the records of the relay's domain, so that needs one too.
func (p Pairing) CAA(keys Keys) []string {
	// The operator pastes these into a zone, so neither part may end its field.
	plain := regexp.MustCompile(`^[\w.:/~%+=-]+$`)
	if !plain.MatchString(keys.Issuer) || !plain.MatchString(keys.AccountURI) {
		return nil
	}
	return []string{
		fmt.Sprintf(`%s. CAA 0 issue "%s; accounturi=%s"`, Host(p.URL), keys.Issuer, keys.AccountURI),
		fmt.Sprintf(`%s. CAA 0 issuewild ";"`, Host(p.Relay)),
	}
}
