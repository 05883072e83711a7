package atspi

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
)

// GTK 3 says where the focus has moved only once it is idle, and until then nothing seems to have it.
// The looks are counted and not timed, so that a slow app gets longer.
const focusLooks, focusPause = 10, 30 * time.Millisecond

var (
	errFocusUnread = fault.New(fault.TooLarge, "the app's tree is too large to show that the focus is not in a password field").
			WithHint("focus an element by its ref first")
	errOtherWindow = fault.New(fault.Denied, "another of the app's windows shows a password field, which a menu or button might paste into").
			WithHint("paste with the keyboard's shortcut")
)

// holder is an element that had the focus.
type holder struct {
	path dbus.ObjectPath
	// container is set if the focus can move within it.
	container bool
}

// secureElsewhere reports whether a window other than the holder's shows a secure field.
// Each window has a focus of its own, and only the active one's is reported.
func (h *holder) secureElsewhere(tree *element.Tree) bool {
	return slices.ContainsFunc(tree.Roots, func(window *element.Node) bool {
		var secure, holds bool
		for n := range element.Walk(window) {
			secure, holds = secure || n.Is(element.Secure), holds || n.Control.(*control).path == h.path
		}
		return secure && !holds
	})
}

// SecureFocus asks, for a key, only the element that last had the focus, for as long as it keeps it.
func (b *Bus) SecureFocus(ctx context.Context, pid int, behindMenu bool) (bool, error) {
	apps, err := b.appsOf(ctx, pid)
	if errors.Is(err, seat.ErrNoTree) {
		return false, nil
	}
	for _, a := range apps {
		if secure, err := a.secureFocus(ctx, behindMenu); secure || err != nil {
			return secure, err
		}
	}
	return false, err
}

func (a *app) secureFocus(ctx context.Context, behindMenu bool) (bool, error) {
	l, err := a.reading(ctx)
	if err != nil {
		return false, err
	}
	secure, focused, err := a.lastFocus(ctx, l)
	if focused && (secure || !behindMenu) || err != nil {
		return secure, err
	}
	for look := 1; ; look++ {
		tree, err := a.read(ctx, false)
		if err != nil {
			return false, err
		}
		anyFocus, anySecure := focused, false
		for n := range element.Walk(tree.Roots...) {
			if n.Is(element.Focused) && n.Is(element.Secure) {
				return true, nil
			}
			anyFocus, anySecure = anyFocus || holdsFocus(n) || !behindMenu && n.Is(element.Focused), anySecure || n.Is(element.Secure)
		}
		last := a.focused.Load()
		switch {
		case behindMenu && last != nil && last.secureElsewhere(tree):
			return false, errOtherWindow
		case anyFocus:
			return false, nil
		case tree.Partial:
			return false, errFocusUnread
		case behindMenu && secure:
			// GTK says that a field has lost the focus while a menu is open, though the menu's commands go to it.
			return true, nil
		case !anySecure, (!behindMenu || last != nil) && a.menuOpen(ctx, a.pid):
			return false, nil
		case look == focusLooks:
			return false, seat.ErrNoFocus
		}
		if err := seat.Pause(ctx, focusPause); err != nil {
			return false, err
		}
	}
}

// lastFocus asks again about the element that was last seen to have the focus.
func (a *app) lastFocus(ctx context.Context, l line) (secure, focused bool, err error) {
	last := a.focused.Load()
	if last == nil || last.container {
		return false, false, nil
	}
	var now item
	role := method(last.path, "Accessible.GetRole", &now.Role)
	if err := l.all(ctx, role, method(last.path, "Accessible.GetState", &now.States)); err != nil || role.err != nil {
		return false, false, err
	}
	shows := now.is(stateShowing) || a.gtk4.Load() && now.is(stateVisible)
	if secure = now.Role == rolePassword; now.mayMask(a) {
		i, err := l.initial(ctx, last.path)
		if err != nil {
			return false, false, err
		}
		secure = i.masked()
	}
	return secure && (shows || now.is(stateFocused)), now.is(stateFocused), nil
}

// noteFocus forgets a holder that has lost the focus to anything but a menu: its successor may be a password field.
func (r *reader) noteFocus(ctx context.Context) {
	var now *holder
	// Parents come first, so the innermost has the last word.
	for _, b := range r.branches {
		if holdsFocus(b.node) {
			now = &holder{b.Object.Path, len(b.node.Children) > 0 && !b.node.Is(element.Settable)}
		}
	}
	if a := r.app; now != nil || !r.partial && a.focused.Load() != nil && !a.menuOpen(ctx, a.pid) {
		a.focused.Store(now)
	}
}

// holdsFocus leaves out menus, which only borrow it.
func holdsFocus(n *element.Node) bool {
	return n.Is(element.Focused) && !n.Is(element.Closed) && !strings.Contains(n.Role, "menu")
}
