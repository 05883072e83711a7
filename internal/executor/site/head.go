package site

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"paddock/internal/executor/nofollow"
)

// head spares a mutation from running git to learn the commit, while nothing that decides it has changed.
type head struct {
	mu     sync.Mutex
	commit string
	// files are those that did decide it, with their stamps. It is nil while that is not known.
	files map[string]nofollow.Stamp
}

// Commit is the one that is checked out. It is empty where there is none, or git cannot say.
func (s *Site) Commit(ctx context.Context) string {
	repository, h := s.ws.GetRepository(), &s.head
	if repository == nil {
		return ""
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	stamp := func(path string) nofollow.Stamp {
		found, _ := nofollow.Lstat(path) // That there is none is a state too.
		return found
	}
	current := h.files != nil
	for path, was := range h.files {
		current = current && stamp(path) == was
	}
	if current {
		return h.commit
	}
	asked := time.Now()
	found, err := s.Git.Head(ctx)
	h.commit, h.files = found.GetCommit(), map[string]nofollow.Stamp{}
	for _, path := range []string{
		filepath.Join(repository.GetGitDir(), "HEAD"), filepath.Join(repository.GetCommonDir(), "refs/heads", found.GetBranch()),
		filepath.Join(repository.GetCommonDir(), "packed-refs"), filepath.Join(repository.GetCommonDir(), "reftable"),
	} {
		// One that changed while git ran may be newer than its answer.
		if now := stamp(path); h.files != nil && ctx.Err() == nil && (err != nil || now.Changed < asked.UnixNano() && now.Settled(asked)) {
			h.files[path] = now
		} else {
			h.files = nil
		}
	}
	return h.commit
}
