package guard

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/executor/git"
	"paddock/internal/executor/nofollow"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

const (
	// maxIncludes is git's own limit on nested includes.
	maxIncludes = 10
	// maxGitDepth bounds the walk through a git directory's submodules and logs.
	maxGitDepth = 32
)

// checkout is where one of the operator's working trees keeps its config and hooks.
type checkout struct {
	gitDirs []string
	// strict means that it appeared while a job ran.
	strict bool
}

// pinned takes in the repository that was pinned at registration, unless a job has made another in its place.
func (s *survey) pinned() {
	pinned := s.guard.config.Repository
	if pinned == nil {
		return
	}
	if stamp := s.look(s.abs(".git")); pinned.WorkTree == s.root && (!stamp.Exists() || s.madeByJob(s.jobRepository(".git", stamp), stamp)) {
		return
	}
	s.operatorsGitDir(pinned.WorkTree, pinned.CommonDir, false)
	s.operatorsGitDir(pinned.WorkTree, pinned.GitDir, false)
}

func (s *survey) inOperatorsGit(path string) bool {
	return slices.ContainsFunc(s.gitDirs, func(dir string) bool { return path != dir && paths.Within(path, dir) })
}

func (s *survey) jobRepository(rel string, stamp nofollow.Stamp) *pb.JobRepository {
	return &pb.JobRepository{
		Path: []byte(rel), Inode: stamp.Ino, Born: nofollow.Born(s.abs(rel)),
		Usurps: rel == ".git" && s.guard.config.Repository.GetWorkTree() == s.root,
	}
}

// identity stays the same when a repository moves, if the file system has birth times.
func identity(repo *pb.JobRepository) string {
	if repo.GetBorn() == 0 {
		return "/" + string(repo.GetPath())
	}
	return fmt.Sprint(repo.GetBorn(), repo.GetInode())
}

// keepMissedRepositories remembers the newest of the jobs' that the survey did not meet.
// One may have been moving just then, and would pass for the operator's where it lands.
func (s *survey) keepMissedRepositories() {
	const most = 256
	var missed []*pb.JobRepository
	for id, repo := range s.last.jobRepos {
		if repo.GetBorn() != 0 && s.next.jobRepos[id] == nil && s.first("met", id) {
			missed = append(missed, repo)
		}
	}
	slices.SortFunc(missed, func(a, b *pb.JobRepository) int { return cmp.Compare(b.GetBorn(), a.GetBorn()) })
	for _, repo := range missed[:min(len(missed), most)] {
		s.next.jobRepos[identity(repo)] = repo
	}
}

// madeByJob is false for a job's repository that has since been pinned.
func (s *survey) madeByJob(this *pb.JobRepository, stamp nofollow.Stamp) bool {
	rel := string(this.GetPath())
	for _, known := range s.last.jobRepos {
		path := string(known.GetPath())
		// A file system with no birth times may not keep inode numbers either.
		if known.GetBorn() == this.GetBorn() && (known.GetInode() == this.GetInode() || this.GetBorn() == 0 && path == rel) {
			if !this.GetUsurps() || known.GetUsurps() || path != rel {
				return true
			}
			s.adopted, s.next.jobRepos[identity(known)] = true, known
			return false
		}
	}
	return s.suspect && !s.last.owns(rel, stamp)
}

// dotGit takes in an entry named .git.
func (s *survey) dotGit(rel string) {
	path := s.abs(rel)
	top, stamp := filepath.Dir(path), s.look(path)
	this := s.jobRepository(rel, stamp)
	fresh := s.madeByJob(this, stamp)
	s.first("met", identity(this))
	if fresh && !s.addedByOperator(top, path) {
		s.next.jobRepos[identity(this)] = this
		s.jobsDotGit(top, path)
		return
	}
	s.next.owned[rel] = ownership{stamp: stamp}
	s.mark(rel, stamp, protected(reasonGit))
	c := cause{reason: reasonGit}
	gitDir, _, ok := s.follow(path, c)
	if content, whole := s.content(gitDir); ok && whole {
		s.protect(gitDir, c)
		if ok = git.Pointer(content) != ""; ok {
			gitDir, _, ok = s.follow(from(top, git.Pointer(content)), c)
		}
	}
	if !ok {
		return
	}
	if content, _ := s.content(filepath.Join(gitDir, "commondir")); git.Line(content) != "" {
		if common, _, ok := s.follow(from(gitDir, git.Line(content)), c); ok {
			s.operatorsGitDir(top, common, fresh)
		}
	}
	s.operatorsGitDir(top, gitDir, fresh)
}

// addedByOperator recognises a worktree or submodule by its place in a git directory that jobs cannot write.
func (s *survey) addedByOperator(top, path string) bool {
	content, _ := s.content(path)
	gitDir, ok := s.resolve(from(top, git.Pointer(content)), nil)
	if !ok || !s.inOperatorsGit(gitDir) || !s.look(gitDir).IsDir() {
		return false
	}
	back, _ := s.content(filepath.Join(gitDir, "gitdir"))
	if end, _ := s.resolve(from(gitDir, git.Line(back)), nil); end == path {
		return true
	}
	// A submodule's config names its working tree only a moment after the pointer is written.
	if slices.ContainsFunc(s.workTrees, func(above string) bool {
		return paths.Within(top, above) && strings.HasSuffix(gitDir, "/modules"+top[len(above):])
	}) {
		return true
	}
	repository, _ := git.At(top)
	return repository != nil
}

