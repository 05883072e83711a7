package desktopd

import (
	"cmp"
	"context"
	"image"
	"strings"
	"time"
	"unicode"

	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	maxNotches = 100
	// maxCoordinate is the most that X11 can carry, and far beyond any screen.
	maxCoordinate = 1<<15 - 1
	// dragStops are the moves within a drag. Toolkits take a jump for a click.
	dragStops = 8
)

// gesture is a step that has been checked and parsed.
type gesture struct {
	*pb.InputStep
	at, by image.Point
	button pb.PointerButton
	chord  seat.Chord
}

func (d *daemon) SendDesktopInput(ctx context.Context, req *pb.SendDesktopInputRequest) (*pb.SendDesktopInputResponse, error) {
	gestures, pastes, err := plan(req.GetSteps(), d.seat.Reserved)
	if err != nil {
		return nil, err
	}
	a, err := d.open(ctx, control, req.GetApp())
	if err != nil {
		return nil, err
	}
	if pastes {
		if err := needClipboard(ctx); err != nil {
			return nil, err
		}
	}
	done, err := d.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	if _, err := a.requireRunning(ctx); err != nil {
		return nil, err
	}
	h := &hands{app: a, buttons: map[pb.PointerButton]bool{}}
	defer h.letGo(ctx)
	for i, g := range gestures {
		if err := h.make(ctx, g); err != nil {
			return nil, stoppedAt(ctx, i, tool.Name(g.GetAction()), err)
		}
	}
	return &pb.SendDesktopInputResponse{CompletedSteps: uint32(len(gestures)), Note: "sent, not verified"}, nil
}

// plan checks every step before the first event, and says whether any of them pastes.
func plan(steps []*pb.InputStep, reserved func(seat.Chord) bool) (gestures []gesture, pastes bool, err error) {
	var held seat.Modifiers
	var waits time.Duration
	for i, step := range steps {
		g := gesture{
			InputStep: step, at: image.Pt(int(step.GetX()), int(step.GetY())), by: image.Pt(int(step.GetDx()), int(step.GetDy())),
			button: cmp.Or(step.GetButton(), pb.PointerButton_POINTER_BUTTON_LEFT),
		}
		switch action := step.GetAction(); {
		case action == pb.InputAction_INPUT_ACTION_WAIT:
			if waits += time.Duration(step.GetMs()) * time.Millisecond; step.GetMs() == 0 || waits > tool.MaxWait {
				return nil, false, errStep(i, "needs ms, and the waits may add up to %s", tool.MaxWait).WithHint("desktop_act can wait for a condition")
			}
		case action == pb.InputAction_INPUT_ACTION_TYPE:
			untypable := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\n\r", r) }
			if step.GetText() == "" || strings.ContainsFunc(step.GetText(), untypable) || held != 0 {
				return nil, false, errStep(i, "needs text with no control character, and no modifier held").WithHint("a key step presses other keys")
			}
		case action == pb.InputAction_INPUT_ACTION_KEY || step.GetKey() != "":
			if g.chord, err = seat.ParseChord(step.GetKey()); err != nil {
				return nil, false, err
			}
			whole := seat.Chord{Modifiers: held | g.chord.Modifiers, Key: g.chord.Key}
			switch {
			case action == pb.InputAction_INPUT_ACTION_DOWN && g.chord.Key == "":
				held = whole.Modifiers
			case action == pb.InputAction_INPUT_ACTION_UP && g.chord.Key == "":
				held &^= g.chord.Modifiers
			case action != pb.InputAction_INPUT_ACTION_KEY || g.chord.Key == "":
				// A held key would repeat into whichever window came to the front.
				return nil, false, errStep(i, "cannot take the key %q", step.GetKey()).WithHint("key takes a whole chord; down and up take only modifiers")
			}
			if reserved(whole) {
				return nil, false, fault.New(fault.Denied, "steps[%d]: the system would take those keys, and not the app", i).
					WithHint("desktop_app launches, activates and quits apps")
			}
			pastes = pastes || whole.Pastes()
		default:
			if err := g.checkPointer(i); err != nil {
				return nil, false, err
			}
			// On X11 the middle button pastes what is selected in any app.
			pastes = pastes || g.button == pb.PointerButton_POINTER_BUTTON_MIDDLE
		}
		gestures = append(gestures, g)
	}
	return gestures, pastes, nil
}

func (g gesture) checkPointer(i int) error {
	within := func(p image.Point, limit int) bool { return p.In(image.Rect(-limit, -limit, limit+1, limit+1)) }
	scrolls := g.GetAction() == pb.InputAction_INPUT_ACTION_SCROLL
	switch {
	case g.X == nil || g.Y == nil || !within(g.at, maxCoordinate) || !within(g.at.Add(g.by), maxCoordinate):
		return errStep(i, "needs x and y on the screen").WithHint("they are screen points, as in an element's [x,y WxH]")
	case (scrolls || g.GetAction() == pb.InputAction_INPUT_ACTION_DRAG) == (g.by == image.Point{}):
		return errStep(i, "needs dx or dy exactly if it is a drag or a scroll").WithHint("positive is right and down")
	case scrolls && !within(g.by, maxNotches):
		return errStep(i, "scrolls more than %d notches", maxNotches).WithHint("a notch is about three lines")
	}
	return nil
}

