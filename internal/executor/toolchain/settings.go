package toolchain

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// variables is an environment. An empty value counts as unset.
type variables map[string]string

func parseVariables(lines []string) variables {
	v := variables{}
	for _, line := range lines {
		if name, value, _ := strings.Cut(line, "="); value != "" {
			v[name] = value
		}
	}
	return v
}

func (v variables) add(more variables) {
	for name, value := range more {
		if value != "" {
			v[name] = value
		}
	}
}

func (v variables) list() []string {
	list := make([]string, 0, len(v))
	for _, name := range slices.Sorted(maps.Keys(v)) {
		list = append(list, name+"="+v[name])
	}
	return list
}

// systemPath ends every PATH.
var systemPath = []string{"/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"}

// sessionPath is what a desktop session or a GUI client adds to it without reading a shell's start-up files.
var sessionPath = []string{
	"/usr/local/sbin", "/usr/games", "/usr/local/games", "/snap/bin", "/opt/homebrew/bin", "/opt/homebrew/sbin",
	"/opt/local/bin", "/System/Cryptexes/App/usr/bin", "~/bin", "~/.local/bin",
}

// splitPath drops relative entries, which would mean another directory in each job.
func splitPath(path string) []string {
	var dirs []string
	for _, dir := range filepath.SplitList(path) {
		if filepath.IsAbs(dir) {
			dirs = append(dirs, filepath.Clean(dir))
		}
	}
	return dirs
}

// inheritedFullPath reports whether the executor's PATH looks like the work of the operator's shell.
func (h *Host) inheritedFullPath() bool {
	return slices.ContainsFunc(splitPath(h.inherited["PATH"]), func(dir string) bool {
		if rest, ok := strings.CutPrefix(dir, h.home+"/"); ok {
			dir = "~/" + rest
		}
		return !slices.Contains(systemPath, dir) && !slices.Contains(sessionPath, dir)
	})
}

// settings waits for the login shell only when nothing else tells the operator's PATH.
func (h *Host) settings(ctx context.Context) (variables, error) {
	if !h.inheritedFullPath() && h.login.known() == nil {
		if err := h.login.wait(ctx); err != nil {
			return nil, err
		}
	}
	return h.settingsNow(), nil
}

// settingsNow is the executor's environment over what is known of the login shell's.
func (h *Host) settingsNow() variables {
	login := h.login.known()
	first, second := login["PATH"], h.inherited["PATH"]
	if h.inheritedFullPath() {
		first, second = second, first
	}
	merged := variables{}
	merged.add(login)
	merged.add(h.inherited)
	merged["PATH"] = strings.Join(unique(slices.Concat(splitPath(first), splitPath(second), systemPath)), ":")
	return merged
}

// Getenv is one of the settings as they are known now, other than PATH.
func (h *Host) Getenv(name string) string { return cmp.Or(h.inherited[name], h.login.known()[name]) }

// settingNames lists the variables that say where toolchains, caches and registries are. Only urlVariables may hold a secret.
func settingNames() []string {
	names := slices.Concat(urlVariables, certificateVariables, sessionVariables, []string{
		"PATH", "GOENV", "GOPATH", "GOMODCACHE", "JAVA_HOME", "DEVELOPER_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME",
		"GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE", "NPM_CONFIG_USERCONFIG", "PIP_CONFIG_FILE", "PIP_TRUSTED_HOST", "GIT_CONFIG_GLOBAL",
	})
	for _, m := range managers {
		names = append(names, m.variable)
	}
	for _, c := range linkedCaches {
		names = append(names, c.variable)
	}
	return slices.DeleteFunc(unique(names), func(name string) bool { return name == "" })
}

// xdgDefaults maps a usual directory to the variable that moves it.
var xdgDefaults = map[string]string{".cache/": "XDG_CACHE_HOME", ".config/": "XDG_CONFIG_HOME", ".local/share/": "XDG_DATA_HOME"}

// locate returns the directory that a variable names, or else the first usual
// place that exists, or else "". A relative place lies in the home directory.
func (s *survey) locate(variable string, places ...string) string {
	if dir := s.settings[variable]; filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	for _, place := range places {
		for usual, xdg := range xdgDefaults {
			if rest, ok := strings.CutPrefix(place, usual); ok && filepath.IsAbs(s.settings[xdg]) {
				place = filepath.Join(s.settings[xdg], rest)
			}
		}
		if !filepath.IsAbs(place) {
			place = filepath.Join(s.home, place)
		}
		if exists(place) {
			return place
		}
	}
	return ""
}
