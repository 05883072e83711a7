package gateway

import (
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"paddock/internal/device"
	"paddock/internal/fault"
	"paddock/internal/gateway/certificate"
	"paddock/internal/gateway/handover"
	"paddock/internal/gateway/tunnel"
)

// relayed is the confined half's part in a tunnel: it speaks to the relay and the authority, and ends visitors' TLS.
type relayed struct {
	briefing
	// Each line has one user, since it carries one request at a time.
	tunnelLine, certificateLine, statusLine *handover.Line

	trust  *tls.Config
	holder *certificate.Holder
	log    *log.Logger

	mu     sync.Mutex
	status device.Status
}

// listenThroughRelay keeps the tunnel and the certificate up until ctx ends, and returns the visitors that come that way.
func listenThroughRelay(ctx context.Context, host *handover.Line, instance string, logger *log.Logger) (_ net.Listener, err error) {
	r := &relayed{holder: certificate.NewHolder(), log: logger, status: device.Status{Instance: instance}}
	for _, line := range []**handover.Line{&r.tunnelLine, &r.certificateLine, &r.statusLine} {
		file, err := host.Ask(handover.Uplink)
		if err != nil {
			return nil, err
		}
		if *line, err = handover.Open(file); err != nil {
			return nil, err
		}
	}
	if r.briefing, err = handover.Fetch[briefing](r.statusLine, handover.Briefing); err != nil {
		return nil, err
	}
	r.trust, r.Roots = device.Trusting(r.Roots), ""
	visitors := tunnel.NewListener()
	go tunnel.Keep(ctx, r.dial, visitors.Offer, func(err error) {
		r.report(err, func(s *device.Status, problem device.Problem) { s.Connected, s.TunnelProblem = err == nil, problem })
	})
	go r.keepCertified(ctx)
	return tls.NewListener(netutil.LimitListener(visitors, maxConnections), r.holder.Config()), nil
}

// tunnelConn ends for the host too, which keeps a hold on it.
type tunnelConn struct{ *net.TCPConn }

func (c tunnelConn) Close() error {
	_ = c.CloseWrite() // It may have ended already.
	return c.TCPConn.Close()
}

func (r *relayed) dial(ctx context.Context) (*tunnel.Tunnel, error) {
	transport := &http.Transport{TLSClientConfig: r.trust, TLSHandshakeTimeout: dialTimeout, DialContext: func(context.Context, string, string) (net.Conn, error) {
		conn, err := r.tunnelLine.Dial(handover.Relay)
		if tcp, ok := conn.(*net.TCPConn); ok {
			conn = tunnelConn{tcp}
		}
		return conn, err
	}}
	defer transport.CloseIdleConnections()
	return tunnel.Dial(ctx, transport, r.Pairing)
}

func (r *relayed) keepCertified(ctx context.Context) {
	report := func(err error) {
		r.report(err, func(s *device.Status, problem device.Problem) { s.CertificateProblem = problem })
	}
	if r.Pairing.Directory == "" {
		r.holder.Follow(ctx, func() (tls.Certificate, error) {
			encoded, err := handover.Fetch[string](r.certificateLine, handover.Certificate)
			if err != nil {
				return tls.Certificate{}, err
			}
			return device.DecodeCertificate(encoded)
		}, report)
		return
	}
	r.holder.Order(ctx, certificate.ACME{
		Host: device.Host(r.Pairing.URL), Directory: r.Pairing.Directory, Keys: r.Keys, Reachable: r.awaitTunnel,
		Save: func(keys device.Keys) error { return handover.Store(r.certificateLine, handover.Keys, keys) },
		Client: &http.Client{Transport: &http.Transport{TLSClientConfig: r.trust, DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			if address != device.Address(r.Pairing.Directory) {
				return nil, fault.New(fault.Denied, "the authority leads to %s, and only its directory's host is dialled", address)
			}
			return r.certificateLine.Dial(handover.Authority)
		}}},
	}, report)
}

func (r *relayed) awaitTunnel(ctx context.Context) {
	for connected := false; !connected && ctx.Err() == nil; time.Sleep(latchEvery) {
		r.mu.Lock()
		connected = r.status.Connected
		r.mu.Unlock()
	}
}

// report tells the log and `adminctl doctor` what has changed.
func (r *relayed) report(err error, update func(*device.Status, device.Problem)) {
	var problem device.Problem
	if err != nil {
		problem = device.Problem{Message: fault.From(err).Message, Hint: fault.From(err).Hint}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.status
	update(&r.status, problem)
	if r.status.Certified = r.holder.Valid(); r.status == before {
		return
	}
	if err != nil {
		r.log.Print(fault.From(err).Line())
	} else if r.status.Connected && r.status.Certified {
		r.log.Printf("%s is reachable through the relay", r.Pairing.URL)
	}
	_ = handover.Store(r.statusLine, handover.Status, r.status) // With the disk full, the log has it.
}
