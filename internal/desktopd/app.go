package desktopd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	observe = pb.DesktopAccess_DESKTOP_ACCESS_OBSERVE
	control = pb.DesktopAccess_DESKTOP_ACCESS_CONTROL
	// maxWindowLines keeps an app with very many windows from filling a reply.
	maxWindowLines = 24
)

// app is one that the executor has let this call use. Nothing else reads a tree.
type app struct {
	seat seat.Seat
	name string
}

func (d *daemon) open(ctx context.Context, access pb.DesktopAccess, name string) (app, error) {
	if err := need(ctx, access, name); err != nil {
		return app{}, err
	}
	return app{d.seat, strings.ToLower(strings.TrimSpace(name))}, nil
}

// owns looks each time, since a process can become another program.
func (a app) owns(pid int) bool { return pid > 0 && a.seat.Identify(pid) == a.name }

func (a app) processes(ctx context.Context) ([]int, error) {
	pids, err := a.seat.Processes(ctx)
	return slices.DeleteFunc(pids, func(pid int) bool { return !a.owns(pid) }), err
}

func (a app) errNotRunning() error {
	return fault.New(fault.NotFound, "%s is not running", a.name).WithHint("desktop_observe with no app lists those that are, and desktop_app launches one")
}

func (a app) requireRunning(ctx context.Context) ([]int, error) {
	pids, err := a.processes(ctx)
	if err == nil && len(pids) == 0 {
		err = a.errNotRunning()
	}
	return pids, err
}

// tree reads all of the app's processes. It is empty if there are none.
func (a app) tree(ctx context.Context, menus bool) (*element.Tree, error) {
	pids, err := a.processes(ctx)
	if err != nil {
		return nil, err
	}
	return readTrees(ctx, a.seat, menus, pids...)
}

func readTrees(ctx context.Context, from seat.Seat, menus bool, pids ...int) (*element.Tree, error) {
	whole, treeless := &element.Tree{}, 0
	for _, pid := range pids {
		switch part, err := from.Tree(ctx, pid, menus); {
		case errors.Is(err, seat.ErrNoTree):
			if treeless++; treeless == len(pids) {
				return nil, err
			}
		case errors.Is(err, seat.ErrGone):
		case err != nil:
			whole.Release()
			return nil, err
		default:
			whole.Add(part)
		}
	}
	whole.Seal()
	return whole, nil
}

// windows lists the app's own, from front to back, without menus and tooltips.
func (a app) windows(ctx context.Context) ([]seat.Window, error) {
	all, err := a.seat.Windows(ctx)
	return slices.DeleteFunc(all, func(w seat.Window) bool { return w.Popup || !a.owns(w.PID) }), err
}

// window finds one by its id, or with zero the frontmost.
func (a app) window(ctx context.Context, id uint32) (seat.Window, error) {
	windows, err := a.windows(ctx)
	if err != nil {
		return seat.Window{}, err
	}
	if at := slices.IndexFunc(windows, func(w seat.Window) bool { return id == 0 || w.ID == id }); at >= 0 {
		return windows[at], nil
	}
	if _, err := a.requireRunning(ctx); err != nil {
		return seat.Window{}, err
	}
	return seat.Window{}, fault.New(fault.NotFound, "%s has no such window", a.name).WithHint("desktop_observe with no app lists its windows")
}

func describeWindows(windows []seat.Window, indent string) (lines []string) {
	for i, w := range windows {
		if i == maxWindowLines {
			return append(lines, fmt.Sprintf("%s(%d more)", indent, len(windows)-i))
		}
		place := element.Place(w.Frame)
		if w.Minimised {
			place = "minimised"
		}
		lines = append(lines, fmt.Sprintf("%swindow %d %s %s", indent, w.ID, element.Quote(w.Title, element.Brief), place))
	}
	return lines
}

// stoppedAt says which step of a sequence failed, and so which were done.
func stoppedAt(ctx context.Context, done int, action string, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = context.Cause(ctx)
	}
	failure := fault.From(err).WithPrefix("step %d (%s): ", done+1, action)
	failure.CompletedSteps = new(uint32(done))
	return failure
}

func errStep(index int, format string, args ...any) *fault.Error {
	return fault.New(fault.InvalidArgument, "steps[%d] %s", index, fmt.Sprintf(format, args...))
}
