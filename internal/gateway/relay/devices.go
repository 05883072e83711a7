package relay

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"paddock/internal/device"
	"paddock/internal/gateway/tunnel"
)

// handler is what computers meet under the relay's own name. A refusal is only its status.
func (s *server) handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(w http.ResponseWriter, r *http.Request, secret string, from netip.Addr){
		"POST " + device.PairingPath: s.pair, "DELETE " + device.PairingPath: s.unpair, "GET " + device.TunnelPath: s.connect,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			from, _ := netip.ParseAddrPort(r.RemoteAddr) // It is an arrival's.
			handle(w, r, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), from.Addr())
		})
	}
	return mux
}

func (s *server) pair(w http.ResponseWriter, _ *http.Request, code string, from netip.Addr) {
	// Guesses that come together must not all pass before the first is counted.
	s.pairing.Lock()
	defer s.pairing.Unlock()
	if s.wrongCodes.Exhausted(from, time.Now()) {
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	issued, err := s.roster.redeem(code)
	if errors.Is(err, errUnknown) {
		s.wrongCodes.Take(from, time.Now())
		w.WriteHeader(http.StatusForbidden)
	} else if s.succeeded(w, err) {
		s.log.Printf("%s paired from %s", issued.Label, from)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(issued) // It fails only if the computer has gone.
	}
}

func (s *server) unpair(w http.ResponseWriter, _ *http.Request, credential string, from netip.Addr) {
	if label, err := s.roster.resign(credential); errors.Is(err, errUnknown) {
		w.WriteHeader(http.StatusUnauthorized)
	} else if s.succeeded(w, err) {
		s.log.Printf("%s unpaired itself from %s", label, from)
	}
}

func (s *server) succeeded(w http.ResponseWriter, err error) bool {
	if err != nil {
		s.log.Print(err)
		w.WriteHeader(http.StatusInternalServerError)
	}
	return err == nil
}

func (s *server) connect(w http.ResponseWriter, r *http.Request, credential string, from netip.Addr) {
	label, p := s.roster.presenceOf(credential)
	if p == nil {
		w.WriteHeader(http.StatusUnauthorized)
	} else if !p.dials.Allow() {
		w.WriteHeader(http.StatusTooManyRequests)
	} else if t, err := tunnel.Upgrade(w, r); err == nil {
		s.log.Printf("%s connected from %s", label, from)
		// This goroutine's stack has grown through a handshake, and an idle device should not keep it.
		go func() {
			s.roster.hold(label, p, t, from)
			s.log.Printf("a tunnel of %s ended", label)
		}()
	}
}
