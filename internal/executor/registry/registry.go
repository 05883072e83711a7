// Package registry is the list of workspaces and their settings. It decides
// which directories may be one, and which changes widen.
//
// A record that it hands out never changes; an update replaces it.
package registry

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/git"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// Registry holds every workspace, removed ones too.
type Registry struct {
	store  *store.Store
	state  paths.State
	homes  []string
	bounds bounds
	// packages lists the hosts of the operator's package registries.
	packages func() ([]string, error)

	// changing is held for a whole change, which may wait for the disk or for Argon2.
	changing sync.Mutex

	mu   sync.RWMutex
	byID map[string]*pb.Workspace
}

// Review can stop a change. It gets the record as it would be, and each way in
// which that widens, worded to complete "the passphrase is needed to".
type Review func(proposed *pb.Workspace, widenings []string) error

// Open loads the workspaces. homes are the operator's home directories, and
// packages gives the HOST[:PORT] entries that the network setting "packages" stands for.
func Open(s *store.Store, state paths.State, homes []string, packages func() ([]string, error)) (*Registry, error) {
	r := &Registry{store: s, state: state, homes: homes, bounds: newBounds(state, homes), packages: packages, byID: map[string]*pb.Workspace{}}
	return r, store.Workspaces.Each(s, "", func(id string, ws *pb.Workspace) {
		if r.byID[id] = ws; ws.GetScratch() {
			Rehome(ws, state)
		}
	})
}

// Rehome points a scratch workspace's record into state, which may have been moved or restored elsewhere.
func Rehome(ws *pb.Workspace, state paths.State) {
	ws.Path = filepath.Join(state.Scratch(), ws.GetId())
	if ws.GetRepository() != nil {
		ws.Repository = ownRepository(ws.GetPath())
	}
}

// ownRepository is the only kind that a scratch workspace has. Whatever else its .git leads to, a job wrote.
func ownRepository(top string) *pb.Repository {
	gitDir := filepath.Join(top, ".git")
	return &pb.Repository{WorkTree: top, GitDir: gitDir, CommonDir: gitDir}
}

// Get returns a workspace in any state, or nil.
func (r *Registry) Get(id string) *pb.Workspace {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byID[id]
}

func (r *Registry) all() []*pb.Workspace {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.SortedFunc(maps.Values(r.byID), func(a, b *pb.Workspace) int {
		return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), cmp.Compare(a.GetId(), b.GetId()))
	})
}

// List returns the workspaces that were not removed, by name.
func (r *Registry) List() []*pb.Workspace { return slices.DeleteFunc(r.all(), removed) }

func removed(ws *pb.Workspace) bool { return ws.GetRemoved() != nil }

// Match picks the workspace that ref names: by id, by name in any letter case, or by path.
func Match(among []*pb.Workspace, ref string) *pb.Workspace {
	if filepath.IsAbs(ref) {
		ref = Resolve(ref)
	}
	for _, ws := range among {
		if ref == ws.GetId() || ref == ws.GetPath() || sameName(ref, ws.GetName()) {
			return ws
		}
	}
	return nil
}

// Find is Match among the workspaces that were not removed.
func (r *Registry) Find(ref string) (*pb.Workspace, error) {
	if ws := Match(r.List(), ref); ws != nil {
		return ws, nil
	}
	return nil, fault.New(fault.NotFound, "%s is not a workspace", ref).
		WithHint("`adminctl workspace list` shows them, and `adminctl workspace add` adds one")
}

// FindEver is Find among the removed workspaces too.
func (r *Registry) FindEver(ref string) (*pb.Workspace, error) {
	ws, err := r.Find(ref)
	if err != nil {
		if past := Match(r.all(), ref); past != nil {
			return past, nil
		}
	}
	return ws, err
}

// Usable says why calls cannot use a workspace now, or is nil.
func Usable(ws *pb.Workspace, now time.Time) error {
	switch {
	case removed(ws) && ws.GetScratch():
		return fault.New(fault.Denied, "the scratch workspace %s was deleted", ws.GetName()).
			WithHint("the operator can make another with `adminctl workspace add --scratch`")
	case removed(ws):
		return fault.New(fault.Denied, "the workspace %s was removed", ws.GetName()).
			WithHint("the operator can bring it back with %s", fault.Command("adminctl", "workspace", "add", ws.GetPath()))
	case Expired(ws, now):
		return fault.New(fault.Denied, "the workspace %s expired at %s", ws.GetName(), ws.GetSettings().GetExpires().AsTime().Format(time.RFC3339)).
			WithHint("the operator can renew it with %s", fault.Command("adminctl", "workspace", "set", ws.GetPath(), "--expires", "24h"))
	}
	return nil
}

