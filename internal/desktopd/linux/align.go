package linux

import (
	"context"
	"image"
	"slices"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/linux/atspi"
	"paddock/internal/desktopd/seat"
)

const maxScale = 4

// Tree gives frames in the X server's pixels. GTK's own are divided by its scale on a
// dense screen, and GTK 4's start at the window's corner.
func (s *Seat) Tree(ctx context.Context, pid int, menus bool) (*element.Tree, error) {
	tree, err := s.Bus.Tree(ctx, pid, menus)
	if err != nil {
		return nil, err
	}
	windows, err := s.Windows(ctx)
	if err != nil {
		return tree, nil //nolint:nilerr // With no X server there are no points, and frames serve only as fingerprints.
	}
	windows = slices.DeleteFunc(windows, func(w seat.Window) bool { return w.PID != pid })
	for _, root := range tree.Roots {
		scale, offset, found := align(root, atspi.Relative(root), windows)
		if found {
			atspi.Place(root, scale, offset)
		} else if atspi.Relative(root) {
			// No place is better than a wrong one.
			for n := range element.Walk(root) {
				n.Frame = image.Rectangle{}
			}
		}
	}
	return tree, nil
}

// align finds the window that a toplevel element is, by its place and size at the least scale that fits.
func align(root *element.Node, relative bool, windows []seat.Window) (scale int, offset image.Point, found bool) {
	for scale = 1; scale <= maxScale; scale++ {
		near := func(own, actual image.Point) bool {
			return own.Mul(scale).Sub(actual).In(image.Rect(-2*scale, -2*scale, 2*scale+1, 2*scale+1))
		}
		for _, w := range windows {
			if relative && w.Title == root.Title && near(root.Frame.Size(), w.Content.Size()) {
				return scale, w.Content.Min.Sub(root.Frame.Min.Mul(scale)), true
			}
			for _, actual := range []image.Rectangle{w.Frame, w.Content} {
				if !relative && near(root.Frame.Min, actual.Min) && near(root.Frame.Max, actual.Max) {
					return scale, image.Point{}, true
				}
			}
		}
	}
	return 0, image.Point{}, false
}
