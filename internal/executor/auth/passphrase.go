package auth

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io/fs"
	"os"
	"runtime/debug"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"
	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/clock"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

const (
	minLength = 8
	maxBytes  = 1024

	// The second recommended parameters of RFC 9106.
	passes, memoryKiB, lanes, keyBytes = 3, 64 << 10, 4, 32

	// After freeTries failures in a row, each further one doubles the wait.
	freeTries = 5
	firstWait = time.Minute
	maxWait   = time.Hour
)

// Passphrase checks the operator's passphrase, one try at a time.
type Passphrase struct {
	path string
	mu   sync.Mutex
}

// NewPassphrase uses the verifier in the file at path. The caller holds the executor's lock.
func NewPassphrase(path string) *Passphrase { return &Passphrase{path: path} }

// load returns nil if none is set.
func (p *Passphrase) load() (*pb.Passphrase, error) {
	encoded, err := os.ReadFile(p.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	stored := &pb.Passphrase{}
	if err == nil && (proto.Unmarshal(encoded, stored) != nil || len(stored.GetKey()) != keyBytes ||
		stored.GetPasses() != passes || stored.GetMemoryKib() != memoryKiB || stored.GetLanes() != lanes) {
		err = errors.New(p.path + " is damaged")
	}
	if err != nil {
		return nil, fault.New(fault.Unavailable, "the passphrase cannot be checked: %v", err).WithHint("`adminctl passphrase reset` replaces it")
	}
	return stored, nil
}

func (p *Passphrase) save(stored *pb.Passphrase) error {
	if err := paths.Replace(p.path, store.Encode(stored), 0o600); err != nil {
		return fault.New(fault.Unavailable, "the passphrase's file cannot be written: %v", err).
			WithHint("each try is counted there first; free some disk space, and check that the disk can be written")
	}
	return nil
}

// IsSet reports whether there is a passphrase, or may be.
func (p *Passphrase) IsSet() bool {
	_, err := os.Lstat(p.path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Check passes only if a passphrase is set and given is it. why completes "the passphrase is needed to".
func (p *Passphrase) Check(given, why string, now *pb.Moment) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.check(given, why, now)
}

func (p *Passphrase) check(given, why string, now *pb.Moment) error {
	stored, err := p.load()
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
	stored.Failures, stored.LastFailure = stored.GetFailures()+1, now
	if err := p.save(stored); err != nil {
		return err
	}
	if subtle.ConstantTimeCompare(derive(given, stored), stored.GetKey()) != 1 {
		return fault.New(fault.Denied, "the passphrase is wrong").WithHint("`adminctl passphrase reset` replaces a forgotten one")
	}
	stored.Failures, stored.LastFailure = 0, nil
	return p.save(stored)
}

func remainingWait(stored *pb.Passphrase, now *pb.Moment) time.Duration {
	if stored.GetFailures() < freeTries {
		return 0
	}
	wait := min(firstWait<<min(stored.GetFailures()-freeTries, 10), maxWait)
	return wait - clock.Between(stored.GetLastFailure(), now)
}

// CheckNew refuses what cannot be a passphrase.
func CheckNew(next string) error {
	if utf8.RuneCountInString(next) < minLength || len(next) > maxBytes {
		return fault.New(fault.InvalidArgument, "a passphrase has at least %d characters and at most %d bytes", minLength, maxBytes).
			WithHint("a few unrelated words make a good one")
	}
	return nil
}

// Set replaces the passphrase. current must be the one that is set, if any.
func (p *Passphrase) Set(current, next string, now *pb.Moment) error {
	if err := CheckNew(next); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.IsSet() {
		if err := p.check(current, "change the passphrase", now); err != nil {
			return err
		}
	}
	stored := &pb.Passphrase{Salt: []byte(rand.Text()), Passes: passes, MemoryKib: memoryKiB, Lanes: lanes}
	stored.Key = derive(next, stored)
	return p.save(stored)
}

// Forget leaves no passphrase set.
func (p *Passphrase) Forget() error {
	defer paths.SyncParent(p.path)
	return os.RemoveAll(p.path)
}

func derive(passphrase string, with *pb.Passphrase) []byte {
	defer debug.FreeOSMemory()
	// Terminals and editors differ in how they encode an accent.
	return argon2.IDKey([]byte(norm.NFC.String(passphrase)), with.GetSalt(), with.GetPasses(), with.GetMemoryKib(), uint8(with.GetLanes()), keyBytes)
}
