package guard

import (
	"bytes"
	"path/filepath"
	"slices"

	"paddock/internal/executor/git"
	"paddock/internal/paths"
)

// hookNames are the files that git runs from a hooks directory.
var hookNames = []string{
	"applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit", "prepare-commit-msg",
	"commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge", "pre-push", "pre-receive", "update",
	"proc-receive", "post-receive", "post-update", "reference-transaction", "push-to-checkout", "pre-auto-gc",
	"post-rewrite", "sendemail-validate", "fsmonitor-watchman", "post-index-change",
	"p4-changelist", "p4-prepare-changelist", "p4-post-changelist", "p4-pre-submit",
}

// hookManagers are programs that a hook may call, each known by a phrase, and the files from which they take their commands.
var hookManagers = []struct {
	phrase  string
	configs []string
}{
	{"pre-commit.com", []string{".pre-commit-config.yaml", ".pre-commit-config.yml"}},
	{"prek", []string{".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml"}},
	{"lefthook", append(spellings([]string{
		"lefthook", ".lefthook", ".config/lefthook", "lefthook-local", ".lefthook-local", ".config/lefthook-local",
	}, ".yml", ".yaml", ".toml", ".json"), ".lefthook", ".lefthook-local")},
	{"overcommit", []string{".overcommit.yml", ".local-overcommit.yml", ".git-hooks"}},
	{"husky", spellings([]string{".huskyrc", "husky.config"}, "", ".json", ".yaml", ".yml", ".js", ".cjs")},
	{"lint-staged", spellings([]string{".lintstagedrc", "lint-staged.config"}, "", ".json", ".yaml", ".yml", ".js", ".cjs", ".mjs", ".ts")},
}

func spellings(stems []string, endings ...string) (names []string) {
	for _, stem := range stems {
		for _, ending := range endings {
			names = append(names, stem+ending)
		}
	}
	return names
}

// hooksOf protects what git runs in one of the operator's working trees.
func (s *survey) hooksOf(top string, at checkout) {
	settings := slices.Clone(s.global)
	for _, dir := range at.gitDirs {
		settings = append(settings, s.settingsOf(dir)...)
		s.protectHooks(top, filepath.Join(dir, "hooks"), cause{reason: reasonHook, strict: at.strict})
	}
	s.protectHooksPaths(top, settings, at.strict)
}

// protectHooksPaths takes every core.hooksPath, not only the last, since conditions on includes are not evaluated.
func (s *survey) protectHooksPaths(top string, settings []git.Setting, strict bool) {
	for _, setting := range settings {
		if setting.Key() != "core.hookspath" || setting.Value == "" {
			continue
		}
		dir := from(top, expandHome(setting.Value))
		c := s.source(cause{reason: reasonHook, strict: strict}, dir)
		s.protectHooks(top, dir, c)
		// Husky's shims, in .husky/_, call the scripts one directory up.
		if dir = filepath.Clean(dir); filepath.Base(dir) == "_" {
			s.protectHooks(top, filepath.Dir(dir), c)
		}
	}
}

func (s *survey) protectHooks(top, path string, c cause) {
	dir, c, ok := s.follow(path, c)
	if !ok {
		return
	}
	if paths.Within(top, dir) || dir == s.root {
		// Protecting this whole directory would protect the project.
		for _, name := range hookNames {
			s.protect(filepath.Join(dir, name), c)
		}
	} else {
		s.protect(dir, c)
	}
	for _, name := range s.list(dir) {
		if !slices.Contains(hookNames, name) {
			continue
		}
		if hook, operators := s.protect(filepath.Join(dir, name), c); operators {
			s.protectManagers(top, hook, c.strict)
		}
	}
}

func (s *survey) protectManagers(top, hook string, strict bool) {
	script, _ := s.content(hook)
	for _, manager := range hookManagers {
		if !bytes.Contains(script, []byte(manager.phrase)) || !s.first(manager.phrase, top) {
			continue
		}
		c := s.source(cause{reason: reasonManager, strict: strict}, top+"\x00"+manager.phrase)
		for _, name := range manager.configs {
			s.protect(filepath.Join(top, name), c)
		}
	}
}
