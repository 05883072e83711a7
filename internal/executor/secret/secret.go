// Package secret masks credentials in text that is about to be stored or shown.
// Find is for output, where only a token's own form counts; Mask is for commands and arguments.
// It knows them only by their form or by the words around them, so it is a
// second line of defence: what must not be recorded is digested instead.
package secret

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A rule masks the first group of its pattern that took part in a match. It is
// tried only on text that holds one of its keywords, in any letter case.
type rule struct {
	keywords []string
	pattern  func() *regexp.Regexp
}

func newRule(keywords, pattern string) rule {
	return rule{strings.Fields(keywords), sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })}
}

const (
	secretName = `(?:secret|token|passw(?:or)?d|passphrase|(?:api|access|private)[_-]?key|credentials?)`
	// A value stops at shell syntax, so that masking cannot keep a command out of a record.
	syntax = "\\n\"'`&;|<>()"
	// A quote is escaped where JSON sits in a quoted argument or in other JSON.
	quote = `\\*["']`
	// Between escaped quotes only one word is masked, since a shell would run the next.
	value = `["']([^` + syntax + `$][^` + syntax + `]*)["']|(?:` + quote + `)?([^\s` + syntax + `,$=\\-](?:\\*[^\s` + syntax + `,\\])*)`
	// These programs take a password as -pPASSWORD.
	shortFlagPrograms = `(?:mysql\w*|mariadb[\w-]*)`
	nameWords         = "secret token passw passphrase key credential"
)

var rules = []rule{
	newRule("-----begin", `(-----BEGIN[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:(?:\s|\\n)*(?:[\w+/=]{16,}|[\w-]+: [\w,-]+))*(?:(?:\s|\\n)*[\w+/=]*(?:\s|\\n)*-----END[A-Z0-9 ]*-----)?)`),
	newRule("://", `://[^\s/:@]*:([^\s/`+syntax+`]+)@`),
	newRule("bearer basic token", `(?i)(?:authorization(?:`+quote+`)?\s*[:=]\s*(?:`+quote+`)?(?:basic|token)|\bbearer)\s+([\w.~+/=-]{8,})`),
	newRule(nameWords, `(?i)`+secretName+`(?:[_-]?key)?(?:(?:`+quote+`)?\s*=\s*|:\s+|`+quote+`\s*:\s*)(?:`+value+`)`),
	newRule(nameWords, `(?i)--[\w-]*`+secretName+`\s+(?:`+value+`)`),
	newRule("mysql mariadb", `\b`+shortFlagPrograms+`(?:\s(?:[^\n|;&]|\\\n)*?)??\s-p(?:`+value+`)`),
	newRule("sshpass", `\bsshpass\s+-p\s*(?:`+value+`)`),
	newRule("curl", `\bcurl\b[^\n|;]*\s(?:-u\s*|--user[ =])["']?[^\s:"']*:([^\s`+syntax+`]+)`),
}

var (
	secretFlag       = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)^--[\w-]*` + secretName + `$`) })
	shortFlagProgram = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + shortFlagPrograms + `$`) })
)

// Mask replaces each credential that it recognises. Ordinary hashes stay.
func Mask(text string) string {
	lower := strings.ToLower(text)
	for _, r := range rules {
		if slices.ContainsFunc(r.keywords, func(keyword string) bool { return strings.Contains(lower, keyword) }) {
			text = r.mask(text)
		}
	}
	return MaskTokens(text)
}

// MaskTokens replaces only what Find finds.
func MaskTokens(text string) string {
	if len(text) < shortest {
		return text
	}
	return replace(text, Find([]byte(text)))
}

// Words masks an argument list, one word after another.
type Words struct {
	previous string
	// shortFlag is set once a word has named a program that takes -pPASSWORD.
	shortFlag bool
}

// Mask masks the next word.
func (w *Words) Mask(word string) string {
	previous, program := w.previous, path.Base(word)
	w.previous = word
	w.shortFlag = w.shortFlag || strings.HasPrefix(program, "m") && shortFlagProgram().MatchString(program)
	switch {
	case strings.HasPrefix(previous, "--") && secretFlag().MatchString(previous):
		return Masked
	case w.shortFlag && len(word) > len("-p") && strings.HasPrefix(word, "-p"):
		return "-p" + Masked
	}
	return Mask(word)
}

func (r rule) mask(text string) string {
	var spans []Span
	for _, match := range r.pattern().FindAllStringSubmatchIndex(text, -1) {
		for group := 2; group < len(match); group += 2 {
			if match[group] >= 0 {
				spans = append(spans, Span{match[group], match[group+1]})
				break
			}
		}
	}
	return replace(text, spans)
}
