package executor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"paddock/internal/executor/audit"
	"paddock/internal/executor/grant"
	"paddock/internal/executor/issuer"
	"paddock/internal/executor/registry"
	"paddock/internal/executor/schedule"
	"paddock/internal/executor/store"
	"paddock/internal/pb"
)

// Authority never comes out of a backup. Either the current store has it all, or none is left.

// keepAuthority stages a copy of the current store, with only the backup's notes and its account of the backup's files.
func (r *restoration) keepAuthority() (err error) {
	// The backup's store stays open under no name.
	if err := cmp.Or(r.current.Flush(), os.Remove(r.stage.Dir.Store()), copyFile(r.state.Store(), r.stage.Dir.Store())); err != nil {
		return err
	}
	next, err := store.Open(r.stage.Dir.Store())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, next.Close()) }()
	workspaces, err := r.registryOf(next)
	if err != nil {
		return err
	}
	for _, dir := range entriesOf(r.stage.Dir.Scratch()) {
		if ws := workspaces.Get(dir); ws.GetRemoved() != nil {
			r.leaveOut("the scratch workspace %s, which was removed; its files are in %s", ws.GetName(), ws.GetPath())
		}
	}
	if err := errors.Join(r.restoreGuards(next, r.current, workspaces), restoreNotes(next, r.saved)); err != nil {
		return err
	}
	return r.finish(next, "the store was current, and keeps its settings and grants")
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close())
}

