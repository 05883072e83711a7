package relay

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"paddock/internal/device"
	"paddock/internal/fault"
	"paddock/internal/gateway/tunnel"
)

const (
	maxDevices = 10000
	// A code has 100 bits, in groups.
	codeLength, codeGroup = 20, 5
)

// entry is a paired device, or with Expires set the invitation for one.
type entry struct {
	Name string `json:"name"`
	// Hash is of the credential, or of the invitation's code.
	Hash    string    `json:"hash"`
	Paired  time.Time `json:"paired,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

func (e entry) invited() bool { return !e.Expires.IsZero() }

func (e entry) lapsed(now time.Time) bool { return e.invited() && now.After(e.Expires) }

// saved is the roster's file.
type saved struct {
	URL string `json:"url"`
	// Devices are by label.
	Devices map[string]entry `json:"devices"`
}

// presence is what a device has done since the relay started. It outlasts a tunnel, so that dialling again resets no limit.
type presence struct {
	// tunnel is nil while it is away.
	tunnel        *tunnel.Tunnel
	from          netip.Addr
	dials, visits *rate.Limiter
	streams       *census
}

// roster is who may connect, and who has. Only the holder of the directory's lock has one.
type roster struct {
	path string
	// changing is held across a write to the disk, which must hold up no visitor.
	changing sync.Mutex

	mu sync.Mutex
	saved
	labelByHash map[string]string
	present     map[string]*presence
}

func rosterFile(dir string) string { return filepath.Join(dir, "devices.json") }

func openRoster(dir string) (*roster, error) {
	r := &roster{path: rosterFile(dir), present: map[string]*presence{}}
	s, err := device.ReadJSON[saved](r.path)
	if err != nil {
		return nil, fault.New(fault.Unavailable, "cannot read %s: %v", r.path, err).WithHint("restore it, or remove it and pair every computer again")
	}
	r.adopt(s)
	return r, nil
}

// Secrets are long and random, so a fast hash hides them, and the time that a look-up takes tells nothing.
func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// adopt cuts the tunnels of the devices that s lacks.
func (r *roster) adopt(s saved) {
	labels := make(map[string]string, len(s.Devices))
	for label, e := range s.Devices {
		labels[e.Hash] = label
	}
	var cut []*tunnel.Tunnel
	r.mu.Lock()
	for label, p := range r.present {
		if s.Devices[label].Hash != r.Devices[label].Hash {
			if delete(r.present, label); p.tunnel != nil {
				cut = append(cut, p.tunnel)
			}
		}
	}
	r.saved, r.labelByHash = s, labels
	r.mu.Unlock()
	for _, t := range cut {
		t.Close()
	}
}

// change edits a copy, which counts once it is on the disk.
func (r *roster) change(edit func(*saved) error) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	next, now := saved{URL: r.URL, Devices: map[string]entry{}}, time.Now()
	for label, e := range r.Devices {
		if !e.lapsed(now) {
			next.Devices[label] = e
		}
	}
	if err := edit(&next); err != nil {
		return err
	}
	if err := device.WriteJSON(r.path, next); err != nil {
		return fault.New(fault.Unavailable, "nothing has changed, since the list of devices cannot be saved: %v", err).WithHint("free some space on that disk")
	}
	r.adopt(next)
	return nil
}

// invite replaces any unused code for the label.
func (r *roster) invite(label, name string, expires time.Time) (code string, err error) {
	secret := rand.Text()[:codeLength]
	for group := range slices.Chunk([]byte(secret), codeGroup) {
		code += "-" + string(group)
	}
	return code[1:], r.change(func(s *saved) error {
		switch e, taken := s.Devices[label]; {
		case taken && !e.invited():
			return fault.New(fault.Conflict, "a device has the name %s already", label).WithHint("choose another, or first run `paddock-gateway relay revoke %s`", label)
		case !taken && len(s.Devices) >= maxDevices:
			return fault.New(fault.TooLarge, "a relay takes %d devices at most", maxDevices).WithHint("revoke some, or start another relay")
		}
		s.Devices[label] = entry{Name: name, Hash: hash(secret), Expires: expires}
		return nil
	})
}

var errUnknown = fault.New(fault.Denied, "the code or credential is unknown")

// find gives the label that a secret opens, as a code or else as a credential.
func (r *roster) find(secret string, asCode bool) (label string, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	label, ok = r.labelByHash[hash(secret)]
	return label, ok && r.Devices[label].invited() == asCode
}

func (r *roster) redeem(code string) (issued device.Issued, err error) {
	label, ok := r.find(code, true)
	if !ok {
		return issued, errUnknown
	}
	issued = device.Issued{Label: label, Credential: rand.Text() + rand.Text()}
	return issued, r.change(func(s *saved) error {
		if s.Devices[label].Hash != hash(code) {
			return errUnknown
		}
		s.Devices[label] = entry{Name: s.Devices[label].Name, Hash: hash(issued.Credential), Paired: time.Now().Truncate(time.Second)}
		return nil
	})
}

func (r *roster) resign(credential string) (label string, err error) {
	label, ok := r.find(credential, false)
	if !ok {
		return "", errUnknown
	}
	return label, r.change(func(s *saved) error {
		maps.DeleteFunc(s.Devices, func(_ string, e entry) bool { return e.Hash == hash(credential) })
		return nil
	})
}

// resolve takes a device's host name, its label or its name.
func (s *saved) resolve(word string) (string, error) {
	label, whole := strings.CutSuffix(strings.ToLower(word), "."+device.Host(s.URL))
	if _, found := s.Devices[label]; found && whole {
		return label, nil
	}
	var matches []string
	for other, e := range s.Devices {
		if other == label || e.Name == word {
			matches = append(matches, other)
		}
	}
	if len(matches) == 0 {
		return "", fault.New(fault.NotFound, "there is no device %q", word).WithHint("`paddock-gateway relay list` shows them")
	} else if len(matches) > 1 {
		return "", fault.New(fault.Conflict, "%q stands for %d devices", word, len(matches)).WithHint("give the whole host name, as `paddock-gateway relay list` shows it")
	}
	return matches[0], nil
}

// presenceOf is nil for a credential that is not a paired device's.
func (r *roster) presenceOf(credential string) (label string, p *presence) {
	r.mu.Lock()
	defer r.mu.Unlock()
	label, ok := r.labelByHash[hash(credential)]
	if !ok || r.Devices[label].invited() {
		return "", nil
	}
	if r.present[label] == nil {
		r.present[label] = &presence{
			dials: limiter(dialsOfDevice), visits: limiter(visitsToDevice), streams: newCensus(streamsOfAddress, streamsOfDevice),
		}
	}
	return label, r.present[label]
}

// hold serves a device's visitors by t, in place of a tunnel that may have died in its sleep, until t ends.
func (r *roster) hold(label string, p *presence, t *tunnel.Tunnel, from netip.Addr) {
	r.mu.Lock()
	stale := t // It may have been revoked since it showed its credential.
	if r.present[label] == p {
		stale, p.tunnel, p.from = p.tunnel, t, from
	}
	r.mu.Unlock()
	if stale != nil {
		go stale.Close()
	}
	t.Hold()
	r.mu.Lock()
	defer r.mu.Unlock()
	if p.tunnel == t {
		p.tunnel = nil
	}
}

// reach has no tunnel for a device that is away or unknown.
func (r *roster) reach(label string) (p presence) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if found := r.present[label]; found != nil {
		p = *found
	}
	return p
}
