package history

import (
	"context"
	"errors"
	"maps"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/nofollow"
	"paddock/internal/pb"
)

const (
	// One call of a file tool is recorded if it touches up to maxRecorded paths. It keeps files of up to this share of the quota.
	maxRecorded = 200_000
	fileShare   = 8
)

var errTooMany = errors.New(whyMany)

// Root is a path that a file tool is about to change, with no link in it.
type Root struct {
	Path string
	// Deep takes in all that is, or will be, beneath it.
	Deep bool
	// Directory marks one at which only a directory is to be made.
	Directory bool
}

// Recorder records one call of a file tool, ignored files and all. A nil Recorder records nothing.
type Recorder struct {
	Origin
	// Title says what the call does, where its paths do not.
	Title string

	tracker *Tracker
	id      string
	roots   []Root
	before  snapshot
	summary *pb.ChangeSummary
}

type recorderKey struct{}

// Record attaches a Recorder to a call's context.
func (t *Tracker) Record(ctx context.Context, origin Origin) (context.Context, *Recorder) {
	r := &Recorder{Origin: origin, tracker: t}
	return context.WithValue(ctx, recorderKey{}, r), r
}

// RecorderOf returns the one of a context, or nil.
func RecorderOf(ctx context.Context) *Recorder {
	r, _ := ctx.Value(recorderKey{}).(*Recorder)
	return r
}

// Hold comes before the call touches the tree at all, even with a temporary file. Finish must follow.
func (r *Recorder) Hold() {
	if r != nil {
		r.tracker.config.Store.makeRoom()
		r.tracker.config.Store.tree.RLock()
		r.id, r.roots, r.before = r.newChange().GetId(), nil, snapshot{states: map[string]State{}}
	}
}

// Keep stores what is at some paths. Once it has returned, no crash of the executor can lose that.
func (r *Recorder) Keep(ctx context.Context, roots ...Root) error {
	if r == nil {
		return nil
	}
	t := r.tracker
	t.mu.Lock()
	if len(t.acts) > 0 {
		// A live command may have changed them first.
		s, err := t.lookAt(roots)
		report(err)
		t.credit(s, nil)
		t.saveIndex(s)
	}
	t.mu.Unlock()

	taken, err := t.snapshot(ctx, roots)
	if err != nil {
		return err
	}
	if r.Admit != nil {
		if err := r.Admit(taken.leaves(roots)); err != nil {
			return err
		}
	}
	body := &pb.JournalBody{}
	for _, root := range roots {
		if root.Deep {
			body.Trees = append(body.Trees, []byte(root.Path))
		} else {
			body.Entries = append(body.Entries, []byte(root.Path))
		}
	}
	for path, state := range taken.states {
		body.Paths = append(body.Paths, &pb.ChangedPath{Path: []byte(path), Before: state.proto()})
	}
	if !taken.overflowed {
		if err := t.config.Store.write(r.header(), true, body); err != nil {
			return err
		}
	}
	r.roots = append(r.roots, roots...)
	r.before.merge(taken)
	return nil
}

func (r *Recorder) header() *pb.Change {
	return &pb.Change{Id: r.id, Tool: r.Tool, Caller: r.Caller, RequestId: r.RequestID, Title: r.Title}
}

// Before is what Keep found at a path. It is not known if the path could not be looked at.
func (r *Recorder) Before(path string) (state State, known bool) {
	return r.before.states[path], !r.before.overflowed && r.before.unknown(path) == ""
}

// Whole reports whether all that Keep found could be made again.
func (r *Recorder) Whole() bool {
	if r == nil || r.before.overflowed || len(r.before.barred) > 0 {
		return false
	}
	for _, state := range r.before.states {
		if !state.Kept() {
			return false
		}
	}
	return true
}

// Store holds what was kept.
func (r *Recorder) Store() *Store { return r.tracker.config.Store }

// Finish records what became of the paths that were kept.
func (r *Recorder) Finish() {
	if r == nil {
		return
	}
	t := r.tracker
	defer t.config.Store.tree.RUnlock()
	if len(r.roots) == 0 {
		return
	}
	entries, uncovered := t.compare(r.before, r.roots)
	r.summary = t.config.Store.finish(r.header(), entries, uncovered)
	r.charge(entries)
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.acts) > 0 {
		// No command is to get the credit.
		s, err := t.lookAt(r.roots)
		report(err)
		t.saveIndex(s)
	}
}

