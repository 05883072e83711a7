package seat

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"paddock/internal/fault"
)

// Modifiers is a set of modifier keys.
type Modifiers uint8

// The modifiers. Command is the Super key on Linux.
const (
	Shift Modifiers = 1 << iota
	Control
	Alt
	Command
)

// EachModifier lists them.
var EachModifier = [...]Modifiers{Control, Alt, Command, Shift}

var modifierNames = map[string]Modifiers{
	"shift": Shift, "ctrl": Control, "control": Control, "alt": Alt, "option": Alt, "opt": Alt,
	"cmd": Command, "command": Command, "meta": Command, "super": Command,
}

// Key is one of NamedKeys, or one character in lower case.
type Key string

// NamedKeys are the keys that have no character of their own.
var NamedKeys = strings.Fields("enter tab escape space backspace delete insert home end pageup pagedown left right up down " +
	"f1 f2 f3 f4 f5 f6 f7 f8 f9 f10 f11 f12")

var keyAliases = map[string]string{
	"return": "enter", "esc": "escape", "del": "delete", "page_up": "pageup", "page_down": "pagedown", "plus": "+", " ": "space",
	"arrowleft": "left", "arrowright": "right", "arrowup": "up", "arrowdown": "down",
}

// Chord is a key with modifiers, or modifiers alone.
type Chord struct {
	Modifiers Modifiers
	Key       Key
}

// ParseChord reads text such as ctrl+shift+a. Letter case counts only in a letter that stands alone.
func ParseChord(text string) (chord Chord, err error) {
	if r, size := utf8.DecodeRuneInString(text); size == len(text) && unicode.IsUpper(r) {
		chord.Modifiers = Shift
	}
	rest := strings.ToLower(text)
	for {
		name, after, more := strings.Cut(rest, "+")
		if modifierNames[name] == 0 || more && after == "" {
			break
		}
		if chord.Modifiers, rest = chord.Modifiers|modifierNames[name], after; !more {
			return chord, nil
		}
	}
	rest = cmp.Or(keyAliases[rest], rest)
	if r, size := utf8.DecodeRuneInString(rest); !slices.Contains(NamedKeys, rest) && (rest == "" || size != len(rest) || !unicode.IsGraphic(r)) {
		return Chord{}, fault.New(fault.InvalidArgument, "there is no key %q", text).
			WithHint("it is a character or one of %s, after any of shift+ ctrl+ alt+ cmd+", strings.Join(NamedKeys, " "))
	}
	chord.Key = Key(rest)
	return chord, nil
}

// Has reports whether all of the modifiers are in the chord.
func (c Chord) Has(modifiers Modifiers) bool { return c.Modifiers&modifiers == modifiers }

// Is reports whether the key is one of those listed, with spaces between them.
func (c Chord) Is(keys string) bool { return slices.Contains(strings.Fields(keys), string(c.Key)) }

// Pastes reports whether the chord is one of the usual ones for pasting.
func (c Chord) Pastes() bool {
	return c.Key == "v" && c.Modifiers&(Control|Command) != 0 || c.Key == "insert" && c.Has(Shift)
}
