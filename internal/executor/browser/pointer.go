package browser

import (
	"context"
	"math"
	"time"

	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

// aimed is an element with the pointer on it.
type aimed struct {
	element
	at rect
}

func mouse(kind proto.InputDispatchMouseEventType, at rect, button proto.InputMouseButton, clicks int) proto.InputDispatchMouseEvent {
	return proto.InputDispatchMouseEvent{Type: kind, X: at.X, Y: at.Y, Button: button, ClickCount: clicks}
}

func (e element) point(ctx context.Context, q query) (rect, error) {
	q.Ref = e.ref
	a, err := e.ask(ctx, "point", q)
	if err != nil {
		return rect{}, err
	}
	return e.lift(ctx, a.rect)
}

// locate returns a point at which a click would reach the element.
func (e element) locate(ctx context.Context, passive bool) (rect, error) {
	at, err := e.point(ctx, query{Passive: passive})
	if e.parent != nil && isRefusal(err, notYet) {
		// It may be in view in its frame, and the frame out of view.
		return e.point(ctx, query{Passive: passive, Scroll: true})
	}
	return at, err
}

// aim moves the pointer onto the target, and makes sure that it is still there: hovering can itself move things.
func (a acting) aim(ctx context.Context, g target, passive bool) (got aimed, err error) {
	err = a.when(ctx, g, a.until, func(e element) error {
		at, err := e.locate(ctx, passive)
		if err == nil {
			err = mouse(proto.InputDispatchMouseEventTypeMouseMoved, at, proto.InputMouseButtonNone, 0).Call(a.on(ctx))
		}
		if err != nil {
			return err
		}
		now, err := e.point(ctx, query{Passive: passive, Hovered: e.parent != nil})
		if err == nil && math.Hypot(now.X-at.X, now.Y-at.Y) >= 1 {
			err = &refusal{notYet, "is moving"}
		}
		got = aimed{e, at}
		return err
	})
	return got, err
}

func (a acting) click(ctx context.Context, g target, how pb.Manner) error {
	on, err := a.aim(ctx, g, false)
	if err != nil {
		return err
	}
	button, clicks := proto.InputMouseButtonLeft, 1
	switch how {
	case pb.Manner_MANNER_RIGHT:
		button = proto.InputMouseButtonRight
	case pb.Manner_MANNER_DOUBLE:
		clicks = 2
	}
	for count := 1; count <= clicks && err == nil; count++ {
		a.browser.conn.post(a.session, mouse(proto.InputDispatchMouseEventTypeMousePressed, on.at, button, count))
		err = mouse(proto.InputDispatchMouseEventTypeMouseReleased, on.at, button, count).Call(a.on(ctx))
	}
	if err == nil {
		on.catchUp(ctx)
	}
	return sent(err)
}

// catchUp returns once the events that an input caused are in. Its own answer comes by a faster way.
func (w *world) catchUp(ctx context.Context) {
	_, _ = w.ask(ctx, "nothing", query{}) // The input has been delivered, and whatever follows meets the same error.
}

func (a acting) setChecked(ctx context.Context, g target, want bool) error {
	if got, err := a.askTarget(ctx, g, "checked", query{}); err != nil || got.Checked == want {
		return err
	}
	if err := a.click(ctx, g, pb.Manner_MANNER_LEFT); err != nil {
		return err
	}
	for until := time.Now().Add(duePatience); time.Now().Before(until); pause(ctx) {
		// One that has left the page, as a finished to-do does, has taken the click.
		e, err := a.find(ctx, g)
		if err != nil {
			return sent(context.Cause(ctx))
		}
		if got, err := e.ask(ctx, "checked", query{Ref: e.ref}); err != nil || got.Checked == want {
			return sent(context.Cause(ctx))
		}
	}
	return fault.New(fault.Conflict, "the target was clicked, and its state did not change").WithHint("a radio button is unchecked by checking another")
}

// drag serves both kinds of page: those that follow the pointer, and those that use drag and drop.
func (a acting) drag(ctx context.Context, from, to target) (err error) {
	const moves = 5
	b, left := a.browser, proto.InputMouseButtonLeft
	// Nothing is picked up that could not be put down.
	if err := a.when(ctx, to, a.until, func(e element) error { _, err := e.locate(ctx, true); return err }); err != nil {
		return err
	}
	start, err := a.aim(ctx, from, false)
	if err != nil {
		return err
	}
	b.locked(func() { a.dragged = nil })
	b.conn.post(a.session, proto.InputSetInterceptDrags{Enabled: true}, mouse(proto.InputDispatchMouseEventTypeMousePressed, start.at, left, 1))
	at := start.at
	defer func() {
		b.conn.post(a.session, proto.InputSetInterceptDrags{})
		release := mouse(proto.InputDispatchMouseEventTypeMouseReleased, at, left, 1)
		if err != nil {
			b.conn.post(a.session, proto.InputCancelDragging{}, release)
		} else {
			err = sent(release.Call(a.on(ctx)))
		}
	}()
	// The drag must begin before the way to the target scrolls its source away.
	if err := mouse(proto.InputDispatchMouseEventTypeMouseMoved, rect{X: at.X + 6, Y: at.Y + 6}, left, 0).Call(a.on(ctx)); err != nil {
		return err
	}
	var end rect
	if err := a.when(ctx, to, a.until, func(e element) (err error) { end, err = e.locate(ctx, true); return err }); err != nil {
		return err
	}
	var data *proto.InputDragData
	for i := 1; i <= moves && data == nil; i++ {
		at = rect{X: start.at.X + (end.X-start.at.X)*float64(i)/moves, Y: start.at.Y + (end.Y-start.at.Y)*float64(i)/moves}
		if err := mouse(proto.InputDispatchMouseEventTypeMouseMoved, at, left, 0).Call(a.on(ctx)); err != nil {
			return err
		}
		b.locked(func() { data = a.dragged })
	}
	if at = end; data == nil {
		return nil
	}
	// A page must not name a file for the browser to read.
	data.Files = nil
	for _, kind := range []proto.InputDispatchDragEventType{"dragEnter", "dragOver", "drop"} {
		if err := (proto.InputDispatchDragEvent{Type: kind, X: end.X, Y: end.Y, Data: data}).Call(a.on(ctx)); err != nil {
			return sent(err)
		}
	}
	return nil
}
