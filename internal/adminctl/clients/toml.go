package clients

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// editTOML puts the entry's table at the end, or in place of the one that is there. Comments stay.
func editTOML(text []byte, section string, server Server, newline string) ([]byte, error) {
	if err := toml.Unmarshal(text, &struct{}{}); err != nil {
		if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := bad.Position()
			return nil, fmt.Errorf("line %d: %s", line, strings.TrimPrefix(bad.Error(), "toml: "))
		}
		return nil, err
	}
	body, err := toml.Marshal(server)
	if err != nil {
		return nil, err
	}
	table := bytes.ReplaceAll(fmt.Appendf(nil, "[%s.%s]\n%s", section, entryName, body), []byte("\n"), []byte(newline))

	// Each expression runs from the start of its line to the start of the next one's.
	var edited []byte
	parser, done, own := unstable.Parser{KeepComments: true}, 0, false
	dropping := false
	for parser.Reset(text); parser.NextExpression(); {
		expression, raw := parser.Expression(), parser.Expression().Raw
		var key []string
		if expression.Kind != unstable.Comment {
			for parts := expression.Key(); parts.Next(); {
				if key = append(key, string(parts.Node().Data)); len(key) == 1 {
					raw = parts.Node().Raw
				}
			}
		}
		start := bytes.LastIndexByte(text[:raw.Offset], '\n') + 1
		edited, done = append(edited, kept(text[done:start], dropping)...), start
		if expression.Kind == unstable.Table || expression.Kind == unstable.ArrayTable {
			if own = len(key) >= 2 && key[0] == section && key[1] == entryName; own {
				edited, table = append(edited, table...), nil
			}
		}
		dropping = own && expression.Kind != unstable.Comment
	}
	edited = append(edited, kept(text[done:], dropping)...)
	if table != nil && len(edited) > 0 {
		if !bytes.HasSuffix(edited, []byte("\n")) {
			edited = append(edited, newline...)
		}
		edited = append(edited, newline...)
	}
	if edited = slices.Concat(edited, table); toml.Unmarshal(edited, &struct{}{}) != nil {
		return nil, fmt.Errorf("its %s is written in a form to which no table can be added", section)
	}
	return edited, nil
}

// kept is an expression's lines, or if it is dropped only the blank ones after it.
func kept(lines []byte, dropped bool) []byte {
	if !dropped {
		return lines
	}
	_, blank, _ := bytes.Cut(lines[len(bytes.TrimRight(lines, " \t\r\n")):], []byte("\n"))
	return blank
}
