// Package site keeps each workspace's working parts together: its file layer,
// its guard, its git runner and its sandboxes. They start on first use, and end
// together when the workspace's authority or its directory changes.
//
// It is mechanism only: whether a caller may use a workspace is decided before.
package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"paddock/internal/executor/history"
	"paddock/internal/executor/ident"
	"paddock/internal/executor/store"
	"paddock/internal/executor/toolchain"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// Config is what all sites share.
type Config struct {
	State     paths.State
	Store     *store.Store
	Host      *toolchain.Host
	Histories *history.Shelf
	// Binaries are Paddock's own, which are protected wherever they lie.
	Binaries []string
	// Workspace returns a workspace's current record, and Workspaces all of them.
	Workspace  func(id string) *pb.Workspace
	Workspaces func() []*pb.Workspace
	// EndJobs starts to end a workspace's jobs.
	EndJobs func(workspaceID string, why *fault.Error) (wait func() int)
	// Quarantined hears of each file that a guard took out of a workspace.
	Quarantined func(*pb.Workspace, *pb.Quarantined)
}

// Sites holds the open sites.
type Sites struct {
	config Config

	mu    sync.Mutex
	slots map[string]*slot
}

// A slot's lock is held while its site opens or closes, since two sites of one
// workspace would share their sandboxes' directories and their guard's state.
type slot struct {
	mu   sync.Mutex
	site *Site
}

// New opens nothing yet.
func New(config Config) *Sites { return &Sites{config: config, slots: map[string]*slot{}} }

func (s *Sites) slot(id string) *slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots[id] == nil {
		s.slots[id] = &slot{}
	}
	return s.slots[id]
}

// Acquire returns a workspace's site, which stays open until Release.
func (s *Sites) Acquire(id string) (*Site, error) {
	slot := s.slot(id)
	slot.mu.Lock()
	defer slot.mu.Unlock()
	return s.acquire(slot, id)
}

func (s *Sites) acquire(slot *slot, id string) (*Site, error) {
	ws := s.config.Workspace(id)
	root, err := os.Lstat(ws.GetPath())
	if slot.site != nil && (err != nil || !os.SameFile(root, slot.site.root)) {
		slot.close(errGone(ws))
	}
	if slot.site == nil {
		if err := cmp.Or(err, checkRoot(ws.GetPath())); err != nil {
			return nil, fault.New(fault.Unavailable, "the directory of the workspace %s cannot be used: %v", ws.GetName(), err).
				WithHint("put it back, or remove the workspace with %s", fault.Command("adminctl", "workspace", "remove", ws.GetPath()))
		}
		// What was written to the bare directory would be hidden as soon as the disk came back.
		if ws.GetMounted() && !paths.IsMountPoint(ws.GetPath()) {
			return nil, fault.New(fault.Unavailable, "the disk of the workspace %s is no longer mounted at %s", ws.GetName(), ws.GetPath()).
				WithHint("mount it again; or, to use the directory as it is now, the operator can run %s", fault.Command("adminctl", "workspace", "add", ws.GetPath()))
		}
		if slot.site, err = open(&s.config, ws, root); err != nil {
			return nil, err
		}
	}
	slot.site.users.Add(1)
	return slot.site, nil
}

func errGone(ws *pb.Workspace) *fault.Error {
	return fault.New(fault.Unavailable, "the directory of the workspace %s was removed or replaced", ws.GetName()).
		WithHint("calls work again once there is one at %s", ws.GetPath())
}

// CloseGone closes each site whose directory is no longer at its path, so that no job goes on working where nobody looks.
func (s *Sites) CloseGone() {
	for _, id := range s.ids() {
		slot := s.slot(id)
		if !slot.mu.TryLock() {
			continue
		}
		site := slot.site
		if slot.mu.Unlock(); site == nil {
			continue
		}
		// A disk that hangs must not hold the slot, which the kill switch needs.
		if root, err := os.Lstat(site.ws.GetPath()); err != nil || !os.SameFile(root, site.root) {
			slot.mu.Lock()
			if slot.site == site {
				slot.close(errGone(site.ws))
			}
			slot.mu.Unlock()
		}
	}
}

func checkRoot(path string) error {
	resolved, err := filepath.EvalSymlinks(path + "/.")
	if err == nil && resolved != path {
		return fmt.Errorf("%s is now a link to %s", path, resolved)
	}
	return err
}

