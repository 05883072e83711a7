package toolchain

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"paddock/internal/fault"
)

// urlVariables name registries, and may hold their passwords.
var urlVariables = []string{"GOPROXY", "GOSUMDB", "npm_config_registry", "NPM_CONFIG_REGISTRY", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"}

var (
	listEntry = regexp.MustCompile(`[^\s,|]+`)
	scheme    = regexp.MustCompile(`(?i)(^|[\s,|])(\w+\+)?(https?|file|ssh|git)://`)
	// A port and then an npm scope would pass for a name and a password.
	portAndScope = regexp.MustCompile(`^[\w-]+(\.[\w-]+)+:\d+/([\w.-]+/)*@[^@]*$`)
	credentials  = regexp.MustCompile(`^[^\s/:]*(:\S*)?@`)
	// Some registries take a token as a part of the path.
	tokenLike = regexp.MustCompile(`^[\w-]{16,}$`)
	mixed     = regexp.MustCompile(`^[0-9a-f]+$|[A-Z].*[0-9]|[0-9].*[A-Z]`)
	// A feed's name, such as PlatformToolsV2, is words and then a number.
	wordy = regexp.MustCompile(`^([A-Z]?[a-z]{2,}[-_]?|[A-Z]{2,4}[-_])+[Vv]?[0-9]{1,4}$`)
	// npmVariable is how an npmrc refers to the environment.
	npmVariable = regexp.MustCompile(`\$\{\w+\}`)
)

// withoutSecrets takes the credentials out of each URL in a list.
func withoutSecrets(list string) string {
	// People leave slashes and commas in a password unescaped, so it is taken to run to the URL's last @.
	var clean strings.Builder
	for part := range strings.SplitSeq(scheme.ReplaceAllString(list, "$0\x00"), "\x00") {
		if !portAndScope.MatchString(part) {
			part = credentials.ReplaceAllString(part, "")
		}
		clean.WriteString(part)
	}
	return listEntry.ReplaceAllStringFunc(clean.String(), func(entry string) string {
		if !strings.Contains(entry, "://") {
			return entry
		}
		u, err := url.Parse(entry)
		if err != nil {
			return ""
		}
		parts := strings.Split(u.Path, "/")
		for i, part := range parts {
			if u.Host != "" && tokenLike.MatchString(part) && mixed.MatchString(part) && !wordy.MatchString(part) {
				parts[i] = "withheld"
			}
		}
		return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.Join(parts, "/"), RawPath: u.RawPath}).String()
	})
}

// goSettings is what `go env` would say of downloads and caches.
func (s *survey) goSettings() variables {
	read := func(file string) variables {
		return parseVariables(strings.Split(strings.ReplaceAll(string(s.readSettings(file)), "\r", ""), "\n"))
	}
	all := variables{}
	for _, dir := range s.programDirs() {
		if program, ok := s.resolve(filepath.Join(dir, "go")); ok && len(all) == 0 {
			all = read(filepath.Join(filepath.Dir(filepath.Dir(program)), "go.env"))
		}
	}
	saved := s.configFile("go/env")
	if s.goos == "darwin" {
		saved = filepath.Join(s.home, macConfig, "go/env")
	}
	all.add(read(cmp.Or(s.settings["GOENV"], saved)))
	all.add(s.settings)
	all["GOPROXY"], all["GOSUMDB"] = withoutSecrets(all["GOPROXY"]), withoutSecrets(all["GOSUMDB"])
	return all
}

// npmSettings has the keys registry, cafile and @SCOPE:registry.
func (s *survey) npmSettings() variables {
	variable := func(name string) string {
		return cmp.Or(s.settings["npm_config_"+name], s.settings["NPM_CONFIG_"+strings.ToUpper(name)])
	}
	files := []string{cmp.Or(variable("userconfig"), filepath.Join(s.home, ".npmrc")), variable("globalconfig")}
	for _, dir := range splitPath(s.settings["PATH"]) {
		if node, ok := s.resolve(filepath.Join(dir, "node")); ok && files[1] == "" {
			files[1] = filepath.Join(filepath.Dir(filepath.Dir(node)), "etc/npmrc")
			// Debian's and Homebrew's lie apart from the installation.
			files = append(files, filepath.Join(strings.TrimSuffix(filepath.Dir(dir), "usr"), "etc/npmrc"))
		}
	}
	found := variables{}
	for _, file := range slices.Backward(files) {
		for name, value := range parseNpmrc(s.readSettings(file)) {
			value = npmVariable.ReplaceAllStringFunc(value, func(ref string) string { return s.settings[ref[2:len(ref)-1]] })
			switch {
			case name == "cafile":
				found[name] = value
			case name == "registry", strings.HasPrefix(name, "@") && strings.HasSuffix(name, ":registry"):
				found.add(variables{name: withoutSecrets(value)})
			}
		}
	}
	found.add(variables{"registry": withoutSecrets(variable("registry"))})
	return found
}

