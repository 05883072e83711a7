package screen

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/vt"

	"paddock/internal/fault"
	"paddock/internal/tool"
)

// Key is one press.
type Key struct{ event vt.KeyPressEvent }

var named = map[string]rune{
	"enter": vt.KeyEnter, "return": vt.KeyEnter, "tab": vt.KeyTab, "esc": vt.KeyEscape, "escape": vt.KeyEscape, "space": vt.KeySpace,
	"backspace": vt.KeyBackspace, "delete": vt.KeyDelete, "del": vt.KeyDelete, "insert": vt.KeyInsert, "home": vt.KeyHome, "end": vt.KeyEnd,
	"up": vt.KeyUp, "down": vt.KeyDown, "left": vt.KeyLeft, "right": vt.KeyRight,
	"pgup": vt.KeyPgUp, "pageup": vt.KeyPgUp, "pgdown": vt.KeyPgDown, "pgdn": vt.KeyPgDown, "pagedown": vt.KeyPgDown,
}

var modifiers = map[string]vt.KeyMod{
	"ctrl": vt.ModCtrl, "control": vt.ModCtrl, "c": vt.ModCtrl, "alt": vt.ModAlt, "meta": vt.ModAlt, "m": vt.ModAlt, "shift": vt.ModShift,
}

// ParseKey reads a name as people write it: Enter, page_down, ArrowUp, ctrl-c, Ctrl+C, C-c, ^C, or one character.
func ParseKey(name string) (Key, error) {
	var event vt.KeyPressEvent
	rest := name
	if len(rest) == 2 && rest[0] == '^' {
		event.Mod, rest = vt.ModCtrl, rest[1:]
	}
	for {
		at := strings.IndexAny(rest, "-+_")
		if at <= 0 || at == len(rest)-1 || modifiers[strings.ToLower(rest[:at])] == 0 {
			break
		}
		event.Mod, rest = event.Mod|modifiers[strings.ToLower(rest[:at])], rest[at+1:]
	}
	word := strings.TrimPrefix(strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(rest)), "arrow")
	function, _ := strconv.Atoi(strings.TrimPrefix(word, "f"))
	switch r, size := utf8.DecodeRuneInString(rest); {
	case size == len(rest) && unicode.IsPrint(r) && r != utf8.RuneError:
		if event.Mod&vt.ModCtrl != 0 {
			r = unicode.ToLower(r)
		} else if event.Mod&vt.ModShift != 0 {
			r, event.Mod = unicode.ToUpper(r), event.Mod&^vt.ModShift
		}
		event.Code = r
	case named[word] != 0:
		event.Code = named[word]
	case strings.HasPrefix(word, "f") && function >= 1 && function <= 12:
		event.Code = vt.KeyF1 + rune(function-1)
	default:
		return Key{}, fault.New(fault.InvalidArgument, "there is no key %q", tool.Clip(name, 40)).
			WithHint("a key is one character or enter, tab, esc, space, backspace, delete, insert, home, end, up, down, left, right, pgup, pgdown or f1 to f12, " +
				"after any of ctrl-, alt- and shift-; longer input goes in text")
	}
	if !sendable(event) {
		return Key{}, fault.New(fault.InvalidArgument, "a terminal has no code for the key %q", tool.Clip(name, 40)).
			WithHint(`ctrl- goes with a letter, one of [\]^_, space, enter, backspace, or a cursor or function key`)
	}
	return Key{event}, nil
}

// sendable is false where the emulator would drop the key without a word.
func sendable(event vt.KeyPressEvent) bool {
	ctrl, shift := event.Mod&vt.ModCtrl != 0, event.Mod&vt.ModShift != 0
	switch code := event.Code; {
	case code == vt.KeyEscape:
		return !ctrl && !shift
	case code == vt.KeyTab:
		return !ctrl
	case code == vt.KeySpace, code == vt.KeyBackspace:
		return ctrl || !shift
	case unicode.IsPrint(code):
		return !ctrl || code >= 'a' && code <= 'z' || strings.ContainsRune(`[\]^_`, code)
	}
	return true
}
