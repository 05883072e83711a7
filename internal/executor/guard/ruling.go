package guard

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"paddock/internal/executor/nofollow"
	"paddock/internal/executor/policy"
	"paddock/internal/tool"
)

// maxHops is how many links in a row a rule is followed through.
const maxHops = 2

var accesses = [...]policy.Access{policy.Read, policy.Write}

// linkNames gives, by the folded path of a link's target, the link's own folded
// names. It has only the links that a rule covers or that a pattern spells out.
type linkNames map[string][]linkName

type linkName struct {
	key  string
	hops int
}

// of lists a folded path's names, its own first. It appends to names, which saves an allocation.
func (n linkNames) of(names []linkName, key string) []linkName {
	names = append(names, linkName{key: key})
	for target := key; len(n) > 0 && target != "" && !policy.InGit(key); target, _ = split(target) {
		for _, link := range n[target] {
			names = append(names, linkName{link.key + key[len(target):], link.hops})
		}
	}
	return names
}

// decide judges a folded path by its strictest name, so that no link lends it an allow rule.
func (n linkNames) decide(set *policy.Set, access policy.Access, key string) (strictest policy.Decision) {
	var buf [4]linkName
	for i, name := range n.of(buf[:0], key) {
		if d := set.Path(access, name.key); i == 0 || d.Restricts() && !strictest.Restricts() {
			strictest = d
		} else if d.Restricts() {
			strictest = strictest.Or(d)
		}
	}
	return strictest
}

// through gives a rule whose pattern spells out one of a folded path's names.
func (n linkNames) through(set *policy.Set, access policy.Access, key string) (d policy.Decision) {
	var buf [4]linkName
	for _, name := range n.of(buf[:0], key) {
		d = d.Or(set.Through(access, name.key))
	}
	return d
}

// reach reports whether a rule may restrict anything in a folded directory.
func (n linkNames) reach(set *policy.Set, key string) bool {
	for target := range n {
		if beneath(key, target) || beneath(target, key) {
			return true
		}
	}
	return set.Reaches(key)
}

// begins reports whether a rule starts to apply at an entry of the folded directory dir, or would be led elsewhere by a link there.
func (n linkNames) begins(set *policy.Set, dir, name string) bool {
	key := join(dir, name)
	for _, access := range accesses {
		d := n.decide(set, access, key)
		if d.Restricts() && d.Verdict != n.decide(set, access, dir).Verdict || n.through(set, access, key).Restricts() {
			return true
		}
	}
	return false
}

// ruled is what a decision about an access makes of a path: what cannot be read is hidden, and what cannot be written protected.
func (r *rules) ruled(access policy.Access, d policy.Decision) Verdict {
	if !d.Restricts() {
		return Verdict{}
	}
	v := Verdict{
		Class: Protected, Source: Denied, Rule: d.Rule,
		Reason: fmt.Sprintf("the rule %q covers it", policy.Format(d.Rule)), Hint: policy.DropHint(r.root, d.Rule),
	}
	if access == policy.Read {
		v.Class = Hidden
	}
	if d.Verdict == policy.Ask {
		v.Source, v.Reason = Asked, v.Reason+", so a file tool that names it needs the operator's approval, which a job cannot ask for"
	}
	return v
}

// byRules judges a folded path by the rules alone.
func (v *View) byRules(key string) (verdict Verdict) {
	for _, access := range accesses {
		if d := v.linkNames.decide(v.policy, access, key); d.Verdict == policy.Deny || v.limit == Asked {
			verdict = verdict.or(v.ruled(access, d))
		}
	}
	return verdict
}

// Asker is a call of a file tool, under the rules as they now stand. The zero value is anyone else.
type Asker struct {
	Rules *policy.Set
	Tool  *tool.Tool
}

// Asks gives the rule that holds a read or a write of a path back, or the zero Verdict.
// id is the file's, if it has other hard links.
func (v *View) Asks(who Asker, write bool, rel string, id nofollow.ID) Verdict {
	if who.Rules == nil {
		if who.Rules = v.policy; !v.HasRules() {
			return Verdict{}
		}
	}
	if rel == "." {
		rel = ""
	}
	for _, access := range accesses {
		if access == policy.Write && !write {
			break
		}
		d := v.linkNames.decide(who.Rules, access, fold(rel))
		if who.Tool != nil {
			if own, _ := policy.AccessOf(who.Tool); own == access {
				d = d.Or(who.Rules.Tool(who.Tool.GetName()))
			}
		}
		if d.Restricts() {
			return v.ruled(access, d)
		}
	}
	if other := v.files[id]; other.Source == Asked && (write || other.Class == Hidden) {
		return other
	}
	return Verdict{}
}

// HasRules reports whether any rule has a path, or there is a fence.
func (v *View) HasRules() bool { return v.policy.HasPaths() || v.fence != nil }

