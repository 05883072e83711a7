package toolchain

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"paddock/internal/paths"
)

// systemDirs are shown by every sandbox.
var systemDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/private/etc", "/System/Library"}

// sharedDirs, in the home directory, hold many programs' data or the operator's own files.
var sharedDirs = []string{
	".cache", ".config", ".local", ".local/share", ".local/state", ".var", "snap",
	"Library", "Library/Application Support", "Library/Caches", "Library/CloudStorage", "Library/Mobile Documents",
	"Desktop", "Documents", "Downloads", "Dropbox", "Movies", "Music", "Pictures", "Videos",
}

// secretFiles may hold a registry's token inside an installation.
var secretFiles = []string{".env", ".npmrc", "etc/npmrc", "pip.conf", ".condarc", ".git/config"}

// survey works out what one sandbox needs. Every path that it shows passes through admit.
type survey struct {
	goos, home, jobHome string
	settings            variables
	// closed places are never shown, and no link is followed through one. broad
	// ones are shown only in parts. writable ones are the closed ones that hold
	// what jobs wrote. All are keyed by fold.
	closed, broad, writable map[string]bool
	// exposed is what the operator chose to show.
	exposed []string

	// shown maps each name to what it resolves to.
	shown   map[string]string
	scanned map[string]bool
	managed []managed
	caches  []string
	secrets []string
	refused []string
	env     variables
	files   []homeFile
	// consulted lists the settings files that were looked for.
	consulted []string
	// certificates maps the operator's files of them to the jobs' copies.
	certificates variables
}

func (h *Host) survey(settings variables, workspaces []string) *survey {
	s := &survey{
		goos: h.goos, home: h.home, settings: settings, env: variables{}, certificates: variables{}, writable: map[string]bool{},
		closed: map[string]bool{}, broad: map[string]bool{}, shown: map[string]string{}, scanned: map[string]bool{},
	}
	for _, path := range append(h.Deny(), spellings(workspaces)...) {
		s.closed[s.fold(path)] = true
	}
	for _, path := range spellings(append(slices.Clone(workspaces), string(h.state))) {
		s.writable[s.fold(path)] = true
	}
	broad := []string{"/private/tmp", "/private/var", "/var/tmp", "/var/lib", "/var/run", h.home}
	for _, dir := range sharedDirs {
		broad = append(broad, filepath.Join(h.home, dir))
	}
	for _, xdg := range xdgDefaults {
		broad = append(broad, s.locate(xdg))
	}
	for _, dir := range spellings(broad) {
		for ; len(dir) > 1; dir = filepath.Dir(dir) {
			s.broad[s.fold(dir)] = true
		}
	}
	s.managed = s.findManagers()
	return s
}

// fold gives one key to all the names that macOS takes for the same file.
func (s *survey) fold(path string) string {
	if s.goos != "darwin" {
		return path
	}
	path = strings.ToLower(norm.NFC.String(path))
	if rest, ok := strings.CutPrefix(path+"/", "/system/volumes/data/"); ok {
		return filepath.Clean("/" + rest)
	}
	return path
}

func (s *survey) within(path, dir string) bool {
	return dir != "" && paths.Within(s.fold(path), s.fold(dir))
}

func (s *survey) isBroad(dir string) bool {
	key := s.fold(dir)
	return s.broad[key] || filepath.Dir(key) == "/"
}

// resolve is EvalSymlinks, except that it fails on the way through a closed
// place: a link that a job can write must not choose what is shown.
func (s *survey) resolve(path string) (string, bool) {
	if !filepath.IsAbs(path) {
		return "", false
	}
	route := paths.Trace(path, func(at string) bool { return s.closed[s.fold(at)] })
	if !route.Exists || route.Stopped {
		return "", false
	}
	return route.End, true
}

// admit resolves a path that may be shown.
func (s *survey) admit(path string) (string, bool) {
	resolved, ok := s.resolve(path)
	return resolved, ok && !s.isBroad(resolved)
}

// show makes a path readable, under its own name too, since scripts hold that one.
func (s *survey) show(path string) bool {
	resolved, ok := s.admit(path)
	if ok {
		s.shown[path], s.shown[resolved] = resolved, resolved
		s.hideSecrets(resolved)
	}
	return ok
}

// showParts shows the entries of dir that match the patterns, and returns them.
func (s *survey) showParts(dir string, patterns ...string) []string {
	var shown []string
	for _, pattern := range patterns {
		for _, path := range glob(dir, pattern) {
			if s.show(path) {
				shown = append(shown, path)
			}
		}
	}
	return shown
}

// glob takes dir literally, whatever characters it holds. Only the pattern's last element may have wildcards.
func glob(dir, pattern string) []string {
	if !strings.Contains(pattern, "*") {
		return []string{filepath.Join(dir, pattern)}
	}
	dir = filepath.Join(dir, filepath.Dir(pattern))
	entries, _ := os.ReadDir(dir) // An unreadable directory has no matches.
	var matches []string
	for _, entry := range entries {
		if ok, _ := filepath.Match(filepath.Base(pattern), entry.Name()); ok {
			matches = append(matches, filepath.Join(dir, entry.Name()))
		}
	}
	return matches
}

func (s *survey) hideSecrets(dir string) {
	for _, name := range secretFiles {
		s.hide(filepath.Join(dir, name))
	}
}

func (s *survey) hide(path string) {
	if exists(path) {
		s.secrets = append(s.secrets, path)
	}
}

// visible reports whether a sandbox would have something of that name.
func (s *survey) visible(path string) bool {
	for ; len(path) > 1; path = filepath.Dir(path) {
		if s.shown[path] != "" || slices.Contains(systemDirs, path) {
			return true
		}
	}
	return false
}

// readOnly lists what is shown, less what a directory above it shows anyway. A
// name with a link in it stays, so that the sandbox has each link on the way.
func (s *survey) readOnly() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.shown)), func(path string) bool {
		return s.shown[path] == path && s.visible(filepath.Dir(path))
	})
}
