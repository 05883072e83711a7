package clients

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// editJSON keeps comments, trailing commas and layout.
func editJSON(text []byte, section string, server Server, newline string) ([]byte, error) {
	if _, err := hujson.Parse(slices.Concat(text, []byte("\n{}"))); err == nil {
		// It has no value yet, at most comments.
		if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
			text = slices.Concat(text, []byte(newline))
		}
		text = slices.Concat(text, []byte("{}"+newline))
	}
	root, err := hujson.Parse(text)
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	top, ok := root.Value.(*hujson.Object)
	if !ok {
		return nil, errors.New("it is not a JSON object")
	}
	indent := "  "
	if len(top.Members) > 0 {
		if before := top.Members[0].Name.BeforeExtra; bytes.Contains(before, []byte("\n")) {
			line := before[bytes.LastIndexByte(before, '\n')+1:]
			indent = string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
		}
	}
	servers, ok := member(top, section, newline, indent).Value.(*hujson.Object)
	if !ok {
		return nil, fmt.Errorf("its %s is not an object", section)
	}
	entry, err := json.MarshalIndent(server, indent+indent, indent)
	if err != nil {
		return nil, err
	}
	// A literal is written out as it is.
	member(servers, entryName, newline+indent, indent).Value = hujson.Literal(bytes.ReplaceAll(entry, []byte("\n"), []byte(newline)))
	return root.Pack(), nil
}

// member finds the value with a name, or adds an empty object. margin starts the line on which the object closes.
func member(object *hujson.Object, name, margin, indent string) *hujson.Value {
	// Of two with one name, the last counts.
	for i, m := range slices.Backward(object.Members) {
		if m.Name.Value.(hujson.Literal).String() == name {
			return &object.Members[i].Value
		}
	}
	// A comment after the last member stays with that one.
	comments := bytes.TrimRight(object.AfterExtra, " \t\r\n")
	added := hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: slices.Concat(comments, []byte(margin+indent)), Value: hujson.String(name)},
		Value: hujson.Value{BeforeExtra: []byte(" "), Value: &hujson.Object{}},
	}
	object.Members, object.AfterExtra = append(object.Members, added), []byte(margin)
	return &object.Members[len(object.Members)-1].Value
}
