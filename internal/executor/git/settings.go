package git

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

// maxIncludes is git's own limit on nested includes.
const maxIncludes = 10

// Settings is what the operator's own git would make of its config files in a
// repository. The files are parsed afresh for each call, which costs far less than a process.
type Settings struct {
	// All is in git's order, so that a later setting wins.
	All []Setting
	// Personal lists the system's and the operator's files and their includes, existing or not.
	Personal []string
	// global is the part of All that comes from the operator's files.
	global []Setting

	environ    []string
	repository *pb.Repository
	// urls are the remotes' own. Once they are known, conditions on them can be judged.
	urls []string
	// everything takes each condition to hold.
	everything bool
}

// ReadSettings reads the system's, the operator's and the repository's config, given the operator's environment. repository may be nil.
func ReadSettings(repository *pb.Repository, environ []string) (*Settings, error) {
	s := &Settings{environ: environ, repository: repository}
	files := []string{os.DevNull}
	if !isTrue(s.Getenv("GIT_CONFIG_NOSYSTEM")) {
		files[0] = cmp.Or(s.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig")
	}
	if global := s.Getenv("GIT_CONFIG_GLOBAL"); global != "" {
		files = append(files, global)
	} else {
		files = append(files, s.xdg("config"), s.Expand("~/.gitconfig"))
	}
	err := s.readAll(files)
	if err == nil && slices.ContainsFunc(s.All, func(one Setting) bool { return strings.HasPrefix(one.Subsection, "hasconfig:") }) {
		for _, one := range s.All {
			if one.Key() == "remote.*.url" {
				s.urls = append(s.urls, one.Value)
			}
		}
		s.All, s.Personal, s.global = nil, nil, nil
		err = s.readAll(files)
	}
	return s, err
}

// ownSettings is all that a repository's own config could set.
func ownSettings(repository *pb.Repository) ([]Setting, error) {
	s := &Settings{repository: repository, everything: true, environ: os.Environ()}
	err := s.readAll(nil)
	return s.All, err
}

// readAll takes the system's file and then the operator's.
func (s *Settings) readAll(files []string) error {
	for i, file := range files {
		start := len(s.All)
		if err := s.read(file, true, 0); err != nil {
			return err
		}
		if i > 0 {
			s.global = append(s.global, s.All[start:]...)
		}
	}
	if s.repository == nil {
		return nil
	}
	err := s.read(s.repository.CommonDir+"/config", false, 0)
	if err == nil && (s.everything || s.Bool("extensions.worktreeconfig")) {
		err = s.read(s.repository.GitDir+"/config.worktree", false, 0)
	}
	return err
}

func (s *Settings) read(file string, personal bool, depth int) error {
	if personal {
		s.Personal = append(s.Personal, file)
	}
	content := readSmall(file)
	settings, err := ParseConfig(content)
	switch {
	case len(content) == maxSmallFile:
		err = fmt.Errorf("it has %d bytes or more", maxSmallFile)
	case depth > maxIncludes:
		err = fmt.Errorf("includes are nested more than %d deep", maxIncludes)
	}
	if err != nil {
		return fault.New(fault.Unavailable, "cannot use the git config %s: %v", file, err).WithHint("the operator can correct it")
	}
	dir := file[:max(strings.LastIndexByte(file, '/'), 0)]
	for _, one := range settings {
		s.All = append(s.All, one)
		if one.Includes() && (one.Section == "include" || s.everything || s.holds(one.Subsection, dir)) {
			path := s.Expand(one.Value)
			if !filepath.IsAbs(path) {
				path = dir + "/" + path
			}
			if err := s.read(path, personal, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// Flattened is the operator's config as one file with each includeIf judged, for a git
// that runs in another repository and would judge them for that. It is nil if there is none.
func (s *Settings) Flattened() []byte {
	if !slices.ContainsFunc(s.global, func(one Setting) bool { return one.Section == "includeif" }) {
		return nil
	}
	return FormatConfig(slices.DeleteFunc(slices.Clone(s.global), Setting.Includes))
}

// holds judges an includeIf condition in a file that lies in dir.
func (s *Settings) holds(condition, dir string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	match := func(pattern, text string) bool {
		if strings.HasSuffix(pattern, "/") {
			pattern += "**/*"
		}
		if kind == "gitdir/i" {
			pattern, text = strings.ToLower(pattern), strings.ToLower(text)
		}
		matched, _ := doublestar.Match(strings.NewReplacer("{", `\{`, "}", `\}`).Replace(pattern), text) // A bad pattern matches nothing.
		return matched
	}
	switch {
	case s.repository == nil:
	case kind == "gitdir", kind == "gitdir/i":
		if rest, ok := strings.CutPrefix(pattern, "./"); ok {
			pattern = realPath("", dir) + "/" + rest
		} else if pattern = s.Expand(pattern); !filepath.IsAbs(pattern) {
			pattern = "**/" + pattern
		}
		// The operator may reach the repository through a link, and git matches that spelling too.
		base, rest := doublestar.SplitPattern(pattern)
		return match(pattern, s.repository.GitDir) || filepath.IsAbs(base) && realPath("", base) != "" && match(realPath("", base)+"/"+rest, s.repository.GitDir)
	case kind == "onbranch":
		branch, ok := strings.CutPrefix(Line(readSmall(s.repository.GitDir+"/HEAD")), "ref: refs/heads/")
		return ok && match(pattern, branch)
	case kind == "hasconfig":
		pattern, ok := strings.CutPrefix(pattern, "remote.*.url:")
		return ok && slices.ContainsFunc(s.urls, func(url string) bool { return match(pattern, url) })
	}
	return false
}

// Getenv looks in the operator's environment.
func (s *Settings) Getenv(name string) string {
	value, _ := sandbox.LookupEnv(s.environ, name)
	return value
}

// Expand puts the operator's home directory for a leading ~.
func (s *Settings) Expand(path string) string {
	if strings.HasPrefix(path, "~/") {
		return s.Getenv("HOME") + path[1:]
	}
	return path
}

func (s *Settings) xdg(name string) string {
	return cmp.Or(s.Getenv("XDG_CONFIG_HOME"), s.Expand("~/.config")) + "/git/" + name
}

// FullKey is Key with the subsection itself.
func (s Setting) FullKey() string {
	if s.Subsection != "" {
		return s.Section + "." + s.Subsection + "." + s.Name
	}
	return s.Key()
}

// Get is the value of a key, whose section and name are given in lower case.
func (s *Settings) Get(key string) string {
	for _, one := range slices.Backward(s.All) {
		if strings.HasPrefix(key, one.Section) && one.FullKey() == key {
			return one.Value
		}
	}
	return ""
}

// Bool is Get for a switch.
func (s *Settings) Bool(key string) bool { return isTrue(s.Get(key)) }

func isTrue(value string) bool {
	return !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(value))
}

// Path is Get for a file, which is relative to the top of the working tree.
func (s *Settings) Path(key string) string {
	path := s.Expand(s.Get(key))
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(s.repository.GetWorkTree(), path)
}

// HasHook reports whether the operator's own git would run something at an event, from a file or from its config.
func (s *Settings) HasHook(event string) bool {
	dir := cmp.Or(s.Path("core.hookspath"), filepath.Join(s.repository.GetCommonDir(), "hooks"))
	info, err := os.Stat(filepath.Join(dir, event))
	return err == nil && info.Mode()&0o111 != 0 ||
		slices.ContainsFunc(s.All, func(one Setting) bool { return one.Key() == "hook.*.event" && one.Value == event })
}

// isPreference lists the operator's settings that the sandbox gets. None names a program or a file.
func isPreference(key string) bool {
	switch key {
	case "user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email",
		"core.autocrlf", "core.eol", "core.safecrlf", "core.checkroundtripencoding", "core.filemode", "core.symlinks",
		"core.ignorecase", "core.precomposeunicode", "core.trustctime", "core.checkstat", "core.whitespace", "core.quotepath",
		"core.commentchar", "core.abbrev", "core.sharedrepository", "i18n.commitencoding", "init.defaultbranch", "commit.cleanup",
		"merge.ff", "merge.default", "merge.log", "merge.conflictstyle", "merge.renormalize", "merge.renames", "merge.renamelimit", "merge.directoryrenames",
		"diff.algorithm", "diff.renames", "diff.renamelimit":
		return true
	}
	return false
}

// forSandbox gives the preferences, and copies of the global ignore and attribute files, which the sandbox does not show.
func (s *Settings) forSandbox(room *room, workspace string) ([]setting, error) {
	if s == nil {
		return []setting{{"core.attributesFile", "/dev/null"}}, nil
	}
	// Git would make up an address from the sandbox's host name.
	all := []setting{{"user.useConfigOnly", "true"}}
	for _, one := range s.All {
		if isPreference(one.Key()) {
			all = append(all, setting{one.Key(), one.Value})
		}
	}
	if email := s.Getenv("EMAIL"); email != "" && s.Get("user.email") == "" {
		all = append(all, setting{"user.email", email})
	}
	for _, role := range []string{"author", "committer"} {
		for _, part := range []string{"name", "email"} {
			if value := s.Getenv(strings.ToUpper("GIT_" + role + "_" + part)); value != "" {
				all = append(all, setting{role + "." + part, value})
			}
		}
	}
	for _, file := range []setting{{"core.excludesfile", "ignore"}, {"core.attributesfile", "attributes"}} {
		path := cmp.Or(s.Path(file[0]), s.xdg(file[1]))
		// One in the workspace may be a job's link, so git reads it there itself.
		if !paths.Within(path, workspace) {
			content := readSmall(path)
			if path = "/dev/null"; len(content) > 0 {
				name := fmt.Sprintf("%s-%x", file[1], sha256.Sum256(content))
				if err := room.keep(name, content); err != nil {
					return nil, err
				}
				path = room.inside(name)
			}
		}
		all = append(all, setting{file[0], path})
	}
	return all, nil
}
