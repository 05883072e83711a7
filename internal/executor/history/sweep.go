package history

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/text/unicode/norm"

	"paddock/internal/executor/ignore"
	"paddock/internal/executor/nofollow"
	"paddock/internal/paths"
)

const (
	// maxNodes bounds the index, at some 200 bytes each.
	maxNodes = 500_000
	// maxCommandFile is the largest file that is kept from a command.
	maxCommandFile = 16 << 20
	ignoreFile     = ".gitignore"
)

// sweep brings parts of the index up to date, and gathers how they differed.
type sweep struct {
	looker
	*index
	ctx     context.Context
	watches *watches

	found     delta
	uncovered []string
	// wroteLinked is set when a changed file has other names, which may not have been known to.
	wroteLinked bool
	// A new path's file that was made before since has been moved there. moved has those by their
	// inode, and freed the inodes that covered paths have lost, which show a move that can be undone.
	since time.Time
	moved map[uint64]string
	freed map[uint64]bool
	// ruled has the directories whose .gitignore has just changed.
	ruled []string
}

// manner is how an entry is looked at.
type manner struct {
	// deep looks at all beneath a directory, and judges each entry afresh.
	deep bool
	// quiet takes what it finds for having been there.
	quiet bool
}

// within opens a directory of the index, and looks at some of its entries, or with none at all of them.
func (s *sweep) within(root string, d *directory, names []string, how manner) {
	fd, err := nofollow.OpenDir(root, d.rel)
	if err != nil {
		// It has moved or been closed to its owner, which shows in the directory above.
		return
	}
	defer unix.Close(fd)
	if names == nil || s.rulesChanged(fd, d) {
		s.list(fd, d, manner{deep: how.deep || names != nil})
		return
	}
	for _, name := range names {
		s.entry(fd, d, name, manner{how.deep, !d.listed})
	}
}

func (s *sweep) rulesChanged(fd int, d *directory) bool {
	stamp, err := nofollow.LstatAt(fd, ignoreFile)
	old := d.children[ignoreFile]
	if old == nil || err != nil {
		return (old == nil) != (err != nil)
	}
	if old.matches(stamp) {
		return false
	}
	now, _ := s.read(fd, ignoreFile, stamp)
	return !now.SameContent(old.State)
}

func (s *sweep) loadRules(fd int, d *directory) {
	depth := 0
	if d.rules = (ignore.Rules{}); d.rel != "" {
		parent, _, _ := s.deepest(d.rel)
		d.rules, depth = parent.rules, strings.Count(d.rel, "/")+1
	}
	if _, err := nofollow.LstatAt(fd, ".git"); err == nil {
		d.rules = d.rules.InRepository()
	}
	if stamp, err := nofollow.LstatAt(fd, ignoreFile); err == nil && stamp.IsRegular() {
		if file, err := openStamped(fd, ignoreFile, stamp); err == nil {
			d.rules, _ = d.rules.WithGit(depth, file) // Without it, more is covered.
			file.Close()
		}
	}
}

// list reports whether it saw every entry.
func (s *sweep) list(fd int, d *directory, how manner) bool {
	// The watch comes before the listing, so that no change falls between them.
	s.watches.add(fd, d)
	names, err := listNames(fd)
	if err != nil {
		return false
	}
	if s.rulesChanged(fd, d) {
		how.deep = true
		if d.listed {
			s.ruled = append(s.ruled, d.rel)
		}
	}
	if how.deep {
		s.loadRules(fd, d)
	}
	how.quiet = how.quiet || !d.listed
	whole, present := true, make(map[string]bool, len(names))
	for _, name := range names {
		if s.ctx.Err() != nil {
			return false
		}
		present[name], whole = true, s.entry(fd, d, name, how) && whole
	}
	for name := range d.children {
		if !present[name] {
			s.remove(d, name, how.quiet && !d.listed)
		}
	}
	if whole != d.listed {
		d.listed = whole
		s.record(d.rel, s.nodeOf(d))
	}
	return whole
}

func (s *sweep) nodeOf(d *directory) *node {
	if d.rel == "" {
		return s.top
	}
	parent, name, _ := s.deepest(d.rel)
	return parent.children[name]
}

// entry reports whether the index now knows what is there.
func (s *sweep) entry(fd int, d *directory, name string, how manner) bool {
	old, rel := d.children[name], join(d.rel, name)
	stamp, err := nofollow.LstatAt(fd, name)
	if stamp.IsRegular() && stamp.Links > 1 {
		s.linked[d] = true
	}
	switch {
	case errors.Is(err, unix.ENOENT):
		s.remove(d, name, false)
		return true
	case err != nil:
		return old != nil
	case old != nil && old.matches(stamp) && !how.deep:
		return true
	case old == nil && s.count >= maxNodes:
		s.miss(d.rel+"/", whyMany)
		d.listed = false
		return false
	}
	why := s.barred(rel, name, stamp)
	// One that ignores itself must not hide what it did.
	if why == "" && name != ignoreFile && d.rules.Ignores(strings.Split(norm.NFC.String(rel), "/"), stamp.IsDir()) {
		why = whyIgnored
	}
	covered := old != nil && old.outside == ""
	if old != nil && !old.matches(stamp) && (old.outside != "" && !old.sameOutline(stamp) || covered && why != "" && why != whyIgnored && why != whySpecial) {
		s.miss(rel, max(old.outside, why))
	}
	if old == nil && why == whyIgnored && !how.quiet && slices.ContainsFunc(s.ruled, func(dir string) bool { return dir == "" || paths.Within(rel, dir) }) {
		s.miss(rel, "ignored by a new rule")
	}
	switch {
	case why == "":
		s.cover(fd, d, name, stamp, manner{how.deep, how.quiet && old == nil || old != nil && !covered})
		return true
	case covered && why == whyIgnored:
		// The command that has it ignored may have changed it too.
		s.cover(fd, d, name, stamp, manner{deep: true})
	case covered && why == whySpecial:
		s.remove(d, name, false)
	case old != nil && old.outside == why && old.matches(stamp):
		return true
	}
	s.put(d, name, &node{State: outline(stamp), inode: stamp.Ino, changed: stamp.Changed, outside: why})
	return true
}

