package atspi

import (
	"context"
	"errors"
	"image"
	"slices"
	"strings"

	"github.com/godbus/dbus/v5"

	"paddock/internal/desktopd/seat"
)

const maxActions = 16

// control implements element.Control.
type control struct {
	app              *app
	path, parent     dbus.ObjectPath
	numeric, mayMask bool
	// These two are a window's, once it is placed.
	scale  int
	offset image.Point
}

// act makes a call that changes something. If the app answers with a boolean, that goes to accepted.
func (c *control) act(ctx context.Context, r *request) error {
	l, done, err := c.app.acting(ctx)
	if err != nil {
		return err
	}
	defer done()
	err = l.one(ctx, r)
	switch accepted, answers := r.into.(*bool); {
	case declined(err), err == nil && answers && !*accepted:
		return seat.ErrUnsupported
	case errors.Is(err, seat.ErrGone):
		return nil // The action made the app exit.
	case errors.Is(err, seat.ErrFrozen):
		return seat.ErrUnanswered
	}
	return err
}

// do runs the first of the named actions that the element has.
func (c *control) do(ctx context.Context, wanted ...string) error {
	l, err := c.app.reading(ctx)
	if err != nil {
		return err
	}
	var count int32
	if err := l.all(ctx, property(c.path, "Action", "NActions", &count)); err != nil {
		return err
	}
	// GetActions would give them in one call, but translated.
	names := make([]string, min(max(count, 0), maxActions))
	var questions []*request
	for i := range names {
		questions = append(questions, method(c.path, "Action.GetName", &names[i], int32(i)))
	}
	if err := l.all(ctx, questions...); err != nil {
		return err
	}
	for _, want := range wanted {
		if at := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, want) }); at >= 0 {
			return c.act(ctx, method(c.path, "Action.DoAction", new(bool), int32(at)))
		}
	}
	return seat.ErrUnsupported
}

func (c *control) Press(ctx context.Context) error {
	return c.do(ctx, "click", "press", "toggle", "check", "uncheck", "activate", "jump", "open", "select", "doDefault", "default.activate")
}

func (c *control) ShowMenu(ctx context.Context) error {
	return c.do(ctx, "showContextMenu", "showMenu", "menu.popup", "menu")
}

func (c *control) Focus(ctx context.Context) error {
	return c.act(ctx, method(c.path, "Component.GrabFocus", new(bool)))
}

func (c *control) setText(ctx context.Context, text string) error {
	return c.act(ctx, method(c.path, "EditableText.SetTextContents", new(bool), text))
}

func (c *control) SetValue(ctx context.Context, value string) error {
	if c.mayMask {
		if err := c.refuseMasked(ctx, value); err != nil {
			return err
		}
	}
	if !c.numeric {
		return c.setText(ctx, value)
	}
	number, err := seat.ParseNumber(value)
	if err != nil {
		return err
	}
	return c.act(ctx, &request{
		path: c.path, method: "org.freedesktop.DBus.Properties.Set", args: []any{prefix + "Value", "CurrentValue", dbus.MakeVariant(number)},
	})
}

func (c *control) Select(ctx context.Context) error {
	l, err := c.app.reading(ctx)
	if err != nil {
		return err
	}
	var index int32
	if err := l.one(ctx, method(c.path, "Accessible.GetIndexInParent", &index)); declined(err) {
		return seat.ErrUnsupported
	} else if err != nil {
		return err
	}
	return c.act(ctx, method(c.parent, "Selection.SelectChild", new(bool), index))
}
