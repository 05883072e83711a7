package site

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"paddock/internal/executor/egress"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/nofollow"
)

// refenceEvery is how soon a live job is masked again after the host has replaced or made a path of its fence.
const refenceEvery = 200 * time.Millisecond

// Terms narrow a workspace for some callers, who get sandboxes of their own. The zero value narrows nothing.
type Terms struct {
	// ID is the same for the same terms, and is safe in a file name.
	ID     string
	Fence  *guard.Fence
	Bounds *egress.Bounds
}

// sandbox names the one for a use under these terms.
func (t Terms) sandbox(use sandboxUse) sandboxUse {
	if t.ID == "" {
		return use
	}
	return use + sandboxUse("-"+t.ID[:min(len(t.ID), 24)])
}

// soundTerms have passed CheckTerms, when commit was checked out.
type soundTerms struct {
	Terms
	commit string
}

// CheckTerms refuses terms that cannot be enforced here. Once they have passed, it asks again only after a commit.
func (s *Site) CheckTerms(ctx context.Context, terms Terms) error {
	known, _ := s.soundTerms.Load(terms.ID)
	sound, passed := known.(soundTerms)
	commit := s.Commit(ctx)
	if passed && sound.commit == commit {
		return nil
	}
	if err := s.Guard.CheckFence(ctx, terms.Fence, sound.commit); err != nil {
		return err
	}
	s.soundTerms.Store(terms.ID, soundTerms{terms, commit})
	return nil
}

// writable lists the directories that a sandbox may write, by their absolute paths and by what they now are.
func (s *Site) writable(ctx context.Context, use sandboxUse, terms Terms) (dirs []string, ids []nofollow.ID, err error) {
	enclosure := guard.Enclosure{Writable: []string{""}}
	if terms.Fence != nil {
		view, err := s.Guard.Sync(guard.WithFence(ctx, terms.Fence))
		if err != nil {
			return nil, nil, err
		}
		if enclosure = view.Enclosure(); enclosure.Flaw != nil {
			return nil, nil, enclosure.Flaw
		}
	}
	if use != forWriting {
		return nil, nil, nil
	}
	for _, rel := range enclosure.Writable {
		dirs = append(dirs, filepath.Join(s.ws.GetPath(), rel))
		if rel != "" {
			stamp, _ := nofollow.Lstat(dirs[len(dirs)-1]) // The sandbox refuses one that has gone.
			ids = append(ids, stamp.ID)
		}
	}
	return slices.Clip(dirs), ids, nil
}

// refence keeps a sandbox's masks current, since the guard reports only on its own paths.
func (s *Site) refence(b *box) {
	tick := time.NewTicker(refenceEvery)
	defer tick.Stop()
	for {
		select {
		case <-b.Done():
			return
		case <-tick.C:
			if b.jobs.Load() > 0 {
				s.maskLiveJobs(b)
			}
		}
	}
}
