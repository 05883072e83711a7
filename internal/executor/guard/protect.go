package guard

import (
	"path/filepath"
	"strings"

	"paddock/internal/executor/nofollow"
)

// cause is why a path is protected, and what that means for a file found there.
type cause struct {
	reason string
	// adopt marks a protection that the operator has just set up: what is there already is theirs.
	adopt bool
	// strict marks a protection that a job may have brought about, which adopts nothing.
	strict bool
	// byRule marks one of the operator's rules.
	byRule bool
}

// source notes a link or setting that protects another path.
func (s *survey) source(c cause, key string) cause {
	s.next.sources[key] = true
	c.adopt = c.adopt || !c.strict && !s.last.sources[key]
	return c
}

// follow resolves a path, and protects each link on the way. It fails at a link that a job planted.
func (s *survey) follow(path string, c cause) (end string, after cause, ok bool) {
	end, ok = s.resolve(path, func(link, target string) bool {
		if rel, inside := s.rel(link); inside {
			if !s.claim(link, c) {
				return false
			}
			s.mark(rel, s.look(link), protected(c.reason))
		}
		c = s.source(c, link+"\x00"+target)
		return true
	})
	return end, c, ok
}

func (s *survey) protectRule(path string, rule hostRun) {
	c := cause{reason: rule.reason}
	if rule.inside == nil {
		s.protect(path, c)
		return
	}
	if dir, c, ok := s.follow(path, c); ok {
		for _, tail := range rule.inside {
			s.protectInside(dir, dir != path, tail, c)
		}
	}
}

// protectInside protects every spelling of the folded path tail in dir.
// If a link led to dir, the rules on names do not cover it.
func (s *survey) protectInside(dir string, linked bool, tail string, c cause) {
	if linked {
		s.reserve(filepath.Join(dir, tail), c.reason)
	}
	first, rest, _ := strings.Cut(tail, "/")
	var buf [256]byte
	for _, name := range s.list(dir) {
		if foldInto(buf[:], name) != first {
			continue
		}
		path := filepath.Join(dir, name)
		if rest == "" {
			s.protect(path, c)
		} else if sub, c, ok := s.follow(path, c); ok {
			s.protectInside(sub, sub != path, rest, c)
		}
	}
}

// reserve keeps file tools from a path without masking it.
func (s *survey) reserve(path, reason string) {
	if rel, inside := s.rel(path); inside && rel != "" {
		s.mark(rel, nofollow.Stamp{}, protected(reason))
	}
}

// protect protects a file or a whole directory, existing or not, and whatever its
// links lead to. It returns the real path, and whether what is there is the operator's.
func (s *survey) protect(path string, c cause) (end string, operators bool) {
	end, c, ok := s.follow(path, c)
	rel, inside := s.rel(end)
	switch {
	case !ok:
		return "", false
	case !inside || rel == "":
		// Only a link from there can lead into the workspace.
		if !inside && s.first("protect", end) {
			for _, name := range s.list(end) {
				if entry := filepath.Join(end, name); !isHookSample(name, c) && s.look(entry).IsLink() {
					s.protect(entry, c)
				}
			}
		}
		return end, true
	}
	s.reserve(end, c.reason)
	stamp := s.look(end)
	switch {
	case !stamp.Exists():
	case !stamp.IsDir():
		operators = s.claim(end, c)
	case s.first("protect", end):
		// A directory with nothing of the operator's in it stays unmasked, so that a job can remove what it made.
		for _, name := range s.list(end) {
			if !installed(fold(name)) && !isHookSample(name, c) && s.guard.leads.blind[rel] == nil {
				s.protect(filepath.Join(end, name), c)
				_, owned := s.next.owned[join(rel, name)]
				operators = operators || owned
			}
		}
		if operators {
			s.next.owned[rel] = ownership{stamp: stamp}
		}
	}
	if operators {
		s.mark(rel, stamp, protected(c.reason))
	}
	return end, operators
}

func isHookSample(name string, c cause) bool {
	return c.reason == reasonHook && strings.HasSuffix(name, ".sample")
}
