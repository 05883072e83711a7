package toolchain

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"paddock/internal/executor/git"
	"paddock/internal/paths"
)

// readSettings returns one of the operator's own files, which may be a credential
// store. It is empty if a job could have written it, or if it cannot be read.
func (s *survey) readSettings(path string) []byte {
	const maxBytes = 4 << 20
	if !filepath.IsAbs(path) {
		return nil
	}
	route := paths.Trace(path, func(at string) bool { return s.writable[s.fold(at)] })
	if route.Stopped {
		return nil
	}
	s.consulted = append(s.consulted, path)
	if info, err := os.Stat(route.End); err != nil || !info.Mode().IsRegular() || info.Size() > maxBytes {
		return nil
	}
	text, _ := os.ReadFile(route.End)
	return bytes.TrimPrefix(text, []byte("\ufeff"))
}

// configFile is a place in the operator's configuration directory, whether or not it exists.
func (s *survey) configFile(name string) string {
	return filepath.Join(cmp.Or(s.locate("XDG_CONFIG_HOME"), filepath.Join(s.home, ".config")), name)
}

// addOwnFile writes a file for jobs, and returns their name for it.
func (s *survey) addOwnFile(name, text string) string {
	s.files = append(s.files, homeFile{name: filepath.Join(ownDir, name), text: text})
	return filepath.Join(s.jobHome, ownDir, name)
}

// addGitSettings gives jobs the operator's name, address and ignore patterns. They
// pose as the system's settings, so that a job's and a repository's own come first.
func (s *survey) addGitSettings() {
	found := variables{"user.email": s.settings["EMAIL"], "core.excludesfile": s.configFile("git/ignore")}
	if global := s.settings["GIT_CONFIG_GLOBAL"]; global != "" {
		s.readGitConfig(global, found, 0)
	} else {
		s.readGitConfig(s.configFile("git/config"), found, 0)
		s.readGitConfig(filepath.Join(s.home, ".gitconfig"), found, 0)
	}
	var config strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	set := func(section, name, value string) {
		if value != "" {
			config.WriteString("[" + section + "]\n\t" + name + ` = "` + escape.Replace(value) + "\"\n")
		}
	}
	set("user", "name", found["user.name"])
	set("user", "email", found["user.email"])
	if patterns := s.readSettings(s.expandHome(found["core.excludesfile"])); len(patterns) > 0 {
		set("core", "excludesFile", s.addOwnFile("gitignore", string(patterns)))
	}
	if config.Len() > 0 {
		s.env["GIT_CONFIG_SYSTEM"] = s.addOwnFile("gitconfig", config.String())
	}
}

// readGitConfig follows only the includes that hold in every repository.
func (s *survey) readGitConfig(file string, into variables, depth int) {
	const maxDepth = 4
	settings, _ := git.ParseConfig(s.readSettings(file)) // The git tools report a broken one.
	for _, one := range settings {
		into[one.Key()] = one.Value
		if included := s.expandHome(one.Value); one.Key() == "include.path" && depth < maxDepth {
			if !filepath.IsAbs(included) {
				included = filepath.Join(filepath.Dir(file), included)
			}
			s.readGitConfig(included, into, depth+1)
		}
	}
}

func (s *survey) expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(s.home, rest)
	}
	return path
}

// certificateVariables each name a file of authorities that the operator trusts.
var certificateVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT", "CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO",
}

func (s *survey) addCertificates() {
	for _, variable := range certificateVariables {
		s.env.add(variables{variable: s.copyCertificates(s.settings[variable])})
	}
}

// copyCertificates leaves out any key that the file holds too. It returns the jobs' name for the copy, or "" if there is none.
func (s *survey) copyCertificates(file string) string {
	if name, done := s.certificates[file]; done {
		return name
	}
	var certificates []byte
	for block, rest := pem.Decode(s.readSettings(s.expandHome(file))); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, "CERTIFICATE") {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if certificates != nil {
		s.certificates[file] = s.addOwnFile("authorities-"+strconv.Itoa(len(s.certificates))+".pem", string(certificates))
	}
	return s.certificates[file]
}
