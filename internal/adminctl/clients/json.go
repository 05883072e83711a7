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
func editJSON(text []byte, section string, server Server, newline string) (edited []byte, old entry, err error) {
	if _, err := hujson.Parse(slices.Concat(text, []byte("\n{}"))); err == nil {
		// It has no value yet, at most comments.
		text = slices.Concat(endLine(text, newline), []byte("{}"+newline))
	}
	// The parser wants a line end after a comment, which an editor need not save.
	root, err := hujson.Parse(slices.Concat(text, []byte("\n")))
	if err != nil {
		return nil, old, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	top, ok := root.Value.(*hujson.Object)
	if !ok {
		return nil, old, errors.New("it is not a JSON object")
	}
	file := object{top, newline, indentOf(top)}
	servers, err := file.child(section)
	if err != nil {
		return nil, old, err
	}
	own, err := servers.child(entryName)
	if err != nil {
		return nil, old, err
	}
	plain := hujson.Value{Value: own.Object}.Clone()
	plain.Standardize()
	if err := json.Unmarshal(plain.Pack(), &old); err != nil {
		return nil, old, errForeign
	}
	if server.Type != "" && old.Type != server.Type {
		own.set("type", hujson.String(server.Type))
	}
	if old.Command != server.Command {
		own.set("command", hujson.String(server.Command))
	}
	if !slices.Equal(old.Args, server.Args) {
		own.set("args", hujson.Literal(list(server.Args)))
	}
	if home := server.home(); old.Env.Home != home {
		env, err := own.child("env")
		if err != nil {
			return nil, old, err
		}
		if home == "" {
			env.remove(homeVariable)
		} else {
			env.set(homeVariable, hujson.String(home))
		}
	}
	return bytes.TrimSuffix(root.Pack(), []byte("\n")), old, nil
}

func indentOf(top *hujson.Object) string {
	if len(top.Members) == 0 || !bytes.Contains(top.Members[0].Name.BeforeExtra, []byte("\n")) {
		return "  "
	}
	before := top.Members[0].Name.BeforeExtra
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}

// object knows how a member that is added to it is laid out.
type object struct {
	*hujson.Object
	// margin starts the line on which it closes.
	margin, indent string
}

func named(name string) func(hujson.ObjectMember) bool {
	return func(m hujson.ObjectMember) bool { return m.Name.Value.(hujson.Literal).String() == name }
}

func (o object) set(name string, value hujson.Literal) { o.member(name).Value = value }

// remove keeps the comments around a member, and leaves no trailing comma where there was none.
func (o object) remove(name string) {
	for at, gone := range slices.Backward(o.Members) {
		if !named(name)(gone) {
			continue
		}
		o.Members = slices.Delete(o.Members, at, at+1)
		around, next := slices.Concat(gone.Name.BeforeExtra, gone.Name.AfterExtra, gone.Value.BeforeExtra, gone.Value.AfterExtra), &o.AfterExtra
		if at < len(o.Members) {
			next = &o.Members[at].Name.BeforeExtra
		} else if at > 0 && gone.Value.AfterExtra == nil {
			// The library writes a comma after a last value that has anything after it, even a space.
			last := &o.Members[at-1].Value
			around, last.AfterExtra = slices.Concat(last.AfterExtra, around), nil
		}
		if len(bytes.TrimSpace(around)) > 0 {
			*next = slices.Concat(bytes.TrimRight(around, " \t"), *next)
		}
	}
}

func (o object) child(name string) (object, error) {
	child, ok := o.member(name).Value.(*hujson.Object)
	if !ok {
		return object{}, fmt.Errorf("its %s is not an object", name)
	}
	return object{child, o.margin + o.indent, o.indent}, nil
}

// member finds the value with a name, or adds an empty object, which takes no byte away.
func (o object) member(name string) *hujson.Value {
	// Of two with one name, the last counts.
	for i, m := range slices.Backward(o.Members) {
		if named(name)(m) {
			return &o.Members[i].Value
		}
	}
	// A comment after the last member stays with that one.
	comments := bytes.TrimRight(o.AfterExtra, " \t\r\n")
	closing := o.AfterExtra[len(comments):]
	if lineEnd := bytes.IndexAny(closing, "\r\n"); lineEnd > 0 {
		comments, closing = o.AfterExtra[:len(comments)+lineEnd], closing[lineEnd:]
	} else if len(closing) == 0 {
		closing = []byte(o.margin)
	}
	added := hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: slices.Concat(comments, []byte(o.margin+o.indent)), Value: hujson.String(name)},
		Value: hujson.Value{BeforeExtra: []byte(" "), Value: &hujson.Object{}},
	}
	o.Members, o.AfterExtra = append(o.Members, added), closing
	return &o.Members[len(o.Members)-1].Value
}
