package history

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"paddock/internal/paths"
	"paddock/internal/pb"
)

const (
	// Pruning starts at nine tenths of the quota, and goes down to three quarters, so that it is rare.
	// It leaves at most keptChanges, and starts as well at crowdedFrames, of which a change has two.
	keptChanges   = 10_000
	crowdedFrames = 6 * keptChanges
	// The age limit is applied no more than once in this share of it.
	ageSlack = 30
)

func (s *Store) crowded() (crowded bool) {
	_ = s.with(func(j *journal) error { // A journal that cannot be opened cannot be pruned either.
		crowded = j.frames > crowdedFrames || s.objects.bytes.Load()+j.size > s.quota()/10*9
		return nil
	})
	return crowded
}

// makeRoom prunes a crowded store. tree is not held.
func (s *Store) makeRoom() {
	if !s.crowded() {
		return
	}
	s.tree.Lock()
	defer s.tree.Unlock()
	if s.crowded() {
		report(s.prune(time.Time{})) // Age is for Prune, whose caller knows whether to believe the clock.
	}
}

func report(err error) {
	if err != nil {
		slog.Warn("history", "error", err)
	}
}

// Prune applies the limits, if they have been passed.
func (s *Store) Prune(now time.Time) error {
	age := s.limits().GetHistoryAge().AsDuration()
	old := func(made time.Time) bool { return now.Sub(made) > age+age/ageSlack }
	var errs []error
	bins, _ := os.ReadDir(filepath.Join(s.dir, "trash")) // Most workspaces never have one.
	for _, bin := range bins {
		if info, err := bin.Info(); err == nil && old(info.ModTime()) {
			errs = append(errs, paths.RemoveTree(filepath.Join(s.dir, "trash", bin.Name())))
		}
	}
	changes, err := s.Changes()
	if err != nil || !s.exists() {
		return errors.Join(append(errs, err)...)
	}
	s.tree.Lock()
	defer s.tree.Unlock()
	due := s.crowded() || len(changes) > 0 && old(changes[0].GetTime().AsTime())
	if info, err := os.Stat(s.indexPath()); err == nil && !s.tracked && old(info.ModTime()) {
		errs, due = append(errs, os.Remove(s.indexPath())), true
	}
	if due {
		errs = append(errs, s.prune(now))
	}
	if !s.tracked {
		s.rest()
	}
	return errors.Join(errs...)
}

// Pin keeps contents from being deleted until unpin, so that a copy of the index, then the journal, and then the contents is whole.
func (s *Store) Pin() (unpin func()) {
	add := func(n int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pins += n
	}
	add(1)
	return func() { add(-1) }
}

// prune keeps the contents of the tree as it is, and the newest changes that fit beside them. tree is held.
func (s *Store) prune(now time.Time) error {
	wanted, bytes := map[Sum]int64{}, int64(0)
	want := func(state State) (added bool) {
		if _, known := wanted[state.Sum]; state.Kind != File || !state.Kept() || known {
			return false
		}
		wanted[state.Sum], bytes = state.Size, bytes+onDisk(state.Size)
		return true
	}
	index := newIndex()
	if err := index.load(s.indexPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	index.top.each("", func(_ string, n *node) { want(n.State) })

	limits := s.limits()
	return s.with(func(j *journal) error {
		if s.pins > 0 {
			return nil
		}
		// take returns the contents that only this frame needs so far.
		take := func(f frame) (added []State, err error) {
			body, err := j.body(f)
			for _, e := range body.GetPaths() {
				for _, state := range []*pb.FileState{e.GetBefore(), e.GetAfter()} {
					if state := stateOf(state); want(state) {
						added = append(added, state)
					}
				}
			}
			return added, err
		}
		for _, f := range j.open {
			if _, err := take(f); err != nil {
				return err
			}
		}
		first, room := len(j.closed), s.quota()/4*3
		for ; first > max(len(j.closed)-keptChanges, 0); first-- {
			f := j.closed[first-1]
			if now.Sub(f.GetChange().GetTime().AsTime()) > limits.GetHistoryAge().AsDuration() {
				break
			}
			added, err := take(f)
			if err != nil {
				return err
			}
			// The newest change stays whatever it takes, since it is the likeliest to be undone.
			if room -= int64(f.GetBodyBytes()) + frameBytes; bytes > room && first < len(j.closed) {
				for _, state := range added {
					delete(wanted, state.Sum)
					bytes -= onDisk(state.Size)
				}
				break
			}
		}
		next, err := j.rewrite(s.journalPath(), slices.Concat(j.closed[first:], j.open), bytes)
		if err != nil {
			return err
		}
		s.journal = next
		return s.objects.keepOnly(wanted)
	})
}

// frameBytes is about what a frame takes without its body.
const frameBytes = 400
