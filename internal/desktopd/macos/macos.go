// Package macos is the back end for macOS: Accessibility for trees, and Core Graphics for windows, pixels and input.
//
// It builds everywhere so that it can be tested against a fake framework. Only
// darwin files may import it: purego makes a Linux binary dynamically linked.
package macos

import (
	"cmp"
	"context"
	"errors"
	"image"
	"slices"
	"sync"
	"sync/atomic"

	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Frameworks are the real libraries.
var Frameworks = []string{
	"/System/Library/Frameworks/CoreFoundation.framework/CoreFoundation",
	"/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics",
	"/System/Library/Frameworks/ApplicationServices.framework/ApplicationServices",
	"/usr/lib/libSystem.B.dylib",
}

var (
	errNoAccessibility = errPermission("Accessibility", "")
	errNoCapture       = errPermission("Screen Recording", ", and then run `adminctl install` to start it again; trees and actions work without it")
)

func errPermission(name, more string) error {
	return fault.New(fault.Unavailable, "macOS has not given the app Paddock Desktop the permission %s", name).
		WithHint("the operator can turn it on in System Settings > Privacy & Security > %s%s", name, more)
}

// Seat implements seat.Seat.
type Seat struct {
	*api
	// open is the program that launches the apps in appDirs.
	open    string
	appDirs []string
	// screencapture is the program that captures where Core Graphics no longer does.
	screencapture string
	// board serialises the Pasteboard Manager, which is not safe for threads.
	board sync.Mutex

	// These belong to the one call that is sending input.
	pointer image.Point
	held    seat.Modifiers
	button  pb.PointerButton
	// jolted is set by an event that may move the focus, until the next Settle.
	jolted atomic.Bool
}

// Open loads the libraries, and fails unless they behave as their bindings expect.
func Open(libraries ...string) (seat.Seat, error) {
	loaded, err := load(libraries)
	s := &Seat{api: loaded, open: "/usr/bin/open", appDirs: appDirs, screencapture: "/usr/sbin/screencapture"}
	if err == nil {
		err = s.selfTest()
	}
	if err != nil {
		return nil, fault.New(fault.Unavailable, "desktopd does not work on this version of macOS: %v", err).WithHint("please report this")
	}
	p := s.pool()
	defer p.drain()
	// Set on the system-wide element, it holds for every element.
	s.AXUIElementSetMessagingTimeout(p.own(s.AXUIElementCreateSystemWide()), float32(seat.Patience.Seconds()))
	return s, nil
}

// selfTest passes each kind of argument through the frameworks and back. It needs no permission, and posts nothing.
func (s *Seat) selfTest() (err error) {
	p := s.pool()
	defer p.drain()
	expect := func(what string, ok bool) {
		if !ok {
			err = errors.Join(err, errors.New(what+" came back wrong"))
		}
	}
	s.CGMainDisplayID() // It opens the connection to the window server.
	const sample = "é日🙂"
	at, half := point{12, 34}, 0.5
	expect("a string", p.text(p.str(sample)) == sample)
	number, _ := p.number(p.own(s.CFNumberCreate(0, numberFloat64, &half)))
	expect("a number", number == half)
	expect("a boolean", p.flag(s.True) && !p.flag(s.False))
	expect("an Accessibility point", p.pair(p.own(s.AXValueCreate(valuePoint, &at)), valuePoint) == at)
	event := p.own(s.CGEventCreateMouseEvent(0, eventMoved, at, 0))
	expect("an event's location", event != 0 && s.CGEventGetLocation(event) == at)
	return err
}

// Check also has macOS ask for each permission that is missing, which puts the app in the list in System Settings.
func (s *Seat) Check(ctx context.Context) []*pb.Check {
	p := s.pool()
	defer p.drain()
	windows, windowsErr := s.Windows(ctx)
	bounds, boundsErr := s.Bounds(ctx)

	accessErr := errNoAccessibility
	if s.AXIsProcessTrustedWithOptions(p.own(s.CFDictionaryCreate(0, &s.Prompt, &s.True, 1, s.KeyCallbacks, s.ValueCallbacks))) {
		accessErr = nil
		if front := slices.IndexFunc(windows, func(w seat.Window) bool { return !w.Popup }); front >= 0 {
			tree, err := s.Tree(ctx, windows[front].PID, false)
			if err == nil {
				tree.Release()
			} else if !errors.Is(err, seat.ErrNoTree) {
				accessErr = err
			}
		}
	}
	_, captureErr := s.Capture(ctx, seat.Window{}, image.Rectangle{Min: bounds.Min, Max: bounds.Min.Add(image.Pt(8, 8))})
	if errors.Is(captureErr, errNoCapture) {
		s.CGRequestScreenCaptureAccess()
	}
	return []*pb.Check{
		seat.Outcome("frameworks", "the bindings pass their self-test, and list the windows", cmp.Or(s.selfTest(), windowsErr, boundsErr)),
		seat.Outcome("Accessibility", "it is given, and the front app's tree can be read", accessErr),
		seat.Outcome("Screen Recording", "it is given, and a capture works", captureErr),
	}
}
