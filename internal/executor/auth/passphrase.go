package auth

import (
	"crypto/rand"
	"crypto/subtle"
	"runtime/debug"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"
	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	passphraseKey = "passphrase"
	minLength     = 8
	maxBytes      = 1024

	// After freeTries failures in a row, each further one doubles the wait.
	freeTries = 5
	firstWait = time.Minute
	maxWait   = time.Hour
)

// Passphrase checks the operator's passphrase, one try at a time.
type Passphrase struct {
	store *store.Store
	mu    sync.Mutex
}

// NewPassphrase uses the verifier in the store.
func NewPassphrase(s *store.Store) *Passphrase { return &Passphrase{store: s} }

// IsSet reports whether there is a passphrase.
func (p *Passphrase) IsSet() (bool, error) {
	stored, err := store.Operator.Get(p.store, passphraseKey)
	return stored != nil, err
}

// Check passes only if a passphrase is set and given is it. why completes "the passphrase is needed to".
func (p *Passphrase) Check(given, why string, now time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.check(given, why, now)
}

func (p *Passphrase) check(given, why string, now time.Time) error {
	stored, err := store.Operator.Get(p.store, passphraseKey)
	switch {
	case err != nil:
		return err
	case stored == nil:
		return fault.New(fault.Denied, "the passphrase is needed to %s, and none is set", why).
			WithHint("run `adminctl passphrase set` first")
	case given == "":
		return &fault.Error{
			Code: fault.Denied, Message: "the passphrase is needed to " + why,
			Hint: "run the command in a terminal, or give --passphrase-file", NeedsPassphrase: true,
		}
	}
	if wait := remainingWait(stored, now); wait > 0 {
		return fault.New(fault.RateLimited, "the passphrase was wrong %d times in a row", stored.GetFailures()).
			WithHint("try again in %s; `adminctl passphrase reset` replaces a forgotten one", wait.Round(time.Second))
	}
	// The try counts as failed until it is known to be right, so ending the executor gains no free one.
	stored.Failures, stored.LastFailure = stored.GetFailures()+1, timestamppb.New(now)
	if err := p.store.Write(store.Operator.Put(passphraseKey, stored)); err != nil {
		return err
	}
	if subtle.ConstantTimeCompare(derive(given, stored), stored.GetKey()) != 1 {
		return fault.New(fault.Denied, "the passphrase is wrong").WithHint("`adminctl passphrase reset` replaces a forgotten one")
	}
	stored.Failures, stored.LastFailure = 0, nil
	return p.store.Write(store.Operator.Put(passphraseKey, stored))
}

func remainingWait(stored *pb.Passphrase, now time.Time) time.Duration {
	if stored.GetFailures() < freeTries {
		return 0
	}
	wait := min(firstWait<<min(stored.GetFailures()-freeTries, 10), maxWait)
	// A clock that was set back by more than the wait must not lock the operator out until it catches up.
	return wait - now.Sub(stored.GetLastFailure().AsTime()).Abs()
}

// Set replaces the passphrase. current must be the one that is set, if any.
func (p *Passphrase) Set(current, next string, now time.Time) error {
	if utf8.RuneCountInString(next) < minLength || len(next) > maxBytes {
		return fault.New(fault.InvalidArgument, "a passphrase has at least %d characters and at most %d bytes", minLength, maxBytes).
			WithHint("a few unrelated words make a good one")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	set, err := p.IsSet()
	if err == nil && set {
		err = p.check(current, "change the passphrase", now)
	}
	if err != nil {
		return err
	}
	// The second recommended parameters of RFC 9106.
	stored := &pb.Passphrase{Salt: []byte(rand.Text()), Passes: 3, MemoryKib: 64 << 10, Lanes: 4}
	stored.Key = derive(next, stored)
	return p.store.Write(store.Operator.Put(passphraseKey, stored))
}

// ForgetPassphrase is the change that leaves no passphrase set.
func ForgetPassphrase() store.Change { return store.Operator.Delete(passphraseKey) }

func derive(passphrase string, with *pb.Passphrase) []byte {
	defer debug.FreeOSMemory()
	// Terminals and editors differ in how they encode an accent.
	return argon2.IDKey([]byte(norm.NFC.String(passphrase)), with.GetSalt(), with.GetPasses(), with.GetMemoryKib(), uint8(with.GetLanes()), 32)
}
