package guard

import (
	"slices"
	"strings"
)

// Why a path is protected. Each completes "the path is protected: ...".
const (
	reasonGit       = "it is part of a git repository's own data"
	reasonHead      = "a file named HEAD can turn its directory into a git repository"
	reasonShell     = "the operator's shell runs it on entering the directory"
	reasonEditor    = "an editor runs the commands that it names"
	reasonAgent     = "a coding agent runs the commands that it names"
	reasonContainer = "an editor runs the commands that it names when it opens a container"
	reasonHook      = "git runs it as a hook"
	reasonManager   = "an installed git hook runs the commands that it names"
	reasonInclude   = "git reads it as configuration"
	reasonConfig    = "it is git configuration that names a program or redirects git"
	reasonProgram   = "it is one of Paddock's own programs"
)

// hostRun describes a name that the host acts on by itself.
type hostRun struct {
	reason string
	// inside lists the folded paths beneath the name that are protected. With none, the name itself is.
	inside []string
}

// hostRule looks up a folded name.
func hostRule(name string) (hostRun, bool) {
	switch name {
	case ".envrc", ".envrc.local", ".autoenv", ".autoenv.zsh", ".autoenv_leave.zsh", ".rvmrc", ".direnv", ".rtx.toml":
		return hostRun{reason: reasonShell}, true
	case "mise", ".mise":
		return hostRun{reasonShell, miseInside}, true
	case ".config":
		return hostRun{reasonShell, configInside}, true
	case ".exrc", ".nvimrc", ".nvim.lua", ".lvimrc", ".lazy.lua", ".dir-locals.el", ".dir-locals-2.el":
		return hostRun{reason: reasonEditor}, true
	case ".vscode":
		return hostRun{reasonEditor, vscodeInside}, true
	case ".idea":
		return hostRun{reasonEditor, ideaInside}, true
	case ".zed":
		return hostRun{reasonEditor, zedInside}, true
	case ".helix":
		return hostRun{reasonEditor, helixInside}, true
	case ".devcontainer", ".devcontainer.json":
		return hostRun{reason: reasonContainer}, true
	case ".mcp.json", ".aider.conf.yml", "opencode.json", "opencode.jsonc":
		return hostRun{reason: reasonAgent}, true
	case ".claude", ".codex", ".gemini", ".qwen", ".cursor", ".windsurf", ".roo", ".kilocode", ".kiro",
		".amazonq", ".continue", ".opencode", ".factory":
		return hostRun{reasonAgent, agentInside}, true
	case ".github", ".clinerules":
		return hostRun{reasonAgent, hooksInside}, true
	}
	switch {
	case strings.HasSuffix(name, ".code-workspace"), strings.HasSuffix(name, ".run.xml"):
		return hostRun{reason: reasonEditor}, true
	case strings.HasSuffix(name, ".toml") && strings.HasPrefix(strings.TrimPrefix(name, "."), "mise."):
		return hostRun{reason: reasonShell}, true
	}
	return hostRun{}, false
}

var (
	miseInside   = []string{"config.toml", "config.local.toml", "conf.d"}
	configInside = []string{"mise.toml", "mise.local.toml", "mise/config.toml", "mise/config.local.toml", "mise/conf.d"}
	vscodeInside = []string{"tasks.json", "launch.json", "settings.json", "mcp.json"}
	ideaInside   = []string{"runconfigurations", "workspace.xml", "watchertasks.xml", "startup.xml", "tools"}
	zedInside    = []string{"tasks.json", "settings.json", "debug.json"}
	helixInside  = []string{"config.toml", "languages.toml"}
	hooksInside  = []string{"hooks"}
	agentInside  = []string{
		"settings.json", "settings.local.json", "settings", "config.toml", "config.json", "cli.json", "environment.json",
		"mcp.json", "mcpservers", "hooks.json", "hooks", "commands", "command", "agents", "skills", "extensions",
		"plugin", "plugins", "tool", "tools",
	}
)

// covers reports whether the rule protects rest, a folded path beneath its name.
func (r hostRun) covers(rest string) bool {
	for _, path := range r.inside {
		if beneath(rest, path) {
			return true
		}
	}
	return r.inside == nil
}

// holds reports whether something that the rule protects lies in rest, a folded path beneath its name.
func (r hostRun) holds(rest string) bool {
	return slices.ContainsFunc(r.inside, func(path string) bool { return beneath(path, rest) })
}

// installed reports whether a folded name is a directory that package managers fill.
// Packages ship editor settings and test keys, and must stay installable and removable.
func installed(name string) bool { return name == "node_modules" || name == "site-packages" }

// secrecy is how far a file's name says that it holds a secret.
type secrecy int

const (
	notSecret secrecy = iota
	alwaysSecret
	// secretIfKey is a name that private keys share with certificates and slide decks.
	secretIfKey
	// secretIfToken is a settings file that may hold a login.
	secretIfToken
)

// secrecyOf judges a folded path as the name of a file.
func secrecyOf(key string) secrecy {
	dir, name := split(key)
	_, parent := split(dir)
	return secrecyIn(parent, name)
}

func secrecyIn(parent, name string) secrecy {
	switch name {
	case ".env", ".netrc", "_netrc", ".git-credentials", ".pgpass", ".pypirc", ".vault-token", ".htpasswd",
		".dev.vars", ".credentials.json":
		return alwaysSecret
	case ".npmrc", ".yarnrc", ".yarnrc.yml":
		return secretIfToken
	case "credentials":
		if parent == ".aws" {
			return alwaysSecret
		}
	}
	extension := name[strings.LastIndexByte(name, '.')+1:]
	if isDotenv(name) {
		if isSample(name) || isSource(extension) {
			return notSecret
		}
		return alwaysSecret
	}
	if extension != name {
		switch extension {
		case "p12", "pfx", "ppk", "jks", "keystore":
			return alwaysSecret
		case "pem", "key", "p8":
			return secretIfKey
		case "pub":
			return notSecret
		}
	}
	for _, stem := range [...]string{"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"} {
		if strings.HasPrefix(name, stem) && !isSource(extension) && !isSample(name) {
			return alwaysSecret
		}
	}
	return notSecret
}

func isDotenv(name string) bool {
	return strings.HasPrefix(name, ".env.") || strings.HasPrefix(name, ".env-") || strings.HasPrefix(name, ".env_") ||
		name == ".dev.vars" || strings.HasPrefix(name, ".dev.vars.") || name == ".env~" || strings.HasSuffix(name, ".env")
}

func isSample(name string) bool {
	for name != "" {
		word := name
		name = ""
		if i := strings.IndexAny(word, ".-_"); i >= 0 {
			word, name = word[:i], word[i+1:]
		}
		switch word {
		case "example", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema":
			return true
		}
	}
	return false
}

func isSource(extension string) bool {
	switch extension {
	case "ts", "mts", "tsx", "go", "rs", "c", "h", "java", "md":
		return true
	}
	return false
}
