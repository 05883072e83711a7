package guard

import (
	"io/fs"
	"slices"
	"strings"

	"paddock/internal/executor/nofollow"
	"paddock/internal/executor/watch"
)

// leads observes the tree. It keeps where a survey must start, and notices when the last one is out of date.
type leads struct {
	*rules
	// names holds, for each directory, the entries whose own name matters.
	names map[string][]string
	blind map[string]error
	// aliases may be other hard links to guarded files.
	aliases map[string]bool
	// links counts the hard links of each guarded file that has some not yet found.
	links map[nofollow.ID]uint64

	// sights is all that the last survey looked at, by absolute path; unwatched lists those that no event covers.
	sights    map[string]*sight
	unwatched []string
	// seen has the folded paths of the sights, true for a directory that was listed.
	seen map[string]bool
	view *View
	// earlierNames are the links' names that the last survey went by.
	earlierNames linkNames

	hasEvents bool
	dirty     bool
	// replaced means that a masked name was given to another file, maybe with the same inode number.
	replaced bool
}

func newLeads(r *rules) *leads {
	return &leads{
		rules: r, names: map[string][]string{}, blind: map[string]error{}, aliases: map[string]bool{},
		view: &View{}, dirty: true,
	}
}

// place is what the directories above an entry mean for it.
type place struct{ inPackages, inGit, inObjects bool }

func placeOf(key string) (p place) {
	for name := range strings.SplitSeq(key, "/") {
		p.inPackages = p.inPackages || installed(name)
		p.inObjects = p.inObjects || p.inGit && name == "objects"
		p.inGit = p.inGit || name == ".git"
	}
	return p
}

// Skip spares the largest directories when nothing in them can matter.
func (l *leads) Skip(dir string) bool {
	key := fold(dir)
	p := placeOf(key)
	return p.inObjects || p.inPackages && len(l.hide) == 0 && len(l.links) == 0 && !l.view.linkNames.reach(l.policy, key)
}

// matters judges an entry of the folded directory dir.
func (l *leads) matters(dir string, p place, name string) bool {
	var buf [256]byte
	name = foldInto(buf[:], name)
	if len(l.hide) > 0 {
		if _, ok := l.hide.match(join(dir, name)); ok && !l.hide.cover(dir) {
			return true
		}
	}
	if l.policy.HasPaths() && l.view.linkNames.begins(l.policy, dir, strings.Clone(name)) {
		return true
	}
	if p.inPackages {
		return false
	}
	_, runs := hostRule(name)
	_, parent := split(dir)
	return runs || name == ".git" || name == "head" || secrecyIn(parent, name) != notSecret
}

func (l *leads) Listed(dir string, entries []fs.DirEntry) {
	key := fold(dir)
	p := placeOf(key)
	// A scan sees a new hard link in the count of the guarded file itself.
	seekLinks := len(l.links) > 0 || l.hasEvents && len(l.view.files) > 0
	var names []string
	for _, entry := range entries {
		if l.matters(key, p, entry.Name()) {
			names = append(names, entry.Name())
		}
		if seekLinks && entry.Type().IsRegular() {
			l.checkAlias(join(dir, entry.Name()))
		}
	}
	slices.Sort(names)
	_, wasBlind := l.blind[dir]
	l.dirty = l.dirty || wasBlind || !slices.Equal(names, l.names[dir])
	delete(l.blind, dir)
	l.setNames(dir, names)
}

func (l *leads) setNames(dir string, names []string) {
	if len(names) == 0 {
		delete(l.names, dir)
	} else {
		l.names[dir] = names
	}
}

func (l *leads) Touched(dir, name string, op watch.Op) {
	rel, dirKey := join(dir, name), fold(dir)
	key := fold(rel)
	if _, ok := l.seen[key]; ok || l.seen[dirKey] && op != watch.Changed {
		l.dirty = true
		_, masked := l.view.stamps[l.abs(rel)]
		l.replaced = l.replaced || masked && op != watch.Changed
	}
	if op == watch.Added && len(l.view.files) > 0 {
		l.checkAlias(rel)
	}
	if op == watch.Changed || !l.matters(dirKey, placeOf(dirKey), name) {
		return
	}
	l.dirty = true
	switch at, found := slices.BinarySearch(l.names[dir], name); {
	case op == watch.Added && !found:
		l.setNames(dir, slices.Insert(l.names[dir], at, name))
	case op == watch.Removed && found:
		l.setNames(dir, slices.Delete(l.names[dir], at, at+1))
	}
}

func (l *leads) checkAlias(rel string) {
	stamp, err := nofollow.Lstat(l.abs(rel))
	if _, guarded := l.view.files[stamp.ID]; err == nil && guarded && !l.aliases[rel] {
		l.aliases[rel], l.dirty = true, true
	}
}

func (l *leads) Blind(dir string, err error) {
	if _, known := l.blind[dir]; !known {
		l.dirty = true
	}
	l.blind[dir] = err
}

func (l *leads) Gone(dir string) {
	_, wasBlind := l.blind[dir]
	l.dirty = l.dirty || wasBlind || len(l.names[dir]) > 0
	delete(l.blind, dir)
	delete(l.names, dir)
}

// stale reports whether a new survey is needed. exact says that events covered the whole tree.
func (l *leads) stale(exact bool) bool {
	changed := func(path string) bool { return l.sights[path].changed(path) }
	if l.dirty || exact {
		return l.dirty || slices.ContainsFunc(l.unwatched, changed)
	}
	for path := range l.sights {
		if changed(path) {
			return true
		}
	}
	return false
}

// adopt takes what a survey depends on. It reports whether the whole tree must be searched for other names of guarded paths.
func (l *leads) adopt(s *survey, view *View) (search bool) {
	l.earlierNames, search = l.view.linkNames, !view.linkNames.equal(l.view.linkNames)
	l.sights, l.view, l.replaced = s.sights, view, false
	l.seen, l.unwatched = make(map[string]bool, len(s.sights)), nil
	for path, sight := range s.sights {
		sight.names, sight.small = nil, nil
		rel, inside := l.rel(path)
		key := fold(rel)
		p := placeOf(key)
		switch {
		case inside && !p.inPackages && !p.inObjects:
			l.seen[key] = l.seen[key] || sight.read && sight.stamp.IsDir()
		case inside || sight.read || !sight.stamp.IsDir():
			l.unwatched = append(l.unwatched, path)
		}
	}
	for id, count := range s.strayLinks {
		search = search || count > l.links[id]
	}
	l.aliases, l.links = s.aliases, s.strayLinks
	return search
}
