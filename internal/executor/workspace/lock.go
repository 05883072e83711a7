package workspace

import (
	"context"
	"slices"
	"sync"

	"paddock/internal/executor/pattern"
	"paddock/internal/fault"
	"paddock/internal/paths"
)

// locks serialises the calls that change the same paths, or paths of which one
// is inside the other. A call asks for all that it needs at once and waits only
// for calls that asked earlier, so there is no deadlock and no starvation.
type locks struct {
	mu    sync.Mutex
	queue []*ticket
}

type ticket struct {
	keys []string
	done chan struct{}
}

// lockKey is the same for every spelling that a file system may take for one path.
func lockKey(rel string) string {
	if rel == "." {
		return "/"
	}
	return "/" + fold(rel)
}

func fold(rel string) string { return pattern.Fold(rel) }

func (l *locks) acquire(ctx context.Context, keys []string) (*ticket, error) {
	t := &ticket{keys: keys, done: make(chan struct{})}
	l.mu.Lock()
	earlier := slices.Clone(l.queue)
	l.queue = append(l.queue, t)
	l.mu.Unlock()
	for _, other := range earlier {
		if !t.overlaps(other) {
			continue
		}
		select {
		case <-other.done:
		case <-ctx.Done():
			l.release(t)
			return nil, fault.From(ctx.Err())
		}
	}
	return t, nil
}

func (l *locks) release(t *ticket) {
	l.mu.Lock()
	l.queue = slices.DeleteFunc(l.queue, func(other *ticket) bool { return other == t })
	l.mu.Unlock()
	close(t.done)
}

func (t *ticket) overlaps(other *ticket) bool {
	return slices.ContainsFunc(t.keys, other.covers) || slices.ContainsFunc(other.keys, t.covers)
}

func (t *ticket) covers(key string) bool {
	return slices.ContainsFunc(t.keys, func(held string) bool { return paths.Within(key, held) })
}
