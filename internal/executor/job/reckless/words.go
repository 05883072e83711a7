package reckless

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

const (
	// unknown stands for text that only running the command would tell. No argument can hold it.
	unknown = "\x00"
	// These keep the work in proportion to the text, whatever that expands to.
	maxValueBytes = 256
	maxVariables  = 64
	maxFields     = 32
)

var (
	escaped  = regexp.MustCompile(`(?s)\\(.)`)
	mention  = regexp.MustCompile(`(\$\{?)?(\w+)(:?=)?`)
	runsMore = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(^|[\s;&|(])(source|eval|\.)\s+[^\s;&|]`)
	})
	shellsOwn = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^([^A-Za-z]|BASH|HOST|OSTYPE$|OLDPWD$|REPLY$|OPT|S?RANDOM$|E?UID$|PPID$|SECONDS$|EPOCH|FUNCNAME$)`)
	})
)

// settable has each word of a text that is not just the reading of a variable. It is nil if other text would run too.
func settable(text string) map[string]bool {
	if len(text) > maxScriptBytes || runsMore().MatchString(text) {
		return nil
	}
	names := map[string]bool{}
	for _, parts := range mention.FindAllStringSubmatch(text, -1) {
		names[parts[2]] = names[parts[2]] || parts[1] == "" || parts[3] != ""
	}
	return names
}

func (s *shell) lookUp(name string) string {
	value, ok := s.set[name]
	switch {
	case name == "PWD":
		value, ok = s.dir, true
	// Once assignments are no longer remembered, any variable may have changed.
	case !ok && (len(s.set) < maxVariables || name == "HOME"):
		if value, ok = s.inherited[name]; !ok && s.settable != nil && s.depth <= 1 {
			ok = !s.settable[name] && !shellsOwn().MatchString(name)
		}
	}
	if !ok || len(value) > maxValueBytes {
		return unknown
	}
	return value
}

func (s *shell) remember(name, value string) {
	if _, has := s.set[name]; has || len(s.set) < maxVariables {
		s.set[name] = value
	}
}

func (s *shell) assign(assigns []*syntax.Assign) {
	for _, a := range assigns {
		switch {
		case a.Name == nil || a.Naked:
		case a.Append || a.Array != nil || a.Index != nil:
			s.remember(a.Name.Value, unknown)
		default:
			s.remember(a.Name.Value, s.text(a.Value))
		}
	}
}

// fields expands the words of a command, as far as that is known. Patterns stay as they are.
func (s *shell) fields(words []*syntax.Word) (fields []string) {
	for _, word := range words {
		braced := &syntax.Word{Parts: slices.Clone(word.Parts)}
		if word.End().Offset()-word.Pos().Offset() > maxValueBytes || !syntax.SplitBraces(braced) {
			fields = append(fields, s.text(word))
			continue
		}
		limit := len(fields) + maxFields
		for each, err := range expand.BracesSeq(nil, braced) {
			if err != nil || len(fields) == limit {
				break
			}
			fields = append(fields, s.text(each))
		}
	}
	return fields
}

func (s *shell) text(word *syntax.Word) string {
	if word == nil || len(word.Parts) == 0 {
		return ""
	}
	text := s.parts(word.Parts)
	// Only a tilde without quotes is the home directory.
	if first, ok := word.Parts[0].(*syntax.Lit); ok && (text == "~" && first.Value == "~" || strings.HasPrefix(first.Value, "~/")) {
		return s.lookUp("HOME") + text[1:]
	}
	return text
}

func (s *shell) parts(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(escaped.ReplaceAllString(part.Value, "$1"))
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(s.parts(part.Parts))
		case *syntax.ParamExp:
			text.WriteString(s.parameter(part))
		default:
			text.WriteString(unknown)
		}
	}
	return text.String()
}

// parameter knows $a, ${a}, and the forms that give a's own value when it has one.
func (s *shell) parameter(p *syntax.ParamExp) string {
	if p.Param == nil || p.Excl || p.Length || p.Index != nil || p.Slice != nil || p.Repl != nil {
		return unknown
	}
	value := s.lookUp(p.Param.Value)
	keeps := []syntax.ParExpOperator{syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.ErrorUnset, syntax.ErrorUnsetOrNull}
	if p.Exp != nil && (value == "" || !slices.Contains(keeps, p.Exp.Op)) {
		return unknown
	}
	return value
}

// absolute is a clean path, or unknown.
func (s *shell) absolute(name string) string {
	if name != "" && !path.IsAbs(name) {
		name = s.dir + "/" + name
	}
	if name == "" || strings.Contains(name, unknown) || len(name) > 4*maxValueBytes {
		return unknown
	}
	return path.Clean(name)
}

// split tells options from operands, in any order, as GNU's programs do.
func split(args []string) (options, operands []string) {
	for i, arg := range args {
		switch {
		case arg == "--":
			return options, append(operands, args[i+1:]...)
		case strings.HasPrefix(arg, "-"):
			options = append(options, arg)
		default:
			operands = append(operands, arg)
		}
	}
	return options, operands
}

// hasOption looks for one of the letters, also within a group such as -rf, or for the long form.
func hasOption(options []string, letters, long string) bool {
	return slices.ContainsFunc(options, func(option string) bool {
		if strings.HasPrefix(option, "--") {
			return option == long
		}
		return strings.HasPrefix(option, "-") && strings.ContainsAny(option, letters)
	})
}