func entriesOf(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // A backup need have none.
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (r *restoration) leaveOut(format string, args ...any) {
	r.report.LeftOut = append(r.report.LeftOut, fmt.Sprintf(format, args...))
}

func (r *restoration) registryOf(s *store.Store) (*registry.Registry, error) {
	homes, err := homeDirectories()
	if err != nil {
		return nil, err
	}
	return registry.Open(s, r.state, homes, nil)
}

// restoreGuards makes each guard's state fit the files: the backup's for those that it brings, and else the one in current, which may be nil.
func (r *restoration) restoreGuards(next, current *store.Store, workspaces *registry.Registry) (err error) {
	saved := map[string]*pb.GuardState{}
	if err := store.Guards.Each(r.saved, "", func(id string, state *pb.GuardState) { saved[id] = state }); err != nil {
		return err
	}
	for id, state := range saved {
		held := state.GetQuarantined()
		for _, file := range held {
			file.KeptAt = filepath.Join(r.state.Quarantine(id), file.GetId())
		}
		switch {
		case workspaces.Get(id).GetScratch():
		case current == nil:
			// Whatever the operator has made since must not pass for the work of a job that ran then.
			state.JobsMayRun, state.OperatorPaths, state.Sources = false, nil, nil
		case len(entriesOf(r.stage.Dir.Quarantine(id))) == 0:
			if err := os.RemoveAll(r.stage.Dir.Quarantine(id)); err != nil {
				return err
			}
			continue
		default:
			if state, err = store.Guards.Get(current, id); err != nil {
				return err
			}
			state = cmp.Or(state, &pb.GuardState{})
			state.Quarantined = held
		}
		next.Queue(store.Guards.Put(id, state))
	}
	return nil
}

// restoreNotes gives a changed or deleted note its old value under a new revision, since a revision stands for one value only.
func restoreNotes(next, saved *store.Store) error {
	current, highest := map[string]*pb.Note{}, uint64(0)
	return errors.Join(
		store.Notes.Each(next, "", func(key string, note *pb.Note) { current[key], highest = note, max(highest, note.GetRevision()) }),
		store.Notes.Each(saved, "", func(key string, note *pb.Note) {
			// The note with no key of its own only counts revisions.
			if _, own, _ := strings.Cut(key, "/"); own != "" && (current[key] == nil || current[key].GetValue() != note.GetValue()) {
				note.Revision = max(highest, note.GetRevision()) + 1
				next.Queue(store.Notes.Put(key, note))
			}
		}),
	)
}

// keptBlind are the tables that come out of a backup when nothing is known of what followed it. Any
// other is emptied, so a new table is safe until it is listed. keepRestrictions narrows those that could widen.
var keptBlind = map[string]bool{
	store.Workspaces.Bucket().Name(): true, store.Guards.Bucket().Name(): true, store.Notices.Bucket().Name(): true, store.Notes.Bucket().Name(): true,
	store.KeyedAttempts.Bucket().Name(): true, store.Contracts.Bucket().Name(): true, store.Spending.Bucket().Name(): true,
	store.Schedules.Bucket().Name(): true, store.Clients.Bucket().Name(): true, store.RemoteSettings.Bucket().Name(): true,
	store.Retention.Bucket().Name(): true, store.Clock.Bucket().Name(): true,
}

// keepRestrictions makes the backup's store allow no more than a reset of the passphrase would leave.
func (r *restoration) keepRestrictions() error {
	if err := closeAttempts(r.saved); err != nil {
		return err
	}
	known, err := r.salvage()
	if err != nil {
		return err
	}
	workspaces, err := r.registryOf(r.saved)
	if err != nil {
		return err
	}
	leftOut, err := workspaces.Distrust(known.workspaces)
	r.report.LeftOut = append(r.report.LeftOut, leftOut...)
	if err := errors.Join(err, r.restoreGuards(r.saved, nil, workspaces), r.listAuthority(), r.narrowRest(known, workspaces)); err != nil {
		return err
	}
	for _, table := range store.Tables() {
		if !keptBlind[table.Name()] {
			if err := table.Clear(r.saved); err != nil {
				return err
			}
		}
	}
	// The logs of the jobs go with their records. The next executor would delete them.
	if err := os.Mkdir(r.stage.Dir.JobLogs(), 0o700); err != nil {
		return err
	}
	return r.finish(r.saved, "the store was not current, so no widening came back, and the kill switch is thrown")
}

func (r *restoration) listAuthority() error {
	return errors.Join(
		store.Services.Each(r.saved, "", func(name string, s *pb.Service) { r.leaveOut("the service %s (%s)", name, s.GetUrl()) }),
		store.Grants.Each(r.saved, "", func(_ string, g *pb.Grant) { r.leaveOut("the grant %s", grant.Describe(g)) }),
		store.Connections.Each(r.saved, "", func(id string, c *pb.StoredConnection) {
			r.leaveOut("the remote client %s %q", id, c.GetConnection().GetClientName())
		}),
		store.Diagnostics.Each(r.saved, "", func(string, *pb.Diagnostics) { r.leaveOut("diagnostics") }),
	)
}

func (r *restoration) narrowRest(known salvaged, workspaces *registry.Registry) error {
	schedules, err := schedule.Open(r.saved)
	if err != nil {
		return err
	}
	schedules.RemoveAll(func(s *pb.Schedule) bool {
		ws := workspaces.Get(s.GetWorkspaceId())
		return len(s.GetLocalScopes()) == 0 || ws == nil || ws.GetRemoved() != nil
	})
	schedules.PauseAll()

	remote, err := store.RemoteSettings.Get(r.saved, store.Sole)
	if err != nil {
		return err
	}
	// The kill switch's command runs unconfined, so it stays as this machine has it.
	onKill, _ := os.ReadFile(r.state.OnKill())
	narrowest := issuer.Narrowest(remote, known.remote)
	if narrowest.OnKill = strings.TrimSpace(string(onKill)); remote.GetOnKill() != "" && remote.GetOnKill() != narrowest.GetOnKill() {
		r.leaveOut("the kill switch's command: %s", remote.GetOnKill())
	}
	r.saved.Queue(store.RemoteSettings.Put(store.Sole, narrowest))

	log, err := audit.Open(r.saved, r.key)
	if err != nil {
		return err
	}
	return errors.Join(log.RetainAtLeast(known.retention.GetKeep().AsDuration()), store.Spending.Each(r.saved, "", func(key string, spent *pb.Spending) {
		spent.Incomplete = true
		r.saved.Queue(store.Spending.Put(key, spent))
	}))
}
