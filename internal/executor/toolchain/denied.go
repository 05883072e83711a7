package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
)

// versionDirs are where, beneath its root, a manager keeps the programs that its shims choose among.
var versionDirs = []string{
	"versions/*/bin", "versions/node/*/bin", "node-versions/*/installation/bin", "installs/*/*", "installs/*/*/bin", "installs/*/*/go/bin",
	"tools/image/node/*/bin", "tools/image/packages/*/bin", "tools/image/packages/@*/*/bin",
}

// dispatchers serve many programs, and choose by the name that they were run as.
var dispatchers = []string{"mise", "volta-shim", "aqua-proxy", "proto-shim", "snap"}

// programDirs lists the operator's PATH, and then the versions that are not on it.
func (s *survey) programDirs() []string {
	dirs := splitPath(s.settings["PATH"])
	for _, m := range s.managed {
		for _, pattern := range versionDirs {
			matches, _ := fs.Glob(os.DirFS(m.resolved), pattern) // The patterns are well formed.
			for _, match := range matches {
				dirs = append(dirs, filepath.Join(m.resolved, match))
			}
		}
	}
	return dirs
}

func refusal(workspace string) sandbox.Refusal {
	return sandbox.Refusal("Paddock denies model runtimes to jobs; the operator can allow them with " +
		fault.Command("adminctl", "workspace", "set", workspace, "--allow-model-runtimes"))
}

// denyPrograms returns the files of the named programs, and a directory of stand-ins for the
// PATH if any is installed. The stand-ins only explain: a job can delete them.
func (s *survey) denyPrograms(names, jobPath []string, says sandbox.Refusal) (files, standIns []string) {
	const dir = ownDir + "/denied"
	dirs := unique(slices.Concat(s.programDirs(), s.exposedPath(jobPath)))
	for _, name := range names {
		installed := false
		for _, bin := range dirs {
			file := filepath.Join(bin, name)
			if !isProgram(file) {
				continue
			}
			// What a job can write does not get to choose what is denied.
			resolved, ok := s.resolve(file)
			if installed = installed || ok || s.isExposed(bin); ok && !slices.Contains(dispatchers, filepath.Base(resolved)) {
				files = append(append(files, resolved), packageOf(name, resolved)...)
			}
		}
		if installed {
			s.files = append(s.files, homeFile{name: filepath.Join(dir, name), text: says.Script()})
			standIns = []string{filepath.Join(s.jobHome, dir)}
		}
	}
	return unique(files), standIns
}

// packageOf lists the rest of the npm or Python package that a program starts, which an interpreter could start without it.
func packageOf(name, program string) (rest []string) {
	const modules = "/node_modules/"
	at := strings.LastIndex(program, modules)
	if at < 0 {
		for _, lib := range glob(filepath.Dir(filepath.Dir(program)), "lib/python*") {
			if dir := filepath.Join(lib, "site-packages", name); isDir(dir) {
				rest = append(rest, dir)
			}
		}
		return rest
	}
	parts, depth := strings.Split(program[at+len(modules):], "/"), 1
	if strings.HasPrefix(parts[0], "@") {
		depth = 2
	}
	if len(parts) <= depth || parts[0] == ".bin" {
		return nil
	}
	dir := filepath.Join(program[:at], modules, filepath.Join(parts[:depth]...))
	// A flat installation keeps the native builds beside the package.
	for _, system := range []string{"-linux-*", "-darwin-*"} {
		rest = append(rest, glob(filepath.Dir(dir), filepath.Base(dir)+system)...)
	}
	// The way to the program stays open, so that running it can say why it is denied.
	for _, next := range parts[depth:] {
		entries, _ := os.ReadDir(dir) // What the operator cannot list, a job cannot.
		for _, entry := range entries {
			if entry.Name() != next && entry.Type() != fs.ModeSymlink {
				rest = append(rest, filepath.Join(dir, entry.Name()))
			}
		}
		dir = filepath.Join(dir, next)
	}
	return rest
}
