package site

import (
	"sync"
	"time"
)

// users counts the calls and jobs that keep a site open.
type users struct {
	sync.WaitGroup

	mu    sync.Mutex
	count int
	left  time.Time
}

func (u *users) Add(n int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.count, u.left = u.count+n, time.Now()
	u.WaitGroup.Add(n)
}

func (u *users) Done() { u.Add(-1) }

// idle reports whether there has been none for so long.
func (u *users) idle(d time.Duration) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.count == 0 && time.Since(u.left) >= d
}
