package guard

import (
	"bytes"
	"regexp"
	"strings"
	"sync"

	"paddock/internal/executor/git"
)

const reasonCredentials = "it is a file of git's that holds credentials" //nolint:gosec // A sentence, not a credential.

// harmless lists what a job's repository may set. Git gains keys that run programs, so the rest is refused.
func harmless(s git.Setting) bool {
	switch s.Key() {
	case "remote.*.url", "remote.*.pushurl", "submodule.*.url", "branch.*.remote", "branch.*.pushremote", "remote.pushdefault":
		// NAME::ADDRESS and an unknown scheme both run a program called git-remote-NAME.
		scheme, rest, _ := strings.Cut(s.Value, ":")
		if strings.HasPrefix(rest, "//") {
			return scheme == "https" || scheme == "http" || scheme == "ssh" || scheme == "git" || scheme == "file"
		}
		return !strings.HasPrefix(rest, ":") && !strings.HasPrefix(s.Value, "-")
	case "submodule.*.update":
		return !strings.HasPrefix(s.Value, "!")
	case "core.fsmonitor":
		return s.Value == "false"
	case "core.hookspath":
		return s.Value == "/dev/null"
	case "core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates", "core.ignorecase",
		"core.precomposeunicode", "core.symlinks", "core.autocrlf", "core.safecrlf", "core.eol", "core.quotepath",
		"core.longpaths", "core.compression", "core.abbrev", "core.whitespace", "core.commentchar", "core.commitgraph",
		"core.sparsecheckout", "core.sparsecheckoutcone", "core.untrackedcache", "core.preloadindex", "core.sharedrepository",
		"extensions.objectformat", "extensions.refstorage", "extensions.worktreeconfig", "extensions.relativeworktrees",
		"remote.*.fetch", "remote.*.tagopt", "remote.*.mirror", "remote.*.prune", "remote.*.promisor",
		"remote.*.partialclonefilter", "remote.*.gh-resolved",
		"branch.*.merge", "branch.*.rebase", "branch.*.description", "branch.*.vscode-merge-base", "branch.autosetupmerge",
		"submodule.active", "submodule.*.active", "submodule.*.branch", "submodule.*.ignore",
		"user.name", "user.email", "user.useconfigonly", "author.name", "author.email", "committer.name", "committer.email",
		"init.defaultbranch", "commit.gpgsign", "tag.gpgsign", "pull.rebase", "pull.ff", "push.default", "push.autosetupremote",
		"fetch.prune", "merge.ff", "merge.conflictstyle", "diff.renames", "diff.algorithm", "rerere.enabled",
		"rebase.autostash", "rebase.autosquash", "status.showuntrackedfiles", "index.sparse", "index.version",
		"gc.auto", "gc.autodetach", "maintenance.auto", "receive.denynonfastforwards", "lfs.repositoryformatversion":
		return true
	}
	return s.Section == "color" || s.Section == "advice"
}

var (
	userinfo = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([A-Za-z0-9+.-]*://)([^/\s]*)@`) })
	token    = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)(token|password|secret|api_?key)=[^\s&"']+|\b(bearer|authorization: *\w+) +[^\s"']+|\b(gh[pousr]_|github_pat_|glpat-)[\w-]{16,}`)
	})
)

// scrubText takes the credentials out of the URLs in a text.
func scrubText(text []byte) []byte {
	if !bytes.Contains(text, []byte("://")) {
		return text
	}
	var clean []byte
	for line := range bytes.Lines(text) {
		if bytes.Contains(line, []byte("://")) {
			line = scrubLine(line)
		}
		clean = append(clean, line...)
	}
	return clean
}

func scrubLine(line []byte) []byte {
	line = userinfo().ReplaceAllFunc(line, func(match []byte) []byte {
		scheme, user, _ := bytes.Cut(match, []byte("://"))
		// Over HTTP a token often stands alone as the user. Over SSH that is only an account's name.
		if bytes.Contains(scheme, []byte("ssh")) && !bytes.Contains(user, []byte(":")) {
			return match
		}
		return []byte(string(scheme) + "://")
	})
	return token().ReplaceAll(line, []byte("redacted"))
}

// scrubConfig rewrites a config without its credentials, if it has any. Comments go too, since old URLs end up in them.
func scrubConfig(content []byte) (clean []byte, found bool) {
	settings, err := git.ParseConfig(content)
	found = err != nil || !bytes.Equal(scrubLine(content), content)
	var kept []git.Setting
	for _, s := range settings {
		scrubbed := s
		scrubbed.Subsection, scrubbed.Value = string(scrubLine([]byte(s.Subsection))), string(scrubLine([]byte(s.Value)))
		found = found || scrubbed != s || secretSetting(s)
		if !secretSetting(s) {
			kept = append(kept, scrubbed)
		}
	}
	return git.FormatConfig(kept), found
}

func secretSetting(s git.Setting) bool {
	if s.Value == "" || s.Value == "true" || s.Value == "false" {
		return false
	}
	for _, word := range [...]string{"extraheader", "token", "password", "passwd", "secret", "apikey", "api-key"} {
		if strings.Contains(s.Name, word) {
			return true
		}
	}
	return s.Name == "pass" || s.Name == "smtppass" || s.Name == "proxy" && strings.Contains(s.Value, "@")
}