// pipSettings is keyed by pip's variables.
func (s *survey) pipSettings() variables {
	files := []string{"/etc/xdg/pip/pip.conf", "/etc/pip.conf", filepath.Join(s.home, ".pip/pip.conf"), s.configFile("pip/pip.conf")}
	if s.goos == "darwin" {
		files = append([]string{filepath.Join("/", macConfig, "pip/pip.conf")}, append(files, filepath.Join(s.home, macConfig, "pip/pip.conf"))...)
	}
	var texts [][]byte
	for _, file := range append(files, s.settings["PIP_CONFIG_FILE"]) {
		texts = append(texts, s.readSettings(file))
	}
	all := variables{}
	for _, section := range []string{"global", "install"} {
		for _, text := range texts {
			maps.Copy(all, parsePipSection(text, section))
		}
	}
	all.add(s.settings)
	found := variables{"PIP_CERT": all["PIP_CERT"]}
	for _, name := range []string{"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST"} {
		found[name] = strings.Join(strings.Fields(withoutSecrets(all[name])), " ")
	}
	return found
}

// cargoSettings is the part of Cargo's configuration that says where crates come from.
type cargoSettings struct {
	Source     map[string]cargoSource `toml:"source,omitempty"`
	Registries map[string]cargoSource `toml:"registries,omitempty"`
}

type cargoSource struct {
	ReplaceWith string `toml:"replace-with,omitempty"`
	Registry    string `toml:"registry,omitempty"`
	Index       string `toml:"index,omitempty"`
}

func (s *survey) cargoHome() string {
	return cmp.Or(s.locate("CARGO_HOME"), filepath.Join(s.home, ".cargo"))
}

func (s *survey) cargoSettings() (c cargoSettings, err error) {
	text := s.readSettings(filepath.Join(s.cargoHome(), "config"))
	if len(text) == 0 {
		text = s.readSettings(filepath.Join(s.cargoHome(), "config.toml"))
	}
	if err := toml.Unmarshal(text, &c); err != nil {
		return cargoSettings{}, fault.New(fault.InvalidArgument, "Cargo's configuration in %s cannot be read: %v", s.cargoHome(), err).
			WithHint("correct it, or list the hosts in place of packages")
	}
	for _, table := range []map[string]cargoSource{c.Source, c.Registries} {
		for name, source := range table {
			table[name] = cargoSource{source.ReplaceWith, withoutSecrets(source.Registry), withoutSecrets(source.Index)}
		}
		maps.DeleteFunc(table, func(_ string, source cargoSource) bool { return source == cargoSource{} })
	}
	// A vendored directory is not shown, so nothing may be replaced with it.
	maps.DeleteFunc(c.Source, func(_ string, source cargoSource) bool {
		return source.ReplaceWith != "" && c.Source[source.ReplaceWith] == cargoSource{} && c.Registries[source.ReplaceWith] == cargoSource{}
	})
	return c, nil
}

// cargoURLs adds, to what the settings name, each sparse index that Cargo has used
// and the place that it downloads from. Only those tell Cargo's default.
func (s *survey) cargoURLs(c cargoSettings) (urls []string) {
	for _, source := range slices.Concat(slices.Collect(maps.Values(c.Source)), slices.Collect(maps.Values(c.Registries))) {
		urls = append(urls, source.Registry, source.Index)
	}
	indexes := filepath.Join(s.cargoHome(), "registry/index")
	entries, _ := os.ReadDir(indexes) // With none, Cargo has fetched nothing.
	for _, entry := range entries {
		var config struct {
			Downloads string `json:"dl"`
		}
		dir, hash := filepath.Join(indexes, entry.Name()), strings.LastIndex(entry.Name(), "-")
		if hash < 0 || exists(filepath.Join(dir, ".git")) || json.Unmarshal(s.readSettings(filepath.Join(dir, "config.json")), &config) != nil {
			continue
		}
		// The directory's name has no port, so the settings' own spelling of a host comes first.
		host := entry.Name()[:hash]
		if !slices.ContainsFunc(urls, func(known string) bool { return strings.HasPrefix(hostOf(known), host+":") }) {
			urls = append(urls, "https://"+host)
		}
		urls = append(urls, config.Downloads)
	}
	return urls
}

// addRegistries points npm, pip and Cargo at the operator's registries. A project's own settings still come first.
func (s *survey) addRegistries() {
	npm := s.npmSettings()
	if npm["cafile"] = s.copyCertificates(npm["cafile"]); npm["cafile"] == "" {
		delete(npm, "cafile")
	}
	if len(npm) > 0 {
		s.env["npm_config_globalconfig"] = s.addOwnFile("npmrc", strings.Join(npm.list(), "\n")+"\n")
	}

	pip := s.pipSettings()
	pip["PIP_CERT"] = s.copyCertificates(pip["PIP_CERT"])
	s.env.add(pip)

	link := homeFile{name: ".cargo/config.toml"}
	cargo, _ := s.cargoSettings() // A broken one must not stop jobs that never use Cargo.
	if text, err := toml.Marshal(cargo); err == nil && len(text) > 0 {
		link.link = s.addOwnFile("cargo.toml", string(text))
	}
	s.files = append(s.files, link)
}
