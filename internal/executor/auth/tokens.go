// Package auth knows who is calling: a caller by its bearer token, and the
// operator by the passphrase.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

// The rate limit of one caller. It stops a runaway loop, not a busy agent.
const (
	callsPerSecond = 1000
	callBurst      = 5000
)

// Caller is who owns jobs and request keys. Its fields never change.
type Caller struct {
	ID     string
	Scopes []pb.Scope
	// Workspaces are ids.
	Workspaces []string
	// Contract is the hash of its contract, or empty.
	Contract string
	// Problems says why directories that it asked for are not among them.
	Problems []string
	// Life is set for a remote caller. It ends, with the reason as its cause, when the caller is revoked.
	Life context.Context

	limiter *rate.Limiter
}

// Standing makes a caller that is known by something else than a local token.
func Standing(id string, scopes []pb.Scope, workspaces []string, contract string) *Caller {
	return &Caller{ID: id, Contract: contract, Scopes: scopes, Workspaces: workspaces, limiter: rate.NewLimiter(callsPerSecond, callBurst)}
}

// Allow counts one call against the caller's rate limit.
func (c *Caller) Allow() error {
	if c.limiter.Allow() {
		return nil
	}
	return fault.New(fault.RateLimited, "more than %d calls a second", callsPerSecond).WithHint("wait a second, then try again")
}

// LocalID names the caller that all local clients with these directories,
// scopes and contract are. It does not depend on which of the directories exist now, so jobs
// and request keys keep their owner while a disk is unplugged.
func LocalID(directories []string, scopes []pb.Scope, contract string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d%s",
		slices.Compact(slices.Sorted(slices.Values(directories))), slices.Compact(slices.Sorted(slices.Values(scopes))), contract))
	return "c_" + hex.EncodeToString(sum[:8])
}

// Tokens holds the tokens of local clients. They are never stored: a shim trades
// its directories again after a restart.
type Tokens struct {
	mu      sync.Mutex
	callers map[[sha256.Size]byte]*Caller
	byID    map[string]string
}

// Issue returns the caller's token. A caller that has one keeps it, along with
// its rate limit and the workspaces that it had.
func (t *Tokens) Issue(caller Caller) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.callers == nil {
		t.callers, t.byID = map[[sha256.Size]byte]*Caller{}, map[string]string{}
	}
	token, known := t.byID[caller.ID]
	if known {
		earlier := t.callers[sha256.Sum256([]byte(token))]
		caller.limiter = earlier.limiter
		caller.Workspaces = slices.Concat(earlier.Workspaces, slices.DeleteFunc(slices.Clone(caller.Workspaces), func(id string) bool {
			return slices.Contains(earlier.Workspaces, id)
		}))
	} else {
		token, caller.limiter = rand.Text(), rate.NewLimiter(callsPerSecond, callBurst)
	}
	t.byID[caller.ID], t.callers[sha256.Sum256([]byte(token))] = token, &caller
	return token
}

// Caller returns the holder of a token.
func (t *Tokens) Caller(token string) (*Caller, error) {
	// Looking up the hash keeps the comparison's timing from telling of any token.
	key := sha256.Sum256([]byte(token))
	t.mu.Lock()
	defer t.mu.Unlock()
	if caller := t.callers[key]; caller != nil {
		return caller, nil
	}
	return nil, &fault.Error{
		Code: fault.Denied, Message: "the call has no valid token", Hint: "connect through `paddock-gateway stdio`", NeedsToken: true,
	}
}

// RevokeAll ends every token.
func (t *Tokens) RevokeAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.callers, t.byID = nil, nil
}
