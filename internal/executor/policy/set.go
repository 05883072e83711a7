package policy

import (
	"strings"

	"paddock/internal/executor/pattern"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// Decision is the rule that has the last word. The zero value is that no rule applies.
type Decision struct {
	Rule *pb.Rule
	// Verdict is the rule's own, or Deny if it is Broken.
	Verdict pb.Verdict
	// Broken marks a rule that cannot be evaluated.
	Broken bool
	place  int
}

// Restricts reports whether the verdict is ask or deny.
func (d Decision) Restricts() bool { return d.Verdict == Ask || d.Verdict == Deny }

// Or is the one of two decisions that wins: the first denial, or else the later rule.
func (d Decision) Or(other Decision) Decision {
	switch {
	case d.Verdict == Deny && (other.Verdict != Deny || d.place < other.place):
		return d
	case other.Verdict == Deny || other.place > d.place:
		return other
	}
	return d
}

// Set is a list of rules, indexed. It never changes, and is safe for concurrent use.
type Set struct {
	broken Decision
	tools  map[string]Decision
	paths  [Write + 1]pathRules
}

// pathRules are those about one access.
type pathRules struct {
	index     *pattern.Index
	decisions []Decision
	// bases has the base of each pattern that restricts, and ways those and the directories above them.
	bases map[string]bool
	ways  map[string]Decision
}

// Compile indexes rules. It cannot fail: one that cannot be evaluated denies everything.
func Compile(rules []*pb.Rule) *Set {
	s := &Set{tools: map[string]Decision{}}
	var patterns [Write + 1][]pattern.Pattern
	for access := range s.paths {
		s.paths[access] = pathRules{bases: map[string]bool{}, ways: map[string]Decision{}}
	}
	for i, rule := range rules {
		d := Decision{Rule: rule, Verdict: rule.GetVerdict(), place: i + 1}
		switch p, err := parse(rule); {
		case err != nil:
			d.Verdict, d.Broken = Deny, true
			s.broken = s.broken.Or(d)
		case rule.GetPath() == "":
			for _, t := range p.tools {
				s.tools[t.GetName()] = s.tools[t.GetName()].Or(d)
			}
		default:
			for access, governed := range p.governs {
				if governed {
					patterns[access] = append(patterns[access], p.pattern)
					s.paths[access].add(d, p.pattern.Base())
				}
			}
		}
	}
	for _, t := range tool.All() {
		if own, like := s.tools[t.GetName()], s.tools[t.GetLike()]; like.Restricts() && own.Rule.GetTool() != t.GetName() && own.Verdict != Deny {
			s.tools[t.GetName()] = like
		}
	}
	for access := range s.paths {
		s.paths[access].index = pattern.NewIndex(patterns[access])
	}
	return s
}

func (r *pathRules) add(d Decision, base string) {
	if r.decisions = append(r.decisions, d); !d.Restricts() {
		return
	}
	for r.bases[base] = true; base != ""; base = parent(base) {
		r.ways[base] = r.ways[base].Or(d)
	}
}

func parent(key string) string { return key[:max(strings.LastIndexByte(key, '/'), 0)] }

// Tool decides by the rules that have no path.
func (s *Set) Tool(name string) Decision { return s.tools[name].Or(s.broken) }

// Path decides by the rules whose pattern covers a folded path (pattern.Fold), relative to the workspace.
func (s *Set) Path(access Access, key string) (d Decision) {
	rules := &s.paths[access]
	rules.index.Covering(key, func(i int) { d = d.Or(rules.decisions[i]) })
	if d.Rule != nil && InGit(key) {
		return Decision{}
	}
	return d
}

// HasPaths reports whether any rule has a path.
func (s *Set) HasPaths() bool { return len(s.paths[Read].decisions)+len(s.paths[Write].decisions) > 0 }

// Through gives a restricting rule whose pattern spells out the folded path, as
// a/b/*.c does a and a/b. A link there decides what the pattern means.
func (s *Set) Through(access Access, key string) Decision { return s.paths[access].ways[key] }

// Reaches reports whether a rule may restrict the folded directory or anything in it.
func (s *Set) Reaches(key string) bool {
	for access := range s.paths {
		rules := &s.paths[access]
		if rules.bases[""] || rules.ways[key].Restricts() {
			return true
		}
		for above := key; above != ""; above = parent(above) {
			if rules.bases[above] {
				return true
			}
		}
	}
	return false
}
