package desktopd

import (
	"context"
	"errors"
	"image"
	"log/slog"
	"time"

	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// focusTime is how long the focus may take to follow a click.
const focusTime = 500 * time.Millisecond

// hands send one call's events, each only to the app, and know what they hold down.
type hands struct {
	app
	modifiers seat.Modifiers
	buttons   map[pb.PointerButton]bool
}

func (h *hands) pointerOwner(ctx context.Context, at image.Point) (pid int, err error) {
	if pid, err = h.seat.PointerOwner(ctx, at, len(h.buttons) > 0); err == nil && !h.owns(pid) {
		err = fault.New(fault.Denied, "the window at %d,%d is not one of %s, or another app has taken the pointer", at.X, at.Y, h.name).
			WithHint("desktop_app can activate it, and desktop_observe with no app says where its windows are")
	}
	return pid, err
}

// settledOwner is pointerOwner, once the app has dealt with the events so far. The last may have
// opened a menu, and a frozen app would get the next ones later, when it may show something else.
func (h *hands) settledOwner(ctx context.Context, at image.Point) (pid int, err error) {
	if pid, err = h.pointerOwner(ctx, at); err == nil {
		err = h.seat.Settle(ctx, pid)
	}
	return pid, err
}

// atPoint sends events one by one, each only if the app has the point at that moment.
func (h *hands) atPoint(ctx context.Context, at image.Point, events ...func() error) error {
	if _, err := h.settledOwner(ctx, at); err != nil {
		return err
	}
	for _, send := range events {
		if err := proceed(ctx); err != nil {
			return err
		}
		if _, err := h.pointerOwner(ctx, at); err != nil {
			return err
		}
		if err := send(); err != nil {
			return err
		}
	}
	return nil
}

// movingKeys put no text in a field.
const movingKeys = "escape tab up down left right home end pageup pagedown"

// stroke is a key that is about to be sent. The zero one is a modifier.
type stroke struct {
	seat.Chord
	// enters is set if it could change a field, and inText if it is within a run of typed text.
	enters, inText bool
}

// atFocus sends a key only if the app has the focus, and one that enters something only outside a secure field.
func (h *hands) atFocus(ctx context.Context, key stroke, send func() error) error {
	errElsewhere := fault.New(fault.Denied, "%s does not have the keyboard's focus", h.name).WithHint("desktop_app can activate it")
	var pid int
	owned, err := seat.Await(ctx, focusTime, func() (_ bool, err error) {
		pid, err = h.seat.KeyOwner(ctx)
		return h.owns(pid), err
	})
	if err != nil {
		return err
	} else if !owned {
		return errElsewhere
	}
	// The last key may move the focus, once the app gets to it.
	if err := h.seat.Settle(ctx, pid); err != nil {
		return err
	}
	if key.Key != "" {
		if err := h.guardKey(ctx, pid, key.Chord, key.inText); err != nil {
			return err
		}
	}
	if err := proceed(ctx); err != nil {
		return err
	}
	if key.enters {
		// GTK 3 never reports the focus of a combo box, which these keys work and leave.
		moves := key.Is(movingKeys+" enter") && key.Modifiers == 0
		if err := refuseSecureFocus(ctx, h.seat, pid, false); err != nil && (!moves || !errors.Is(err, seat.ErrNoFocus)) {
			return err
		}
	}
	if now, err := h.seat.KeyOwner(ctx); err != nil {
		return err
	} else if now != pid {
		return errElsewhere
	}
	return send()
}

func (h *hands) button(ctx context.Context, button pb.PointerButton, down bool, click int) error {
	if down {
		h.buttons[button] = true
	}
	err := h.seat.Button(ctx, button, down, click)
	if !down && err == nil {
		delete(h.buttons, button)
	}
	return err
}

// hold makes exactly these modifiers the held ones.
func (h *hands) hold(ctx context.Context, want seat.Modifiers) error {
	for _, modifier := range seat.EachModifier {
		if (h.modifiers^want)&modifier == 0 {
			continue
		}
		if err := h.seat.Hold(ctx, modifier, want&modifier != 0); err != nil {
			return err
		}
		h.modifiers ^= modifier
	}
	return nil
}

// letGo releases whatever is held, however the call ended.
func (h *hands) letGo(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), seat.Patience)
	defer cancel()
	for button := range h.buttons {
		if err := h.button(ctx, button, false, 1); err != nil {
			slog.Warn("releasing a button", "error", err)
		}
	}
	if err := h.hold(ctx, 0); err != nil {
		slog.Warn("releasing a key", "error", err)
	}
}
