package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/gofrs/flock"

	"paddock/internal/device"
	"paddock/internal/fault"
	"paddock/internal/socket"
	"paddock/internal/tool"
)

const (
	// CodeLife is how long a code lasts, unless the owner says otherwise.
	CodeLife    = 10 * time.Minute
	maxCodeLife = 24 * time.Hour
	maxName     = 100
	orderWait   = 30 * time.Second
	// lockWait outlasts an order that is carried out with no relay running.
	lockWait = time.Second
)

// Verb is what the owner asks for.
type Verb string

// The verbs.
const (
	Invite Verb = "invite"
	List   Verb = "list"
	Rename Verb = "rename"
	Revoke Verb = "revoke"
)

// Order is one of the owner's commands.
type Order struct {
	Verb Verb
	// Device is a new label for Invite, and otherwise a label, a host name or a name.
	Device, Name string
	Life         time.Duration
}

// Device is a computer as the owner sees it.
type Device struct {
	Host string `json:"host"`
	Name string `json:"name"`
	// State is invited, online, offline or revoked.
	State   string    `json:"state"`
	Address string    `json:"address,omitempty"`
	Paired  time.Time `json:"paired,omitzero"`
	// Relay and Code are set only in the outcome of Invite.
	Relay   string    `json:"relay,omitempty"`
	Code    string    `json:"code,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
}

type outcome struct {
	Devices []Device
	Failure *fault.Error
}

func ownerSocket(dir string) string { return filepath.Join(dir, "run", "sock") }

func noRelayIn(dir string) error {
	return fault.New(fault.NotFound, "no relay keeps its state in %s", dir).WithHint("start the relay first, and give this command the same --state")
}

func lock(ctx context.Context, dir string) (unlock func(), err error) {
	// Files that root left there would shut the relay's own user out.
	if info, err := os.Stat(dir); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return nil, fault.New(fault.Denied, "%s belongs to another user", dir).WithHint("run this as the relay's user, such as with `sudo -u paddock-relay`")
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	file := flock.New(filepath.Join(dir, "lock"))
	if _, err := file.TryLockContext(ctx, 10*time.Millisecond); ctx.Err() != nil && !file.Locked() {
		return nil, fault.New(fault.Conflict, "a relay is using %s already", dir).WithHint("give each relay a --state of its own")
	} else if err != nil {
		return nil, fault.New(fault.NotFound, "no relay keeps its state in %s: %v", dir, err).WithHint("start the relay first, and give this command the same --state")
	}
	return func() { _ = file.Close() }, nil
}

// Give has the relay in dir carry an order out, or does that itself if none runs. It returns the devices concerned.
func Give(ctx context.Context, dir string, order Order) ([]Device, error) {
	conn, err := socket.Connect(ownerSocket(dir))
	if err != nil {
		// A mistaken directory must not be left with a lock file.
		if _, err := os.Stat(rosterFile(dir)); errors.Is(err, fs.ErrNotExist) {
			return nil, noRelayIn(dir)
		}
		unlock, lockErr := lock(ctx, dir)
		if lockErr == nil {
			defer unlock()
			r, err := openRoster(dir)
			if err != nil {
				return nil, err
			}
			return r.carryOut(order)
		}
		// The relay may have been starting.
		if conn, err = socket.Connect(ownerSocket(dir)); err != nil {
			return nil, lockErr
		}
	}
	defer conn.Close()
	var result outcome
	if err = cmp.Or(conn.SetDeadline(time.Now().Add(orderWait)), json.NewEncoder(conn).Encode(order), json.NewDecoder(conn).Decode(&result)); err != nil {
		return nil, fault.New(fault.Unavailable, "the relay did not answer: %v", err).WithHint("stop it, and run this again")
	} else if result.Failure != nil {
		return nil, result.Failure
	}
	return result.Devices, nil
}

func (s *server) obey(conn net.Conn) {
	defer conn.Close()
	var order Order
	if conn.SetDeadline(time.Now().Add(orderWait)) != nil || json.NewDecoder(conn).Decode(&order) != nil {
		return
	}
	devices, err := s.roster.carryOut(order)
	result := outcome{Devices: devices}
	if err != nil {
		result.Failure = fault.From(err)
	} else if order.Verb != List {
		s.log.Printf("the owner's %s of %s is done", order.Verb, devices[0].Host)
	}
	_ = json.NewEncoder(conn).Encode(result) // It fails only if the owner has gone.
}

func (r *roster) carryOut(order Order) (devices []Device, err error) {
	r.mu.Lock()
	now := r.saved // Its map is replaced, never changed.
	r.mu.Unlock()
	name := strings.TrimSpace(order.Name)
	switch {
	case now.URL == "":
		return nil, noRelayIn(filepath.Dir(r.path))
	case utf8.RuneCountInString(name) > maxName || tool.Escape(name, "") != name || name == "" && order.Verb == Rename:
		return nil, fault.New(fault.InvalidArgument, "a name is 1 to %d visible characters", maxName).WithHint(`give one such as "Ada's laptop"`)
	}
	switch order.Verb {
	case List:
		devices = []Device{}
		for _, label := range slices.Sorted(maps.Keys(now.Devices)) {
			if e := now.Devices[label]; !e.lapsed(time.Now()) {
				devices = append(devices, r.describe(now.URL, label, e))
			}
		}
		return devices, nil
	case Invite:
		label := strings.ToLower(order.Device)
		if !device.IsLabel(label) {
			return nil, fault.New(fault.InvalidArgument, "%q cannot begin a host name", order.Device).WithHint("use up to 63 of a-z, 0-9 and inner hyphens, such as laptop; --name takes any text")
		} else if order.Life <= 0 || order.Life > maxCodeLife {
			return nil, fault.New(fault.InvalidArgument, "a code lasts for some time up to 24h, not %v", order.Life).WithHint("give --for a duration such as 30m")
		}
		invited := r.describe(now.URL, label, entry{Name: cmp.Or(name, label), Expires: time.Now().Add(order.Life)})
		invited.Relay = now.URL
		invited.Code, err = r.invite(label, invited.Name, invited.Expires)
		return []Device{invited}, err
	case Rename, Revoke:
		err = r.change(func(s *saved) error {
			label, err := s.resolve(order.Device)
			if err != nil {
				return err
			}
			e := s.Devices[label]
			if order.Verb == Rename {
				e.Name = name
				s.Devices[label] = e
			}
			if devices = []Device{r.describe(s.URL, label, e)}; order.Verb == Revoke {
				delete(s.Devices, label)
				devices[0].State = "revoked"
			}
			return nil
		})
		return devices, err
	default:
		return nil, fault.New(fault.InvalidArgument, "the running relay cannot %q", order.Verb).WithHint("restart it, so that it is of this version")
	}
}

func (r *roster) describe(url, label string, e entry) Device {
	d := Device{Host: label + "." + device.Host(url), Name: e.Name, State: "offline", Paired: e.Paired, Expires: e.Expires}
	if p := r.reach(label); e.invited() {
		d.State = "invited"
	} else if p.tunnel != nil {
		d.State, d.Address = "online", p.from.String()
	}
	return d
}
