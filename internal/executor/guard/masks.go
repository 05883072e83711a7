package guard

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"unicode"

	"paddock/internal/executor/nofollow"
	"paddock/internal/sandbox"
)

// mark is a guarded path. With no stamp it binds file tools only, and is not masked.
type mark struct {
	// verdicts has the strictest of each source.
	verdicts []Verdict
	stamp    nofollow.Stamp
}

// upTo is the strictest verdict of the sources up to limit.
func (m mark) upTo(limit Source) (strictest Verdict) {
	for _, verdict := range m.verdicts {
		if verdict.Source <= limit {
			strictest = strictest.or(verdict)
		}
	}
	return strictest
}

func (s *survey) mark(rel string, stamp nofollow.Stamp, verdict Verdict) {
	if verdict.Class == Ordinary {
		return
	}
	m := s.marks[rel]
	if at := slices.IndexFunc(m.verdicts, func(v Verdict) bool { return v.Source == verdict.Source }); at >= 0 {
		m.verdicts[at] = m.verdicts[at].or(verdict)
	} else {
		m.verdicts = append(m.verdicts, verdict)
	}
	if stamp.Exists() {
		m.stamp = stamp
	}
	s.marks[rel] = m
}

// files gives each guarded file the strictest verdict of its names.
func (s *survey) files(limit Source) map[nofollow.ID]Verdict {
	files := map[nofollow.ID]Verdict{}
	for _, m := range s.marks {
		if verdict := m.upTo(limit); m.stamp.IsRegular() && verdict.Class != Ordinary {
			files[m.stamp.ID] = files[m.stamp.ID].or(verdict)
		}
	}
	for path := range s.scrubbed {
		files[s.look(path).ID] = Verdict{Class: Hidden, Reason: reasonCredentials, Hint: "read it under its own name, where they are left out"}
	}
	return files
}

// view gathers the results.
func (s *survey) view() *View {
	v := s.viewUpTo(Asked)
	if v.firm = v; s.policy.HasPaths() {
		v.firm = s.viewUpTo(Leftover)
	}
	if v.forDeleting = v.firm; len(s.next.leftovers) > 0 {
		v.forDeleting = s.viewUpTo(BuiltIn)
		v.forDeleting.shown = maps.Clone(s.shown)
		for rel := range s.next.leftovers {
			v.forDeleting.shown[fold(rel)] = true
		}
	}
	v.gitMasks = v.masks
	for rel := range s.next.sealed {
		if path := s.abs(rel); s.marks[rel].upTo(Asked).Class == Ordinary || !s.marks[rel].stamp.Exists() {
			v.masks.ReadOnly = slices.Sorted(slices.Values(append(slices.Clip(v.masks.ReadOnly), path)))
			v.stamps[path] = s.look(path)
		}
	}
	return v
}

func (s *survey) viewUpTo(limit Source) *View {
	v := &View{
		rules: s.rules, limit: limit, verdicts: map[string]Verdict{}, shown: s.shown, pins: map[string]string{}, linkNames: s.linkNames,
		links: map[string]Verdict{}, scrubbed: map[string][]byte{}, files: s.files(limit), stamps: map[string]nofollow.Stamp{}, workTrees: s.workTrees,
	}
	for _, rel := range slices.Sorted(maps.Keys(s.marks)) {
		m, key, path := s.marks[rel], fold(rel), s.abs(rel)
		// Ask rules are judged afresh for each path, since an allow rule may lift one further down.
		if verdict := m.upTo(min(limit, Leftover)); verdict.linkOnly {
			v.links[key] = verdict
		} else if verdict.Class != Ordinary {
			v.verdicts[key] = v.verdicts[key].or(verdict)
		}
		verdict := m.upTo(limit)
		if !m.stamp.Exists() || s.maskedAbove(rel, limit) >= verdict.Class {
			continue
		}
		v.pin(rel, m.stamp.IsLink())
		v.paths[verdict.Class] = append(v.paths[verdict.Class], rel)
		v.stamps[path] = m.stamp
		switch _, scrubbed := s.scrubbed[path]; {
		case verdict.dotenv && m.stamp.IsRegular():
			v.masks.Scrubbed = append(v.masks.Scrubbed, sandbox.Scrubbed{Path: path, Content: placeholder(verdict)})
		case verdict.Class == Hidden && !m.stamp.IsLink():
			v.masks.Hidden = append(v.masks.Hidden, path)
		case !scrubbed:
			v.masks.ReadOnly = append(v.masks.ReadOnly, path)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(s.scrubbed)) {
		if rel, inside := s.rel(path); inside {
			if s.marks[rel].upTo(limit).Class == Hidden || s.maskedAbove(rel, limit) == Hidden {
				continue
			}
			v.scrubbed[fold(rel)] = s.scrubbed[path]
		}
		v.masks.Scrubbed = append(v.masks.Scrubbed, sandbox.Scrubbed{Path: path, Content: s.scrubbed[path]})
		v.stamps[path] = s.look(path)
	}
	return v
}

// placeholder is what jobs see of a hidden dotenv file: one line that shells, make and dotenv loaders all take for a comment.
func placeholder(verdict Verdict) []byte {
	line := "# Paddock hides this file's contents (" + verdict.Hint + ")"
	return []byte(strings.Join(strings.FieldsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) }), " ") + "\n")
}

// maskedAbove is the strictest class among the masked directories above rel.
func (s *survey) maskedAbove(rel string, limit Source) (class Class) {
	for rel != "" {
		rel, _ = split(rel)
		if m := s.marks[rel]; m.stamp.IsDir() {
			class = max(class, m.upTo(limit).Class)
		}
	}
	return class
}

// sameMasks reports whether a sandbox masked for the other view is still right for this one.
func (v *View) sameMasks(other *View) bool {
	// A directory's times move with its entries. A file's tell it from a new one with the same inode number.
	sameFile := func(a, b nofollow.Stamp) bool { return a.ID == b.ID && (a.IsDir() || a.Changed == b.Changed) }
	sameContent := func(a, b sandbox.Scrubbed) bool { return a.Path == b.Path && bytes.Equal(a.Content, b.Content) }
	return maps.EqualFunc(v.stamps, other.stamps, sameFile) && slices.Equal(v.masks.Hidden, other.masks.Hidden) &&
		slices.EqualFunc(v.masks.Scrubbed, other.masks.Scrubbed, sameContent)
}
