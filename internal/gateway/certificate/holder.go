package certificate

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/acme"
)

const (
	checkEvery = time.Minute
	// firstWait lets a visitor who comes during the first order be served.
	firstWait = 8 * time.Second
)

// Holder has one server's certificate.
type Holder struct {
	current, proof atomic.Pointer[tls.Certificate]
	filled         chan struct{}
	fill           sync.Once
}

// NewHolder makes an empty one, for Order or Follow to fill.
func NewHolder() *Holder { return &Holder{filled: make(chan struct{})} }

func (h *Holder) set(certificate tls.Certificate) {
	h.current.Store(&certificate)
	h.fill.Do(func() { close(h.filled) })
}

// Valid reports whether it has a certificate that has not expired.
func (h *Holder) Valid() bool {
	current := h.current.Load()
	return current != nil && time.Now().Before(current.Leaf.NotAfter)
}

// Follow takes up the operator's certificate as it is renewed, until ctx ends. When load fails, the last one stays.
func (h *Holder) Follow(ctx context.Context, load func() (tls.Certificate, error), report func(error)) {
	for again := true; again; again = pause(ctx, checkEvery) {
		loaded, err := load()
		if err == nil {
			h.set(loaded)
		}
		report(err)
	}
}

// Config is a server's, for HTTP/1.1 and for an authority's check.
func (h *Holder) Config() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1", acme.ALPNProto}, GetCertificate: h.get}
}

func (h *Holder) get(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if slices.Equal(hello.SupportedProtos, []string{acme.ALPNProto}) {
		if proof := h.proof.Load(); proof != nil {
			return proof, nil
		}
		return nil, errors.New("no challenge is under way")
	}
	select {
	case <-h.filled:
		return h.current.Load(), nil
	case <-time.After(firstWait):
		return nil, errors.New("there is no certificate yet")
	}
}

// pause reports whether ctx outlasted it.
func pause(ctx context.Context, wait time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(wait):
		return true
	}
}