func (h *hands) make(ctx context.Context, g gesture) error {
	switch action := g.GetAction(); {
	case action == pb.InputAction_INPUT_ACTION_WAIT:
		return seat.Pause(ctx, time.Duration(g.GetMs())*time.Millisecond)
	case action == pb.InputAction_INPUT_ACTION_TYPE:
		return h.write(ctx, g.GetText())
	case action == pb.InputAction_INPUT_ACTION_KEY:
		return h.press(ctx, g.chord)
	case action == pb.InputAction_INPUT_ACTION_UP && g.chord.Modifiers != 0:
		return h.hold(ctx, h.modifiers&^g.chord.Modifiers)
	case g.chord.Modifiers != 0:
		return h.atFocus(ctx, stroke{}, func() error { return h.hold(ctx, h.modifiers|g.chord.Modifiers) })
	}
	events := []func() error{func() error { return h.seat.Move(ctx, g.at) }}
	presses := false
	button := func(down bool, click int) func() error {
		presses = presses || down
		return func() error { return h.button(ctx, g.button, down, click) }
	}
	switch g.GetAction() {
	case pb.InputAction_INPUT_ACTION_CLICK:
		events = append(events, button(true, 1), button(false, 1))
	case pb.InputAction_INPUT_ACTION_DOUBLE_CLICK:
		events = append(events, button(true, 1), button(false, 1), button(true, 2), button(false, 2))
	case pb.InputAction_INPUT_ACTION_DOWN, pb.InputAction_INPUT_ACTION_DRAG:
		events = append(events, button(true, 1))
	case pb.InputAction_INPUT_ACTION_UP:
		events = append(events, button(false, 1))
	case pb.InputAction_INPUT_ACTION_SCROLL:
		events = append(events, func() error { return h.seat.Scroll(ctx, g.by) })
	}
	if err := h.guard(ctx, g); err != nil {
		return err
	}
	if err := h.atPoint(ctx, g.at, events...); err != nil || !presses {
		return err
	}
	// A press may open a menu, which the guard of the next step must see.
	if err := h.seat.AwaitPresses(ctx); err != nil || g.GetAction() != pb.InputAction_INPUT_ACTION_DRAG {
		return err
	}
	if err := h.drag(ctx, g.at, g.by); err != nil {
		return err
	}
	return h.atPoint(ctx, g.at.Add(g.by), button(false, 1))
}

// guard checks the points of a pointer's gesture before any of its events.
func (h *hands) guard(ctx context.Context, g gesture) error {
	// Whatever ends the call lets go of a held button, so each move with one may be a drop.
	drops := len(h.buttons) > 0 || g.GetAction() == pb.InputAction_INPUT_ACTION_UP
	switch g.GetAction() {
	case pb.InputAction_INPUT_ACTION_MOVE, pb.InputAction_INPUT_ACTION_SCROLL:
		if !drops {
			return nil
		}
	case pb.InputAction_INPUT_ACTION_DRAG:
		// Giving up half way would drop the thing there.
		if err := h.guardPoint(ctx, g.at.Add(g.by), true); err != nil {
			return err
		}
	default:
	}
	if g.button == pb.PointerButton_POINTER_BUTTON_MIDDLE {
		if err := h.allowPaste(ctx); err != nil {
			return err
		}
	}
	// The middle button pastes, and the right one opens a menu that edits the field, as Control does on macOS.
	return h.guardPoint(ctx, g.at, drops || g.button != pb.PointerButton_POINTER_BUTTON_LEFT || h.modifiers&seat.Control != 0)
}

// drag moves with a button held. It may be stopped anywhere, so it rests nowhere that a drop would be refused.
func (h *hands) drag(ctx context.Context, from, by image.Point) error {
	pid, err := h.settledOwner(ctx, from)
	if err != nil {
		return err
	}
	found, err := h.hazards(ctx, pid)
	if err != nil {
		return err
	}
	for stop := 1; stop <= dragStops; stop++ {
		to := from.Add(by.Mul(stop).Div(dragStops))
		if stop == dragStops {
			// The press may have opened a menu.
			err = h.guardPoint(ctx, to, true)
		} else if found.secureAt(to) || found.pastesAt(to) {
			continue
		}
		if err == nil {
			err = h.atPoint(ctx, to, func() error { return h.seat.Move(ctx, to) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var typedKeys = map[rune]seat.Key{'\n': "enter", '\r': "enter", '\t': "tab", ' ': "space"}

func (h *hands) write(ctx context.Context, text string) error {
	typed, inText := 0, false
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		key := stroke{Chord: seat.Chord{Key: cmp.Or(typedKeys[r], seat.Key(r))}, enters: true, inText: inText}
		// A space is checked, and leaves the focus where it was. Tab and Enter may move it.
		inText = (inText || key.Is("space")) && !key.Is("tab enter")
		err := h.atFocus(ctx, key, func() error {
			if key.Is("tab enter") {
				return h.seat.Tap(ctx, key.Key)
			}
			return h.seat.Type(ctx, r)
		})
		if err != nil && typed > 0 {
			return fault.From(err).WithPrefix("after %d characters: ", typed)
		} else if err != nil {
			return err
		}
		typed++
	}
	return nil
}

func (h *hands) press(ctx context.Context, chord seat.Chord) error {
	before := h.modifiers
	chord.Modifiers |= before
	// These only leave a password field, or submit what the operator typed.
	enters := !chord.Is("tab enter escape") || chord.Modifiers&^seat.Shift != 0
	return h.atFocus(ctx, stroke{Chord: chord, enters: enters}, func() error {
		if err := h.hold(ctx, chord.Modifiers); err != nil {
			return err
		}
		return cmp.Or(h.seat.Tap(ctx, chord.Key), h.hold(ctx, before))
	})
}
