// Package seat is what desktopd needs of an OS: one person's apps, screen, keyboard and pointer.
//
// A back end reports facts and sends events. It checks no grant, and trusts the core to have.
package seat

import (
	"context"
	"image"
	"math"
	"strconv"
	"time"

	"paddock/internal/desktopd/element"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const (
	// Patience is how long an app may take over one answer.
	Patience = 3 * time.Second
	// MaxClipboard is the most bytes that are read from the clipboard.
	MaxClipboard = 1 << 20
)

// The errors that the core tells apart, or that both back ends give.
var (
	ErrFrozen = fault.New(fault.Timeout, "the app does not answer").WithHint("it is busy or frozen; try again later")
	ErrNoTree = fault.New(fault.Unavailable, "the app offers no accessibility tree").
			WithHint("if it has just started, try again; otherwise desktop_screenshot and desktop_input work without one")
	ErrGone        = fault.New(fault.Stale, "the element or its app went away").WithHint("observe again")
	ErrUnsupported = fault.New(fault.InvalidArgument, "the element does not take that action").WithHint("desktop_input can click or type there")
	ErrNotANumber  = fault.New(fault.InvalidArgument, "the element's value is a number").WithHint("give one such as 42 or 0.5")
	ErrUnanswered  = fault.New(fault.OutcomeUnknown, "the app was sent the action and did not answer").WithHint("observe it before repeating that")
	ErrSecure      = fault.New(fault.Denied, "that is a password field, which takes no input from a client").WithHint("the operator must type it themselves")
	ErrNoFocus     = fault.New(fault.Denied, "the app shows a password field, and does not say where its focus is").WithHint("click or focus another element first")
	ErrConcealed   = fault.New(fault.Denied, "the clipboard holds what a password manager marked as secret")
	ErrClipboard   = fault.New(fault.TooLarge, "the clipboard holds more than can be read").WithHint("copy less")
)

// Window is one that is on the screen, or minimised. PID is zero if its owner is unknown.
type Window struct {
	ID    uint32
	PID   int
	Title string
	// Frame includes the decorations.
	Frame image.Rectangle
	// Content is without them. Only X11 gives it.
	Content image.Rectangle
	// Popup is a menu, a tooltip or the like.
	Popup bool
	// Sheer is set if it may be transparent, and can be in no capture of another window.
	Sheer     bool
	Minimised bool
}

// Seat is a back end. Its input methods are called by one goroutine at a time, and the rest by any.
type Seat interface {
	Apps
	Screen
	Input
	// Check exercises the OS's interfaces, and names each permission that is missing.
	Check(context.Context) []*pb.Check
}

// Apps finds, reads and manages apps.
type Apps interface {
	// Processes lists those that have a window or a tree.
	Processes(context.Context) ([]int, error)
	// Identify names a process's app in lower case, or gives nothing if it cannot.
	Identify(pid int) string
	// Tree reads what shows, and with menus the closed menus too. It never reads a secure value.
	Tree(ctx context.Context, pid int, menus bool) (*element.Tree, error)
	// Hit finds the element at a point, in a tree of the process that owns the point. It is nil if the tree lacks it.
	Hit(ctx context.Context, tree *element.Tree, at image.Point) (*element.Node, error)
	Launch(ctx context.Context, app string) error
	// Quit asks, as a person would, so that the app can save its work.
	Quit(ctx context.Context, pid int) error
	Activate(context.Context, Window) error
	Place(context.Context, Window, image.Rectangle) error
}

// Screen reads windows and pixels, and holds the clipboard.
type Screen interface {
	// Windows lists them from front to back.
	Windows(context.Context) ([]Window, error)
	Bounds(context.Context) (image.Rectangle, error)
	// Capture gives an area at one pixel to a point: of the window, or with a zero window of the screen.
	// Where another window covers it, the pixels may be that one's.
	Capture(ctx context.Context, window Window, area image.Rectangle) (*image.RGBA, error)
	ReadClipboard(context.Context) (string, error)
	WriteClipboard(context.Context, string) error
}

// Input sends events, and says where they would go.
type Input interface {
	// PointerOwner is the process that a click at the point would reach, or zero. dragging says that the caller holds a button.
	PointerOwner(ctx context.Context, at image.Point, dragging bool) (pid int, err error)
	// KeyOwner is the process that a key would reach, or zero.
	KeyOwner(context.Context) (pid int, err error)
	// Settle returns once the process has dealt with the events so far.
	Settle(ctx context.Context, pid int) error
	// OpenMenu is the frame of the process's frontmost open menu, or empty.
	OpenMenu(ctx context.Context, pid int) (image.Rectangle, error)
	// SecureFocus reports whether a secure field has the process's focus. With behindMenu, one that had it until a menu opened counts.
	// It fails if it cannot tell, with ErrNoFocus if one shows and nothing seems to have the focus.
	SecureFocus(ctx context.Context, pid int, behindMenu bool) (bool, error)
	// Reserved reports whether the system, and not the app, would take the chord.
	Reserved(Chord) bool

	Move(ctx context.Context, to image.Point) error
	// Button acts where the pointer was moved to. click counts the presses of a multiple click from one.
	Button(ctx context.Context, button pb.PointerButton, down bool, click int) error
	// AwaitPresses returns once Settle would count the buttons' presses among the events so far.
	AwaitPresses(ctx context.Context) error
	Scroll(ctx context.Context, notches image.Point) error
	Hold(ctx context.Context, modifier Modifiers, down bool) error
	// Tap presses and releases a key, under the modifiers that are held.
	Tap(ctx context.Context, key Key) error
	Type(ctx context.Context, character rune) error
}

// ParseNumber reads the new value of a numeric element.
func ParseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, ErrNotANumber
	}
	return number, nil
}

// Pause waits, unless ctx ends first.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// Await tries until done holds or fails, or limit has passed.
func Await(ctx context.Context, limit time.Duration, done func() (bool, error)) (bool, error) {
	const longestPause = 200 * time.Millisecond
	deadline := time.Now().Add(limit)
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, longestPause) {
		if ok, err := done(); ok || err != nil || !time.Now().Before(deadline) {
			return ok, err
		}
		if err := Pause(ctx, min(pause, time.Until(deadline))); err != nil {
			return false, err
		}
	}
}

// Outcome is one line of `adminctl doctor`.
func Outcome(name, working string, err error) *pb.Check {
	if err != nil {
		return fault.From(err).Check(name)
	}
	return &pb.Check{Name: name, Health: pb.Health_HEALTH_OK, Detail: working}
}
