package seatbelt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"paddock/internal/paths"
)

// model evaluates a profile as Seatbelt is believed to. It tests those beliefs' consequences, not the beliefs.
type model struct {
	rules  []form
	params map[string]string
}

// form is a word, a string or a list.
type form struct {
	atom  string
	items []form
}

// request is an operation on a path, a name, an address or a target.
type request struct {
	op, subject string
	// traits are the other filters that hold, such as "vnode-type DIRECTORY".
	traits []string
}

var token = regexp.MustCompile(`;.*|#?"[^"]*"|[()]|[^\s()]+`)

// parseModel reads sandbox-exec's arguments.
func parseModel(args []string) *model {
	m, end := &model{params: map[string]string{}}, slices.Index(args, "--")
	for _, arg := range args[2:end] {
		name, value, _ := strings.Cut(strings.TrimPrefix(arg, "-D"), "=")
		m.params[name] = value
	}
	stack := []form{{}}
	for _, word := range token.FindAllString(args[1], -1) {
		item := form{atom: strings.Trim(strings.TrimPrefix(word, "#"), `"`)}
		switch word[0] {
		case ';':
			continue
		case '(':
			stack = append(stack, form{})
			continue
		case ')':
			item, stack = stack[len(stack)-1], stack[:len(stack)-1]
		}
		stack[len(stack)-1].items = append(stack[len(stack)-1].items, item)
	}
	if len(stack) != 1 || args[0] != "-p" {
		panic("malformed profile")
	}
	m.rules = stack[0].items[1:]
	return m
}

// notDefault are the operations that `(deny default)` leaves allowed.
var notDefault = []string{"process-info-pidinfo", "nvram-get", "iokit-get-properties", "file-map-executable", "system-fcntl", "file-link", "file-clone"}

// allows applies the precedence: a named operation over a wildcard, a filtered rule over a bare one, and then the last match.
func (m *model) allows(r request) bool {
	allowed, best := slices.Contains(notDefault, r.op), 0
	for _, rule := range m.rules {
		rank, filtered, matched := 0, false, false
		for _, item := range rule.items[1:] {
			wildcard, isWildcard := strings.CutSuffix(item.atom, "*")
			switch {
			case item.items != nil && item.items[0].atom == "with":
			case item.items != nil:
				filtered, matched = true, m.matches(item, r) || matched
			case item.atom == r.op:
				rank = 3
			case isWildcard && strings.HasPrefix(r.op, wildcard):
				rank = max(rank, 1)
			}
		}
		if rank == 0 || filtered && !matched {
			continue
		}
		if filtered {
			rank++
		}
		if rank >= best {
			allowed, best = rule.items[0].atom == "allow", rank
		}
	}
	return allowed
}

func (m *model) value(f form) string {
	if f.items == nil {
		return f.atom
	}
	value, ok := m.params[f.items[1].atom]
	if !ok || f.items[0].atom != "param" {
		panic(fmt.Sprint("undefined: ", f))
	}
	return value
}

func (m *model) matches(filter form, r request) bool {
	name, args := filter.items[0].atom, filter.items[1:]
	some := func(test func(string) bool) bool {
		return slices.ContainsFunc(args, func(arg form) bool { return test(m.value(arg)) })
	}
	switch name {
	case "require-all":
		return !slices.ContainsFunc(args, func(arg form) bool { return !m.matches(arg, r) })
	case "subpath":
		return some(func(dir string) bool { return paths.Within(r.subject, dir) })
	case "literal", "global-name", "sysctl-name", "target", "fcntl-command":
		return some(func(value string) bool { return value == r.subject })
	case "sysctl-name-prefix":
		return some(func(prefix string) bool { return strings.HasPrefix(r.subject, prefix) })
	case "regex", "sysctl-name-regex":
		return some(func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(r.subject) })
	case "local", "remote":
		if name == "local" && r.op == "network-outbound" {
			return true
		}
		if args[0].atom == "unix-socket" {
			return m.matches(args[1], r)
		}
		port, isLoopback := strings.CutPrefix(r.subject, "127.0.0.1:")
		return isLoopback && (args[1].atom == "localhost:*" || args[1].atom == "localhost:"+port)
	case "vnode-type", "extension", "xpc-service-name-prefix", "iokit-registry-entry-class", "socket-domain", "socket-protocol", "mac-policy-name", "mac-syscall-number":
		return some(func(value string) bool { return slices.Contains(r.traits, name+" "+value) })
	}
	panic("unknown filter: " + name)
}
