package executor

import (
	"sync"
	"time"

	"paddock/internal/fault"
	"paddock/internal/heap"
)

var errStopping = fault.New(fault.Unavailable, "the executor stopped").WithHint("the next call starts it again")

// activity counts running calls, so that deciding to exit and admitting a call cannot cross.
type activity struct {
	running  sync.WaitGroup
	stopping chan struct{}
	busy     func()
	// prepare runs before each call.
	prepare func()

	mu      sync.Mutex
	calls   int
	last    time.Time
	stopped bool
}

func (a *activity) start(now time.Time, prepare func()) {
	a.prepare = prepare
	a.stopping, a.last, a.busy = make(chan struct{}), now, heap.Tune()
}

// begin admits a call, which must end with end. A refusal tells the client that nothing ran.
func (a *activity) begin() error {
	a.prepare()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stopped {
		refusal := *errStopping
		refusal.NeedsToken = true
		return &refusal
	}
	a.calls++
	a.running.Add(1)
	return nil
}

func (a *activity) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls--
	a.last = time.Now()
	a.busy()
	a.running.Done()
}

// touch restarts the idle time.
func (a *activity) touch() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.last = time.Now()
	a.busy()
}

// stopIfIdle begins the exit if nothing runs and nothing has for so long.
func (a *activity) stopIfIdle(idle time.Duration, runningJobs func() int) bool {
	// Only a call starts a job. So if no job runs now, and no call has ended since, none runs below either.
	asked := time.Now()
	jobs := runningJobs()
	a.mu.Lock()
	defer a.mu.Unlock()
	if jobs == 0 && a.calls == 0 && asked.Sub(a.last) >= idle {
		a.stopLocked()
	}
	return a.stopped
}

func (a *activity) stop() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stopLocked()
}

func (a *activity) isStopping() bool {
	select {
	case <-a.stopping:
		return true
	default:
		return false
	}
}

func (a *activity) stopLocked() {
	if !a.stopped {
		a.stopped = true
		close(a.stopping)
	}
}
