package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/archive"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/history"
	"paddock/internal/executor/nofollow"
	"paddock/internal/fault"
)

// Restore takes each step's path back to its earlier state, through the Recorder that ctx must carry.
// If any was changed since, it changes nothing. It returns the paths that it had to leave, each with the cause.
//
// It may stop halfway. Nothing is lost then, since all that it replaces is in history, and a second run does the rest.
func (d *Dir) Restore(ctx context.Context, requestID string, steps []history.Step) (left []string, err error) {
	c, err := d.claim(ctx, requestID, want{".", followLast})
	if err != nil {
		return nil, err
	}
	defer c.close()
	if err := c.refresh(c.places[0]); err != nil {
		return nil, err
	}
	r := &restoration{claim: c, arrivals: c.arrivals(), byPath: map[string]*move{}}
	if err := r.survey(steps); err != nil {
		return nil, err
	}
	if conflicts := r.judge(); len(conflicts) > 0 {
		return nil, fault.New(fault.Conflict, "changed since, so nothing was undone: %s", some(conflicts)).
			WithHint("if a later change did that, undo it first, or both with since; else edit the files, with the diff from change_list")
	}
	for _, m := range r.moves {
		if m.left != "" {
			left = append(left, history.Shown(history.Visible(c.whole, m.Path))+" ("+m.left+")")
		} else if m.pending() && m.To.Kind == history.File && !m.now.SameContent(m.To) {
			if err := c.recorder.Store().Copy(io.Discard, m.To); err != nil {
				return nil, fault.New(fault.From(err).Code, "nothing was undone, because of %s: %s", history.Shown(m.Path), fault.From(err).Line())
			}
		}
	}
	return slices.Compact(left), r.apply()
}

func some(paths []string) string {
	const named = 20
	shown := make([]string, min(len(paths), named))
	for i := range shown {
		shown[i] = history.Shown(paths[i])
	}
	if len(paths) > named {
		shown = append(shown, fmt.Sprintf("and %d more", len(paths)-named))
	}
	return strings.Join(shown, ", ")
}

type restoration struct {
	*claim
	arrivals *arrivals
	// moves has each directory before what is in it.
	moves  []*move
	byPath map[string]*move
}

// move is a step, with what is at its path.
type move struct {
	history.Step
	now   history.State
	known bool
	// status is from before now was read, so that any later write shows.
	status status
	// left says why the path stays as it is.
	left string
}

func (m *move) pending() bool { return m.left == "" && !m.now.Same(m.To) }

// at runs use on the open directory that holds a path.
func (r *restoration) at(rel string, use func(*place) error) error {
	dir, err := nofollow.OpenDirFrom(r.fd, path.Dir(rel))
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return use(&place{dir: dir, dirRel: path.Dir(rel), name: path.Base(rel), rel: rel})
}

func (r *restoration) stat(rel string) (st status, err error) {
	err = r.at(rel, func(p *place) (err error) {
		st, err = statAt(p.dir, p.name)
		return err
	})
	return st, err
}

func (r *restoration) survey(steps []history.Step) error {
	var roots []history.Root
	for _, step := range steps {
		m := &move{Step: step}
		m.status, _ = r.stat(m.Path) // The recorder tells nothing from what cannot be seen.
		r.moves, r.byPath[m.Path] = append(r.moves, m), m
		if m.left = r.guarded(m); m.left != "" {
			continue
		}
		if err := r.mayWrite(m.Path, m.status); err != nil {
			return err
		}
		roots = append(roots, history.Root{Path: m.Path, Directory: m.To.Kind == history.Dir})
	}
	if err := r.recorder.Keep(r.ctx, roots...); err != nil {
		return err
	}
	// Where letter case is ignored, the old spelling of a renamed path leads to the new one.
	type spelling struct {
		id  nofollow.ID
		key string
	}
	renamed := map[spelling]bool{}
	for _, m := range r.moves {
		if m.now, m.known = r.recorder.Before(m.Path); m.From.Kind != history.Absent {
			renamed[spelling{m.status.id, fold(m.Path)}] = true
		}
	}
	for _, m := range r.moves {
		if m.From.Kind == history.Absent && renamed[spelling{m.status.id, fold(m.Path)}] {
			m.now = history.State{}
		}
	}
	return nil
}

