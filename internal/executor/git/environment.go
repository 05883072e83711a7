package git

import "fmt"

// execDir, in git's HOME, is all of its PATH. It holds childGit alone.
const execDir = "exec"

// childGit is what git finds when it runs git. For a submodule that would obey another
// config, which a job may have written, so there it does nothing and reports no change.
const childGit = `#!/bin/sh
[ "$GIT_DIR" = "$PADDOCK_GIT_DIR" ] || exit 0
exec "$PADDOCK_GIT" "$@"
`

// setting is a key as git's command line spells it, and its value.
type setting = [2]string

// overrides turns off whatever would run a program, or change more than the
// command says. Git has no switch for drivers, so each one in own is blanked.
func overrides(own []Setting) []setting {
	all := []setting{
		{"core.hooksPath", "/dev/null"},
		// Older versions of git would run "false" as a program.
		{"core.fsmonitor", ""},
		{"core.alternateRefsCommand", ""},
		{"core.bare", "false"},
		{"credential.helper", ""},
		{"protocol.allow", "never"},
		{"gc.auto", "0"},
		{"maintenance.auto", "false"},
		{"color.ui", "never"},
		{"log.showSignature", "false"},
		{"gpg.program", "/dev/null"},
		{"gpg.x509.program", "/dev/null"},
		{"gpg.ssh.program", "/dev/null"},
		{"gpg.ssh.defaultKeyCommand", "/dev/null"},
		{"commit.verbose", "false"},
		{"submodule.recurse", "false"},
		{"diff.submodule", "short"},
		{"status.submoduleSummary", "false"},
		{"grep.fallbackToNoIndex", "false"},
		{"log.follow", "false"},
		{"branch.autoSetupMerge", "false"},
		{"merge.autoStash", "false"},
		{"stash.index", "false"},
		{"rerere.enabled", "false"},
	}
	for _, s := range own {
		prefix := s.Section + "." + s.Subsection + "."
		switch s.Key() {
		case "filter.*.clean", "filter.*.smudge", "filter.*.process", "filter.*.required",
			"diff.*.textconv", "diff.*.command", "merge.*.driver", "branch.*.mergeoptions":
			all = append(all, setting{prefix + s.Name, ""})
		case "hook.*.command":
			all = append(all, setting{prefix + "command", "/dev/null"}, setting{prefix + "event", ""}, setting{prefix + "enabled", "false"})
		case "diff.external":
			all = append(all, setting{s.Key(), ""})
		case "pull.twohead":
			all = append(all, setting{s.Key(), "ort"})
		}
	}
	return all
}

// environment is all that git inherits. Settings made here outrank the repository's own.
func environment(program, execPath, gitDir, workTree string, settings []setting) []string {
	return append([]string{
		"PATH=" + execPath, "GIT_EXEC_PATH=" + execPath, "PADDOCK_GIT=" + program,
		"LC_ALL=C", "GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + workTree,
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1",
		"GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=",
		// Git knows these three values, and runs nothing for them.
		"GIT_EDITOR=:", "GIT_SEQUENCE_EDITOR=:", "GIT_PAGER=cat",
	}, ConfigEnv(settings)...)
}

// ConfigEnv is the variables that give git settings, each a key and its value, above those of any file.
func ConfigEnv(settings [][2]string) []string {
	env := []string{fmt.Sprint("GIT_CONFIG_COUNT=", len(settings))}
	for i, s := range settings {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, s[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, s[1]))
	}
	return env
}
