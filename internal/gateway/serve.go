package gateway

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"paddock/internal/device"
	"paddock/internal/fault"
	"paddock/internal/gateway/handover"
	"paddock/internal/ingress"
	"paddock/internal/latch"
	"paddock/internal/local"
	"paddock/internal/paths"
)

const (
	// latchEvery bounds how long the listener outlasts the kill switch.
	latchEvery = 100 * time.Millisecond
	// lastReplies is how long the confined half gets to answer its last calls.
	lastReplies = time.Second
	// retryAfter follows a crash of the confined half.
	retryAfter = 500 * time.Millisecond
)

// host is the half of `serve` that stays outside the sandbox. It owns the listener
// and opens connections for the confined half, and reads from none of them.
type host struct {
	executor local.Executor
	latch    *latch.Latch
	record   *ingress.Record
	log      *log.Logger
	// options are as given, and settled. The record has those in force.
	options ingress.Options
	// seen is the pairing with a relay when the record was claimed.
	seen device.Pairing
}

func serve(ctx context.Context, options ingress.Options) (err error) {
	h := &host{log: log.New(os.Stderr, paths.Gateway+": ", 0)}
	if h.executor, err = local.Find(); err != nil {
		return err
	}
	if options, err = options.Settle(h.executor.State); err != nil {
		return err
	}
	if h.executor.State, err = h.executor.State.Create(); err != nil {
		return fault.New(fault.Unavailable, "%v", err).WithHint("set PADDOCK_HOME to a directory that you can write")
	}
	if h.latch, err = latch.Open(h.executor.State.Latch()); err != nil {
		return err
	}
	if options.Listen.Port() == 0 {
		// The record needs the port, which must also stay the same across a kill.
		free, err := listen(options)
		if err != nil {
			return err
		}
		options.Listen = free.Addr().(*net.TCPAddr).AddrPort()
		free.Close()
	}
	h.options = options
	for ctx.Err() == nil && err == nil {
		err = h.servePairing(ctx)
	}
	return err
}

// servePairing serves until ctx ends, or the operator pairs with a relay or unpairs, which changes the gateway's URL.
func (h *host) servePairing(ctx context.Context) (err error) {
	pairing, release := h.claimPairing()
	defer release()
	options := h.options
	if pairing.Paired() {
		// Headers come straight from the visitor, with no proxy to vouch for them.
		options.PublicURL, options.Relayed, options.TrustedProxies = pairing.URL, true, nil
	}
	if h.record, err = ingress.Claim(h.executor.State, options); err != nil {
		return cannotListen(options, err)
	}
	defer func() { err = errors.Join(err, h.record.Release()) }()

	for ctx.Err() == nil && !h.repaired() {
		if h.latch.Thrown() {
			h.log.Print("the kill switch is thrown, so nothing listens until `adminctl resume`")
			h.await(ctx, nil, false)
		} else if err := h.run(ctx, pairing); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

func listen(options ingress.Options) (*net.TCPListener, error) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(options.Listen))
	if err != nil {
		return nil, cannotListen(options, err)
	}
	return listener, nil
}

func cannotListen(options ingress.Options, err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fault.New(fault.Conflict, "%s is in use", options.Listen).
			WithHint("`adminctl status` shows whether a gateway runs already; otherwise choose another port with --listen")
	}
	return fault.New(fault.Unavailable, "cannot listen on %s: %v", options.Listen, err).WithHint("give --listen an address of this machine, with a port above 1023")
}

// await returns when the latch is as wanted, the pairing changes, or ctx or ended ends.
func (h *host) await(ctx context.Context, ended <-chan struct{}, thrown bool) {
	for h.latch.Thrown() != thrown && !h.repaired() {
		select {
		case <-ctx.Done():
			return
		case <-ended:
			return
		case <-time.After(latchEvery):
		}
	}
}

// run serves until ctx ends, the latch is thrown, the pairing changes or the confined half exits. It fails only if that never came to serve.
func (h *host) run(ctx context.Context, pairing device.Pairing) error {
	listener, err := listen(h.record.Options)
	if err != nil {
		return err
	}
	up := &uplink{state: h.executor.State, pairing: pairing}
	closeListener := sync.OnceFunc(func() {
		up.cut()
		listener.Close()
		_ = h.record.SetListening(false) // The kill switch ends a gateway that seems to listen on.
	})
	defer closeListener()
	planted, removeCanaries, err := plantCanaries(h.record.Dir)
	if err != nil {
		return err
	}
	removeCanaries = sync.OnceFunc(removeCanaries)
	defer removeCanaries()

	// The confined half asks for a visitor only once it has proved itself.
	var serving atomic.Bool
	inside, err := h.confine(ctx, orders{Options: h.record.Options, Instance: h.record.Instance, Canaries: planted}, func(kind handover.Kind) (handover.Socket, error) {
		switch {
		case kind == handover.Canary && !serving.Load():
			return hostSocket()
		case kind == handover.Executor:
			conn, err := h.executor.Connect(ctx, h.executor.State.PublicSocket())
			if err != nil {
				return nil, err
			}
			return conn.(*net.UnixConn), nil
		case kind == handover.Desktop:
			return h.connectDesktop()
		case kind == handover.Uplink:
			return up.line(ctx)
		case kind != handover.Visitor:
			return nil, errNotOffered
		case !serving.Swap(true):
			removeCanaries()
			if err := h.record.SetListening(true); err != nil {
				return nil, err
			}
			h.log.Printf("serving %s on %s, confined; `adminctl connect` gives a pairing code", h.record.URL(), h.record.Listen)
		}
		return listener.AcceptTCP()
	})
	if err != nil {
		return err
	}
	h.await(ctx, inside.exited, true)
	closeListener()
	crashed := ctx.Err() == nil && !h.latch.Thrown() && !h.repaired()
	if err := inside.stop(); err != nil || !crashed {
		return err
	}
	if !serving.Load() {
		return fault.New(fault.Unavailable, "the confined gateway did not start").WithHint("the lines above say why; `adminctl doctor` checks the sandbox")
	}
	h.log.Print("the confined gateway exited, and is started again")
	time.Sleep(retryAfter)
	return nil
}
