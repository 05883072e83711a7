package guard

import (
	"path/filepath"

	"paddock/internal/executor/watch"
)

// maxWalked bounds how many entries of hidden directories are checked for links that lead out of them.
const maxWalked = 10_000

func (s *survey) hideLead(l lead) {
	if verdict, ok := s.hiddenByPattern(l.key); ok {
		s.conceal(l.rel, verdict, func(end string) bool { return end == l.rel || !s.tracked(end) })
		return
	}
	kind := secrecyOf(l.key)
	if kind == notSecret || l.inPackages || l.inGit || s.unhide.cover(l.key) {
		return
	}
	if s.look(s.abs(l.rel)).IsDir() {
		return
	}
	secret := func(end string) bool {
		path := s.abs(end)
		if s.look(path).IsDir() {
			return false
		}
		if kind != alwaysSecret {
			if content, whole := s.content(path); !holdsSecret(kind, content, whole) {
				return false
			}
		}
		s.shown[l.key] = s.look(path).Exists() && s.tracked(end)
		return !s.shown[l.key]
	}
	// An untracked file with no secret in it is not listed as shown, so Classify reads it afresh.
	if !s.conceal(l.rel, s.hidden(reasonSecret, literalPattern(l.rel)), secret) && s.look(s.abs(l.rel)).IsLink() {
		s.shown[l.key] = true
	}
}

// conceal hides what rel leads to, if secret says so of that path, and holds the links on the way in place.
func (s *survey) conceal(rel string, verdict Verdict, secret func(end string) bool) bool {
	var links []string
	path, ok := s.resolve(s.abs(rel), func(link, _ string) bool {
		links = append(links, link)
		return true
	})
	end, inside := s.rel(path)
	if inside = inside && ok; inside && (end == "" || end != rel && s.unhide.cover(fold(end)) || !secret(end)) {
		return false
	}
	for _, link := range links {
		if through, inside := s.rel(link); inside {
			s.mark(through, s.look(link), Verdict{Protected, "it is a link that leads to a hidden path", verdict.Hint})
		}
	}
	s.mark(rel, watch.Stamp{}, verdict)
	if !inside {
		return true
	}
	s.mark(end, s.look(path), verdict)
	if !s.first("conceal", path) || s.guard.leads.blind[end] != nil {
		return true
	}
	for _, name := range s.list(path) {
		if s.walked++; s.walked > maxWalked {
			break
		}
		entry := filepath.Join(end, name)
		s.conceal(entry, verdict, func(target string) bool { return target == entry || !s.tracked(target) })
	}
	return true
}