// Summary is nil if the call changed nothing.
func (r *Recorder) Summary() *pb.ChangeSummary { return r.summary }

func (t *Tracker) compare(before snapshot, roots []Root) (entries []Entry, uncovered []string) {
	var after snapshot
	err := errTooMany
	if !before.overflowed {
		after, err = t.snapshot(context.Background(), roots)
	}
	if err == nil && after.overflowed {
		err = errTooMany
	}
	if err != nil {
		return nil, []string{"all of it (" + err.Error() + ")"}
	}
	found := delta{}
	for _, states := range []map[string]State{before.states, after.states} {
		for path := range states {
			if before.unknown(path) == "" && after.unknown(path) == "" {
				found[path] = Entry{Path: path, Before: before.states[path], After: after.states[path]}
			}
		}
	}
	for path, why := range before.barred {
		if _, still := after.barred[path]; !still && why != whySpecial {
			uncovered = append(uncovered, Shown(path)+" ("+why+")")
		}
	}
	return found.entries(), uncovered
}

// snapshot is all that is at some roots.
type snapshot struct {
	states map[string]State
	// barred has the paths that were not looked at, each with the cause.
	barred     map[string]string
	overflowed bool
}

func (s *snapshot) merge(other snapshot) {
	if s.barred == nil {
		s.barred = map[string]string{}
	}
	maps.Copy(s.states, other.states)
	maps.Copy(s.barred, other.barred)
	s.overflowed = s.overflowed || other.overflowed
}

// unknown says why a path, or a directory above it, was not looked at. A directory that cannot be listed is barred as "dir/".
func (s *snapshot) unknown(path string) string {
	why := s.barred[path]
	for dir, _ := split(path); why == "" && dir != "" && len(s.barred) > 0; dir, _ = split(dir) {
		why = max(s.barred[dir], s.barred[dir+"/"])
	}
	return why
}

// leaves lists the files and links, and the roots at which one may come to be.
func (s *snapshot) leaves(roots []Root) (paths []string) {
	for path, state := range s.states {
		if state.isLeaf() {
			paths = append(paths, path)
		}
	}
	for _, root := range roots {
		if _, exists := s.states[root.Path]; !exists && !root.Directory {
			paths = append(paths, root.Path)
		}
	}
	return paths
}

func (t *Tracker) snapshot(ctx context.Context, roots []Root) (snapshot, error) {
	s := snapshot{states: map[string]State{}, barred: map[string]string{}}
	l, err := t.looker()
	if err != nil {
		return s, err
	}
	l.maxFile = l.quota / fileShare
	var visit func(dir int, rel, name string, deep bool)
	visit = func(dir int, rel, name string, deep bool) {
		stamp, err := nofollow.LstatAt(dir, name)
		if s.overflowed = len(s.states) >= maxRecorded; nofollow.Gone(err) || s.overflowed || ctx.Err() != nil {
			return
		}
		why := whyUnreadable
		if err == nil {
			why = l.barred(rel, name, stamp)
		}
		if why != "" {
			s.barred[rel] = why
			return
		}
		if s.states[rel], _ = l.read(dir, name, stamp); !deep || !stamp.IsDir() {
			return
		}
		var names []string
		sub, err := nofollow.OpenDirAt(dir, name)
		if err == nil {
			defer unix.Close(sub)
			names, err = listNames(sub)
		}
		if err != nil {
			s.barred[rel+"/"] = whyUnreadable
		}
		for _, child := range names {
			visit(sub, join(rel, child), child, true)
		}
	}
	for _, root := range roots {
		parent, name := split(root.Path)
		if dir, err := nofollow.OpenDir(t.config.Root, parent); err == nil {
			visit(dir, root.Path, name, root.Deep)
			unix.Close(dir)
		} else if !nofollow.Gone(err) {
			s.barred[root.Path] = whyUnreadable
		}
	}
	return s, context.Cause(ctx)
}
