package git

import (
	"fmt"
	"path/filepath"
	"strings"
)

// environment is all that git inherits. Settings made here outrank the repository's own.
// filterKeys are the repository's filter.NAME.* keys.
func environment(program, gitDir, workTree string, filterKeys []string) []string {
	settings := [][2]string{
		{"core.hooksPath", "/dev/null"},
		// Older versions of git would run "false" as a program.
		{"core.fsmonitor", ""},
		{"core.attributesFile", "/dev/null"},
		{"core.bare", "false"},
		{"credential.helper", ""},
		{"protocol.allow", "never"},
		{"gc.auto", "0"},
		{"maintenance.auto", "false"},
		{"log.showSignature", "false"},
	}
	for _, key := range filterKeys {
		if i := strings.LastIndexByte(key, '.'); i > 0 {
			for _, name := range []string{".clean", ".smudge", ".process", ".required"} {
				settings = append(settings, [2]string{key[:i] + name, ""})
			}
		}
	}
	env := []string{
		"PATH=" + filepath.Dir(program) + ":/usr/bin:/bin", "LC_ALL=C",
		"GIT_DIR=" + gitDir, "GIT_WORK_TREE=" + workTree,
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1",
		"GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=",
		fmt.Sprint("GIT_CONFIG_COUNT=", len(settings)),
	}
	for i, s := range settings {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, s[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, s[1]))
	}
	return env
}
