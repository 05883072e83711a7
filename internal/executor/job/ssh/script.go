package ssh

import (
	"path"
	"strings"

	"paddock/internal/tool"
)

// Command is what runs on the host.
type Command struct {
	// Line is for the host's bash, or its sh if it has none. Without one, Argv runs.
	Line      string
	Argv, Env []string
	// Dir is absolute, or starts from the remote user's home directory, with or without "~/".
	Dir   string
	Stdin string
}

// watch ends the command when the shell's input does, which is when the connection
// ends or the shell exits. sshd makes the shell a process group's leader, and
// signals nobody itself unless there is a terminal.
const watch = `exec 3<&0 2>&1
(trap '' TERM HUP; read -r _ <&3; kill -s TERM -- "-$$" && sleep 2 && kill -s KILL -- "-$$") >/dev/null 2>&1 &
exec 3<&-
`

// inputBytes of input, escaped, fit in an argument, for a shell whose printf is a program.
const inputBytes = 16 << 10

var inputEscapes = strings.NewReplacer(`\`, `\\`, "\x00", `\0000`)

// WorkDir is the command's directory, on a host where the user's home is home.
func (c Command) WorkDir(home string) string {
	switch rest, tilde := strings.CutPrefix(c.Dir+"/", "~/"); {
	case tilde:
		return home + "/" + rest
	case path.IsAbs(c.Dir):
		return c.Dir
	}
	return home + "/" + c.Dir
}

// Script is the input for a POSIX shell that runs the command. The input must stay
// open after it. It is one compound command, so none of it runs unless all arrives.
func (c Command) Script() string {
	var script strings.Builder
	line := func(start string, words ...string) {
		script.WriteString(start)
		for _, word := range words {
			script.WriteString(" '" + strings.ReplaceAll(word, "'", `'\''`) + "'")
		}
		script.WriteByte('\n')
	}
	line("{\n" + watch + "{ :")
	for rest := c.Stdin; rest != ""; {
		// Not within a character, which a shell in a multibyte locale may misread.
		piece := tool.Prefix(rest, inputBytes)
		line("printf %b", inputEscapes.Replace(piece))
		rest = rest[len(piece):]
	}
	line("} 2>/dev/null | (")
	if c.Line != "" {
		line(`set -- "$(command -v bash || echo /bin/sh)" -c`, c.Line)
	} else {
		line("set --", c.Argv...)
	}
	line("cd", c.WorkDir("."))
	line("[ $? = 0 ] || exit 126")
	for _, variable := range c.Env {
		line("export", variable)
	}
	line("exec \"$@\"\n)\nexit\n}")
	return script.String()
}
