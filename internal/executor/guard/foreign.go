package guard

import (
	"bytes"
	"encoding/hex"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/executor/git"
	"paddock/internal/paths"
)

// A foreign git directory is one that is not protected as a whole: a job's, or a
// bare one. Jobs use it freely, and only what would make git run a program is guarded.

const reasonPointer = "it leads git to a repository that the job does not own"

// jobsDotGit checks a .git that a job made in top.
func (s *survey) jobsDotGit(top, path string) {
	s.protectHooksPaths(top, s.global, true)
	if s.look(path).IsDir() {
		s.foreignGitDir(path, top)
		return
	}
	gitDir, ok := s.resolveInside(path)
	if ok && s.look(gitDir).Exists() && !s.look(gitDir).IsDir() {
		content, whole := s.content(gitDir)
		if whole && git.Pointer(content) == "" {
			s.reserve(gitDir, reasonGit)
			return // Git refuses it as it is, and a change brings another look.
		}
		gitDir, ok = s.resolveInside(from(top, git.Pointer(content)))
		ok = ok && whole
	}
	// Through the operator's git directory, a relative hooks path would lead to the job's own scripts.
	// One that leads nowhere can wait: the operator's git writes a submodule's pointer before its directory.
	if ok && (!s.look(gitDir).Exists() || !s.inOperatorsGit(gitDir) && !slices.Contains(s.gitDirs, gitDir)) {
		s.reserve(gitDir, reasonGit)
		s.maybeGitDir(gitDir, top)
	} else if rel, _ := s.rel(path); s.claim(path, cause{reason: reasonPointer}) {
		s.mark(rel, s.look(path), protected(reasonGit))
	}
}

// resolveInside fails unless a path ends in the workspace, through no link outside it.
func (s *survey) resolveInside(path string) (string, bool) {
	end, ok := s.resolve(path, func(link, _ string) bool { return paths.Within(link, s.root) })
	return end, ok && paths.Within(end, s.root)
}

// maybeGitDir checks a directory by git's own test for a repository. top is its working tree, if known.
func (s *survey) maybeGitDir(dir, top string) {
	has := func(name string) bool { return s.look(filepath.Join(dir, name)).Exists() }
	head := s.look(filepath.Join(dir, "HEAD"))
	if content, whole := s.content(filepath.Join(dir, "HEAD")); !head.Exists() || head.IsDir() || whole && !namesCommit(content) {
		return
	}
	if has("commondir") || has("objects") && has("refs") {
		s.foreignGitDir(dir, top)
		return
	}
	// What a file tool writes counts as the operator's, so it must not complete a repository.
	for _, name := range []string{"commondir", "objects", "refs"} {
		if !has(name) {
			s.reserve(filepath.Join(dir, name), reasonGit)
		}
	}
}

func namesCommit(head []byte) bool {
	_, err := hex.DecodeString(string(head[:min(len(head), 40)]))
	return bytes.HasPrefix(head, []byte("ref:")) || len(head) >= 40 && err == nil
}

func (s *survey) foreignGitDir(dir, top string) {
	if slices.Contains(s.gitDirs, dir) || !s.first("foreign", dir) {
		return
	}
	for _, name := range []string{"config", "config.worktree", "commondir", "hooks"} {
		s.reserve(filepath.Join(dir, name), reasonGit)
	}
	if hooks, c, ok := s.follow(filepath.Join(dir, "hooks"), cause{reason: reasonHook, strict: true}); ok {
		for _, name := range s.list(hooks) {
			if slices.Contains(hookNames, fold(name)) {
				s.protect(filepath.Join(hooks, name), c)
			}
		}
	}
	s.foreignConfig(dir, "config", top)
	s.foreignConfig(dir, "config.worktree", top)
	s.scrubLogs(dir)

	commondir := filepath.Join(dir, "commondir")
	content, whole := s.content(commondir)
	switch {
	case !s.look(commondir).Exists(), whole && len(content) == 0:
	case whole && git.Line(content) == "../.." && filepath.Base(filepath.Dir(dir)) == "worktrees" && paths.Within(filepath.Dir(filepath.Dir(dir)), s.root):
		s.foreignGitDir(filepath.Dir(filepath.Dir(dir)), top)
	default:
		s.protect(commondir, cause{reason: reasonConfig, strict: true})
	}
}

func (s *survey) foreignConfig(gitDir, name, top string) {
	path := filepath.Join(gitDir, name)
	if stamp := s.look(path); !stamp.Exists() || stamp.IsDir() {
		return
	}
	content, whole := s.content(path)
	settings, err := git.ParseConfig(content)
	kept := slices.DeleteFunc(slices.Clone(settings), func(setting git.Setting) bool {
		return !harmless(setting) && (setting.Key() != "core.worktree" || !s.ownWorkTree(gitDir, setting.Value))
	})
	if whole && err == nil && len(kept) == len(settings) {
		if clean, found := scrubConfig(content); found {
			s.show(path, clean)
		}
		return
	}
	count := len(s.planted)
	settings = s.settings(path, cause{reason: reasonConfig, strict: true}, cause{reason: reasonInclude, strict: true}, 0)
	if top != "" {
		s.protectHooksPaths(top, settings, true)
	}
	if rel, _ := s.rel(path); whole && len(s.planted) > count && s.planted[count].rel == rel {
		s.planted[count].content, s.planted[count].cleaned = content, git.FormatConfig(kept)
	}
}

// ownWorkTree allows the core.worktree of a submodule: a place in the working tree that holds its git directory.
func (s *survey) ownWorkTree(gitDir, value string) bool {
	at := strings.LastIndex(gitDir+"/", "/.git/")
	end, ok := s.resolveInside(from(gitDir, value))
	return ok && at >= 0 && paths.Within(end, gitDir[:at]) && !placeOf(fold(end[at:])).inGit
}
