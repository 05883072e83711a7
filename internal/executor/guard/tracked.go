package guard

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"paddock/internal/executor/git"
	"paddock/internal/executor/nofollow"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// gitRetry is how long a failure to run git is remembered.
const gitRetry = 30 * time.Second

// indexes remembers what git said, for as long as each index stays the same file.
type indexes struct {
	life   context.Context
	runner *git.Runner
	// known is by git directory. last holds the previous survey's until this one has taken what it needs.
	known, last map[string]*knownIndex
	retry       time.Time
}

type knownIndex struct {
	file, pointer nofollow.Stamp
	// index is nil if git failed, and is then asked for again at retry.
	index *git.Index
	retry time.Time
}

func (x *indexes) begin() {
	x.known, x.last, x.retry = map[string]*knownIndex{}, x.known, time.Time{}
}

func (x *indexes) end() { x.last = nil }

func (x *indexes) retryDue() bool { return !x.retry.IsZero() && time.Now().After(x.retry) }

func (x *indexes) get(repository *pb.Repository, file, pointer nofollow.Stamp) *git.Index {
	known := x.known[repository.GitDir]
	if known == nil {
		known = x.last[repository.GitDir]
	}
	if known == nil || known.file != file || known.pointer != pointer || known.index == nil && time.Now().After(known.retry) {
		// With no answer nothing counts as tracked, which only hides more.
		index, _ := x.runner.Index(x.life, repository)
		known = &knownIndex{file, pointer, index, time.Now().Add(gitRetry)}
	}
	if x.known[repository.GitDir] = known; known.index == nil {
		x.retry = known.retry
	}
	return known.index
}

// index gives nil, which lists nothing, if git cannot say.
func (s *survey) index(repository *pb.Repository) *git.Index {
	path := filepath.Join(repository.GitDir, "index")
	s.look(path)
	// The sight may be older than the file that is being judged.
	file, err := nofollow.Lstat(path)
	if err != nil || s.guard.config.Git == nil {
		return nil
	}
	pointer := s.look(filepath.Join(repository.WorkTree, ".git"))
	if pointer.IsDir() {
		pointer = nofollow.Stamp{ID: pointer.ID}
	}
	return s.guard.indexes.get(repository, file, pointer)
}

// repositoryOf finds the nearest of the operator's repositories above a path.
func (s *survey) repositoryOf(path string) *pb.Repository {
	// Each working tree comes after those above it.
	for _, top := range slices.Backward(s.workTrees) {
		if !paths.Within(path, top) {
			continue
		}
		if s.first("verify", top) {
			s.repositories[top] = s.guard.repositoryAt(top)
		}
		if repository := s.repositories[top]; repository != nil {
			return repository
		}
	}
	return nil
}

func (s *survey) tracked(rel string) bool {
	repository := s.repositoryOf(s.abs(rel))
	if repository == nil {
		return false
	}
	if s.adopted && repository == s.guard.config.Repository {
		// A job could list any name in this index, but not contents that it never saw.
		content, whole := s.content(s.abs(rel))
		return whole && s.index(repository).Holds(rel, content)
	}
	return s.index(repository).Tracks(rel)
}
