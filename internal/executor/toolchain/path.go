package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// installParts are the directories of an installation that its programs need.
var installParts = []string{"bin", "sbin", "lib", "lib64", "libexec", "include", "share"}

// knownLayouts identify, by files that it has, an installation that holds nothing
// else. Without parts, all of it is shown.
var knownLayouts = []struct{ marks, parts, secrets []string }{
	{marks: []string{"VERSION", "pkg/tool", "src/runtime"}}, // Go
	{marks: []string{"release", "bin/java"}},
	{marks: []string{"conda-meta"}},
	{marks: []string{"bin/m2.conf", "boot"}}, // Maven
	// A virtual environment may be made on top of a project.
	{marks: []string{"pyvenv.cfg"}, parts: append([]string{"pyvenv.cfg"}, installParts...)},
	// Homebrew keeps databases in var, which on an Intel Mac lies beneath /usr.
	{marks: []string{"Cellar", "bin/brew"}, parts: slices.Concat(installParts, homebrewParts), secrets: []string{"var"}},
}

var homebrewParts = []string{"Cellar", "Caskroom", "Frameworks", "Homebrew", "Library", "etc", "opt"}

var (
	repositoryMarks = []string{".git", ".hg", ".jj", ".svn"}
	projectMarks    = []string{
		"src", "app", "test", "tests", "spec", ".env", ".envrc", ".gitignore", "Makefile", "CMakeLists.txt", "go.mod", "Cargo.toml",
		"package.json", "pyproject.toml", "setup.py", "Gemfile", "pom.xml", "build.gradle", "build.gradle.kts", "composer.json", "mix.exs",
	}
)

// addPath shows what the programs on the operator's PATH need, and returns the jobs' PATH.
func (s *survey) addPath(workspace string) []string {
	var path []string
	for _, dir := range splitPath(s.settings["PATH"]) {
		if dir == "/usr/bin" && s.goos == "darwin" {
			path = append(path, s.addAppleTools()...)
		}
		switch resolved, _ := filepath.EvalSymlinks(dir); {
		case s.within(dir, workspace):
			path = append(path, dir)
		case s.within(resolved, workspace):
			path = append(path, resolved)
		case s.addPathDir(dir), s.isExposed(dir):
			path = append(path, dir)
		case s.isExposed(resolved):
			path = append(path, resolved)
		}
	}
	// The operator's terminal may have a PATH that the login shell does not tell.
	for _, dir := range s.exposed {
		if bin := filepath.Join(dir, "bin"); isDir(bin) {
			path = append(path, bin)
		} else if slices.ContainsFunc(glob(dir, "*"), isProgram) {
			path = append(path, dir)
		} else if isProgram(dir) {
			path = append(path, filepath.Dir(dir))
		}
	}
	if java := s.locate("JAVA_HOME"); s.addPathDir(filepath.Join(java, "bin")) {
		s.env["JAVA_HOME"] = java
	}
	return unique(path)
}

func (s *survey) isExposed(path string) bool {
	return slices.ContainsFunc(s.exposed, func(dir string) bool { return s.within(path, dir) })
}

// exposedPath is the part of a PATH that leads to what the operator exposed.
func (s *survey) exposedPath(path []string) []string {
	return slices.DeleteFunc(slices.Clone(path), func(dir string) bool {
		return !s.isExposed(dir) && !slices.ContainsFunc(s.exposed, func(file string) bool { return filepath.Dir(file) == dir })
	})
}

// addPathDir reports whether jobs can use the directory.
func (s *survey) addPathDir(dir string) bool {
	resolved, ok := s.resolve(dir)
	if !ok || !isDir(resolved) {
		return false
	}
	s.addManagersOf(dir, resolved)
	switch {
	case slices.Contains(systemPath[1:], dir):
	case s.isBroad(resolved):
		s.refused = append(s.refused, dir)
		return false
	case s.visible(resolved) || !isProject(resolved):
		s.addInstallation(dir, resolved)
		s.show(dir)
	default:
		for _, file := range glob(dir, "*") {
			s.addProgram(file)
		}
	}
	s.followLinks(resolved)
	return true
}

// followLinks shows the programs that the links in a directory lead to.
func (s *survey) followLinks(dir string) {
	if s.scanned[dir] {
		return
	}
	s.scanned[dir] = true
	entries, _ := os.ReadDir(dir) // What the operator cannot list, a job need not run.
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		// Most links name a neighbour, which gets its own turn.
		file := filepath.Join(dir, entry.Name())
		if target, _ := os.Readlink(file); strings.Contains(target, "/") {
			s.addProgram(file)
		}
	}
}

// addProgram shows a program, each link on the way to it, and the installations that those belong to.
func (s *survey) addProgram(file string) {
	if resolved, ok := s.resolve(file); !ok || !isProgram(resolved) {
		return
	}
	for {
		dir, ok := s.resolve(filepath.Dir(file))
		if !ok {
			return
		}
		if !s.visible(file) || !s.visible(dir) {
			s.addManagersOf(filepath.Dir(file), dir)
			s.addInstallation(filepath.Dir(file), dir)
		}
		if !s.visible(file) || !s.visible(dir) {
			s.show(file)
		}
		target, err := os.Readlink(file)
		if err != nil {
			return
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(dir, target)
		}
		if s.scanned[target] {
			return
		}
		file = filepath.Clean(target)
		s.scanned[file] = true
	}
}

// addInstallation shows the installation that a directory of programs belongs to, if it recognisably does.
func (s *survey) addInstallation(dir, resolved string) {
	if before, _, ok := strings.Cut(resolved+"/", "/lib/node_modules/"); ok && !inRepository(before, s.home) {
		s.show(before + "/lib/node_modules")
		return
	}
	if before, _, ok := strings.Cut(resolved, ".app/Contents/"); ok && s.goos == "darwin" {
		s.show(before + ".app")
		return
	}
	if !slices.Contains([]string{"bin", "sbin", "condabin"}, filepath.Base(resolved)) {
		return
	}
	prefix := filepath.Dir(resolved)
	if s.isBroad(prefix) {
		return
	}
	if named, _ := s.resolve(filepath.Dir(dir)); named == prefix {
		prefix = filepath.Dir(dir)
	}
	s.hideSecrets(filepath.Dir(resolved))
	if parts := s.partsOf(filepath.Dir(resolved)); parts != nil {
		s.showParts(prefix, parts...)
		s.followLinks(resolved)
	}
}

func (s *survey) partsOf(prefix string) []string {
	for _, layout := range knownLayouts {
		if slices.ContainsFunc(layout.marks, func(mark string) bool { return !exists(filepath.Join(prefix, mark)) }) {
			continue
		}
		for _, name := range layout.secrets {
			s.hide(filepath.Join(prefix, name))
		}
		if layout.parts == nil {
			return []string{"."}
		}
		return layout.parts
	}
	if !hasAny(prefix, []string{"lib", "lib64", "libexec", "share"}) || isProject(prefix) || inRepository(prefix, s.home) {
		return nil
	}
	return installParts
}

func isProject(dir string) bool {
	return filepath.Base(dir) != "bin" && (hasAny(dir, repositoryMarks) || hasAny(dir, projectMarks))
}

// inRepository stops short of the home directory, which many keep in git for its dotfiles.
func inRepository(dir, home string) bool {
	for homes := spellings([]string{home}); len(dir) > 1 && !slices.Contains(homes, dir); dir = filepath.Dir(dir) {
		if hasAny(dir, repositoryMarks) {
			return true
		}
	}
	return false
}

func hasAny(dir string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return exists(filepath.Join(dir, name)) })
}
