package toolchain

import (
	"path/filepath"
	"slices"
	"strings"
)

// manager is a version manager, or another installer whose programs need more than their own prefix.
type manager struct {
	// variable moves its root. Jobs get it too, since their HOME is elsewhere, unless private is set.
	variable string
	private  bool
	// places are the usual roots, as for locate.
	places []string
	// It is in use if a program lies beneath its root, or if this one is on the PATH.
	program string
	// parts of the root are shown; with none, all of it.
	parts []string
	// more does what a table cannot.
	more func(s *survey, root string)
}

var envParts = []string{"bin", "libexec", "shims", "versions", "version", "plugins", "completions", "*.d"}

var managers = []manager{
	{variable: "PYENV_ROOT", places: []string{".pyenv"}},
	{variable: "RBENV_ROOT", places: []string{".rbenv"}, parts: envParts},
	{variable: "NODENV_ROOT", places: []string{".nodenv"}, parts: envParts},
	{variable: "GOENV_ROOT", places: []string{".goenv"}, parts: envParts},
	{variable: "JENV_ROOT", places: []string{".jenv"}, parts: envParts},
	{variable: "RUSTUP_HOME", places: []string{".rustup"}, program: "rustup", parts: []string{"settings.toml", "toolchains", "update-hashes", "downloads", "tmp"}},
	{variable: "NVM_DIR", places: []string{".nvm", ".config/nvm"}, parts: []string{"versions", "alias", "nvm.sh", "nvm-exec"}},
	{variable: "FNM_DIR", places: []string{".local/share/fnm", ".fnm", "Library/Application Support/fnm"}, parts: []string{"node-versions", "aliases"}},
	{variable: "VOLTA_HOME", places: []string{".volta"}, parts: []string{"bin", "tools", "tmp", "cache", "layout.*"}},
	{variable: "ASDF_DATA_DIR", places: []string{".asdf"}, more: shareToolVersions},
	{variable: "MISE_DATA_DIR", places: []string{".local/share/mise"}, program: "mise", parts: []string{"installs", "shims", "plugins"}, more: shareMiseTools},
	{variable: "SDKMAN_DIR", places: []string{".sdkman"}, parts: []string{"candidates"}},
	{variable: "BUN_INSTALL", private: true, places: []string{".bun"}, parts: []string{"bin", "install/global"}},
	{variable: "UV_PYTHON_INSTALL_DIR", places: []string{".local/share/uv/python"}, program: "uv"},
	{variable: "GEM_HOME", private: true, places: []string{".gem/ruby", ".local/share/gem/ruby"}, more: shareGems},
	{variable: "DOTNET_ROOT", places: []string{".dotnet"}, parts: []string{"dotnet", "host", "packs", "sdk", "sdk-manifests", "shared", "templates", "tools"}},
	{variable: "ELAN_HOME", places: []string{".elan"}},
	{variable: "OPAMROOT", places: []string{".opam"}},
	{places: []string{".ghcup"}, parts: []string{"bin", "cabal", "ghc", "hls", "share"}},
	{places: []string{".rvm"}, parts: []string{"bin", "gems", "rubies", "environments", "wrappers"}},
	{places: []string{".config/yarn/global"}, parts: []string{"node_modules"}},
	{places: []string{".local"}, parts: []string{"lib/python*"}, more: sharePythonUserBase},
	{places: []string{"Library/Python"}, more: sharePythonUserBase},
	{places: []string{"sdk"}, program: "go", parts: []string{"go1*"}, more: shareGoSDKs},
	{places: []string{"/nix/store"}},
	{places: []string{"/opt/local"}, parts: slices.Concat(installParts, []string{"Library", "etc"})},
}

// managed is a manager that is installed.
type managed struct {
	manager
	root, resolved string
	added          bool
}

func (s *survey) findManagers() []managed {
	var found []managed
	for _, m := range managers {
		root := s.locate(m.variable, m.places...)
		// A variable that names a shared directory would make its every part a candidate.
		if resolved, ok := s.resolve(root); ok && (m.variable == "" || !s.isBroad(resolved)) {
			found = append(found, managed{manager: m, root: root, resolved: resolved})
		}
	}
	return found
}

// addManagersOf shows the managers that a directory of programs brings into use.
func (s *survey) addManagersOf(dir, resolved string) {
	for i := range s.managed {
		m := &s.managed[i]
		inUse := s.within(dir, m.root) || s.within(resolved, m.resolved) || m.program != "" && exists(filepath.Join(resolved, m.program))
		if m.added || !inUse {
			continue
		}
		m.added = true
		parts := m.parts
		if parts == nil {
			parts = []string{"."}
		}
		if len(s.showParts(m.root, parts...)) == 0 {
			continue
		}
		if m.variable != "" && !m.private {
			s.env[m.variable] = m.root
		}
		if m.more != nil {
			m.more(s, m.root)
		}
	}
}

func shareToolVersions(s *survey, _ string) {
	if file := filepath.Join(s.home, ".tool-versions"); s.show(file) {
		s.files = append(s.files, homeFile{name: ".tool-versions", link: file})
	}
}

// shareMiseTools copies only the chosen versions: the same file's [env] table often holds tokens.
func shareMiseTools(s *survey, root string) {
	shareToolVersions(s, root)
	const config = ".config/mise/config.toml"
	text := s.readSettings(s.locate("", config))
	if text == nil {
		return
	}
	var tools strings.Builder
	inTools := false
	for line := range strings.Lines(string(text)) {
		if header := strings.TrimSpace(line); strings.HasPrefix(header, "[") {
			inTools = strings.HasPrefix(header, "[tools]") || strings.HasPrefix(header, "[tools.")
		}
		if inTools {
			tools.WriteString(line)
		}
	}
	s.files = append(s.files, homeFile{name: config, text: tools.String()})
}

// shareGems ends GEM_PATH with a separator, which keeps Ruby's own gems on it.
func shareGems(s *survey, root string) {
	s.env["GEM_PATH"] = strings.Join(append(glob(root, "*.*"), root, ""), ":")
}

// sharePythonUserBase serves the programs of `pip install --user`.
func sharePythonUserBase(s *survey, root string) {
	for _, dir := range splitPath(s.settings["PATH"]) {
		base := filepath.Dir(dir)
		if s.env["PYTHONUSERBASE"] == "" && (base == root || filepath.Dir(base) == root) && len(glob(base, "lib/python*")) > 0 {
			s.env["PYTHONUSERBASE"] = base
		}
	}
}

// shareGoSDKs serves wrappers such as go1.24.0, which look in $HOME/sdk.
func shareGoSDKs(s *survey, root string) {
	s.files = append(s.files, homeFile{name: "sdk", link: root})
}
