package toolchain

import (
	"regexp"
	"strings"
)

// npm and pip each have a dialect of INI. A general parser joins and drops other
// lines than they do, and a misread line here would allow the wrong host.

var npmComment = regexp.MustCompile(`\s*[;#].*`)

func endsLine(r rune) bool { return r == '\n' || r == '\r' }

// parseNpmrc returns the keys that come before any section. No value spans lines.
func parseNpmrc(text []byte) variables {
	found := variables{}
	for line := range strings.FieldsFuncSeq(string(text), endsLine) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") {
			break
		}
		if key, value, ok := strings.Cut(line, "="); ok {
			found[npmWord(key)] = npmWord(value)
		}
	}
	return found
}

func npmWord(text string) string {
	text = strings.TrimSpace(text)
	if last := len(text) - 1; last > 0 && text[0] == text[last] && strings.ContainsAny(text[:1], `"'`) {
		return text[1:last]
	}
	return npmComment.ReplaceAllString(text, "")
}

// parsePipSection returns one section's keys under the names of pip's variables. A line
// that is indented further than its key continues the value, also after a comment.
func parsePipSection(text []byte, wanted string) variables {
	found := variables{}
	var section, name string
	var keyIndent int
	for line := range strings.FieldsFuncSeq(string(text), endsLine) {
		bare := strings.TrimSpace(line)
		switch indent, at := strings.Index(line, bare), strings.IndexAny(bare, "=:"); {
		case bare == "" || bare[0] == '#' || bare[0] == ';':
		case name != "" && indent > keyIndent:
			found[name] += "\n" + bare
		case bare[0] == '[':
			section, _, _ = strings.Cut(bare[1:], "]")
			name = ""
		case at > 0 && section == wanted:
			name, keyIndent = "PIP_"+strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(bare[:at]), "-", "_")), indent
			found[name] = strings.TrimSpace(bare[at+1:])
		}
	}
	return found
}
