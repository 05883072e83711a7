package guard

import (
	"path/filepath"
	"time"

	"paddock/internal/executor/nofollow"
	"paddock/internal/pb"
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
	verdict, stamp := s.hidden(reasonSecret, literalPattern(l.rel)), s.look(s.abs(l.rel))
	if verdict.dotenv = isDotenv(l.name); s.leftByJob(l, stamp) {
		verdict.Source, verdict.Hint = Leftover, verdict.Hint+"; it appeared while a job ran, so file_manage can delete it"
	}
	// An untracked file with no secret in it is not listed as shown, so Classify reads it afresh.
	switch concealed := s.conceal(l.rel, verdict, secret); {
	case !concealed && stamp.IsLink():
		s.shown[l.key] = true
	case concealed && verdict.Source == Leftover:
		s.next.leftovers[l.rel] = &pb.Leftover{Path: []byte(l.rel), Inode: stamp.Ino, Modified: stamp.Modified}
	}
}

// leftByJob reports whether a secret-named file appeared while a job ran, and has not changed without one.
// That does not prove it a job's, so it stays hidden.
func (s *survey) leftByJob(l lead, stamp nofollow.Stamp) bool {
	if !stamp.IsRegular() || stamp.Links > 1 {
		return false
	}
	if known := s.last.leftovers[l.rel]; known != nil {
		return known.GetInode() == stamp.Ino && (s.suspect || known.GetModified() == stamp.Modified)
	}
	// File times lag the clock by up to a tick.
	const tick = 20 * time.Millisecond
	return s.guard.jobs > 0 && s.guard.view.verdicts[l.key].Class != Hidden && stamp.Changed >= s.guard.firstJob.Add(-tick).UnixNano()
}

// conceal hides what rel leads to, if secret says so of that path, and holds the links on the way in place.
func (s *survey) conceal(rel string, verdict Verdict, secret func(end string) bool) bool {
	path, links, ok := s.trace(rel)
	end, inside := s.rel(path)
	if inside = inside && ok; inside && (end == "" || end != rel && s.unhide.cover(fold(end)) || !secret(end)) {
		return false
	}
	for _, link := range links {
		if through, inside := s.rel(link); inside {
			s.mark(through, s.look(link), Verdict{Class: Protected, Reason: "it is a link that leads to a hidden path", Hint: verdict.Hint})
		}
	}
	s.mark(rel, nofollow.Stamp{}, verdict)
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
