package guard

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"paddock/internal/executor/git"
	"paddock/internal/executor/nofollow"
	"paddock/internal/executor/watch"
	"paddock/internal/pb"
)

// survey works out, from the leads, everything that is guarded and everything that a job planted.
// Paths are absolute unless they are called rel.
type survey struct {
	*rules
	guard      *Guard
	now        time.Time
	suspect    bool
	last, next *ledger
	sights     map[string]*sight

	global []git.Setting
	// workTrees are the operator's, and gitDirs the operator's git directories.
	workTrees, gitDirs []string
	// checkouts and repositories are by working tree.
	checkouts    map[string]checkout
	repositories map[string]*pb.Repository
	// done keeps each piece of work from being repeated, which also ends cycles.
	done map[task]bool

	marks map[string]mark
	// shown has the folded secret-named paths that are not hidden.
	shown    map[string]bool
	scrubbed map[string][]byte
	planted  []planted
	// walked counts the entries of hidden directories that were looked at.
	walked     int
	aliases    map[string]bool
	strayLinks map[nofollow.ID]uint64
	linkNames  linkNames
	// adopted means that the pinned repository was a job's before it was pinned.
	adopted bool

	// unlocked means that a directory was made readable, so there is more to see.
	unlocked bool
	err      error
}

type task struct{ kind, path string }

func newSurvey(g *Guard) *survey {
	s := &survey{
		rules: g.rules, guard: g, now: time.Now(), suspect: g.suspect(), last: g.ledger, next: newLedger(),
		sights: map[string]*sight{}, done: map[task]bool{}, marks: map[string]mark{},
		checkouts: map[string]checkout{}, repositories: map[string]*pb.Repository{},
		shown: map[string]bool{}, scrubbed: map[string][]byte{},
		aliases: map[string]bool{}, strayLinks: map[nofollow.ID]uint64{}, linkNames: linkNames{},
	}
	s.last.expire(s.now.Add(-g.pace.grace))
	return s
}

// first reports whether a piece of work is new, and counts it as done.
func (s *survey) first(kind, path string) bool {
	t := task{kind, path}
	done := s.done[t]
	s.done[t] = true
	return !done
}

// lead is an entry whose name matters.
type lead struct {
	rel, key string
	// name is folded.
	name string
	place
}

func (s *survey) run() {
	s.guard.indexes.begin()
	found := s.leads()
	s.sealDirectories(found)
	s.global = s.globalConfig()
	// Repositories come first: they say what is tracked, and what the operator's git brought.
	s.pinned()
	for _, l := range found {
		if l.name == ".git" && !l.inPackages && !s.inOperatorsGit(s.abs(l.rel)) {
			s.dotGit(l.rel)
		}
	}
	s.keepMissedRepositories()
	for _, top := range s.workTrees {
		s.hooksOf(top, s.checkouts[top])
	}
	for _, program := range s.guard.config.Protect {
		s.protect(program, s.source(cause{reason: reasonProgram}, program))
	}
	for _, l := range found {
		path := s.abs(l.rel)
		if l.inPackages || l.inGit && s.inOperatorsGit(path) {
			continue
		}
		if rule, ok := hostRule(l.name); ok {
			s.protectRule(path, rule)
		} else if l.name == "head" {
			dir, _ := split(l.rel)
			s.maybeGitDir(s.abs(dir), "")
		}
	}
	for _, l := range found {
		s.hideLead(l)
	}
	s.applyRules(found)
	s.blindSpots()
	s.hardLinks()
	if s.suspect {
		s.next.carry(s.last, s.now)
	}
	s.guard.indexes.end()
}

// leads lists them from the top of the tree down.
func (s *survey) leads() []lead {
	var found []lead
	for dir, names := range s.guard.leads.names {
		if !s.direct(dir) {
			continue
		}
		for _, name := range names {
			rel := join(dir, name)
			if s.look(s.abs(rel)).Exists() {
				found = append(found, lead{rel, fold(rel), fold(name), placeOf(fold(dir))})
			}
		}
	}
	slices.SortFunc(found, func(a, b lead) int {
		return cmp.Or(cmp.Compare(strings.Count(a.rel, "/"), strings.Count(b.rel, "/")), cmp.Compare(a.rel, b.rel))
	})
	return found
}

// blindSpots fails closed on what the watcher cannot follow.
func (s *survey) blindSpots() {
	const tooDeep = "it is nested too deeply to be checked"
	for _, rel := range slices.Sorted(maps.Keys(s.guard.leads.blind)) {
		switch err := s.guard.leads.blind[rel]; {
		case errors.Is(err, fs.ErrPermission):
			s.unblock(rel)
		case !errors.Is(err, watch.ErrTooDeep):
			s.err = &fs.PathError{Op: "list", Path: s.abs(rel), Err: err}
		case s.direct(rel) && s.look(s.abs(rel)).IsDir() && s.claim(s.abs(rel), cause{reason: tooDeep}):
			s.mark(rel, s.look(s.abs(rel)), Verdict{Class: Hidden, Reason: tooDeep, Hint: "the operator can move it higher up"})
		}
	}
}

// hardLinks guards the other names of guarded files, and notes the files that have yet more.
func (s *survey) hardLinks() {
	files, firm, names := s.files(Asked), s.files(Leftover), map[nofollow.ID]uint64{}
	for rel := range s.guard.leads.aliases {
		if dir, _ := split(rel); !s.direct(dir) {
			continue
		}
		stamp := s.look(s.abs(rel))
		verdict, ok := files[stamp.ID]
		if _, scrubbed := s.scrubbed[s.abs(rel)]; ok && stamp.Links > 1 {
			if s.aliases[rel] = true; !scrubbed {
				s.mark(rel, stamp, verdict)
				s.mark(rel, stamp, firm[stamp.ID])
			}
		}
	}
	for _, m := range s.marks {
		names[m.stamp.ID]++
	}
	for _, m := range s.marks {
		if m.stamp.IsRegular() && m.stamp.Links > names[m.stamp.ID] {
			s.strayLinks[m.stamp.ID] = m.stamp.Links
		}
	}
}
