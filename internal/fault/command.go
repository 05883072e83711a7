package fault

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+:,./-][A-Za-z0-9_@%+=:,./-]*$`)

// Command writes a command line for a hint.
func Command(words ...string) string { return "`" + Words(words...) + "`" }

// Words writes a command line. The operator may paste it into a shell and a
// model may have chosen a word of it, so each word is quoted.
func Words(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if !plainWord.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
}
