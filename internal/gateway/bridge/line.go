package bridge

import (
	"bufio"
	"bytes"
	"errors"
	"slices"

	"paddock/internal/tool"
)

const (
	maxOutlineBytes = 64 << 10
	maxOutlineText  = 1 << 10
)

// readLine returns the next line, in memory of its own. Of a line over the
// request limit it keeps only the outline. A last line may come with io.EOF.
func readLine(in *bufio.Reader) (line []byte, tooLarge bool, err error) {
	var chunks [][]byte
	var size int
	var rest outline
	for {
		chunk, err := in.ReadSlice('\n')
		more := errors.Is(err, bufio.ErrBufferFull)
		if !more {
			chunk = bytes.TrimRight(chunk, "\r\n")
		}
		size += len(chunk)
		switch {
		case size > tool.MaxRequestBytes:
			for _, kept := range append(chunks, chunk) {
				rest.add(kept)
			}
			if chunks = nil; !more {
				return rest.text, true, err
			}
		case more:
			chunks = append(chunks, bytes.Clone(chunk))
		default:
			return bytes.Join(append(chunks, chunk), nil), false, err
		}
	}
}

// lexer follows the nesting of JSON text. It does not check it.
type lexer struct {
	depth           int
	quoted, escaped bool
}

func (l *lexer) step(c byte) {
	switch {
	case l.escaped:
		l.escaped = false
	case c == '"':
		l.quoted = !l.quoted
	case l.quoted:
		l.escaped = c == '\\'
	case c == '{' || c == '[':
		l.depth++
	case c == '}' || c == ']':
		l.depth--
	}
}

// outline is a JSON object with its inner objects and arrays emptied and its
// long strings nulled: enough to find a request's id, wherever that stands.
type outline struct {
	lexer
	text []byte
	// opened is where the current string began in text, and length how long it is so far.
	opened, length int
}

func (o *outline) add(chunk []byte) {
	for _, c := range chunk {
		before := o.lexer
		o.step(c)
		if min(before.depth, o.depth) > 1 || len(o.text) > maxOutlineBytes {
			continue
		}
		if !before.quoted {
			o.opened, o.length = len(o.text), 0
			if c == ' ' {
				continue
			}
		}
		if o.length++; o.length <= maxOutlineText {
			o.text = append(o.text, c)
		} else if !o.quoted {
			o.text = append(o.text[:o.opened], "null"...)
		}
	}
}

// detachArguments splits a message into params.arguments and the rest, which
// holds a null in their place. Without such a member, arguments is nil.
func detachArguments(message []byte) (rest, arguments []byte) {
	params, ok := valueOf(message, `"params"`)
	if !ok {
		return message, nil
	}
	inner, ok := valueOf(message[params:], `"arguments"`)
	if !ok {
		return message, nil
	}
	start := params + inner
	var l lexer
	for i, c := range message[start:] {
		if l.depth == 0 && !l.quoted && (c == ',' || c == '}') {
			return slices.Concat(message[:start], []byte("null"), message[start+i:]), message[start : start+i]
		}
		l.step(c)
	}
	return message, nil
}

// valueOf finds where the value of a member begins, in the object that text starts with.
func valueOf(text []byte, quotedName string) (offset int, ok bool) {
	var l lexer
	name := 0
	for i, c := range text {
		l.step(c)
		switch {
		case l.quoted || l.depth > 1:
		case l.depth < 1 && c > ' ':
			return 0, false
		case c == '{' || c == ',':
			name = i + 1
		case c == ':' && string(bytes.TrimSpace(text[name:i])) == quotedName:
			return i + 1, true
		case c == ':':
			name = i
		}
	}
	return 0, false
}
