package atspi

import (
	"context"
	"image"

	"paddock/internal/desktopd/element"
)

// The values of AtspiCoordType.
const (
	screenCoordinates = uint32(0)
	windowCoordinates = uint32(1)
)

// Relative reports whether a window's frames start at its own corner, and not at the screen's.
func Relative(window *element.Node) bool { return window.Control.(*control).app.gtk4.Load() }

// Place turns the frames of a window and its elements into screen points.
func Place(window *element.Node, scale int, offset image.Point) {
	top := window.Control.(*control)
	top.scale, top.offset = scale, offset
	for n := range element.Walk(window) {
		n.Frame = image.Rectangle{Min: n.Frame.Min.Mul(scale), Max: n.Frame.Max.Mul(scale)}.Add(offset)
	}
}

func (a *app) coordinates() uint32 {
	if a.gtk4.Load() {
		return windowCoordinates
	}
	return screenCoordinates
}

// Hit descends from a window to the innermost element at a point.
func Hit(ctx context.Context, window *element.Node, at image.Point) (*element.Node, error) {
	top := window.Control.(*control)
	l, err := top.app.reading(ctx)
	if err != nil {
		return nil, err
	}
	path := top.path
	at = at.Sub(top.offset).Div(max(top.scale, 1))
	for range element.MaxDepth {
		var inner ref
		err := l.one(ctx, method(path, "Component.GetAccessibleAtPoint", &inner, int32(at.X), int32(at.Y), top.app.coordinates()))
		if declined(err) || err == nil && (inner.Path == nullPath || inner.Path == path) {
			break
		} else if err != nil || inner.Name != top.app.root.Name {
			return nil, err
		}
		path = inner.Path
	}
	for n := range element.Walk(window) {
		if n.Control.(*control).path == path {
			return n, nil
		}
	}
	return nil, nil
}