func (slot *slot) close(why *fault.Error) {
	if slot.site != nil {
		slot.site.close(why)
		slot.site = nil
	}
}

// Close ends a workspace's jobs, calls and sandboxes, each told why, and waits
// for them. The next Acquire starts afresh from the workspace's record.
func (s *Sites) Close(id string, why *fault.Error) {
	slot := s.slot(id)
	slot.mu.Lock()
	defer slot.mu.Unlock()
	slot.close(why)
}

// Alone is Close, and then runs use on a site that nothing else enters.
func (s *Sites) Alone(id string, why *fault.Error, use func(*Site) error) error {
	slot := s.slot(id)
	slot.mu.Lock()
	defer slot.mu.Unlock()
	slot.close(why)
	site, err := s.acquire(slot, id)
	if err != nil {
		return err
	}
	defer slot.close(why)
	defer site.Release()
	return use(site)
}

// Refresh brings a workspace's site, if it is open, in line with settings that need no reopening.
func (s *Sites) Refresh(id string) {
	slot := s.slot(id)
	slot.mu.Lock()
	defer slot.mu.Unlock()
	if slot.site != nil {
		slot.site.refresh()
	}
}

func (s *Sites) ids() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.slots))
}

// CloseIdle closes the sites that no call or job has used for so long.
func (s *Sites) CloseIdle(d time.Duration) {
	for _, id := range s.ids() {
		if slot := s.slot(id); slot.mu.TryLock() {
			if slot.site != nil && slot.site.users.idle(d) {
				slot.close(fault.New(fault.Unavailable, "the workspace was idle"))
			}
			slot.mu.Unlock()
		}
	}
}

// CloseAll is Close for every workspace at once.
func (s *Sites) CloseAll(why *fault.Error) {
	var closing sync.WaitGroup
	for _, id := range s.ids() {
		closing.Go(func() { s.Close(id, why) })
	}
	closing.Wait()
}

// Unsettled lists the workspaces in which jobs may have been running at a crash. They should be opened
// at once, so that what those left is judged now, and not mixed up with the operator's later files.
func (s *Sites) Unsettled() (ids []string, err error) {
	err = store.Guards.Each(s.config.Store, "", func(id string, state *pb.GuardState) {
		if ws := s.config.Workspace(id); state.GetJobsMayRun() && ws != nil && ws.GetRemoved() == nil {
			ids = append(ids, id)
		}
	})
	return ids, err
}

// CheckHide refuses a pattern that cannot be hidden in a workspace, which need not be registered yet.
func (s *Sites) CheckHide(ctx context.Context, ws *pb.Workspace, patterns []string) error {
	if len(patterns) == 0 || ws.GetScratch() {
		return nil
	}
	// Under an id of its own, it shares nothing with the workspace's open site.
	trial := &pb.Workspace{Id: ident.New("trial"), Path: ws.GetPath(), Repository: ws.GetRepository()}
	site, err := open(&s.config, trial, nil)
	if err != nil {
		return err
	}
	for _, pattern := range patterns {
		if err == nil {
			err = site.Guard.CheckHide(ctx, pattern)
		}
	}
	site.closeParts()
	s.config.Store.Queue(store.Guards.Delete(trial.GetId()))
	return errors.Join(err, s.Discard(trial))
}

// Discard deletes what a removed workspace's sandboxes and mirror kept, and all of a scratch
// workspace. Another's history and quarantine stay, since they hold the operator's files.
func (s *Sites) Discard(ws *pb.Workspace) error {
	dirs := []string{filepath.Join(s.config.State.Mirrors(), ws.GetId())}
	sandboxes, _ := os.ReadDir(s.config.State.Sandboxes()) // There is none before the first sandbox.
	for _, entry := range sandboxes {
		if strings.HasPrefix(entry.Name(), ws.GetId()+"-") {
			dirs = append(dirs, filepath.Join(s.config.State.Sandboxes(), entry.Name()))
		}
	}
	var errs []error
	if ws.GetScratch() {
		dirs = append(dirs, filepath.Join(s.config.State.Scratch(), ws.GetId()), s.config.State.Quarantine(ws.GetId()))
		errs = append(errs, s.config.Histories.Of(ws.GetId()).Discard())
		s.config.Store.Queue(store.Guards.Delete(ws.GetId()))
	}
	for _, dir := range dirs {
		errs = append(errs, paths.RemoveTree(dir))
	}
	return errors.Join(errs...)
}
