package macos

import (
	"context"
	"slices"

	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
)

type axError int32

const (
	axIllegalArgument      axError = -25201
	axInvalidElement       axError = -25202
	axCannotComplete       axError = -25204
	axAttributeUnsupported axError = -25205
	axActionUnsupported    axError = -25206
	axNotImplemented       axError = -25208
	axDisabled             axError = -25211
)

// reading is the error of a read. An attribute that an element lacks is none.
func (code axError) reading() error {
	switch code {
	case axInvalidElement:
		return seat.ErrGone
	case axCannotComplete:
		return seat.ErrFrozen
	case axDisabled:
		return errNoAccessibility
	}
	return nil
}

// acting is the error of a change.
func (code axError) acting() error {
	switch code {
	case 0:
		return nil
	case axCannotComplete:
		return seat.ErrUnanswered
	case axIllegalArgument, axAttributeUnsupported, axActionUnsupported, axNotImplemented:
		return seat.ErrUnsupported
	}
	if err := code.reading(); err != nil {
		return err
	}
	return fault.New(fault.Conflict, "the app refused the action, with the Accessibility error %d", code).WithHint("observe again")
}

func (p *pool) trusted() error {
	if !p.AXIsProcessTrustedWithOptions(0) {
		return errNoAccessibility
	}
	return nil
}

func (p *pool) app(pid int) ref { return p.own(p.AXUIElementCreateApplication(int32(pid))) }

func (p *pool) attribute(of ref, name string) (ref, error) {
	if !p.is(of, p.AXUIElementGetTypeID) {
		return 0, nil
	}
	var value ref
	code := p.AXUIElementCopyAttributeValue(of, p.str(name), &value)
	return p.own(value), code.reading()
}

// attributes gets several in one message. The result has a place for each name.
func (p *pool) attributes(of ref, names ...string) ([]ref, error) {
	keys := make([]ref, len(names))
	for i, name := range names {
		keys[i] = p.str(name)
	}
	var values ref
	var code axError
	if p.is(of, p.AXUIElementGetTypeID) {
		code = p.AXUIElementCopyMultipleAttributeValues(of, p.own(p.CFArrayCreate(0, &keys[0], int64(len(keys)), p.ArrayCallbacks)), 0, &values)
	}
	clear(keys)
	copy(keys, p.list(p.own(values)))
	return keys, code.reading()
}

func (p *pool) elements(of ref, name string, most int) ([]ref, error) {
	if !p.is(of, p.AXUIElementGetTypeID) {
		return nil, nil
	}
	var values ref
	code := p.AXUIElementCopyAttributeValues(of, p.str(name), 0, int64(most), &values)
	return slices.DeleteFunc(p.list(p.own(values)), func(item ref) bool { return !p.is(item, p.AXUIElementGetTypeID) }), code.reading()
}

func (p *pool) set(of ref, name string, value ref) error {
	return p.AXUIElementSetAttributeValue(of, p.str(name), value).acting()
}

func (p *pool) perform(on ref, action string) error {
	// An app answers only when the menu or dialog that the action opened has closed. It was sent, and must not be sent again.
	if code := p.AXUIElementPerformAction(on, p.str(action)); code != axCannotComplete {
		return code.acting()
	}
	return nil
}

func (p *pool) pid(of ref) int {
	var pid int32
	if p.is(of, p.AXUIElementGetTypeID) {
		p.AXUIElementGetPid(of, &pid)
	}
	return int(pid)
}

// control implements element.Control.
type control struct {
	*pool
	element ref
	numeric bool
}

// do is the last moment at which a call that has been stopped can hold back.
func do(ctx context.Context, act func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return act()
}

func (c *control) Press(ctx context.Context) error {
	return do(ctx, func() error { return c.perform(c.element, "AXPress") })
}

func (c *control) ShowMenu(ctx context.Context) error {
	return do(ctx, func() error { return c.perform(c.element, "AXShowMenu") })
}

func (c *control) Focus(ctx context.Context) error {
	return do(ctx, func() error { return c.set(c.element, "AXFocused", c.True) })
}

func (c *control) Select(ctx context.Context) error {
	return do(ctx, func() error { return c.set(c.element, "AXSelected", c.True) })
}

func (c *control) SetValue(ctx context.Context, text string) error {
	value := c.str(text)
	if c.numeric {
		number, err := seat.ParseNumber(text)
		if err != nil {
			return err
		}
		value = c.own(c.CFNumberCreate(0, numberFloat64, &number))
	}
	return do(ctx, func() error { return c.set(c.element, "AXValue", value) })
}
