package macos

import (
	"context"
	"image"
	"slices"
	"time"
	"unicode"
	"unicode/utf16"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	eventMoved      = 5
	fieldClickCount = 1
	scrollLines     = 1
	linesToANotch   = 3
	tapHID          = 0

	// macOS cannot say when an app has taken an event, so it is given time: more after one that may move the focus.
	afterCharacter = 4 * time.Millisecond
	afterJolt      = 100 * time.Millisecond
)

var buttons = map[pb.PointerButton]struct{ number, down, up, drag uint32 }{
	pb.PointerButton_POINTER_BUTTON_LEFT:   {0, 1, 2, 6},
	pb.PointerButton_POINTER_BUTTON_RIGHT:  {1, 3, 4, 7},
	pb.PointerButton_POINTER_BUTTON_MIDDLE: {2, 25, 26, 27},
}

var modifierKeys = map[seat.Modifiers]struct {
	code uint16
	flag uint64
}{seat.Shift: {56, 1 << 17}, seat.Control: {59, 1 << 18}, seat.Alt: {58, 1 << 19}, seat.Command: {55, 1 << 20}}

var namedCodes = map[seat.Key]uint16{
	"enter": 36, "tab": 48, "space": 49, "backspace": 51, "escape": 53, "insert": 114, "home": 115, "pageup": 116, "delete": 117,
	"end": 119, "pagedown": 121, "left": 123, "right": 124, "down": 125, "up": 126,
	"f1": 122, "f2": 120, "f3": 99, "f4": 118, "f5": 96, "f6": 97, "f7": 98, "f8": 100, "f9": 101, "f10": 109, "f11": 103, "f12": 111,
}

// usLayout is the character of each key code. A layout with no Latin letters takes its shortcuts from it.
var usLayout = []rune("asdfhgzxcv§bqweryt123465=97-80]ou[ip\rlj'k;\\,/nm.\t `")

// Reserved lists the shortcuts of Spotlight, the Dock, the Apple menu and screen capture.
func (*Seat) Reserved(c seat.Chord) bool {
	return c.Has(seat.Command) && c.Is("space tab escape f5") || c.Has(seat.Command|seat.Shift) && c.Is("q 3 4 5 6") ||
		c.Has(seat.Command|seat.Control) && c.Is("q") || c.Has(seat.Command|seat.Alt) && c.Is("d 8") ||
		c.Has(seat.Control) && c.Is("space left right up down f1 f2 f3 f4 f5 f6 f7 f8") || c.Is("f11")
}

// PointerOwner climbs from the element at the point, since a web view's belong to a helper process.
func (s *Seat) PointerOwner(ctx context.Context, at image.Point, _ bool) (pid int, err error) {
	p := s.pool()
	defer p.drain()
	if err := p.trusted(); err != nil {
		return 0, err
	}
	hit, code := p.elementAt(at)
	if code == axNotImplemented {
		// The window there has no tree.
		windows, err := s.Windows(ctx)
		if top := slices.IndexFunc(windows, func(w seat.Window) bool { return !w.Minimised && !w.Popup && at.In(w.Frame) }); top >= 0 {
			return windows[top].PID, nil
		}
		return 0, err
	}
	for range element.MaxDepth {
		values, err := p.attributes(hit, "AXParent", "AXRole", "AXTitle")
		role, title := p.text(values[1]), p.text(values[2])
		if err != nil || role == "AXMenuBarItem" && title == "Apple" || role == "AXMenuItem" && title == servicesMenu {
			return 0, err
		} else if !p.is(values[0], s.AXUIElementGetTypeID) {
			break
		}
		hit = values[0]
	}
	return p.pid(hit), code.reading()
}

// KeyOwner is nobody while the Apple menu is open.
func (s *Seat) KeyOwner(ctx context.Context) (int, error) {
	p := s.pool()
	defer p.drain()
	if err := p.trusted(); err != nil {
		return 0, err
	}
	app, _ := p.attribute(p.own(s.AXUIElementCreateSystemWide()), "AXFocusedApplication")
	if app == 0 {
		// The system names none for some Electron apps, which still know that they are in front.
		windows, err := s.Windows(ctx)
		front := slices.IndexFunc(windows, func(w seat.Window) bool { return !w.Sheer && !w.Minimised })
		if front < 0 {
			return 0, err
		}
		app = p.app(windows[front].PID)
		if frontmost, err := p.attribute(app, "AXFrontmost"); !p.flag(frontmost) {
			return 0, err
		}
	}
	menu, err := p.appleMenu(app)
	if err != nil {
		return 0, err
	}
	if open, err := p.attribute(menu, "AXSelected"); err != nil || p.flag(open) {
		return 0, err
	}
	return p.pid(app), nil
}

// Settle ends with a question that the app's main thread must answer.
func (s *Seat) Settle(ctx context.Context, pid int) error {
	wait := afterCharacter
	if s.jolted.Swap(false) {
		wait = afterJolt
	}
	if err := seat.Pause(ctx, wait); err != nil {
		return err
	}
	p := s.pool()
	defer p.drain()
	_, err := p.attribute(p.app(pid), "AXRole")
	return err
}

