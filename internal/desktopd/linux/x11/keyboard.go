package x11

import (
	"cmp"
	"context"
	"image"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/jezek/xgb/xproto"

	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
)

const (
	symShift    = 0xffe1
	symCapsLock = 0xffe5
	symF1       = 0xffbe
	// otherGroup are the bits of the keyboard's state that say that a second layout is active.
	otherGroup = 0x6000
)

var modifierKeys = map[seat.Modifiers]struct {
	sym  xproto.Keysym
	mask uint16
}{
	seat.Shift: {symShift, xproto.ModMaskShift}, seat.Control: {0xffe3, xproto.ModMaskControl},
	seat.Alt: {0xffe9, xproto.ModMask1}, seat.Command: {0xffeb, xproto.ModMask4},
}

var namedSyms = map[seat.Key]xproto.Keysym{
	"enter": 0xff0d, "tab": 0xff09, "escape": 0xff1b, "space": ' ', "backspace": 0xff08, "delete": 0xffff, "insert": 0xff63,
	"home": 0xff50, "left": 0xff51, "up": 0xff52, "right": 0xff53, "down": 0xff54, "pageup": 0xff55, "pagedown": 0xff56, "end": 0xff57,
}

func symOf(r rune) xproto.Keysym {
	if r <= 0xff {
		return xproto.Keysym(r)
	}
	return xproto.Keysym(1<<24 | r)
}

// KeyOwner heeds grabs, which is how authentication dialogs and screen locks take the keyboard.
func (d *Display) KeyOwner(ctx context.Context) (int, error) {
	s, err := d.connect(ctx)
	if err != nil {
		return 0, err
	}
	// A click that the window manager still holds would arrive after the key.
	if _, free, err := s.awaitPointer(ctx, d.buttons != 0); !free {
		return 0, err
	}
	grab, err := xproto.GrabKeyboard(s.Conn, false, s.own, xproto.TimeCurrentTime, xproto.GrabModeAsync, xproto.GrabModeAsync).Reply()
	if err != nil {
		return 0, gone(err)
	}
	focus, err := xproto.GetInputFocus(s.Conn).Reply()
	if err != nil || focus.Focus == xproto.InputFocusNone || focus.Focus == xproto.InputFocusPointerRoot {
		return 0, gone(err)
	}
	pid := s.pids(focus.Focus)[0]
	if grab.Status != xproto.GrabStatusNotViewable && s.menuOwner() != pid {
		return 0, nil
	}
	return pid, nil
}

// keymap is read for each key, since the operator can change the layout at any time.
type keymap struct {
	first xproto.Keycode
	keys  [][]xproto.Keysym
}

func (s *server) keymap() (keymap, error) {
	setup := xproto.Setup(s.Conn)
	reply, err := xproto.GetKeyboardMapping(s.Conn, setup.MinKeycode, byte(setup.MaxKeycode-setup.MinKeycode+1)).Reply()
	if err != nil {
		return keymap{}, gone(err)
	}
	return keymap{setup.MinKeycode, slices.Collect(slices.Chunk(reply.Keysyms, int(reply.KeysymsPerKeycode)))}, nil
}

// find looks in the first layout, at one shift level. It gives zero if no key has the symbol there.
func (k keymap) find(sym xproto.Keysym, level int) byte {
	return k.where(func(key []xproto.Keysym) bool { return level < len(key) && key[level] == sym })
}

func (k keymap) where(match func([]xproto.Keysym) bool) byte {
	// Some toolkits take the lowest code for no key at all.
	if at := slices.IndexFunc(k.keys[1:], match); at >= 0 {
		return byte(k.first) + byte(at+1)
	}
	return 0
}

// tap presses the keys in order, and releases them in reverse.
func (s *server) tap(codes ...byte) (err error) {
	for _, code := range codes {
		err = cmp.Or(err, s.fake(xproto.KeyPress, code, image.Point{}))
	}
	for _, code := range slices.Backward(codes) {
		err = cmp.Or(err, s.fake(xproto.KeyRelease, code, image.Point{}))
	}
	return err
}

// Hold presses or releases a modifier.
func (d *Display) Hold(ctx context.Context, modifier seat.Modifiers, down bool) error {
	s, err := d.connect(ctx)
	if err != nil {
		return err
	}
	keys, err := s.keymap()
	if err != nil {
		return err
	}
	code := keys.find(modifierKeys[modifier].sym, 0)
	if code == 0 {
		return fault.New(fault.Unavailable, "the keyboard's layout lacks that modifier")
	}
	if d.held &^= modifier; !down {
		return s.fake(xproto.KeyRelease, code, image.Point{})
	}
	d.held |= modifier
	return s.fake(xproto.KeyPress, code, image.Point{})
}

// Tap presses one key.
func (d *Display) Tap(ctx context.Context, key seat.Key) error {
	sym, named := namedSyms[key]
	if number, err := strconv.Atoi(string(key[1:])); err == nil && key[0] == 'f' {
		sym = xproto.Keysym(symF1 + number - 1)
	} else if r, _ := utf8.DecodeRuneInString(string(key)); !named {
		sym = symOf(r)
	}
	return d.strike(ctx, sym)
}

// Type enters any character, whatever the layout.
func (d *Display) Type(ctx context.Context, r rune) error { return d.strike(ctx, symOf(r)) }

func (d *Display) strike(ctx context.Context, sym xproto.Keysym) (err error) {
	s, err := d.connect(ctx)
	if err != nil {
		return err
	}
	keys, err := s.keymap()
	if err != nil {
		return err
	}
	state, err := xproto.QueryPointer(s.Conn, s.root).Reply()
	if err != nil {
		return gone(err)
	}
	for modifier, key := range modifierKeys {
		if state.Mask&key.mask != 0 && d.held&modifier == 0 {
			return fault.New(fault.Conflict, "the operator is holding a modifier key").WithHint("try again once they have let go")
		}
	}
	if capsLock := keys.find(symCapsLock, 0); state.Mask&xproto.ModMaskLock != 0 && capsLock != 0 {
		if err := s.tap(capsLock); err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, s.tap(capsLock)) }()
	}
	switch plain, shifted, shift := keys.find(sym, 0), keys.find(sym, 1), keys.find(symShift, 0); {
	case state.Mask&otherGroup != 0:
	case plain != 0:
		return s.tap(plain)
	case shifted != 0 && d.held&seat.Shift != 0:
		return s.tap(shifted)
	case shifted != 0 && shift != 0:
		return s.tap(shift, shifted)
	}
	return s.borrowKey(ctx, keys, sym)
}

// borrowKey gives the symbol to a spare key, until the app has read it.
func (s *server) borrowKey(ctx context.Context, keys keymap, sym xproto.Keysym) error {
	spare := keys.where(func(key []xproto.Keysym) bool { return slices.Max(key) == 0 })
	if spare == 0 {
		return fault.New(fault.Unavailable, "the keyboard has no spare key for that character").WithHint("set_value in desktop_act needs none")
	}
	focus, err := xproto.GetInputFocus(s.Conn).Reply()
	if err != nil {
		return gone(err)
	}
	assign := func(sym xproto.Keysym) error {
		return gone(xproto.ChangeKeyboardMappingChecked(s.Conn, 1, xproto.Keycode(spare), 2, []xproto.Keysym{sym, sym}).Check())
	}
	if err := assign(sym); err != nil {
		return err
	}
	return cmp.Or(s.tap(spare), s.settle(ctx, s.pids(focus.Focus)[0]), assign(0))
}