// sameOutline is true of a file that was only linked, or touched in ways that do not count.
func (n *node) sameOutline(stamp nofollow.Stamp) bool {
	return n.inode == stamp.Ino && n.Same(outline(stamp))
}

func (s *sweep) cover(fd int, d *directory, name string, stamp nofollow.Stamp, how manner) {
	old, rel := d.children[name], join(d.rel, name)
	if old != nil && (old.outside != "" || old.Kind == Dir && !stamp.IsDir()) {
		s.remove(d, name, how.quiet)
		old = nil
	}
	if old != nil && !stamp.IsDir() && old.matches(stamp) {
		return
	}
	n, before := &node{inode: stamp.Ino}, State{}
	if old != nil {
		before = old.State
	}
	// Half the quota stays free for what changes.
	if s.maxFile = maxCommandFile; s.bytes+onDisk(stamp.Size) > s.quota/2 && (old == nil || old.weight() < onDisk(stamp.Size)) {
		s.maxFile = -1
	}
	var sure bool
	if n.State, sure = s.read(fd, name, stamp); sure {
		n.changed = stamp.Changed
	}
	if !n.Kept() && n.SameContent(before) {
		n.Sum = before.Sum
	}
	if !how.quiet && !n.Same(before) {
		s.found.add(Entry{Path: rel, Before: before, After: n.State})
		s.wroteLinked = s.wroteLinked || stamp.IsRegular() && stamp.Links > 1
		if old != nil && old.inode != stamp.Ino {
			s.freed[old.inode] = true
		} else if old == nil && stamp.IsRegular() && stamp.Links == 1 && s.older(fd, name, stamp) {
			s.moved[stamp.Ino] = rel
		}
	}
	if !stamp.IsDir() {
		s.put(d, name, n)
		return
	}
	fresh := before.Kind != Dir
	if n.dir = directoryAt(rel, old); fresh {
		// All that a new directory holds is new.
		n.dir.listed = !how.quiet
	}
	s.put(d, name, n)
	sub, err := nofollow.OpenDirAt(fd, name)
	if err == nil {
		defer unix.Close(sub)
	}
	if err != nil || !s.list(sub, n.dir, manner{how.deep || fresh || old.inode != stamp.Ino || old.Mode != n.Mode, how.quiet}) {
		if !how.quiet && before.Mode != n.Mode && n.Mode&0o500 != 0o500 {
			s.miss(rel+"/", whyUnreadable)
		}
		if n.changed = 0; fresh {
			n.dir.listed = false
			s.record(rel, n)
		}
	}
}

func (s *sweep) older(fd int, name string, stamp nofollow.Stamp) bool {
	born := nofollow.BornAt(fd, name)
	// macOS takes the birth of a file back to any earlier time that it is given, as by tar.
	return born != 0 && born < s.since.UnixNano() && (runtime.GOOS != "darwin" || born != stamp.Modified)
}

// entries are what it found.
func (s *sweep) entries() []Entry {
	for inode, rel := range s.moved {
		if e := s.found[rel]; !s.freed[inode] && e.Before.Kind == Absent {
			e.Stranded = true
			s.found[rel] = e
		}
	}
	return s.found.entries()
}

func (s *sweep) put(d *directory, name string, n *node) {
	old := d.children[name]
	s.set(d, name, n, s.watches.remove)
	// A directory's stamp moves with its entries, and the next executor lists it anyway.
	if old == nil || n == nil || n.dir == nil || old.dir != n.dir || old.Mode != n.Mode {
		s.record(join(d.rel, name), n)
	}
}

func (s *sweep) remove(d *directory, name string, quiet bool) {
	old := d.children[name]
	if old == nil {
		return
	}
	if !quiet {
		old.each(join(d.rel, name), func(rel string, n *node) {
			if n.outside == "" {
				s.found.add(Entry{Path: rel, Before: n.State})
				s.freed[n.inode] = true
			} else {
				s.miss(rel, n.outside)
			}
		})
	}
	s.put(d, name, nil)
}

// miss notes a loss that cannot be undone.
func (s *sweep) miss(rel, why string) {
	const enough = 1000
	if why != whySpecial && len(s.uncovered) < enough {
		s.uncovered = append(s.uncovered, Shown(rel)+" ("+why+")")
	}
}
