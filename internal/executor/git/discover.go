package git

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

const maxSmallFile = 1 << 20

// Discover finds the repository that holds dir, without running git. It returns nil outside any.
func Discover(dir string) (*pb.Repository, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	for {
		repository, err := At(dir)
		if repository != nil || err != nil || dir == filepath.Dir(dir) {
			return repository, err
		}
		dir = filepath.Dir(dir)
	}
}

// At returns the repository whose working tree starts at top, a path with no link in it, or nil.
//
// A .git file can name any repository on the machine, and anyone who can write to top can
// plant one. So a git directory outside top counts only if it names top in turn.
func At(top string) (*pb.Repository, error) {
	entry := filepath.Join(top, ".git")
	info, err := os.Stat(entry)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	gitDir := realPath(top, entry)
	if !info.IsDir() {
		gitDir = realPath(top, Pointer(readSmall(entry)))
	}
	commonDir := gitDir
	if named := Line(readSmall(filepath.Join(gitDir, "commondir"))); named != "" {
		commonDir = realPath(gitDir, named)
	}
	if gitDir == "" || !exists(gitDir, "HEAD") || !exists(commonDir, "objects") || !exists(commonDir, "refs") {
		if info.IsDir() {
			return nil, nil // Git, too, passes over a .git directory that is no repository.
		}
		return nil, fault.New(fault.InvalidArgument, "%s does not lead to a git repository", entry).
			WithHint("if the repository has moved, run `git worktree repair` in it; otherwise delete the file")
	}
	repository := &pb.Repository{WorkTree: top, GitDir: gitDir, CommonDir: commonDir}
	if !pointsBack(repository) {
		return nil, fault.New(fault.Denied, "%s leads to the repository %s, which does not name this directory as its working tree", entry, commonDir).
			WithHint("if you set this up yourself, run `git worktree repair` there for a linked worktree, or else %s",
				fault.Command("git", "--git-dir", gitDir, "config", "core.worktree", top))
	}
	return repository, nil
}

func pointsBack(r *pb.Repository) bool {
	if r.GitDir != r.CommonDir {
		back := Line(readSmall(filepath.Join(r.GitDir, "gitdir")))
		return filepath.Dir(r.GitDir) == filepath.Join(r.CommonDir, "worktrees") &&
			strings.HasSuffix(back, "/.git") && realPath(r.GitDir, strings.TrimSuffix(back, ".git")) == r.WorkTree
	}
	if filepath.Dir(r.GitDir) == r.WorkTree {
		return true
	}
	workTree := ""
	for _, name := range []string{"config", "config.worktree"} {
		settings, _ := ParseConfig(readSmall(filepath.Join(r.GitDir, name))) // A broken file names nothing more.
		for _, s := range settings {
			if s.Key() == "core.worktree" {
				workTree = s.Value
			}
		}
	}
	return realPath(r.GitDir, workTree) == r.WorkTree
}

// Pointer is the path that a .git file names, or "".
func Pointer(content []byte) string {
	if path, ok := strings.CutPrefix(Line(content), "gitdir: "); ok {
		return path
	}
	return ""
}

// Line is a file that holds one path, as git reads it.
func Line(content []byte) string {
	line, _, _ := strings.Cut(strings.TrimRight(string(content), "\r\n"), "\x00")
	return line
}

// realPath resolves path from base, and gives "" if there is nothing there.
func realPath(base, path string) string {
	if path == "" {
		return ""
	}
	if !filepath.IsAbs(path) {
		// Join would drop "link/..", which the system follows.
		path = base + "/" + path
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return ""
	}
	return resolved
}

func exists(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return dir != "" && err == nil
}

// readSmall gives nothing for what is missing, unreadable or no regular file.
func readSmall(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || !filepath.IsAbs(path) {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxSmallFile))
	return content
}
