package toolchain

import (
	"cmp"
	"net/url"
	"path/filepath"
	"strings"

	"paddock/internal/fault"
)

const (
	// macConfig is where programs keep their settings on macOS.
	macConfig = "Library/Application Support"
	// mavenVariable holds the argument that says whether Maven has a network.
	mavenVariable = "PADDOCK_MAVEN_MODE"
)

// linkedCache is a cache that a tool finds through links in the private HOME.
type linkedCache struct {
	// variable moves the operator's; place is where it usually is, in either HOME.
	variable, place string
	// overlaid parts are linked on Linux, where they take writes. readThrough
	// parts are linked on macOS: those that the tool only reads when it is offline.
	overlaid, readThrough []string
}

var linkedCaches = []linkedCache{
	{variable: "CARGO_HOME", place: ".cargo", overlaid: []string{"registry", "git"}, readThrough: []string{"registry/index", "registry/cache", "git/db"}},
	// npm rewrites its index even to read it. A lock file leads to the contents without one.
	{variable: "npm_config_cache", place: ".npm", overlaid: []string{"_cacache"}, readThrough: []string{"_cacache/content-v2"}},
	{variable: "COREPACK_HOME", place: ".cache/node/corepack", overlaid: []string{"."}, readThrough: []string{"v1"}},
	{variable: "GRADLE_USER_HOME", place: ".gradle", overlaid: []string{"caches/modules-2", "wrapper/dists"}},
	{variable: "UV_CACHE_DIR", place: ".cache/uv", overlaid: []string{"."}},
	{variable: "YARN_CACHE_FOLDER", place: ".cache/yarn", overlaid: []string{"."}},
	{variable: "PNPM_HOME", place: ".local/share/pnpm", overlaid: []string{"store"}},
	{place: ".cache/pnpm", overlaid: []string{"."}},
	{place: ".yarn/berry", overlaid: []string{"cache"}, readThrough: []string{"cache"}},
}

func (s *survey) addCaches() {
	for _, setting := range offline {
		s.env[setting.name] = setting.value
	}
	// An upgrade could not be installed where the operator's own tools are.
	s.env.add(variables{"RUSTUP_AUTO_INSTALL": "0", "npm_config_update_notifier": "false", "PIP_DISABLE_PIP_VERSION_CHECK": "1"})
	for _, c := range linkedCaches {
		root, parts := s.locate(c.variable, c.place), c.overlaid
		if s.goos == "darwin" {
			parts = c.readThrough
		}
		for _, part := range parts {
			s.files = append(s.files, homeFile{name: filepath.Join(c.place, part), link: s.addCache(root, part)})
		}
	}
	if s.goos == "linux" {
		// Left to itself, pnpm makes a store on the workspace's own mount.
		s.files = append(s.files, homeFile{name: ".config/pnpm/rc", text: "store-dir=" + s.jobHome + "/.local/share/pnpm/store\n"})
	}
	s.addGoModules()
	s.addJavaCaches()
}

// addCache returns the name under which jobs find a part of root, or "" if they do not.
func (s *survey) addCache(root, part string) string {
	resolved, ok := s.admit(filepath.Join(root, part))
	if !ok || !isDir(resolved) {
		return ""
	}
	s.caches = append(s.caches, resolved)
	return resolved
}

func (s *survey) addGoModules() {
	config := ".config"
	if s.goos == "darwin" {
		config = macConfig
	}
	// Otherwise the go command leaves a process behind, to be reported as a stray.
	s.files = append(s.files, homeFile{name: config + "/go/telemetry/mode", text: "off\n"})
	own := s.goSettings()
	proxies := strings.Trim(s.addGoCache(own)+","+own["GOPROXY"], ",")
	// With no network, modules come only from the operator's cache, where they were checked on arrival.
	// Without -modcacherw, the private HOME could not be deleted.
	s.env.add(variables{"GOPROXY": cmp.Or(proxies, "off"), "GONOSUMDB": "*", "GOFLAGS": "-modcacherw"})
}

// addGoCache returns the operator's module cache as a proxy, or "" if jobs do not find it.
func (s *survey) addGoCache(own variables) string {
	gopath, _, _ := strings.Cut(cmp.Or(own["GOPATH"], filepath.Join(s.home, "go")), ":")
	modules := cmp.Or(own["GOMODCACHE"], filepath.Join(gopath, "pkg/mod"))

	var downloads string
	if s.goos == "darwin" {
		downloads = s.addCache(modules, "cache/download")
	} else if modules = s.addCache(modules, "."); modules != "" {
		s.env["GOMODCACHE"], downloads = modules, filepath.Join(modules, "cache/download")
		s.hide(filepath.Join(modules, "cache/vcs")) // Whole clones, whose remotes may hold credentials.
	}
	if downloads == "" {
		return ""
	}
	return (&url.URL{Scheme: "file", Path: downloads}).String()
}

// addJavaCaches names each directory outright, since Java takes the home directory from the account and not from HOME.
func (s *survey) addJavaCaches() {
	s.env["GRADLE_USER_HOME"] = filepath.Join(s.jobHome, ".gradle")
	local, shared := filepath.Join(s.jobHome, ".m2/repository"), s.addCache(s.home, ".m2/repository")
	// Maven would refuse what it fetched from a mirror that only the operator's settings name.
	args := []string{"set", "--", "-Daether.enhancedLocalRepository.trackingFilename=_untracked"}
	if s.goos == "darwin" {
		if shared != "" {
			args = append(args, "-Dmaven.repo.local.tail="+shared)
		}
		if modules := s.addCache(s.locate("GRADLE_USER_HOME", ".gradle"), "caches/modules-2"); modules != "" {
			s.env["GRADLE_RO_DEP_CACHE"] = filepath.Dir(modules)
		}
	} else {
		local = cmp.Or(shared, local)
	}
	// mvn sources this file. MAVEN_OPTS would split a path at its spaces.
	line := fault.Command(append(args, "-Dmaven.repo.local="+local)...)
	s.files = append(s.files, homeFile{name: ".mavenrc", text: line[1:len(line)-1] + ` $` + mavenVariable + ` "$@"` + "\n"})
}
