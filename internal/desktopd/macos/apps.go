package macos

import (
	"cmp"
	"context"
	"image"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"howett.net/plist"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
)

func (s *Seat) executable(pid int) string {
	var path [4096]byte
	return string(path[:max(s.ProcPidPath(int32(pid), &path[0], uint32(len(path))), 0)])
}

// Identify gives the id of the bundle that the executable is the program of, or else the executable's name.
func (s *Seat) Identify(pid int) string {
	if pid <= 0 {
		return ""
	}
	executable := s.executable(pid)
	if executable == "" {
		return ""
	}
	bundle, bundled := strings.CutSuffix(filepath.Dir(executable), "/Contents/MacOS")
	if !bundled {
		return strings.ToLower(filepath.Base(executable))
	}
	// A bundle that cannot be read stays unknown. Under its program's name it could pass for an app that is not refused.
	return bundleID(bundle)
}

func bundleID(bundle string) string {
	var info struct{ CFBundleIdentifier string }
	if encoded, err := os.ReadFile(filepath.Join(bundle, "Contents", "Info.plist")); err == nil {
		_, _ = plist.Unmarshal(encoded, &info)
	}
	return strings.ToLower(info.CFBundleIdentifier)
}

// Processes goes by windows, since AppKit's list of apps goes stale without a run loop. An app keeps some that never show.
func (s *Seat) Processes(context.Context) (pids []int, err error) {
	all, err := s.windowList(listAll)
	for _, w := range all {
		pids = append(pids, w.PID)
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(pids))), func(pid int) bool {
		executable := s.executable(pid)
		return executable == "" || strings.Contains(executable, ".xpc/") || strings.Contains(executable, ".appex/")
	}), err
}

// appDirs are all that Launch looks in. Asked for a bundle id, Launch Services could pick an app that a job wrote.
var appDirs = []string{"/System/Applications", "/System/Applications/*", "/System/Library/CoreServices", "/Applications", "/Applications/*"}

// Launch goes through Launch Services, so that the app is no child of desktopd and has none of its permissions.
func (s *Seat) Launch(ctx context.Context, app string) error {
	for _, dir := range s.appDirs {
		bundles, _ := filepath.Glob(filepath.Join(dir, "*.app"))
		at := slices.IndexFunc(bundles, func(bundle string) bool { return bundleID(bundle) == app })
		if at < 0 {
			continue
		}
		if output, err := exec.CommandContext(ctx, s.open, "-a", bundles[at]).CombinedOutput(); err != nil {
			return fault.New(fault.Unavailable, "cannot launch %s (%v): %.200s", app, err, strings.TrimSpace(string(output))).
				WithHint("the operator can start it by hand")
		}
		return nil
	}
	return fault.New(fault.NotFound, "no app in the Applications folders has the bundle id %s", app).
		WithHint("an id is like com.apple.calculator; the operator can start other apps by hand")
}

// Quit picks the item of the app's own menu that has the shortcut Command-Q, whatever its language.
func (s *Seat) Quit(_ context.Context, pid int) error {
	p := s.pool()
	defer p.drain()
	bar, err := p.attribute(p.app(pid), "AXMenuBar")
	if err != nil {
		return err
	}
	titles, err := p.elements(bar, "AXChildren", 2)
	if err != nil {
		return err
	}
	menus, err := p.elements(cmp.Or(titles[min(1, len(titles)):]...), "AXChildren", 1)
	if err != nil {
		return err
	}
	items, err := p.elements(cmp.Or(menus...), "AXChildren", element.MaxChildren)
	for _, item := range items {
		shortcut, err := p.attributes(item, "AXMenuItemCmdChar", "AXMenuItemCmdModifiers")
		if err != nil {
			return err
		} else if p.text(shortcut[0]) == "Q" && !p.flag(shortcut[1]) {
			return p.perform(item, "AXPress")
		}
	}
	return cmp.Or(err, error(fault.New(fault.NotFound, "the app has no Quit command").WithHint("desktop_act can press its windows' close buttons")))
}

// window finds a window's element by its frame, and then its title. No public call leads from one to the other.
func (p *pool) window(w seat.Window) (ref, error) {
	candidates, err := p.elements(p.app(w.PID), "AXWindows", element.MaxChildren)
	var placed, titled []ref
	for _, candidate := range candidates {
		values, err := p.attributes(candidate, "AXPosition", "AXSize", "AXTitle")
		if err != nil {
			return 0, err
		} else if p.frame(values[0], values[1]) != w.Frame {
			continue
		}
		if placed = append(placed, candidate); p.text(values[2]) == w.Title {
			titled = append(titled, candidate)
		}
	}
	for _, found := range [][]ref{placed, titled} {
		if len(found) == 1 {
			return found[0], nil
		}
	}
	return 0, cmp.Or(err, error(fault.New(fault.Stale, "the window has moved, is in another Space, or cannot be told from another").WithHint("observe again")))
}

// Activate brings the app forward first, which also switches to its Space.
func (s *Seat) Activate(_ context.Context, w seat.Window) error {
	p := s.pool()
	defer p.drain()
	if err := p.set(p.app(w.PID), "AXFrontmost", s.True); err != nil {
		return err
	}
	window, err := p.window(w)
	if err != nil {
		return err
	}
	if w.Minimised {
		_ = p.set(window, "AXMinimized", s.False) // It may only have been hidden.
	}
	return p.perform(window, "AXRaise")
}

// Place moves first, since a window is not let to grow beyond its screen.
func (s *Seat) Place(_ context.Context, w seat.Window, frame image.Rectangle) error {
	p := s.pool()
	defer p.drain()
	window, err := p.window(w)
	if err == nil && frame.Min != w.Frame.Min {
		err = p.set(window, "AXPosition", p.own(s.AXValueCreate(valuePoint, new(pointOf(frame.Min)))))
	}
	if err == nil && frame.Size() != w.Frame.Size() {
		err = p.set(window, "AXSize", p.own(s.AXValueCreate(valueSize, new(pointOf(frame.Size())))))
	}
	return err
}
