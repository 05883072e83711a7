// Package relay gives computers that have no public address a host name each. It routes
// visitors by TLS server name into the tunnels that those computers have dialled.
//
// It holds no key of a computer and ends no TLS but its own. It trusts its owner alone.
package relay

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"time"

	"paddock/internal/device"
	"paddock/internal/fault"
	"paddock/internal/gateway/certificate"
	"paddock/internal/gateway/tunnel"
	"paddock/internal/paths"
	"paddock/internal/socket"
	"paddock/internal/throttle"
	"paddock/internal/tool"
)

// Options say how a relay runs.
type Options struct {
	// URL is an origin from device.ParseRelay.
	URL, Listen, Dir string
	// Directory is the ACME server's, or empty if CertFile and KeyFile are given.
	Directory, CertFile, KeyFile string
	// Authorities are trusted for the ACME server beside the system's, in PEM.
	Authorities string
	// Balancers must begin each connection with a PROXY header.
	Balancers []netip.Prefix
}

type server struct {
	domain    string
	balancers []netip.Prefix
	roster    *roster
	log       *log.Logger
	// own takes the connections to the relay's own name.
	own *tunnel.Listener
	tls *tls.Config

	connections            *census
	handshakes, wrongCodes *throttle.Throttle
	pairing                sync.Mutex
}

// Serve runs a relay until ctx ends. Its connections end with the process.
func Serve(ctx context.Context, o Options) error {
	s := &server{
		domain: device.Host(o.URL), balancers: o.Balancers, log: log.New(os.Stderr, paths.Gateway+": ", 0), own: tunnel.NewListener(),
		connections: newCensus(connectionsOfAddress, connectionsOfAll),
		handshakes:  throttle.New(handshakesOfAddress, handshakesOfAll), wrongCodes: throttle.New(wrongCodesOfAddress, wrongCodesOfAll),
	}
	holder := certificate.NewHolder()
	s.tls = holder.Config()
	keepCertified, err := s.certifier(o, holder)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return fault.New(fault.Unavailable, "%v", err).WithHint("give --state a directory that you can write")
	}
	unlock, err := lock(ctx, o.Dir)
	if err != nil {
		return err
	}
	defer unlock()
	if s.roster, err = openRoster(o.Dir); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.Listen)
	if err != nil {
		return fault.New(fault.Unavailable, "%v", err).WithHint("give --listen a free port; one below 1024 needs CAP_NET_BIND_SERVICE, which the systemd unit has")
	}
	defer listener.Close()
	if err := s.roster.change(func(next *saved) error { next.URL = o.URL; return nil }); err != nil {
		return err
	}
	owner, err := socket.Listen(ownerSocket(o.Dir))
	if err != nil {
		return err
	}
	defer owner.Close()

	own := &http.Server{
		Handler: s.handler(), ReadHeaderTimeout: helloTimeout, ReadTimeout: helloTimeout, WriteTimeout: helloTimeout,
		MaxHeaderBytes: 4 << 10, ErrorLog: log.New(io.Discard, "", 0),
	}
	// So the limit on handshakes is one on requests too.
	own.SetKeepAlivesEnabled(false)
	defer own.Close() //nolint:errcheck // The process is ending.

	go own.Serve(s.own) //nolint:errcheck // It ends only when it is closed.
	go keepCertified(ctx)
	go accept(owner, s.obey)
	go accept(listener, s.route)
	s.log.Printf("relaying for %s on %s; `paddock-gateway relay invite LABEL` gives a pairing code", o.URL, listener.Addr())
	<-ctx.Done()
	return nil
}

func accept(listener net.Listener, serve func(net.Conn)) {
	for {
		if conn, err := listener.Accept(); err == nil {
			go serve(conn)
		} else if errors.Is(err, net.ErrClosed) {
			return
		} else {
			time.Sleep(50 * time.Millisecond) // Out of descriptors, most likely.
		}
	}
}

// certifier returns what keeps the relay's own certificate in holder.
func (s *server) certifier(o Options, holder *certificate.Holder) (func(context.Context), error) {
	report := func(err error) {
		if err != nil {
			s.log.Print(tool.Escape(fault.From(err).Line(), ""))
		}
	}
	if o.Directory == "" {
		load := func() (tls.Certificate, error) { return device.LoadCertificate(o.CertFile, o.KeyFile, s.domain) }
		_, err := load()
		return func(ctx context.Context) { holder.Follow(ctx, load, report) }, err
	}
	file := filepath.Join(o.Dir, "keys.json")
	keys, err := device.ReadJSON[device.Keys](file)
	if err != nil {
		return nil, fault.New(fault.Unavailable, "cannot read %s: %v", file, err).WithHint("check its owner, or remove it to get a new certificate")
	}
	return func(ctx context.Context) {
		holder.Order(ctx, certificate.ACME{
			Host: s.domain, Directory: o.Directory, Keys: keys, Reachable: func(context.Context) {},
			Client: &http.Client{Transport: &http.Transport{TLSClientConfig: device.Trusting(device.Roots(o.Authorities))}},
			Save:   func(keys device.Keys) error { return device.WriteJSON(file, keys) },
		}, report)
	}, nil
}
