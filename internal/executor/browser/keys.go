package browser

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-rod/rod/lib/proto"
)

// key is one key of a US keyboard, as a KeyboardEvent describes it.
type key struct {
	name, code string
	keyCode    int
	text       string
}

// The bits of the protocol's modifiers.
const (
	alt = 1 << iota
	control
	meta
	shift
)

type chord struct {
	key
	modifiers int
}

var namedKeys = []key{
	{"Enter", "Enter", 13, "\r"}, {"Tab", "Tab", 9, ""}, {" ", "Space", 32, " "}, {"Escape", "Escape", 27, ""},
	{"Backspace", "Backspace", 8, ""}, {"Delete", "Delete", 46, ""}, {"Insert", "Insert", 45, ""},
	{"PageUp", "PageUp", 33, ""}, {"PageDown", "PageDown", 34, ""}, {"End", "End", 35, ""}, {"Home", "Home", 36, ""},
	{"ArrowLeft", "ArrowLeft", 37, ""}, {"ArrowUp", "ArrowUp", 38, ""}, {"ArrowRight", "ArrowRight", 39, ""}, {"ArrowDown", "ArrowDown", 40, ""},
}

// signKeys have a plain character and a shifted one as their text.
var signKeys = []key{
	{"", "Semicolon", 186, ";:"}, {"", "Equal", 187, "=+"}, {"", "Comma", 188, ",<"}, {"", "Minus", 189, "-_"}, {"", "Period", 190, ".>"},
	{"", "Slash", 191, "/?"}, {"", "Backquote", 192, "`~"}, {"", "BracketLeft", 219, "[{"}, {"", "Backslash", 220, `\|`},
	{"", "BracketRight", 221, "]}"}, {"", "Quote", 222, `'"`},
}

// keyFor is the key that types a character. One that no key has comes with no code, as from an input method.
func keyFor(r rune) key {
	if i := strings.IndexRune("\n\t ", r); i >= 0 {
		return namedKeys[i]
	}
	k := key{name: string(r), text: string(r)}
	if upper := unicode.ToUpper(r); r < utf8.RuneSelf && unicode.IsLetter(r) {
		k.code, k.keyCode = "Key"+string(upper), int(upper)
	} else if i := strings.IndexRune("0123456789)!@#$%^&*(", r); i >= 0 {
		k.code, k.keyCode = "Digit"+strconv.Itoa(i%10), '0'+i%10
	}
	for _, sign := range signKeys {
		if strings.ContainsRune(sign.text, r) {
			k.code, k.keyCode = sign.code, sign.keyCode
		}
	}
	return k
}

// parseChord reads a key after any modifiers, such as Control+Shift+Tab.
func parseChord(text string) (c chord, ok bool) {
	modifiers := map[string]int{"alt": alt, "option": alt, "control": control, "ctrl": control, "meta": meta, "cmd": meta, "command": meta, "shift": shift}
	for {
		name, rest, found := strings.Cut(text, "+")
		if !found || modifiers[strings.ToLower(name)] == 0 {
			break
		}
		c.modifiers, text = c.modifiers|modifiers[strings.ToLower(name)], rest
	}
	if r, size := utf8.DecodeRuneInString(text); size == len(text) && size > 0 {
		if c.modifiers&shift != 0 {
			r = unicode.ToUpper(r)
		} else if c.modifiers != 0 {
			r = unicode.ToLower(r)
		}
		c.key = keyFor(r)
		return c, true
	}
	name := strings.ToLower(text)
	if usual, is := map[string]string{"esc": "escape", "return": "enter", "del": "delete"}[name]; is {
		name = usual
	}
	for _, k := range namedKeys {
		if code := strings.ToLower(k.code); code == name || code == "arrow"+name {
			c.key = k
			return c, true
		}
	}
	n, err := strconv.Atoi(strings.TrimPrefix(name, "f"))
	c.key = key{name: "F" + strconv.Itoa(n), code: "F" + strconv.Itoa(n), keyCode: 111 + n}
	return c, err == nil && name == strings.ToLower(c.name) && n >= 1 && n <= 12
}

// events are the chord's press and release.
func (c chord) events(goos string) (down, up proto.InputDispatchKeyEvent) {
	up = proto.InputDispatchKeyEvent{Type: "keyUp", Modifiers: c.modifiers, Key: c.name, Code: c.code, WindowsVirtualKeyCode: c.keyCode}
	down = up
	if down.Type = "rawKeyDown"; c.text != "" && c.modifiers&^shift == 0 {
		down.Type, down.Text, down.UnmodifiedText = "keyDown", c.text, c.text
	}
	// On macOS the menu does these, not the page. A caller cannot tell which OS it has, so Control serves too.
	if held := c.modifiers &^ shift; goos == "darwin" && (held == meta || held == control) {
		commands := map[string]string{"a": "selectAll", "c": "copy", "v": "paste", "x": "cut", "z": "undo", "Z": "redo"}
		if command, is := commands[c.name]; is {
			down.Commands = []string{command}
		}
	}
	return down, up
}

func (t *Tab) press(ctx context.Context, c chord) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	down, up := c.events(runtime.GOOS)
	t.browser.conn.post(t.session, down)
	if err := up.Call(t.on(ctx)); err != nil || c.name != "Enter" {
		return err
	}
	// It may have sent a form.
	if w, err := t.top(ctx); err == nil {
		w.catchUp(ctx)
	}
	return nil
}
