package device

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"paddock/internal/fault"
)

const maxPEM = 2 << 20

// bundles are where systems keep their authorities. A confined process can ask neither the disk nor the OS.
var bundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// readPEM gives a file's text with what editors and pasting add taken off each line.
func readPEM(path string) (clean []byte, err error) {
	// A pipe in its place must not hang the reader.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxPEM {
		return nil, errors.New(path + " is not a regular file of at most 2 MiB")
	}
	text, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	for line := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		clean = append(append(clean, bytes.TrimSpace(line)...), '\n')
	}
	return clean, err
}

// ReadAuthorities returns the certificates in a file, and nothing else of it.
func ReadAuthorities(path string) (string, error) {
	text, err := readPEM(path)
	var found []byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			found = append(found, pem.EncodeToMemory(block)...)
		}
	}
	if err == nil && !x509.NewCertPool().AppendCertsFromPEM(found) {
		err = errors.New(path + " holds no certificate")
	}
	if err != nil {
		return "", fault.New(fault.InvalidArgument, "cannot read the authorities: %v", err).WithHint("name a PEM file, with a line -----BEGIN CERTIFICATE-----")
	}
	return string(found), nil
}

// Roots are the system's authorities, or those of SSL_CERT_FILE, and more, in PEM.
func Roots(more string) string {
	for _, path := range append([]string{os.Getenv("SSL_CERT_FILE")}, bundles...) {
		if system, err := ReadAuthorities(path); err == nil {
			return system + more
		}
	}
	return more
}

// Trusting is a client's configuration that trusts roots and no others.
func Trusting(roots string) *tls.Config {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(roots))
	return &tls.Config{RootCAs: pool, MinVersion: tls.VersionTLS12}
}

// LoadCertificate reads a chain and its key, and checks that they can serve host, unless that is empty.
func LoadCertificate(certFile, keyFile, host string) (loaded tls.Certificate, err error) {
	chain, err := readPEM(certFile)
	var key []byte
	if err == nil {
		key, err = readPEM(keyFile)
	}
	if err == nil {
		loaded, err = tls.X509KeyPair(chain, key)
	}
	if err == nil && time.Now().After(loaded.Leaf.NotAfter) {
		err = errors.New("it expired on " + loaded.Leaf.NotAfter.Format(time.DateOnly))
	}
	if err == nil && host != "" {
		err = loaded.Leaf.VerifyHostname(host)
	}
	if err != nil {
		return loaded, fault.New(fault.InvalidArgument, "cannot use the certificate %s: %v", certFile, err).
			WithHint("--cert takes a PEM chain that begins with the host's own certificate, and --key its key, unencrypted")
	}
	return loaded, nil
}

// EncodeCertificate writes a chain and its key as one PEM text.
func EncodeCertificate(certificate tls.Certificate) (string, error) {
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	text := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	for _, link := range certificate.Certificate {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: link})...)
	}
	return string(text), err
}

// DecodeCertificate is the inverse of EncodeCertificate.
func DecodeCertificate(text string) (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(text), []byte(text))
}
