package workspace

import (
	"path"
	"slices"
	"strings"

	"paddock/internal/executor/archive"
	"paddock/internal/executor/guard"
	"paddock/internal/fault"
)

// arrivals judges the paths that one call would bring into being. None may be
// guarded, and together with what is there they may not complete a repository.
type arrivals struct {
	*scope
	// parts holds the repository parts among them, by their directory and folded name.
	parts map[[2]string]bool
	// undecided are files that only their contents can clear; see confirm.
	undecided []string
}

func (s *scope) arrivals() *arrivals { return &arrivals{scope: s, parts: map[[2]string]bool{}} }

// addPlace judges a new entry at a place, and the directories to be made for it.
func (a *arrivals) addPlace(p *place, kind archive.Kind) error {
	if err := p.writable(); err != nil {
		return err
	}
	if err := a.add(p.rel, kind); err != nil {
		return err
	}
	return a.addParents(p.dirRel, p.rel)
}

// addParents judges the directories below base and above rel.
func (a *arrivals) addParents(base, rel string) error {
	for rel = path.Dir(rel); rel != base && rel != "."; rel = path.Dir(rel) {
		a.expect(rel)
		if err := a.addPart(rel); err != nil {
			return err
		}
	}
	return nil
}

func (a *arrivals) add(rel string, kind archive.Kind) error {
	if len(rel) > maxPath || strings.Count(rel, "/") >= maxDepth {
		return tooDeep()
	}
	switch verdict := a.verdict(rel, kind); {
	case verdict.Class == guard.Ordinary:
	case verdict.IfKey:
		a.undecided = append(a.undecided, rel)
	default:
		return refusal(rel, verdict)
	}
	if err := a.mayWrite(rel, status{}); err != nil {
		return err
	}
	a.expect(rel)
	return a.addPart(rel)
}

// confirm asks again about the undecided files, now that each can be read at where(rel).
func (a *arrivals) confirm(where func(rel string) string) error {
	undecided := a.undecided
	a.undecided = nil
	for _, rel := range undecided {
		if a.view.HoldsKey(where(rel)) {
			return fault.New(fault.Denied, "%s would be hidden, since it holds more than certificates and public keys, and git does not track it", rel).
				WithHint("%s", a.verdict(rel, archive.File).Hint)
		}
	}
	return nil
}

// confirmStaged is confirm for the entry that was just added to a tree being staged in dir.
func (a *arrivals) confirmStaged(dir string, tree *builder, entry archive.Entry) error {
	return a.confirm(func(string) string { return join(join(dir, tree.top), entry.Name) })
}

func (a *arrivals) verdict(rel string, kind archive.Kind) guard.Verdict {
	switch kind {
	case archive.Dir:
		return a.view.ClassifyDir(rel)
	case archive.Link:
		return a.view.ClassifyLink(rel)
	default:
		return a.view.Classify(rel)
	}
}

// repositoryShapes are the sets of names that make git take a directory for a
// repository, whose config it then obeys.
var repositoryShapes = [][]string{{"HEAD", "objects", "refs"}, {"HEAD", "commondir"}}

func isRepositoryPart(name string) bool {
	name = fold(name)
	return name == "head" || name == "objects" || name == "refs" || name == "commondir"
}

func (a *arrivals) addPart(rel string) error {
	dir, name := path.Dir(rel), path.Base(rel)
	if !isRepositoryPart(name) || a.has(dir, name) {
		return nil
	}
	key := [2]string{fold(dir), fold(name)}
	a.parts[key] = true
	for _, shape := range repositoryShapes {
		needed := slices.ContainsFunc(shape, func(part string) bool { return fold(part) == key[1] })
		if needed && !slices.ContainsFunc(shape, func(part string) bool { return !a.has(dir, part) }) {
			delete(a.parts, key)
			return fault.New(fault.Denied, "%s would turn %s into a git repository, whose settings git on the host obeys", rel, describeDir(dir)).
				WithHint("make the repository with job_run, where what it would run is checked, or use another name")
		}
	}
	return nil
}

func (a *arrivals) has(dir, name string) bool {
	if a.parts[[2]string{fold(dir), fold(name)}] {
		return true
	}
	p, err := a.resolve("./"+join(dir, name), keepLast)
	if err != nil {
		return false
	}
	defer p.close()
	return p.exists
}
