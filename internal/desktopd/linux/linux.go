// Package linux is the back end for Linux: AT-SPI2 for trees, and X11 for windows, pixels and input.
// It connects to each on first use, and again after either has gone.
package linux

import (
	"context"
	"errors"
	"image"
	"slices"
	"time"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/linux/atspi"
	"paddock/internal/desktopd/linux/x11"
	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Seat implements seat.Seat.
type Seat struct {
	*x11.Display
	*atspi.Bus
}

// New does not connect yet.
func New() *Seat {
	display := &x11.Display{}
	return &Seat{display, &atspi.Bus{MenuOpen: func(ctx context.Context, pid int) bool {
		menu, err := display.OpenMenu(ctx, pid)
		return err == nil && !menu.Empty()
	}}}
}

// Processes needs only one of its two sources, since Wayland has no X11 and some apps have no tree.
func (s *Seat) Processes(ctx context.Context) ([]int, error) {
	pids, busErr := s.Registered(ctx)
	owners, displayErr := s.Owners(ctx)
	if busErr != nil && displayErr != nil {
		return nil, busErr
	}
	return slices.Compact(slices.Sorted(slices.Values(append(pids, owners...)))), nil
}

// Hit asks the toplevel element that is the window at the point. AT-SPI knows nothing of stacking.
func (s *Seat) Hit(ctx context.Context, tree *element.Tree, at image.Point) (*element.Node, error) {
	windows, err := s.Windows(ctx)
	if err != nil {
		return nil, err
	}
	top := slices.IndexFunc(windows, func(w seat.Window) bool { return !w.Minimised && at.In(w.Frame) })
	if top < 0 {
		return nil, nil
	}
	var best *element.Node
	bestShare := 0.5
	for _, root := range tree.Roots {
		share := area(root.Frame.Intersect(windows[top].Frame)) / area(root.Frame.Union(windows[top].Frame))
		if root.Title == windows[top].Title {
			share *= 1.5
		}
		if share > bestShare {
			best, bestShare = root, share
		}
	}
	if best == nil {
		return nil, nil
	}
	return atspi.Hit(ctx, best, at)
}

func area(r image.Rectangle) float64 { return float64(r.Dx() * r.Dy()) }

// Reserved lists the shortcuts that the usual window managers and the kernel take.
func (*Seat) Reserved(c seat.Chord) bool {
	return c.Has(seat.Command) || c.Has(seat.Control|seat.Alt) || c.Has(seat.Alt) && c.Is("tab escape space ` f1 f2 f3") ||
		c.Has(seat.Control) && c.Is("escape")
}

// Check tries each interface for real.
func (s *Seat) Check(ctx context.Context) []*pb.Check {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, busErr := s.Registered(ctx)
	bus := seat.Outcome("accessibility", "the accessibility bus answers", busErr)
	if busErr == nil && !s.Enabled(ctx) {
		bus.Health, bus.Detail = pb.Health_HEALTH_WARNING, "the accessibility bus answers, but Qt, Chromium and Firefox will offer no tree"
		bus.Remedy = "run `gsettings set org.gnome.desktop.interface toolkit-accessibility true`, and start those apps again"
	}
	_, captureErr := s.Capture(ctx, seat.Window{}, image.Rect(0, 0, 1, 1))
	display := seat.Outcome("screen and input", "the X server allows capture, and has XTEST", captureErr)
	if errors.Is(captureErr, x11.ErrWayland) {
		display.Health = pb.Health_HEALTH_WARNING
	}
	return []*pb.Check{bus, display}
}

func errLaunch(app string, why string) error {
	return fault.New(fault.NotFound, "cannot launch %s: %s", app, why).WithHint("the operator can start it by hand")
}
