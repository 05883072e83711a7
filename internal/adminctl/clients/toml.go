package clients

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// editTOML changes whole lines, and then reads the result to see that they mean what they should.
func editTOML(text []byte, section string, server Server, newline string) (edited []byte, old entry, err error) {
	old, env, err := readTOML(text, section)
	if err != nil {
		return nil, old, err
	}
	own, edited := []string{section, entryName}, text
	if old.Command != server.Command {
		edited = setTOML(edited, own, "command", quote(server.Command), newline)
	}
	if !slices.Equal(old.Args, server.Args) {
		edited = setTOML(edited, own, "args", list(server.Args), newline)
	}
	if home := server.home(); old.Env.Home != home {
		edited = setHome(edited, own, env, home, newline)
	}
	if now, _, err := readTOML(edited, section); err != nil || now.Command != server.Command || !slices.Equal(now.Args, server.Args) || now.Env.Home != server.home() {
		return nil, old, fmt.Errorf("its %s is written in a form to which no table can be added", section)
	}
	return edited, old, nil
}

func setHome(text []byte, own []string, env map[string]string, home, newline string) []byte {
	table := append(slices.Clone(own), "env")
	if slices.ContainsFunc(expressions(text), func(e expression) bool { return e.header && slices.Equal(e.key, table) }) {
		if home == "" {
			return setTOML(text, table, homeVariable, "", newline)
		}
		return setTOML(text, table, homeVariable, quote(home), newline)
	}
	var pairs []string
	for name, value := range env {
		if name != homeVariable {
			pairs = append(pairs, quote(name)+" = "+quote(value))
		}
	}
	if slices.Sort(pairs); home != "" {
		pairs = append(pairs, homeVariable+" = "+quote(home))
	}
	if len(pairs) == 0 {
		return setTOML(text, own, "env", "", newline)
	}
	return setTOML(text, own, "env", "{ "+strings.Join(pairs, ", ")+" }", newline)
}

// readTOML returns the entry, with all of its variables.
func readTOML(text []byte, section string) (own entry, env map[string]string, err error) {
	// The rest of the file is the client's, and may have any shape.
	var file map[string]any
	if err := toml.Unmarshal(text, &file); err != nil {
		if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := bad.Position()
			return own, nil, fmt.Errorf("line %d: %s", line, strings.TrimPrefix(bad.Error(), "toml: "))
		}
		return own, nil, err
	}
	servers, _ := file[section].(map[string]any)
	var variables struct{ Env map[string]string }
	encoded, err := json.Marshal(servers[entryName])
	if err != nil || json.Unmarshal(encoded, &own) != nil || json.Unmarshal(encoded, &variables) != nil {
		return own, nil, errForeign
	}
	return own, variables.Env, nil
}

// expression is a table's header or a key with its value, and the whole lines that it takes.
type expression struct {
	// key begins at the top of the file.
	key        []string
	header     bool
	start, end int
	// remark is the comment after a value, with the space before it.
	remark []byte
}

func expressions(text []byte) (all []expression) {
	var table []string
	parser := unstable.Parser{KeepComments: true}
	// Each one lasts until the blank lines before the next, or before a comment.
	endLast := func(next int) {
		if last := len(all) - 1; last >= 0 && all[last].end == 0 {
			all[last].end = len(bytes.TrimRight(text[:next], " \t\r\n"))
			rest, _, _ := bytes.Cut(text[all[last].end:next], []byte("\n"))
			all[last].end = min(all[last].end+len(rest)+1, next)
		}
	}
	for parser.Reset(text); parser.NextExpression(); {
		node, raw := parser.Expression(), parser.Expression().Raw
		var key []string
		if node.Kind != unstable.Comment {
			for parts := node.Key(); parts.Next(); {
				if key = append(key, string(parts.Node().Data)); len(key) == 1 {
					raw = parts.Node().Raw
				}
			}
		}
		start := bytes.LastIndexByte(text[:raw.Offset], '\n') + 1
		switch endLast(start); node.Kind {
		case unstable.Comment:
		case unstable.KeyValue:
			all = append(all, expression{key: slices.Concat(table, key), start: start, remark: remarkAfter(text, node)})
		default:
			table, all = key, append(all, expression{key: key, header: true, start: start})
		}
	}
	endLast(len(text))
	return all
}

func remarkAfter(text []byte, node *unstable.Node) []byte {
	comment := node.Next()
	if comment == nil {
		return nil
	}
	from := len(bytes.TrimRight(text[:comment.Raw.Offset], " \t"))
	return bytes.TrimRight(text[from:comment.Raw.Offset+comment.Raw.Length], "\r")
}

// setTOML gives a key of a table its value, or with none removes it, and keeps the comment beside it. A missing table is added at the end.
func setTOML(text []byte, table []string, name, value, newline string) []byte {
	var line []byte
	if value != "" {
		line = []byte(name + " = " + value + newline)
	}
	all, key := expressions(text), append(slices.Clone(table), name)
	first := slices.IndexFunc(all, func(e expression) bool { return e.header && slices.Equal(e.key, table) })
	if first < 0 {
		if len(text) > 0 {
			text = slices.Concat(endLine(text, newline), []byte(newline))
		}
		return slices.Concat(text, []byte("["+strings.Join(table, ".")+"]"+newline), line)
	}
	last := first
	for last+1 < len(all) && !all[last+1].header {
		last++
	}
	for _, e := range slices.Backward(all[first+1 : last+1]) {
		if slices.Equal(e.key[:min(len(key), len(e.key))], key) {
			if line = slices.Concat(bytes.TrimSuffix(line, []byte(newline)), e.remark); len(line) > 0 {
				old := text[e.start:e.end]
				line = slices.Concat(old[:len(old)-len(bytes.TrimLeft(old, " \t"))], line, []byte(newline))
			}
			text, line = slices.Concat(text[:e.start], line, text[e.end:]), nil
		}
	}
	if line == nil {
		return text
	}
	return slices.Concat(endLine(text[:all[last].end], newline), line, text[all[last].end:])
}
