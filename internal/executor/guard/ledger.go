package guard

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"paddock/internal/executor/nofollow"
	"paddock/internal/pb"
)

// ledger says whose each protected path is. Its paths are relative.
type ledger struct {
	// owned paths are the operator's, and masked. So is all that appears in an owned directory.
	owned map[string]ownership
	// sources are the links and settings that protect other paths.
	sources map[string]bool
	// jobRepos is by identity.
	jobRepos map[string]*pb.JobRepository
	// doubted paths appeared while a job ran, at the given time, and await a verdict.
	doubted   map[string]time.Time
	leftovers map[string]*pb.Leftover
	// sealed is not saved, so after a crash what is new in those directories is a job's.
	sealed map[string]seal
}

type ownership struct {
	stamp nofollow.Stamp
	// lost is when the path was first missed. An editor may be in the middle of saving it.
	lost time.Time
	// itself vouches for nothing beneath. A call can bring a directory under a rule into being, which a job may fill before it is masked.
	itself bool
}

func newLedger() *ledger {
	return &ledger{
		owned: map[string]ownership{}, sources: map[string]bool{},
		jobRepos: map[string]*pb.JobRepository{}, doubted: map[string]time.Time{},
		leftovers: map[string]*pb.Leftover{}, sealed: map[string]seal{},
	}
}

func loadLedger(state *pb.GuardState) *ledger {
	l := newLedger()
	for _, rel := range state.GetOperatorPaths() {
		l.give(string(rel))
	}
	for _, key := range state.GetSources() {
		l.sources[string(key)] = true
	}
	for _, repo := range state.GetJobRepositories() {
		l.jobRepos[identity(repo)] = repo
	}
	for _, file := range state.GetLeftovers() {
		l.leftovers[string(file.GetPath())] = file
	}
	return l
}

func (l *ledger) state(jobsMayRun bool) *pb.GuardState {
	state := &pb.GuardState{JobsMayRun: jobsMayRun}
	for _, id := range slices.Sorted(maps.Keys(l.jobRepos)) {
		state.JobRepositories = append(state.JobRepositories, l.jobRepos[id])
	}
	for _, rel := range slices.Sorted(maps.Keys(l.leftovers)) {
		state.Leftovers = append(state.Leftovers, l.leftovers[rel])
	}
	if !jobsMayRun {
		return state
	}
	for _, rel := range slices.Sorted(maps.Keys(l.owned)) {
		state.OperatorPaths = append(state.OperatorPaths, []byte(rel))
	}
	for _, key := range slices.Sorted(maps.Keys(l.sources)) {
		state.Sources = append(state.Sources, []byte(key))
	}
	return state
}

func (l *ledger) give(rel string) {
	l.owned[rel] = ownership{}
	delete(l.doubted, rel)
}

// owns reports whether rel is the operator's by its path, or as an owned file that
// the operator moved there. Jobs can neither move nor link one.
func (l *ledger) owns(rel string, stamp nofollow.Stamp) bool {
	for path := rel; path != ""; path, _ = split(path) {
		if o, ok := l.owned[path]; ok && (!o.itself || path == rel) {
			return true
		}
	}
	for _, o := range l.owned {
		if stamp.Exists() && o.stamp.ID == stamp.ID && o.stamp.Mode == stamp.Mode && o.stamp.Modified == stamp.Modified {
			return true
		}
	}
	return false
}

// carry keeps what a survey did not meet, while a job could take advantage of its being forgotten.
func (l *ledger) carry(last *ledger, now time.Time) {
	for rel, o := range last.owned {
		if _, ok := l.owned[rel]; !ok {
			if o.lost.IsZero() {
				o.lost = now
			}
			l.owned[rel] = o
		}
	}
	maps.Copy(l.sources, last.sources)
}

// expire forgets the paths that were lost before the given time.
func (l *ledger) expire(before time.Time) {
	maps.DeleteFunc(l.owned, func(_ string, o ownership) bool { return !o.lost.IsZero() && o.lost.Before(before) })
}

// forgetLost reports whether it forgot any.
func (l *ledger) forgetLost() bool {
	count := len(l.owned)
	l.expire(time.Now().Add(time.Nanosecond))
	return len(l.owned) < count
}

// planted is a job's file that must go into quarantine.
type planted struct {
	rel, reason string
	// cleaned, if not nil, takes the place of content, a git config with the given stamp.
	content, cleaned []byte
	stamp            nofollow.Stamp
}

// claim reports whether an existing protected path in the workspace is the operator's.
// If not, it is either in doubt or, by now, the last of s.planted.
func (s *survey) claim(path string, c cause) bool {
	rel, _ := s.rel(path)
	if _, owned := s.next.owned[rel]; owned || !s.first("claim", path) {
		return owned
	}
	stamp := s.look(path)
	since, doubted := s.last.doubted[rel]
	if doubted || s.suspect && !c.adopt && !s.inOperatorsGit(path) && !s.inSealed(rel) && !s.last.owns(rel, stamp) {
		switch brought, busy := s.checkedOut(path); {
		case brought:
		case busy && (!doubted || s.now.Sub(since) < s.guard.pace.grace):
			s.doubt(rel)
			return false
		default:
			s.planted = append(s.planted, planted{rel: rel, reason: c.reason, stamp: stamp})
			return false
		}
	}
	s.next.owned[rel] = ownership{stamp: stamp, itself: c.byRule}
	return true
}

func (s *survey) doubt(rel string) {
	since, ok := s.last.doubted[rel]
	if !ok {
		since = s.now
	}
	s.next.doubted[rel] = since
}

// checkedOut reports whether the operator's git brought a file, or else whether it may yet turn out so.
//
// Git writes the files of a checkout first, with the index locked, and then the index. So the lock
// is looked at before the index, and a file that is newer than the index is not from a checkout.
func (s *survey) checkedOut(path string) (brought, busy bool) {
	repository := s.repositoryOf(path)
	if repository == nil {
		return false, false
	}
	lock, _ := nofollow.Lstat(filepath.Join(repository.GitDir, "index.lock"))
	written, _ := nofollow.Lstat(filepath.Join(repository.GitDir, "index"))
	stamp := s.look(path)
	if stamp.Changed > written.Modified {
		return false, lock.Exists()
	}
	for _, name := range s.list(path) {
		if brought, busy = s.checkedOut(filepath.Join(path, name)); !brought {
			break
		}
	}
	if stamp.IsDir() {
		return brought, busy || lock.Exists()
	}
	content, whole := s.content(path)
	if target, err := os.Readlink(path); stamp.IsLink() {
		content, whole = []byte(target), err == nil
	}
	rel, _ := s.rel(path)
	brought = whole && s.index(repository).Holds(rel, content)
	// A rebase may have moved on while git was asked.
	if now, _ := nofollow.Lstat(path); now != stamp {
		return false, true
	}
	return brought, lock.Exists()
}
