package gateway

import (
	"context"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"paddock/internal/device"
	"paddock/internal/fault"
	"paddock/internal/gateway/handover"
	"paddock/internal/paths"
)

const (
	dialTimeout = 10 * time.Second
	// uplinkLines are one for the tunnel, one for the certificate and one for reports.
	uplinkLines = 3
)

var errNotOffered = fault.New(fault.Denied, "the gateway may not ask for that")

// briefing is what the confined half needs for the relay. It is too secret for an argument.
type briefing struct {
	Pairing device.Pairing
	Roots   string
	Keys    device.Keys
}

// uplink is the host's part in a tunnel, for one run of the confined half. It dials only the two
// addresses that the operator paired with, and reads from neither.
type uplink struct {
	state   paths.State
	pairing device.Pairing
	lines   atomic.Int32

	mu     sync.Mutex
	tunnel *net.TCPConn
	isCut  bool
}

// claimPairing returns the pairing if this gateway is the one to serve it, since two would take the tunnel from each other.
func (h *host) claimPairing() (_ device.Pairing, release func()) {
	if h.options.PublicURL != "" {
		return device.Pairing{}, func() {}
	}
	var err error
	if h.seen, err = device.Load(h.executor.State); err != nil {
		h.log.Print(fault.From(err).Line())
	}
	lock := flock.New(filepath.Join(h.executor.State.Device(), "lock"))
	if h.seen.Paired() {
		if held, _ := lock.TryLock(); held {
			return h.seen, func() { _ = lock.Close() }
		}
		h.log.Print("another gateway has the tunnel to the relay, so this one serves only its listener")
	}
	return device.Pairing{}, func() {}
}

// repaired reports whether the operator has paired or unpaired since claimPairing.
func (h *host) repaired() bool {
	if h.options.PublicURL != "" {
		return false
	}
	now, _ := device.Load(h.executor.State) // One that cannot be read is none.
	return now != h.seen
}

// line opens a further line, on which a slow dial holds up no call.
func (u *uplink) line(ctx context.Context) (handover.Socket, error) {
	if !u.pairing.Paired() || u.lines.Add(1) > uplinkLines {
		return nil, errNotOffered
	}
	line, theirs, err := handover.Pair()
	if err != nil {
		return nil, err
	}
	go func() {
		defer line.Close()
		line.Serve(func(kind handover.Kind) (handover.Socket, error) { return u.open(ctx, kind) })
	}()
	return theirs, nil
}

func (u *uplink) open(ctx context.Context, kind handover.Kind) (handover.Socket, error) {
	ordered := u.pairing.Directory != ""
	switch {
	case kind == handover.Briefing:
		keys, _ := device.ReadJSON[device.Keys](device.KeysFile(u.state)) // Damaged ones are made afresh.
		return handover.Parcel(briefing{u.pairing, device.Roots(u.pairing.Authorities), keys})
	case kind == handover.Relay:
		return u.dialRelay(ctx)
	case kind == handover.Status:
		return handover.Deposit(device.StatusFile(u.state))
	case kind == handover.Authority && ordered:
		return dialTCP(ctx, u.pairing.Directory)
	case kind == handover.Keys && ordered:
		return handover.Deposit(device.KeysFile(u.state))
	case kind == handover.Certificate && !ordered:
		// Whatever has taken the files' place, only a certificate for this name goes in.
		supplied, err := u.pairing.Supplied()
		if err != nil {
			return nil, err
		}
		encoded, err := device.EncodeCertificate(supplied)
		if err != nil {
			return nil, err
		}
		return handover.Parcel(encoded)
	}
	return nil, errNotOffered
}

func dialTCP(ctx context.Context, url string) (*net.TCPConn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", device.Address(url))
	if err != nil {
		return nil, fault.New(fault.Unavailable, "%v", err)
	}
	return conn.(*net.TCPConn), nil
}

// dialRelay keeps a hold on the socket, so that the tunnel can be cut whatever the confined half does.
func (u *uplink) dialRelay(ctx context.Context) (handover.Socket, error) {
	u.replace(nil, false)
	conn, err := dialTCP(ctx, u.pairing.Relay)
	if err != nil {
		return nil, err
	}
	file, err := conn.File()
	u.replace(conn, false)
	return file, err
}

// cut ends the tunnel, and any later one.
func (u *uplink) cut() { u.replace(nil, true) }

func (u *uplink) replace(next *net.TCPConn, cut bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	hangUp(u.tunnel)
	if u.tunnel, u.isCut = next, u.isCut || cut; u.isCut {
		hangUp(next)
	}
}

// hangUp ends a connection for every process that holds it.
func hangUp(conn *net.TCPConn) {
	if conn != nil {
		_, _ = conn.CloseWrite(), conn.CloseRead() // It may have ended already.
		conn.Close()
	}
}
