// Package certificate keeps a TLS server supplied with a certificate: the
// operator's own, or one from ACME, proved on the server's own port.
//
// No visitor's handshake starts an order, so strangers cannot use up an authority's limits.
package certificate

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"time"

	"golang.org/x/crypto/acme"

	"paddock/internal/device"
	"paddock/internal/fault"
	"paddock/internal/tool"
)

const (
	orderTimeout = 3 * time.Minute
	// Authorities allow about five failed proofs an hour.
	firstRetry, lastRetry = time.Minute, time.Hour
)

// ACME says where certificates come from, and where they are kept.
type ACME struct {
	Host, Directory string
	Client          *http.Client
	Keys            device.Keys
	Save            func(device.Keys) error
	// Reachable returns once the authority could reach the server, or ctx has ended.
	Reachable func(ctx context.Context)
}

// Order keeps the holder's certificate fresh until ctx ends, and reports the outcome of each attempt.
func (h *Holder) Order(ctx context.Context, a ACME, report func(error)) {
	if kept, err := device.DecodeCertificate(a.Keys.Certificate); err == nil && a.Keys.Directory == a.Directory && kept.Leaf.VerifyHostname(a.Host) == nil {
		h.set(kept)
		report(nil)
	}
	// Timers stand still while a computer sleeps, so the calendar is consulted often.
	for retry, wait := firstRetry, time.Duration(0); pause(ctx, wait); {
		if wait = checkEvery; !due(h.current.Load(), time.Now()) {
			continue
		}
		a.Reachable(ctx)
		err := h.renew(ctx, &a)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			retry = firstRetry
		} else {
			wait, retry = retry, min(3*retry, lastRetry)
			err = fault.New(fault.Unavailable, "cannot get a certificate for %s: %s", a.Host, tool.Clip(err.Error(), 1000)).
				WithHint("the name must lead to the relay on port 443, and any CAA record must allow this account; the next try is in %v", wait)
		}
		report(err)
	}
}

// due holds in the last third of a certificate's life.
func due(certificate *tls.Certificate, now time.Time) bool {
	return certificate == nil || certificate.Leaf.NotAfter.Sub(now) < certificate.Leaf.NotAfter.Sub(certificate.Leaf.NotBefore)/3
}

func (h *Holder) renew(ctx context.Context, a *ACME) error {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	defer a.Client.CloseIdleConnections()
	client, err := a.account(ctx)
	if err != nil {
		return err
	}
	order, err := client.AuthorizeOrder(ctx, acme.DomainIDs(a.Host))
	if err != nil {
		return err
	}
	for _, authorization := range order.AuthzURLs {
		if err := h.prove(ctx, client, authorization, a.Host); err != nil {
			return err
		}
	}
	if _, err := client.WaitOrder(ctx, order.URI); err != nil {
		return err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: []string{a.Host}}, key)
	if err != nil {
		return err
	}
	chain, _, err := client.CreateCertFromOrder(ctx, order, request, true)
	if err != nil {
		return err
	}
	encoded, err := device.EncodeCertificate(tls.Certificate{Certificate: chain, PrivateKey: key})
	issued, decodeErr := device.DecodeCertificate(encoded)
	if err = errors.Join(err, decodeErr); err != nil {
		return err
	}
	h.set(issued)
	a.Keys.Certificate = encoded
	return a.Save(a.Keys)
}

// account is saved before any order, since a CAA record may have to name it first.
func (a *ACME) account(ctx context.Context) (*acme.Client, error) {
	key, err := x509.ParseECPrivateKey(a.Keys.AccountKey)
	if err != nil {
		if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, err
		}
	}
	client := &acme.Client{Key: key, DirectoryURL: a.Directory, HTTPClient: a.Client}
	directory, err := client.Discover(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := client.Register(ctx, &acme.Account{}, acme.AcceptTOS); err != nil && !errors.Is(err, acme.ErrAccountAlreadyExists) {
		return nil, err
	}
	if a.Keys.Directory != a.Directory {
		a.Keys.Certificate = ""
	}
	a.Keys.Directory, a.Keys.AccountURI, a.Keys.Issuer = a.Directory, string(client.KID), append(directory.CAA, device.Host(a.Directory))[0]
	if a.Keys.AccountKey, err = x509.MarshalECPrivateKey(key); err != nil {
		return nil, err
	}
	return client, a.Save(a.Keys)
}

func (h *Holder) prove(ctx context.Context, client *acme.Client, url, host string) error {
	authorization, err := client.GetAuthorization(ctx, url)
	if err != nil || authorization.Status == acme.StatusValid {
		return err
	}
	for _, challenge := range authorization.Challenges {
		if challenge.Type != "tls-alpn-01" {
			continue
		}
		proof, err := client.TLSALPN01ChallengeCert(challenge.Token, host)
		if err != nil {
			return err
		}
		h.proof.Store(&proof)
		defer h.proof.Store(nil)
		if _, err = client.Accept(ctx, challenge); err == nil {
			_, err = client.WaitAuthorization(ctx, url)
		}
		return err
	}
	return errors.New("the authority does not offer the challenge tls-alpn-01")
}
