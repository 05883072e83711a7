package guard

import (
	"path/filepath"
	"strings"

	"paddock/internal/executor/nofollow"
)

// A sealed directory is an editor's or an agent's, at the top of the workspace.
// Jobs see all of it read-only, so whatever appears in it cannot be theirs, and
// the operator's first settings.json need not be quarantined.

// seal tells a directory from any that takes its place, which jobs could write.
type seal struct {
	id   nofollow.ID
	born int64
}

func (s *survey) sealDirectories(found []lead) {
	for _, l := range found {
		if strings.Contains(l.rel, "/") {
			return
		}
		rule, _ := hostRule(l.name)
		path := s.abs(l.rel)
		// Projects keep their own sources in .github and .config, and agents whole checkouts in worktrees.
		if rule.inside == nil || rule.reason == reasonShell || l.name == ".github" ||
			!s.look(path).IsDir() || s.look(filepath.Join(path, "worktrees")).Exists() {
			continue
		}
		if this := (seal{s.look(path).ID, nofollow.Born(path)}); this.born != 0 && (!s.suspect || s.last.sealed[l.rel] == this) {
			s.next.sealed[l.rel] = this
		}
	}
}

func (s *survey) inSealed(rel string) bool {
	top, _, within := strings.Cut(rel, "/")
	_, sealed := s.next.sealed[top]
	return within && sealed
}
