package git

import (
	"bytes"
	"fmt"
	"strings"
)

// Setting is one line of a git config file.
type Setting struct {
	// Section and Name are in lower case.
	Section, Subsection, Name string
	// Value is "true" for a name that stands alone.
	Value string
}

// Key is the setting's name with * for its subsection, if any: remote.*.url.
func (s Setting) Key() string {
	if s.Subsection != "" {
		return s.Section + ".*." + s.Name
	}
	return s.Section + "." + s.Name
}

// ParseConfig reads a config file by git's own grammar, in which a header and a
// setting may share a line. INI libraries differ from it, and what they miss git
// would still run. After an error it returns the settings that came before.
func ParseConfig(content []byte) ([]Setting, error) {
	content = bytes.TrimPrefix(content, []byte("\xef\xbb\xbf"))
	p := configParser{text: strings.ReplaceAll(string(content), "\r\n", "\n")}
	var settings []Setting
	var current Setting
	for p.at < len(p.text) {
		ok := true
		switch c := p.next(); {
		case isSpace(c):
		case c == '#', c == ';':
			p.skipLine()
		case c == '[':
			current.Section, current.Subsection, ok = p.header()
		case isLetter(c) && current.Section != "":
			p.at--
			if current.Name, current.Value, ok = p.setting(); ok {
				settings = append(settings, current)
			}
		default:
			ok = false
		}
		if !ok {
			return settings, fmt.Errorf("bad git config at line %d", 1+strings.Count(p.text[:min(p.at-1, len(p.text))], "\n"))
		}
	}
	return settings, nil
}

type configParser struct {
	text string
	at   int
}

func isSpace(c byte) bool  { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isKey(c byte) bool    { return isLetter(c) || '0' <= c && c <= '9' || c == '-' }

// next gives a newline at the end of the text.
func (p *configParser) next() byte {
	p.at++
	if p.at > len(p.text) {
		return '\n'
	}
	return p.text[p.at-1]
}

func (p *configParser) skipLine() {
	for c := p.next(); c != '\n'; {
		c = p.next()
	}
}

// word reads a name in lower case, and the byte after it.
func (p *configParser) word(dots bool) (string, byte) {
	start := p.at
	c := p.next()
	for isKey(c) || dots && c == '.' {
		c = p.next()
	}
	return strings.ToLower(p.text[start : p.at-1]), c
}

func (p *configParser) header() (section, subsection string, ok bool) {
	name, c := p.word(true)
	if c != ']' {
		if !isSpace(c) {
			return "", "", false
		}
		for isSpace(c) && c != '\n' {
			c = p.next()
		}
		if c != '"' {
			return "", "", false
		}
		quoted := []byte{'.'}
		for c = p.next(); c != '"'; c = p.next() {
			if c == '\\' {
				c = p.next()
			}
			// Git would take a NUL for the end of the whole key.
			if c == '\n' || c == 0 {
				return "", "", false
			}
			quoted = append(quoted, c)
		}
		name, c = name+string(quoted), p.next()
	}
	section, subsection, dotted := strings.Cut(name, ".")
	return section, subsection, c == ']' && section != "" && dotted == (subsection != "")
}

func (p *configParser) setting() (name, value string, ok bool) {
	name, c := p.word(false)
	for c == ' ' || c == '\t' {
		c = p.next()
	}
	if c != '=' {
		return name, "true", c == '\n'
	}
	var text []byte
	quoted, kept := false, 0
	for {
		switch c = p.next(); {
		case c == '\n':
			return name, string(text[:kept]), !quoted
		case c == 0:
			return "", "", false
		case !quoted && (c == '#' || c == ';'):
			p.skipLine()
			return name, string(text[:kept]), true
		case !quoted && isSpace(c):
			if len(text) > 0 {
				text = append(text, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\':
			c = p.next()
			if i := strings.IndexByte(`tbn\"`, c); i >= 0 {
				text = append(text, "\t\b\n\\\""[i])
			} else if c != '\n' {
				return "", "", false
			}
		default:
			text = append(text, c)
		}
		kept = len(text)
	}
}

// FormatConfig writes settings as a config file.
func FormatConfig(settings []Setting) []byte {
	inHeader := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	inValue := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`, "\b", `\b`)
	out := []byte{}
	var last Setting
	for _, s := range settings {
		switch {
		case s.Section == last.Section && s.Subsection == last.Subsection:
		case s.Subsection == "":
			out = fmt.Appendf(out, "[%s]\n", s.Section)
		default:
			out = fmt.Appendf(out, "[%s \"%s\"]\n", s.Section, inHeader.Replace(s.Subsection))
		}
		value := inValue.Replace(s.Value)
		if strings.ContainsAny(value, "#;\r") || strings.Trim(value, " ") != value {
			value = `"` + value + `"`
		}
		out = fmt.Appendf(out, "\t%s = %s\n", s.Name, value)
		last = s
	}
	return out
}

// Includes reports whether the setting names another config file. A condition is taken to hold.
func (s Setting) Includes() bool {
	return s.Name == "path" && (s.Section == "include" || s.Section == "includeif") && s.Value != ""
}
