package job

import (
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// shellArgv starts bash or zsh with no start-up file and no line editor.
func shellArgv(program string) []string {
	if filepath.Base(program) == "bash" {
		return []string{program, "--norc", "--noprofile", "--noediting", "+H", "+o", "history", "-E", "-i"}
	}
	argv := []string{program, "-f", "-i", "-s"}
	for option := range strings.FieldsSeq("nozle nopromptsp nopromptcr nobanghist nocheckjobs nobgnice nonotify rmstarsilent " +
		// Commands are mostly written for bash.
		"interactivecomments shwordsplit nonomatch noequals") {
		argv = append(argv, "-o", option)
	}
	return argv
}

// shellSetup sends prompts nowhere. Each command gets a standard error of its own.
const shellSetup = "exec 2>/dev/null; unset HISTFILE PS1 PS2\n"

// abandon ends the command and spares the shell, by an interrupt of its own, whatever trap the command has set on that.
const abandon = `\builtin set +e; \builtin trap - INT; \builtin kill -INT $$;`

// keepShell makes `set -e` abandon the command where it would end the shell. zsh also takes an interrupt for a
// failure. Subshells are left to exit. The executor's stopSignal abandons it too, once the program that it runs has ended.
const keepShell = `\builtin trap - INT QUIT; ` +
	`\builtin trap '{ __paddock_last=$?; [[ $- != *e* || ${BASH_SUBSHELL:-0}${ZSH_SUBSHELL:-0} != 00 ]] || ` +
	`{ __paddock_status=$__paddock_last; ` + abandon + ` }; } 2>/dev/null' ERR; ` +
	`\builtin trap '{ [[ -n ${__paddock_status-} ]] || { __paddock_status=130; ` + abandon + ` }; } 2>/dev/null' URG; ` +
	`[[ -z ${ZSH_VERSION-} ]] || TRAPINT() { \builtin set +e; \builtin return 130; }; `

// stopSignal does nothing to a program that has taken the shell's place.
const stopSignal = unix.SIGURG

// runLine reports that a command begins, and runs it. The braces have it read whole, so that a syntax error runs
// none of it and a failed expansion none of the rest. The redirections are undone afterwards, and any `exec >file` with them.
func runLine(number int, command string, lastStatus int) string {
	restore := `\builtin :; `
	if lastStatus != 0 {
		restore = fmt.Sprintf(`(\builtin exit %d) && \builtin :; `, lastStatus)
	}
	return fmt.Sprintf(keepShell+`__paddock_status=; \builtin printf '%%s\0' %d >&0; \builtin eval %s </dev/null 2>&1 >&2; __paddock_status=$?`+"\n",
		number, quote("{ "+restore+command+"\n}"))
}

// reportLine is a line of its own, since an interrupt abandons the rest of the one that it meets.
func reportLine(number int) string {
	return fmt.Sprintf(`__paddock_status=${__paddock_status:-$?}; \builtin set +e; \builtin printf '%%s %%s %%s\0' %d "${__paddock_status-1}" "${PWD-}" >&0`+"\n", number)
}

// quote makes one word on one line, which no option or locale reads differently.
func quote(text string) string {
	word := []byte("$'")
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || strings.IndexByte(`'\!`, b) >= 0 {
			word = fmt.Appendf(word, `\%03o`, b)
		} else {
			word = append(word, b)
		}
	}
	return string(append(word, '\''))
}
