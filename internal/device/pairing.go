// Package device is this computer's side of a pairing with a relay: the record
// of it, the trade that makes it, and what the gateway keeps and reports for it.
//
// The executor writes the pairing, and the gateway follows it. Nothing that a relay says is trusted.
package device

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"syscall"

	"paddock/internal/fault"
	"paddock/internal/paths"
)

// DefaultDirectory is Let's Encrypt's.
const DefaultDirectory = "https://acme-v02.api.letsencrypt.org/directory"

// Pairing is zero when there is none.
type Pairing struct {
	// Relay is the relay's own origin, and URL is this computer's under it.
	Relay      string `json:"relay"`
	URL        string `json:"url"`
	Credential string `json:"credential"`
	// Directory is the ACME server's, or empty if the operator supplies CertFile and KeyFile.
	Directory string `json:"directory,omitempty"`
	CertFile  string `json:"cert_file,omitempty"`
	KeyFile   string `json:"key_file,omitempty"`
	// Authorities are trusted beside the system's, in PEM.
	Authorities string `json:"authorities,omitempty"`
}

func pairingFile(state paths.State) string { return filepath.Join(state.Device(), "pairing.json") }

// Load needs no executor.
func Load(state paths.State) (Pairing, error) {
	p, err := ReadJSON[Pairing](pairingFile(state))
	if err != nil {
		return Pairing{}, fault.New(fault.Unavailable, "cannot read the pairing with the relay: %v", err).WithHint("run `adminctl relay unpair`, and pair again")
	}
	return p, nil
}

// ReadJSON takes a missing file for the zero value.
func ReadJSON[T any](path string) (value T, err error) {
	saved, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(saved, &value)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return value, err
}

// WriteJSON replaces a file that only its owner may read.
func WriteJSON[T any](path string, value T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return paths.Replace(path, encoded, 0o600)
}

// Save makes p the installation's pairing.
func (p Pairing) Save(state paths.State) error {
	if err := os.MkdirAll(state.Device(), 0o700); err != nil {
		return err
	}
	return WriteJSON(pairingFile(state), p)
}

// Forget removes the pairing with its keys.
func Forget(state paths.State) (err error) {
	defer paths.SyncParent(state.Device())
	// The gateway may be writing its status or its keys there, until the directory is gone.
	for range 1000 {
		if err = os.RemoveAll(state.Device()); !errors.Is(err, syscall.ENOTEMPTY) {
			break
		}
	}
	return err
}

// Paired reports whether p is a pairing.
func (p Pairing) Paired() bool { return p.URL != "" }

// Host is the host name in a URL.
func Host(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Hostname()
}

// Address is the host and port of an HTTPS URL.
func Address(address string) string {
	if u, err := url.Parse(address); err == nil && u.Port() != "" {
		return u.Host
	}
	return net.JoinHostPort(Host(address), "443")
}

// ChooseDirectory settles the flags that say where a certificate comes from. It is empty for the operator's own.
func ChooseDirectory(directory, certFile, keyFile string) (string, error) {
	switch u, err := url.Parse(directory); {
	case (certFile == "") != (keyFile == ""):
		return "", fault.New(fault.InvalidArgument, "--cert and --key go together").WithHint("give both, even if they name one file")
	case certFile != "" && directory != "":
		return "", fault.New(fault.InvalidArgument, "a certificate comes from --cert or from --acme-directory, not both").WithHint("leave one out")
	case certFile == "" && directory == "":
		return DefaultDirectory, nil
	case directory != "" && (err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil):
		return "", fault.New(fault.InvalidArgument, "the ACME directory %q is not an HTTPS URL", directory).WithHint("give one such as %s", DefaultDirectory)
	}
	return directory, nil
}

// Supplied is the operator's certificate, as its files are now.
func (p Pairing) Supplied() (tls.Certificate, error) {
	return LoadCertificate(p.CertFile, p.KeyFile, Host(p.URL))
}