// applyRules guards what the operator's rules cover. It goes by the names that
// the last survey found for links' targets, and finds those for the next.
func (s *survey) applyRules(found []lead) {
	if !s.policy.HasPaths() {
		return
	}
	for _, l := range found {
		if !s.unclaimed(l.rel) && !s.guard.staging(l.rel) {
			s.applyRule(l.rel)
		}
	}
	for _, names := range s.linkNames {
		slices.SortFunc(names, func(a, b linkName) int { return strings.Compare(a.key, b.key) })
	}
}

// unclaimed reports whether rel lies in a directory that a job made against a rule. Its links must lead no rule anywhere.
func (s *survey) unclaimed(rel string) bool {
	for ; rel != ""; rel, _ = split(rel) {
		if s.done[task{"unclaimed", rel}] {
			return true
		}
	}
	return false
}

func (s *survey) applyRule(rel string) {
	path, key, names := s.abs(rel), fold(rel), s.guard.leads.view.linkNames
	stamp := s.look(path)
	if !stamp.Exists() || !s.first("rule", rel) {
		return
	}
	read, write := names.decide(s.policy, policy.Read, key), names.decide(s.policy, policy.Write, key)
	above, _ := split(key)
	fresh := write.Restricts() && !names.decide(s.policy, policy.Write, above).Restricts()
	way := names.through(s.policy, policy.Write, key)
	if stamp.IsLink() && !write.Restricts() && way.Restricts() {
		write, fresh = way, true
	}
	if fresh && !s.claim(path, s.ruleCause(rel, write)) {
		s.first("unclaimed", rel)
		s.mark(rel, stamp, s.ruled(policy.Read, read))
		return
	}
	way = way.Or(names.through(s.policy, policy.Read, key))
	switch covered := read.Restricts() || names.decide(s.policy, policy.Write, key).Restricts(); {
	case covered:
		s.mark(rel, stamp, s.ruled(policy.Read, read))
		s.mark(rel, stamp, s.ruled(policy.Write, write))
	case stamp.IsLink() && way.Restricts():
		s.mark(rel, stamp, s.leadsTo(way))
	default:
		return
	}
	if stamp.IsLink() {
		s.followRule(rel, slices.MaxFunc([]policy.Decision{way, write, read}, func(a, b policy.Decision) int { return int(a.Verdict - b.Verdict) }))
	}
	if s.guard.leads.blind[rel] != nil || s.walked > maxWalked {
		return
	}
	for _, name := range s.list(path) {
		if s.walked++; s.walked <= maxWalked && !s.guard.staging(name) {
			s.applyRule(join(rel, name))
		}
	}
}

// ruleCause adopts what an approved call brings, and what a link has only now brought under a rule.
func (s *survey) ruleCause(rel string, write policy.Decision) cause {
	key, earlier := fold(rel), s.guard.leads.earlierNames
	return cause{
		byRule: true,
		reason: fmt.Sprintf("the rule %q keeps jobs from writing it", policy.Format(write.Rule)),
		adopt: s.guard.expects(rel) ||
			!earlier.decide(s.policy, policy.Write, key).Restricts() && !earlier.through(s.policy, policy.Write, key).Restricts(),
	}
}

// leadsTo holds a link in place, since without it the rule would lose its target.
func (r *rules) leadsTo(d policy.Decision) Verdict {
	return Verdict{
		Class: Protected, Source: Denied, Rule: d.Rule, linkOnly: true,
		Reason: fmt.Sprintf("a link there decides what the rule %q covers", policy.Format(d.Rule)), Hint: policy.DropHint(r.root, d.Rule),
	}
}

// followRule gives the target of the link at rel the link's names.
func (s *survey) followRule(rel string, d policy.Decision) {
	end, links, ok := s.trace(rel)
	target, inside := s.rel(end)
	if !ok || !inside || beneath(rel, target) {
		return
	}
	// Packages link among themselves by the thousand, and those links add nothing.
	if key := fold(target); !slices.ContainsFunc(accesses[:], func(access policy.Access) bool {
		return s.guard.leads.view.linkNames.through(s.policy, access, fold(rel)).Restricts() ||
			s.guard.leads.view.linkNames.decide(s.policy, access, fold(rel)).Verdict != s.policy.Path(access, key).Verdict
	}) {
		return
	}
	for _, link := range links {
		if through, inside := s.rel(link); inside && through != rel {
			s.mark(through, s.look(link), s.leadsTo(d))
		}
	}
	for _, name := range s.guard.leads.view.linkNames.of(nil, fold(rel)) {
		if name.hops++; name.hops <= maxHops {
			s.linkNames[fold(target)] = append(s.linkNames[fold(target)], name)
		}
	}
}

func (n linkNames) equal(other linkNames) bool { return maps.EqualFunc(n, other, slices.Equal) }
