package executor

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"paddock/internal/executor/clock"
	"paddock/internal/executor/store"
	"paddock/internal/paths"
)

// secondThoughts is how long a clock that jumped ahead has to be put right, before a
// scratch workspace is deleted or a schedule given up on its word.
const secondThoughts = 7 * 24 * time.Hour

// openStore makes a store only for a state directory that never had one.
func openStore(state paths.State) (*store.Store, error) {
	if _, err := os.Lstat(state.Store()); errors.Is(err, fs.ErrNotExist) {
		for _, sign := range []string{state.JobLogs(), state.Histories(), state.Passphrase(), state.SigningKey()} {
			if _, err := os.Lstat(sign); err == nil {
				return nil, store.Missing(state.Store())
			}
		}
	}
	return store.Open(state.Store())
}

// distrustRollback throws the kill switch if the store may have lost its last commit, which may have been a revocation.
func (e *executor) distrustRollback() error {
	if !e.store.RolledBack {
		return nil
	}
	if err := e.latch.Throw(); err != nil {
		return err
	}
	const why = "the head of the store was damaged, so its last commit may be lost; the kill switch is thrown until the operator has checked the settings"
	slog.Warn(why)
	e.audit.Event("store_rolled_back", "", why)
	return nil
}

// lookAround notices a store, a workspace or the whole state directory that has gone. It does not wait, since a disk may hang.
func (e *executor) lookAround() {
	if e.lookingAround.CompareAndSwap(false, true) {
		go func() {
			defer e.lookingAround.Store(false)
			// The kill switch goes by paths, so it would find neither this executor nor its jobs.
			if e.lostSocket(e.state.AdminSocket()) && !e.activity.isStopping() {
				slog.Warn("stopping, since the operator can no longer reach this executor", "socket", e.state.AdminSocket())
				e.activity.stop()
			}
			e.store.Look()
			e.sites.CloseGone()
		}()
	}
}

// lostSocket reports whether a socket that serve made has been moved, deleted or replaced.
func (e *executor) lostSocket(path string) bool {
	now, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(now, e.sockets[path])
}

// mayLeave reports whether the executor may exit unasked. It may have the only copy of a
// narrowing that the disk refused, or of a store that was deleted.
func (e *executor) mayLeave() bool { return e.onDemand && !e.store.Stranded() }

// ageAt is the present for deleting what is kept for so long. Nothing is old while the kill switch is
// thrown: the operator has yet to look, and this may be the state that a restore set aside.
func (e *executor) ageAt(keep time.Duration) time.Time {
	if e.latch.Thrown() {
		return time.Time{}
	}
	return e.clock.Sure(keep)
}

// catchUpWithClock keeps a call that comes just after the clock was set back from finding something unexpired again.
func (e *executor) catchUpWithClock() {
	if e.clock.Behind() {
		e.followClock()
	}
}

// followClock takes every deadline along with a clock that was set back, so that each has the time left that it had.
func (e *executor) followClock() {
	e.clock.Follow(func(jump clock.Jump) {
		direction := "forwards"
		if jump.By < 0 {
			direction = "back"
			e.registry.Shift(jump.By)
			e.grants.Shift(jump.By)
			e.issuer.Shift(jump.By)
			e.schedules.Shift(jump.By, time.Now())
			if err := e.contracts.Shift(jump.By); err != nil {
				slog.Warn("following the clock", "error", err)
			}
		}
		if jump.Measured {
			e.audit.Event("clock_jumped", "", fmt.Sprintf("the clock jumped %s by %s", direction, jump.By.Abs().Round(time.Second)))
		}
	})
}
