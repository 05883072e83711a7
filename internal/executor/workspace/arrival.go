package workspace

import (
	"path"
	"slices"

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
}

func (s *scope) arrivals() *arrivals { return &arrivals{s, map[[2]string]bool{}} }

// addPlace judges a new entry at a place, and the directories to be made for it.
func (a *arrivals) addPlace(p *place, kind archive.Kind) error {
	if err := p.writable(); err != nil {
		return err
	}
	if err := a.addParents(p.dirRel, p.rel); err != nil {
		return err
	}
	return a.add(p.rel, kind)
}

// addParents judges the directories below base and above rel.
func (a *arrivals) addParents(base, rel string) error {
	for rel = path.Dir(rel); rel != base && rel != "."; rel = path.Dir(rel) {
		if err := a.addPart(rel); err != nil {
			return err
		}
	}
	return nil
}

func (a *arrivals) add(rel string, kind archive.Kind) error {
	if verdict := a.verdict(rel, kind); verdict.Class != guard.Ordinary {
		return refusal(rel, verdict)
	}
	return a.addPart(rel)
}

// throughLinks are names that the host looks for inside directories such as
// .vscode. A link of that name would decide what it finds.
var throughLinks = []string{"tasks.json", "settings.json", "config.toml", "workspace.xml", "mise.toml", "hooks"}

func (a *arrivals) verdict(rel string, kind archive.Kind) guard.Verdict {
	if kind == archive.Dir {
		// The guard takes a path that does not exist for a file, so ask about one inside.
		return a.view.Classify(rel + "/-")
	}
	verdict := a.view.Classify(rel)
	if kind == archive.Link {
		for i := 0; i < len(throughLinks) && verdict.Class == guard.Ordinary; i++ {
			verdict = a.view.Classify(rel + "/" + throughLinks[i])
		}
	}
	return verdict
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
