package desktopd

import (
	"context"
	"errors"
	"image"
	"slices"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// needClipboard uses the grant at most once in a call.
func needClipboard(ctx context.Context) error {
	p := permitOf(ctx)
	if p.mayPaste {
		return nil
	}
	err := need(ctx, pb.DesktopAccess_DESKTOP_ACCESS_CLIPBOARD_READ, "")
	p.mayPaste = err == nil
	return err
}

// allowPaste comes just before whatever may paste, which both reads the clipboard and types.
func (a app) allowPaste(ctx context.Context, pids ...int) error {
	if err := needClipboard(ctx); err != nil {
		return err
	}
	for _, pid := range pids {
		if err := refuseSecureFocus(ctx, a.seat, pid, true); err != nil {
			return err
		}
	}
	// Wayland shows desktopd no clipboard, and a large one has been seen to have no mark.
	if _, err := a.seat.ReadClipboard(ctx); errors.Is(err, seat.ErrConcealed) || errors.Is(err, seat.ErrFrozen) {
		return err
	}
	return nil
}

// hazards are the parts of a process's windows where an event needs more than control of the app.
type hazards struct {
	secure []image.Rectangle
	// pasters are the items and buttons that paste.
	pasters []*element.Node
	// unread is an open menu that the tree lacks, so that any item of it may paste.
	unread image.Rectangle
	// focused is set if anything says that it has the focus.
	focused bool
}

func (a app) hazards(ctx context.Context, pid int) (found hazards, err error) {
	if found.unread, err = a.seat.OpenMenu(ctx, pid); err != nil {
		return found, err
	}
	tree, err := readTrees(ctx, a.seat, false, pid)
	if errors.Is(err, seat.ErrNoTree) {
		return found, nil
	} else if err != nil {
		return found, err
	}
	defer tree.Release()
	found.secure = secureIn(tree)
	for n := range element.Walk(tree.Roots...) {
		if n.Pastes() && !n.Is(element.Disabled|element.Closed) {
			found.pasters = append(found.pasters, n)
		}
		found.focused = found.focused || n.Is(element.Focused)
		if n.IsMenuAt(found.unread) {
			found.unread = image.Rectangle{}
		}
	}
	return found, nil
}

func (z hazards) secureAt(at image.Point) bool { return slices.ContainsFunc(z.secure, at.In) }

func (z hazards) pastesAt(at image.Point) bool {
	return at.In(z.unread) || slices.ContainsFunc(z.pasters, func(n *element.Node) bool { return at.In(n.Frame) })
}

// guardPoint comes before a button goes down or up at the point. enters says that it could put text in what is there.
func (h *hands) guardPoint(ctx context.Context, at image.Point, enters bool) error {
	pid, err := h.settledOwner(ctx, at)
	if err != nil {
		return err
	}
	found, err := h.hazards(ctx, pid)
	if err == nil && len(found.secure) > 0 && !found.focused && len(h.buttons) == 0 && h.awaitFocus(ctx, pid) {
		found, err = h.hazards(ctx, pid)
	}
	switch {
	case err != nil:
		return err
	case enters && found.secureAt(at):
		return seat.ErrSecure
	case found.pastesAt(at):
		return found.explain(h.allowPaste(ctx, pid))
	}
	return nil
}

// awaitFocus gives a busy app time to say where its focus is, without which the Paste of a menu that opens next is refused.
func (h *hands) awaitFocus(ctx context.Context, pid int) (waited bool) {
	if owner, err := h.seat.KeyOwner(ctx); err != nil || owner != pid {
		return false
	}
	_, _ = h.seat.SecureFocus(ctx, pid, false) // Only a paste needs the answer.
	return true
}

// guardKey comes before a key. inText says that earlier ones have shown the focus not to be on a button, which spares reading the tree.
func (h *hands) guardKey(ctx context.Context, pid int, chord seat.Chord, inText bool) error {
	if chord.Is(movingKeys) {
		return nil
	}
	menu, err := h.seat.OpenMenu(ctx, pid)
	switch {
	case err != nil:
		return err
	case chord.Pastes() && menu.Empty():
		return h.allowPaste(ctx) // It goes to the focus, which atFocus checks.
	case chord.Pastes():
		return h.allowPaste(ctx, pid)
	}
	// Enter and space choose what is marked. A letter can choose any item of a menu, and with Alt any button.
	chooses := chord.Is("enter space")
	if menu.Empty() && (inText || !chooses && !chord.Has(seat.Alt)) {
		return nil
	}
	found, err := h.hazards(ctx, pid)
	if err != nil {
		return err
	}
	if !found.unread.Empty() || slices.ContainsFunc(found.pasters, func(n *element.Node) bool { return !chooses || n.Is(element.Focused|element.Selected) }) {
		return found.explain(h.allowPaste(ctx, pid))
	}
	return nil
}

// explain says why a step that names no paste was taken for one.
func (z hazards) explain(err error) error {
	if err == nil {
		return nil
	}
	failure := fault.From(err).WithPrefix("it may choose Paste: ")
	if !z.unread.Empty() {
		return failure.WithPrefix("the open menu is not in the app's tree, so ")
	}
	return failure
}
