package x11

import (
	"cmp"
	"context"
	"image"
	"slices"

	"github.com/jezek/xgb/xproto"
	"github.com/jezek/xgb/xtest"

	"paddock/internal/desktopd/seat"
	"paddock/internal/pb"
)

var buttons = map[pb.PointerButton]byte{
	pb.PointerButton_POINTER_BUTTON_LEFT: 1, pb.PointerButton_POINTER_BUTTON_MIDDLE: 2, pb.PointerButton_POINTER_BUTTON_RIGHT: 3,
}

func (s *server) fake(kind, detail byte, at image.Point) error {
	return gone(xtest.FakeInputChecked(s.Conn, kind, detail, xproto.TimeCurrentTime, s.root, int16(at.X), int16(at.Y), 0).Check())
}

// pointerGrabbed asks for a grab that cannot succeed. The server minds another's grab before
// it minds that the window is unmapped, so this finds out without disturbing anyone.
func (s *server) pointerGrabbed() bool {
	reply, err := xproto.GrabPointer(s.Conn, false, s.own, 0, xproto.GrabModeAsync, xproto.GrabModeAsync, 0, 0, xproto.TimeCurrentTime).Reply()
	return err != nil || reply.Status != xproto.GrabStatusNotViewable
}

// menuOwner is the process whose popup is in front of everything. X does not say who holds a grab, and an open menu is the usual holder.
func (s *server) menuOwner() int { return s.frontPopup().PID }

func (s *server) frontPopup() seat.Window {
	windows, _ := s.windows()
	// Window managers keep windows of their own off the screen. A tooltip holds no grab, and may lie over a menu.
	at := slices.IndexFunc(windows, func(w seat.Window) bool {
		return !w.Minimised && w.Frame.Max.X > 0 && w.Frame.Max.Y > 0 && (!w.Popup || !s.hasType(w, "_NET_WM_WINDOW_TYPE_TOOLTIP"))
	})
	if at < 0 || !windows[at].Popup {
		return seat.Window{}
	}
	return windows[at]
}

// OpenMenu tells a menu from other popups by its grab, and from the picture that follows the pointer in a drag by its type.
func (d *Display) OpenMenu(ctx context.Context, pid int) (image.Rectangle, error) {
	s, err := d.connect(ctx)
	if err != nil || !s.pointerGrabbed() {
		return image.Rectangle{}, err
	}
	if popup := s.frontPopup(); popup.PID == pid && !s.hasType(popup, "_NET_WM_WINDOW_TYPE_DND") {
		return popup.Frame, nil
	}
	return image.Rectangle{}, nil
}

func (s *server) hasType(w seat.Window, name string) bool {
	return slices.Contains(words[xproto.Atom](s.property(xproto.Window(w.ID), s.atoms["_NET_WM_WINDOW_TYPE"])), s.atoms[name])
}

// awaitPointer waits until at most a menu has the pointer. A window manager takes it for a moment at each click.
func (s *server) awaitPointer(ctx context.Context, dragging bool) (menuOwner int, free bool, err error) {
	free, err = seat.Await(ctx, seat.Patience, func() (bool, error) {
		// A held button is itself a grab, by the window that it went down in.
		if dragging || !s.pointerGrabbed() {
			return true, nil
		}
		menuOwner = s.menuOwner()
		return menuOwner != 0, nil
	})
	return menuOwner, free, err
}

// PointerOwner heeds windows that are shaped or invisible, and grabs.
func (d *Display) PointerOwner(ctx context.Context, at image.Point, dragging bool) (pid int, err error) {
	s, err := d.connect(ctx)
	if err != nil {
		return 0, err
	}
	bounds, err := s.frame(s.root)
	if err != nil || !at.In(bounds) {
		return 0, err
	}
	menu, free, err := s.awaitPointer(ctx, dragging)
	if !free {
		return 0, err
	}
	frames := s.framed()
	under, err := xproto.TranslateCoordinates(s.Conn, s.root, s.root, int16(at.X), int16(at.Y)).Reply()
	if err != nil {
		return 0, gone(err)
	}
	if pid = s.pids(cmp.Or(frames[under.Child], under.Child))[0]; menu != 0 && menu != pid {
		return 0, nil
	}
	return pid, nil
}

// Move remembers the point, since the operator may move the mouse before the click.
func (d *Display) Move(ctx context.Context, to image.Point) error {
	s, err := d.connect(ctx)
	if err != nil {
		return err
	}
	d.pointer = to
	return s.fake(xproto.MotionNotify, 0, to)
}

// Button presses at the point that was checked. X counts clicks by itself.
func (d *Display) Button(ctx context.Context, button pb.PointerButton, down bool, _ int) error {
	s, err := d.connect(ctx)
	if err != nil {
		return err
	}
	if d.buttons &^= 1 << button; !down {
		return s.fake(xproto.ButtonRelease, buttons[button], image.Point{})
	}
	d.buttons |= 1 << button
	return d.press(s, buttons[button])
}

// AwaitPresses waits for the window manager to pass a press on, which a ping could otherwise overtake. Its grab cannot be
// told from a menu's or a held button's, but the pointer is frozen while it lasts. So the pointer is moved by a pixel, and back.
func (d *Display) AwaitPresses(ctx context.Context) error {
	s, err := d.connect(ctx)
	if err != nil || !s.pointerGrabbed() {
		return err
	}
	aside := d.pointer.Sub(image.Pt(1, 0))
	if aside.X < 0 {
		aside.X = 1
	}
	if err := s.fake(xproto.MotionNotify, 0, aside); err != nil {
		return err
	}
	thawed, err := seat.Await(ctx, seat.Patience, func() (bool, error) {
		now, err := xproto.QueryPointer(s.Conn, s.root).Reply()
		return err == nil && image.Pt(int(now.RootX), int(now.RootY)) != d.pointer, gone(err)
	})
	if err = cmp.Or(err, s.fake(xproto.MotionNotify, 0, d.pointer)); err == nil && !thawed {
		return seat.ErrUnanswered
	}
	return err
}

func (d *Display) press(s *server, button byte) error {
	xtest.FakeInput(s.Conn, xproto.MotionNotify, 0, xproto.TimeCurrentTime, s.root, int16(d.pointer.X), int16(d.pointer.Y), 0)
	return s.fake(xproto.ButtonPress, button, image.Point{})
}

// Scroll clicks the buttons that stand for the wheel.
func (d *Display) Scroll(ctx context.Context, notches image.Point) error {
	s, err := d.connect(ctx)
	if err != nil {
		return err
	}
	const firstWheel = 4
	for i, count := range []int{-notches.Y, notches.Y, -notches.X, notches.X} {
		for range max(count, 0) {
			if err := cmp.Or(d.press(s, byte(firstWheel+i)), s.fake(xproto.ButtonRelease, byte(firstWheel+i), image.Point{})); err != nil {
				return err
			}
		}
	}
	return nil
}
