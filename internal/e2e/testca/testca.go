// Package testca makes certificates for tests and the benchmark.
package testca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	"paddock/internal/device"
)

// SelfSigned returns a certificate for hosts that is its own authority: alone, and with its key. It is an hour old.
func SelfSigned(left time.Duration, hosts ...string) (authority, withKey string, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", "", err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, DNSNames: hosts, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(left),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return "", "", err
	}
	withKey, err = device.EncodeCertificate(tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key})
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), withKey, err
}
