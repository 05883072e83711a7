package executor

import (
	"sync"

	"paddock/internal/fault"
)

var errKilled = fault.New(fault.Killed, "the operator threw the kill switch").
	WithHint("nothing runs until the operator runs `adminctl resume`")

// killer remembers whether the thrown latch has been acted on.
type killer struct {
	mu     sync.Mutex
	halted bool
	// ended counts the jobs that the last halt found running.
	ended int
}

// followLatch halts everything if the latch has been thrown, by whichever
// process, and returns how many jobs that ended.
func (e *executor) followLatch() int {
	e.killer.mu.Lock()
	defer e.killer.mu.Unlock()
	thrown := e.latch.Thrown()
	if thrown && !e.killer.halted {
		e.killer.ended = e.jobs.Running()
		e.tokens.RevokeAll()
		// Sites first, so that what relied on a grant ends with the true reason.
		e.sites.CloseAll(errKilled)
		e.issuer.RevokeAll(errKilled)
		e.revokeAllGrants()
		e.schedules.PauseAll()
		e.audit.Event("halted", "", errKilled.Message)
	}
	e.killer.halted = thrown
	return e.killer.ended
}

// resume clears the latch, but not before the halt that it stood for is complete.
func (e *executor) resume() error {
	e.followLatch()
	e.killer.mu.Lock()
	defer e.killer.mu.Unlock()
	// A grant or a pairing code that came while the halt was under way goes too, and none may come back after a crash.
	if e.latch.Thrown() {
		e.issuer.RevokeAll(errKilled)
		e.revokeAllGrants()
		e.schedules.PauseAll()
	}
	if err := e.store.Flush(); err != nil {
		return err
	}
	e.killer.halted = false
	return e.latch.Reset()
}

// checkAdmitting refuses a call that a closing of all sites could miss.
func (e *executor) checkAdmitting() error {
	if e.activity.isStopping() {
		return errStopping
	}
	return e.checkLatch()
}

func (e *executor) checkLatch() error {
	if e.latch.Thrown() {
		return errKilled
	}
	return nil
}