// guarded says why no tool may take a step.
func (r *restoration) guarded(m *move) string {
	kind := archive.File
	switch m.To.Kind {
	case history.Dir:
		kind = archive.Dir
	case history.Link:
		kind = archive.Link
	default:
	}
	exists := m.status.mode != 0
	verdict := r.view.Classify(m.Path)
	if !exists || kind == archive.Link {
		verdict = r.arrivals.verdict(m.Path, kind)
	}
	_, pins := r.view.Pins(m.Path)
	switch {
	// A file that is named like a secret is in history only because git tracked it.
	case !exists && verdict.ByName() && r.view.ClassifyDir(path.Dir(m.Path)).Class == guard.Ordinary:
	case verdict.Class == guard.Hidden:
		return "hidden"
	case exists && !m.status.isFile() && !m.status.isDir() && !m.status.isLink():
		return "a pipe or a socket is in its place"
	case verdict.Class == guard.Protected, pins && m.status.isLink(), exists && identify(r.view, m.status).Class != guard.Ordinary:
		return "protected"
	}
	if !exists && m.To.Kind != history.Absent {
		if r.expect(m.Path); r.arrivals.addPart(m.Path) != nil {
			return "it would complete a git repository"
		}
	}
	return ""
}

// judge marks what must be left, and returns the paths that were changed since.
func (r *restoration) judge() (conflicts []string) {
	for _, m := range r.moves {
		// An undo that stopped halfway may have removed one kind of entry, and not yet made the other.
		between := m.now.Kind == history.Absent && m.From.Kind != m.To.Kind
		switch parent := r.byPath[path.Dir(m.Path)]; {
		case m.left != "" || m.known && !m.pending():
		case !m.known, m.Disturbed, !m.now.Same(m.From) && !between:
			conflicts = append(conflicts, m.Path)
		case m.Stranded && m.To.Kind == history.Absent:
			m.left = history.WhyStranded
		// A new file that was too large to keep may be an old one that was moved.
		case !m.now.SameContent(m.To) && (!m.now.Kept() || !m.To.Kept()), !m.To.Kept() && m.status.links > 1, !m.From.Kept() && m.To.Kind == history.Absent:
			m.left = "its contents are not in history"
		case m.To.Kind == history.Absent:
		case parent != nil && parent.left != "" && parent.now.Kind != history.Dir:
			m.left = parent.left
		case parent == nil:
			if st, err := r.stat(path.Dir(m.Path)); err != nil || !st.isDir() {
				conflicts = append(conflicts, path.Dir(m.Path))
			}
		}
	}
	for _, m := range slices.Backward(r.moves) {
		switch {
		case !m.pending() || m.now.Kind != history.Dir || m.To.Kind == history.Dir || r.empties(m):
		case m.To.Kind == history.Absent:
			m.left = "it holds other files"
		default:
			conflicts = append(conflicts, m.Path)
		}
	}
	slices.Sort(conflicts)
	return slices.Compact(conflicts)
}

// empties reports whether the moves remove all that is in a directory.
func (r *restoration) empties(m *move) bool {
	dir, err := nofollow.OpenDirFrom(r.fd, m.Path)
	if err != nil {
		return false
	}
	defer unix.Close(dir)
	names, err := sortedNames(dir)
	return err == nil && !slices.ContainsFunc(names, func(name string) bool {
		inner := r.byPath[join(m.Path, name)]
		return inner == nil || !inner.pending()
	})
}

