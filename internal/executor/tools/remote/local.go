package remote

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"paddock/internal/executor/git"
	"paddock/internal/fault"
	"paddock/internal/paths"
)

// leadsInto reports whether the way along path enters one of dirs, under any spelling.
func leadsInto(path string, dirs ...string) bool {
	var infos []fs.FileInfo
	for _, dir := range dirs {
		if info, err := os.Stat(dir); err == nil {
			infos = append(infos, info)
		}
	}
	return paths.Trace(path, func(place string) bool {
		info, err := os.Lstat(place)
		return slices.Contains(dirs, place) || err == nil && slices.ContainsFunc(infos, func(dir fs.FileInfo) bool { return os.SameFile(dir, info) })
	}).Stopped
}

// trustFiles refuses a config file that a job could write, since it can name programs.
func (x *exchange) trustFiles(files ...string) error {
	workspaces := x.Operator.Workspaces()
	if i := slices.IndexFunc(files, func(file string) bool { return leadsInto(file, workspaces...) }); i >= 0 {
		return fault.New(fault.Denied, "the operator's config file %s lies in a workspace, so what it names cannot run outside the sandbox", files[i]).
			WithHint("the operator can keep that file outside the workspaces, or fetch and push in a terminal")
	}
	return nil
}

// admitPath refuses a remote on this machine that a job or a tool can change: git would obey its hooks and config unconfined.
func (x *exchange) admitPath(path string) error {
	workspaces := x.Operator.Workspaces()
	untrusted := append([]string{string(x.State)}, workspaces...)
	for _, dir := range workspaces {
		// A linked worktree or a subdirectory has its repository elsewhere.
		if repository, _ := git.Discover(dir); repository != nil {
			untrusted = append(untrusted, repository.GetCommonDir())
		}
	}
	refused := fault.New(fault.Denied, "the remote %s lies in a workspace, holds one or shares its repository, so its hooks cannot run outside the sandbox", path).
		WithHint("the operator can use a bare repository outside all workspaces")
	if leadsInto(path, untrusted...) {
		return refused
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		// Git would go on to PATH.git, or take a file for a bundle or a pointer.
		return fault.New(fault.NotFound, "the remote %s is not a directory", path).WithHint("the operator can give its full path with `git remote set-url`")
	}
	end := paths.Trace(path, nil).End
	if slices.ContainsFunc(workspaces, func(dir string) bool { return leadsInto(dir, end) }) {
		return refused
	}
	// Git tries these in turn, and each may be a file that points on.
	for _, gitDir := range []string{path + "/.git", path, path + ".git/.git", path + ".git"} {
		gitDir = follow(gitDir, filepath.Dir(gitDir), git.Pointer(readPointer(gitDir)))
		common := follow(gitDir, gitDir, git.Line(readPointer(gitDir+"/commondir")))
		for _, place := range []string{gitDir, common + "/config", common + "/hooks"} {
			if leadsInto(place, untrusted...) {
				return refused
			}
		}
	}
	return nil
}

// follow is where a path that was read from a file leads from base, or else fallback.
func follow(fallback, base, named string) string {
	switch {
	case named == "":
		return fallback
	case filepath.IsAbs(named):
		return named
	}
	return base + "/" + named
}

// readPointer gives nothing but for a small regular file.
func readPointer(path string) []byte {
	const maxPointer = 1 << 20 // As git has it.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxPointer {
		return nil
	}
	content, _ := os.ReadFile(path) // What cannot be read leads git nowhere either.
	return content
}
