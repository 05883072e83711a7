package host

import (
	"path"
	"regexp"
	"strings"

	"paddock/internal/executor/secret"
	"paddock/internal/tool"
)

const tellingName = `(?:(?:[\w.-]*[_.-])?(?:pass|pwd?|key|auth|jwt|pat)|[\w.-]*(?:secret|token|passw(?:or)?d|passphrase|(?:api|access|private|secret|auth)key|credentials?|cookie|authorization))`

// A running program's arguments are past any shell, so a value runs to the end of its word, whatever it holds.
var (
	secretFlag  = regexp.MustCompile(`(?i)^--?(?:` + tellingName + `|requirepass|storepass|keypass)$`)
	secretValue = regexp.MustCompile(`(?is)((?:^|[\s=?&;,])` + tellingName + `(?:=|:\s+)).+`)
	urlPassword = regexp.MustCompile(`(://[^\s/:@]*:)[^\s/]+@`)
	assignment  = regexp.MustCompile(`^[A-Za-z_]\w*=`)
)

// shortFlags are those that take a password, by program.
var shortFlags = map[string]string{
	"redis-cli": "-a", "valkey-cli": "-a", "sshpass": "-p", "mongo": "-p", "mongosh": "-p", "mongodump": "-p", "mongorestore": "-p",
	"sqlcmd": "-P", "mosquitto_pub": "-P", "mosquitto_sub": "-P", "ldapsearch": "-w", "curl": "-u",
}

// maskCommand masks the known secrets first, while they are whole.
func maskCommand(argv []string, mask func(string) string) string {
	var words secret.Words
	var line strings.Builder
	var previous, shortFlag string
	for _, word := range argv {
		if line.Len() > secret.MaxBytes {
			break
		}
		shown := mask(tool.Prefix(word, secret.MaxBytes))
		shown = urlPassword.ReplaceAllString(shown, "${1}"+secret.Masked+"@")
		shown = words.Mask(secretValue.ReplaceAllString(shown, "${1}"+secret.Masked))
		if secretFlag.MatchString(previous) || shortFlag != "" && previous == shortFlag {
			shown = secret.Masked
		}
		if flag := shortFlags[path.Base(word)]; flag != "" {
			shortFlag = flag
		}
		previous = word
		line.WriteString(shown + " ")
	}
	return strings.TrimSpace(line.String())
}

// withoutEnvironment drops what may be variables. On macOS gopsutil takes empty first arguments
// for padding, and makes up their number from the environment that follows.
func withoutEnvironment(goos string, argv []string) []string {
	for goos == "darwin" && len(argv) > 0 && assignment.MatchString(argv[len(argv)-1]) {
		argv = argv[:len(argv)-1]
	}
	return argv
}