// apply removes what is in the way, from the bottom up, and then makes what is missing, from the top down.
func (r *restoration) apply() (err error) {
	moves := slices.DeleteFunc(slices.Clone(r.moves), func(m *move) bool { return !m.pending() })
	// modes has the last one of each directory whose mode is to change, or must for a while.
	modes, parents := map[string]uint32{}, map[string]bool{}
	defer func() { err = cmp.Or(err, r.setModes(modes), r.flush(parents, len(moves))) }()
	for _, m := range moves {
		if parent := path.Dir(m.Path); !parents[parent] {
			parents[parent] = true
			if st, err := r.stat(parent); err == nil && st.isDir() && st.perm()&0o700 != 0o700 && r.setMode(parent, st.mode&0o7777|0o700) == nil {
				modes[parent] = st.mode & 0o7777
			}
		}
	}
	for _, m := range slices.Backward(moves) {
		if m.now.Kind != history.Absent && (m.To.Kind == history.Absent || (m.now.Kind == history.Dir) != (m.To.Kind == history.Dir)) {
			if err := r.take(m, r.remove); err != nil {
				return err
			}
			m.now = history.State{}
			delete(modes, m.Path)
		}
	}
	for _, m := range moves {
		if m.To.Kind == history.Dir {
			modes[m.Path] = m.To.Mode
		}
		if m.To.Kind != history.Absent {
			if err := r.take(m, func(p *place, m *move) error { return r.make(p, m, len(moves) > fewFiles) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// fewFiles are synced one by one, and more of them together.
const fewFiles = 64

func (r *restoration) take(m *move, step func(*place, *move) error) error {
	err := context.Cause(r.ctx)
	if err == nil {
		err = r.at(m.Path, func(p *place) error { return step(p, m) })
	}
	if err == nil {
		return nil
	}
	cause := fault.From(osFault(err, "restore", m.Path))
	return fault.New(cause.Code, "the undo stopped halfway: %s", cause.Message).WithHint("nothing is lost; the same undo again does the rest")
}

func (r *restoration) remove(p *place, m *move) error {
	if m.now.Kind == history.Dir {
		return unix.Unlinkat(p.dir, p.name, unix.AT_REMOVEDIR)
	}
	return r.land(swap{place: p, temp: r.tempName(), from: &m.status})
}

func (r *restoration) make(p *place, m *move, many bool) (err error) {
	s := swap{place: p, temp: r.tempName()}
	if m.now.Kind != history.Absent {
		s.from = &m.status
	}
	// As with any write by a tool, a file never comes to run as its new owner.
	mode := m.To.Mode &^ (unix.S_ISUID | unix.S_ISGID)
	switch {
	case m.To.Kind == history.Dir && s.from != nil:
		return nil
	case m.To.Kind == history.Dir:
		return unix.Mkdirat(p.dir, p.name, m.To.Mode&0o777|0o700)
	case m.now.SameContent(m.To) && m.status.links == 1:
		p.status = m.status
		return chmod(p, mode)
	case m.To.Kind == history.Link:
		s.to = new(status)
		if err = unix.Symlinkat(m.To.Target, p.dir, s.temp); err == nil {
			*s.to, err = statAt(p.dir, s.temp)
		}
	default:
		flush := sysFlushOrdered
		if many {
			flush = sysFlushMember
		}
		s.to, err = writeNew(p.dir, s.temp, 0o600, func(fd int) error {
			if err := r.recorder.Store().Copy(descriptor(fd), m.To); err != nil {
				return err
			}
			if old, err := openUnguarded(p.node()); err == nil {
				_ = inherit(fd, old, old.Mode&0o700) // The mode comes next, and the rest is as far as the system allows.
				_ = old.Close()
			}
			if err := unix.Fchmod(fd, mode); !isUnsupported(err) {
				return err
			}
			return nil
		}, flush)
	}
	if err != nil {
		return err
	}
	return r.land(s)
}

// land applies a swap, and drops whichever of its two files then has the temporary name.
func (r *restoration) land(s swap) error {
	err := s.apply()
	if err == nil && s.from != nil || err != nil && s.tempIs(s.to) {
		return cmp.Or(err, unix.Unlinkat(s.dir, s.temp, 0))
	} else if err != nil {
		_ = r.salvage(s.place, s.temp) // If this fails the file stays beside its target.
	}
	return err
}

func (r *restoration) setMode(rel string, mode uint32) error {
	return r.at(rel, func(p *place) (err error) {
		if p.status, err = statAt(p.dir, p.name); err != nil || p.status.isDir() && p.status.mode&0o7777 == mode {
			return err
		} else if !p.status.isDir() {
			return changed(rel)
		}
		return chmod(p, mode)
	})
}

func (r *restoration) setModes(modes map[string]uint32) (err error) {
	for _, rel := range slices.Backward(slices.Sorted(maps.Keys(modes))) {
		err = cmp.Or(err, osFault(r.setMode(rel, modes[rel]), "set the mode of", rel))
	}
	return err
}

func (r *restoration) flush(parents map[string]bool, moves int) (err error) {
	if moves > fewFiles {
		err = flushWith(sysFlushTree, r.fd)
		parents = nil
	}
	for rel := range parents {
		// One that cannot be opened has been removed, or closed to its owner.
		if dir, failed := nofollow.OpenDirFrom(r.fd, rel); failed == nil {
			err = cmp.Or(err, flushWith(sysFlush, dir))
			unix.Close(dir)
		}
	}
	if err != nil {
		return unconfirmed(err)
	}
	return nil
}