// SecureFocus looks at the role and the subrole, since toolkits differ.
func (s *Seat) SecureFocus(_ context.Context, pid int, _ bool) (bool, error) {
	p := s.pool()
	defer p.drain()
	focused, err := p.attribute(p.app(pid), "AXFocusedUIElement")
	if err != nil {
		return false, err
	}
	roles, err := p.attributes(focused, "AXRole", "AXSubrole")
	return p.text(roles[0]) == secureField || p.text(roles[1]) == secureField, err
}

// post sends and releases an event, with exactly the modifiers that the caller holds. macOS reports no failure.
func (s *Seat) post(event ref, prepare func(ref)) error {
	if event == 0 {
		return errNoScreen
	}
	defer s.CFRelease(event)
	s.CGEventSetFlags(event, flags(s.held))
	if prepare != nil {
		prepare(event)
	}
	s.CGEventPost(tapHID, event)
	return nil
}

func flags(modifiers seat.Modifiers) (flags uint64) {
	for modifier, key := range modifierKeys {
		if modifiers&modifier != 0 {
			flags |= key.flag
		}
	}
	return flags
}

// Move is a drag while a button is down.
func (s *Seat) Move(_ context.Context, to image.Point) error {
	s.pointer = to
	held, dragging := buttons[s.button]
	if !dragging {
		held.drag = eventMoved
	}
	return s.post(s.CGEventCreateMouseEvent(0, held.drag, pointOf(to), held.number), nil)
}

// Button carries its own point, so the operator's mouse cannot carry it elsewhere.
func (s *Seat) Button(_ context.Context, button pb.PointerButton, down bool, click int) error {
	s.jolted.Store(true)
	kind := buttons[button].up
	if s.button = 0; down {
		s.button, kind = button, buttons[button].down
	}
	return s.post(s.CGEventCreateMouseEvent(0, kind, pointOf(s.pointer), buttons[button].number), func(event ref) {
		s.CGEventSetIntegerValueField(event, fieldClickCount, int64(click))
	})
}

// AwaitPresses has nothing to ask: macOS cannot say where an event is, so Settle allows a fixed time after a press.
func (*Seat) AwaitPresses(context.Context) error { return nil }

// Scroll turns the signs round: to Core Graphics, up and left are positive.
func (s *Seat) Scroll(_ context.Context, notches image.Point) error {
	lines := notches.Mul(-linesToANotch)
	return s.post(s.CGEventCreateScrollWheelEvent2(0, scrollLines, 2, int32(lines.Y), int32(lines.X), 0), func(event ref) {
		s.CGEventSetLocation(event, pointOf(s.pointer))
	})
}

// Hold presses or releases a modifier.
func (s *Seat) Hold(_ context.Context, modifier seat.Modifiers, down bool) error {
	if s.held &^= modifier; down {
		s.held |= modifier
	}
	return s.post(s.CGEventCreateKeyboardEvent(0, modifierKeys[modifier].code, down), nil)
}

func (s *Seat) strike(code uint16, prepare func(ref)) error {
	if err := s.post(s.CGEventCreateKeyboardEvent(0, code, true), prepare); err != nil {
		return err
	}
	return s.post(s.CGEventCreateKeyboardEvent(0, code, false), prepare)
}

// Tap finds a character's key in the operator's layout. By position alone, Command-A would quit on a French keyboard.
func (s *Seat) Tap(ctx context.Context, key seat.Key) error {
	s.jolted.Store(true)
	if code, named := namedCodes[key]; named {
		return s.strike(code, nil)
	}
	character := []rune(string(key))[0]
	if s.held == 0 {
		return s.Type(ctx, character)
	}
	layout := s.layout()
	if !slices.Contains(layout, 'a') {
		layout = usLayout
	}
	code := slices.Index(layout, character)
	if code < 0 {
		return fault.New(fault.InvalidArgument, "no key of this keyboard has %q without Shift", character).WithHint("name the key that it is on, with shift+")
	}
	return s.strike(uint16(code), nil)
}

// layout reads each key's character from an event that is never posted.
func (s *Seat) layout() []rune {
	p := s.pool()
	defer p.drain()
	layout := make([]rune, len(usLayout))
	for code := range layout {
		var unit uint16
		var length uint64
		if event := p.own(s.CGEventCreateKeyboardEvent(0, uint16(code), true)); event != 0 {
			s.CGEventSetFlags(event, 0)
			s.CGEventKeyboardGetUnicodeString(event, 1, &length, &unit)
		}
		layout[code] = unicode.ToLower(rune(unit))
	}
	return layout
}

// Type puts the character in the event, whatever the layout.
func (s *Seat) Type(_ context.Context, character rune) error {
	units := utf16.Encode([]rune{character})
	return s.strike(0, func(event ref) { s.CGEventKeyboardSetUnicodeString(event, uint64(len(units)), &units[0]) })
}