// operatorsGitDir protects a git directory of the working tree at top, and scrubs it.
func (s *survey) operatorsGitDir(top, dir string, strict bool) {
	rel, inside := s.rel(dir)
	s.reserve(dir, reasonGit)
	if inside && s.suspect && !s.inOperatorsGit(dir) && !s.last.owns(rel, s.look(dir)) {
		// The operator's .git led nowhere, and a job may have filled the gap.
		s.maybeGitDir(dir, top)
		return
	}
	known, ok := s.checkouts[top]
	if !ok {
		s.workTrees = append(s.workTrees, top)
	}
	if !slices.Contains(known.gitDirs, dir) {
		s.checkouts[top] = checkout{append(known.gitDirs, dir), strict}
	}
	if inside && rel == "" || !s.look(dir).IsDir() || slices.Contains(s.gitDirs, dir) {
		return
	}
	s.gitDirs = append(s.gitDirs, dir)
	if inside {
		s.next.owned[rel] = ownership{stamp: s.look(dir)}
		s.mark(rel, s.look(dir), protected(reasonGit))
	}
	s.scrubGitDir(dir, 0)
}

// scrubGitDir scrubs the configs and logs of a git directory, and those of its worktrees and submodules.
func (s *survey) scrubGitDir(dir string, depth int) {
	if depth > maxGitDepth || !s.first("scrub", dir) {
		return
	}
	if depth > 0 && !s.look(filepath.Join(dir, "HEAD")).Exists() {
		// A submodule's name may have slashes.
		for _, name := range s.list(dir) {
			if sub := filepath.Join(dir, name); s.look(sub).IsDir() {
				s.scrubGitDir(sub, depth+1)
			}
		}
		return
	}
	s.settingsOf(dir)
	s.scrubLogs(dir)
	for _, name := range []string{"modules", "worktrees"} {
		if sub := filepath.Join(dir, name); s.look(sub).IsDir() {
			s.scrubGitDir(sub, depth+1)
		}
	}
}

// scrubLogs covers the places where git records a URL that was given on its command line.
func (s *survey) scrubLogs(gitDir string) {
	var scrub func(path string, depth int) bool
	scrub = func(path string, depth int) bool {
		for _, name := range s.list(path) {
			if depth < maxGitDepth {
				scrub(filepath.Join(path, name), depth+1)
			}
		}
		content, whole := s.content(path)
		if !whole && content != nil {
			content = content[:bytes.LastIndexByte(content, '\n')+1]
		}
		clean := scrubText(content)
		if content == nil || whole && bytes.Equal(clean, content) {
			return false
		}
		s.show(path, clean)
		return true
	}
	scrub(filepath.Join(gitDir, "FETCH_HEAD"), maxGitDepth)
	// A clone or pull that logs a URL for a branch logs it for HEAD too.
	if logs := filepath.Join(gitDir, "logs"); s.look(logs).IsDir() && scrub(filepath.Join(logs, "HEAD"), maxGitDepth) {
		scrub(logs, 0)
	}
}

// show has a file shown with other contents, if a job could otherwise see it.
func (s *survey) show(path string, content []byte) {
	pinned := s.guard.config.Repository
	if rel, inside := s.rel(path); inside {
		if s.unhide.cover(fold(rel)) {
			return
		}
		s.mark(rel, s.look(path), protected(reasonGit))
	} else if pinned.GetWorkTree() != s.root || !paths.Within(path, pinned.GetCommonDir()) {
		return
	}
	s.scrubbed[path] = content
}

func (s *survey) settingsOf(gitDir string) []git.Setting {
	own, c := cause{reason: reasonGit}, cause{reason: reasonInclude}
	return append(s.settings(filepath.Join(gitDir, "config"), own, c, 0), s.settings(filepath.Join(gitDir, "config.worktree"), own, c, 0)...)
}

// settings protects and scrubs one of the operator's config files and those that it includes, and returns all that they set.
func (s *survey) settings(path string, own, included cause, depth int) []git.Setting {
	end, operators := s.protect(path, own)
	if !operators || depth > maxIncludes {
		return nil
	}
	content, whole := s.content(end)
	settings, _ := git.ParseConfig(content) // Git runs nothing from a config that it cannot read.
	if clean, found := scrubConfig(content); found || !whole && content != nil {
		s.show(end, clean)
	}
	all := settings
	for _, setting := range settings {
		if setting.Includes() {
			target := from(path[:strings.LastIndexByte(path, '/')], expandHome(setting.Value))
			all = append(slices.Clip(all), s.settings(target, s.source(included, target), included, depth+1)...)
		}
	}
	return all
}

// globalConfigFiles are those that the operator's git reads for every repository.
func (g *Guard) globalConfigFiles() []string {
	getenv := g.config.Getenv
	return []string{
		cmp.Or(getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"), getenv("GIT_CONFIG_GLOBAL"),
		cmp.Or(getenv("XDG_CONFIG_HOME"), expandHome("~/.config")) + "/git/config", expandHome("~/.gitconfig"),
	}
}

func (s *survey) globalConfig() (all []git.Setting) {
	s.guard.globals = s.guard.globalConfigFiles()
	for _, path := range s.guard.globals {
		if c := (cause{reason: reasonInclude}); filepath.IsAbs(path) {
			all = append(all, s.settings(path, s.source(c, path), c, 0)...)
		}
	}
	return all
}

func expandHome(path string) string {
	if home, err := paths.Home(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return home + path[1:]
	}
	return path
}