// Expired reports whether a workspace's time is over.
func Expired(ws *pb.Workspace, now time.Time) bool {
	expires := ws.GetSettings().GetExpires()
	return expires != nil && !now.Before(expires.AsTime())
}

// Update changes a workspace's settings, and returns it as it was and as it is.
// Like Add, it leaves the change's patterns relative to the workspace.
func (r *Registry) Update(ref string, change *pb.SettingsChange, review Review) (before, after *pb.Workspace, err error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	if before, err = r.Find(ref); err != nil {
		return nil, nil, err
	}
	if err := r.relate(change, before.GetPath()); err != nil {
		return nil, nil, err
	}
	after = proto.CloneOf(before)
	if after.Settings, err = r.apply(before.GetSettings(), change); err != nil {
		return nil, nil, err
	}
	if err := r.checkReach(before.GetSettings(), after); err != nil {
		return nil, nil, err
	}
	widened := widenings(before.GetSettings(), after.GetSettings())
	if err := review(after, widened); err != nil {
		return nil, nil, err
	}
	if len(widened) > 0 {
		return before, after, r.widen(after)
	}
	return before, after, r.narrow(after)
}

// Pin makes the repository at a workspace's top its own. Files that a repository
// tracks are not hidden, so the caller must know that no job made this one.
func (r *Registry) Pin(id string) (*pb.Workspace, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	ws, err := r.Find(id)
	if err != nil {
		return nil, err
	}
	ws = proto.CloneOf(ws)
	if ws.Repository, err = git.At(ws.GetPath()); err != nil {
		return nil, err
	}
	if ws.GetRepository() == nil {
		return nil, fault.New(fault.NotFound, "there is no repository at the top of the workspace %s", ws.GetName()).WithHint("git_write init makes one")
	}
	return ws, r.widen(ws)
}

// Remove marks a workspace as removed. Its record stays, so that no client brings it back.
func (r *Registry) Remove(ref string) (*pb.Workspace, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	ws, err := r.Find(ref)
	if err != nil {
		return nil, err
	}
	ws = proto.CloneOf(ws)
	ws.Removed = timestamppb.Now()
	return ws, r.narrow(ws)
}

// TakeBackWidenings leaves no workspace with more than the default settings allow,
// and removes each that could not be added now without the passphrase.
func (r *Registry) TakeBackWidenings() error {
	r.changing.Lock()
	defer r.changing.Unlock()
	all := r.all()
	for i, ws := range all {
		all[i] = proto.CloneOf(ws)
		all[i].Settings = withoutWidenings(ws.GetSettings())
		if !removed(ws) && r.overlapWidens(ws) != nil {
			all[i].Removed = timestamppb.Now()
		}
	}
	for _, ws := range all {
		if err := r.narrow(ws); err != nil {
			return err
		}
	}
	return nil
}

// Shift moves every expiry by as much as the clock was set back.
func (r *Registry) Shift(by time.Duration) {
	r.changing.Lock()
	defer r.changing.Unlock()
	for _, ws := range r.all() {
		if expires := ws.GetSettings().GetExpires(); expires != nil {
			ws = proto.CloneOf(ws)
			ws.Settings.Expires = timestamppb.New(expires.AsTime().Add(by))
			r.publish(ws)
			r.store.Queue(store.Workspaces.Put(ws.GetId(), ws))
		}
	}
}

// narrow takes effect even if the disk refuses it for now.
func (r *Registry) narrow(ws *pb.Workspace) error {
	r.publish(ws)
	return r.store.Write(store.Workspaces.Put(ws.GetId(), ws))
}

// widen takes effect only once it is durable.
func (r *Registry) widen(ws *pb.Workspace) error {
	if err := r.store.Write(store.Workspaces.Put(ws.GetId(), ws)); err != nil {
		// The store will try the write again, so it must be followed by its undoing.
		if before := r.Get(ws.GetId()); before != nil {
			r.store.Queue(store.Workspaces.Put(ws.GetId(), before))
		} else {
			r.store.Queue(store.Workspaces.Delete(ws.GetId()))
		}
		return err
	}
	r.publish(ws)
	return nil
}

func (r *Registry) publish(ws *pb.Workspace) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byID[ws.GetId()] = ws
}
