package macos

import (
	"context"
	"image"
	"slices"
	"unsafe"

	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
)

const (
	listOnScreen  = 1
	listOneWindow = 8
	// listAll leaves out only the desktop's own picture and icons.
	listAll = 16

	imageNoShadow  = 1
	imageInPoints  = 16
	bitmapRGBA     = 1 | 4<<12
	maxDisplays    = 32
	popupFromLayer = 20
	menuLayer      = 101
)

var errNoScreen = fault.New(fault.Unavailable, "the window server does not answer").WithHint("the operator must be logged in at the Mac's screen")

// windowList keeps to the layers, if any are given.
func (s *Seat) windowList(options uint32, layers ...float64) (windows []seat.Window, err error) {
	p := s.pool()
	defer p.drain()
	list := p.own(s.CGWindowListCopyWindowInfo(options, 0))
	if list == 0 {
		return nil, errNoScreen
	}
	for _, info := range p.list(list) {
		if !p.is(info, s.CFDictionaryGetTypeID) {
			continue
		}
		number := func(key ref) float64 {
			value, _ := p.number(s.CFDictionaryGetValue(info, key))
			return value
		}
		var frame rect
		if bounds := s.CFDictionaryGetValue(info, s.WindowBounds); p.is(bounds, s.CFDictionaryGetTypeID) {
			s.CGRectMakeWithDictionaryRepresentation(bounds, &frame)
		}
		if layer, alpha := number(s.WindowLayer), number(s.WindowAlpha); alpha > 0 && (layers == nil || slices.Contains(layers, layer)) {
			windows = append(windows, seat.Window{
				ID: uint32(number(s.WindowNumber)), PID: int(number(s.WindowOwner)), Title: p.text(s.CFDictionaryGetValue(info, s.WindowName)),
				// The Dock and the notifications lie over the whole screen, in windows that are nearly all clear.
				Frame: frame.rounded(), Popup: layer >= popupFromLayer || layer < 0, Sheer: layer != 0 || alpha < 1,
			})
		}
	}
	return windows, nil
}

// Windows has titles, and so minimised windows, only with the permission Screen Recording.
func (s *Seat) Windows(context.Context) ([]seat.Window, error) {
	// Only this list is in order.
	windows, err := s.windowList(listAll | listOnScreen)
	if err != nil {
		return nil, err
	}
	all, err := s.windowList(listAll)
	for _, w := range all {
		if w.Title != "" && !w.Popup && !slices.ContainsFunc(windows, func(shown seat.Window) bool { return shown.ID == w.ID }) {
			w.Minimised = true
			windows = append(windows, w)
		}
	}
	return windows, err
}

// OpenMenu goes by the layer that the window server gives to menus.
func (s *Seat) OpenMenu(_ context.Context, pid int) (image.Rectangle, error) {
	menus, err := s.windowList(listAll|listOnScreen, menuLayer)
	if at := slices.IndexFunc(menus, func(w seat.Window) bool { return w.PID == pid }); at >= 0 {
		return menus[at].Frame, nil
	}
	return image.Rectangle{}, err
}

// Bounds spans all displays. Those left of or above the main one have negative coordinates.
func (s *Seat) Bounds(context.Context) (bounds image.Rectangle, err error) {
	var displays [maxDisplays]uint32
	var count uint32
	s.CGGetActiveDisplayList(maxDisplays, &displays[0], &count)
	for _, display := range displays[:min(count, maxDisplays)] {
		bounds = bounds.Union(s.CGDisplayBounds(display).rounded())
	}
	if bounds.Empty() {
		return bounds, errNoScreen
	}
	return bounds, nil
}

// Capture checks the permission first, since without it macOS gives a picture of the wallpaper and no error.
func (s *Seat) Capture(ctx context.Context, w seat.Window, area image.Rectangle) (*image.RGBA, error) {
	if !s.CGPreflightScreenCaptureAccess() {
		return nil, errNoCapture
	}
	if s.CGWindowListCreateImage == nil {
		return s.captureByProgram(ctx, w, area)
	}
	p := s.pool()
	defer p.drain()
	options := uint32(listOnScreen)
	if w.ID != 0 {
		options = listOneWindow
	}
	picture := p.own(s.CGWindowListCreateImage(rectOf(area), options, w.ID, imageNoShadow|imageInPoints))
	if picture == 0 {
		return s.captureByProgram(ctx, w, area)
	}
	// Drawing it settles the format, and the size on a Retina display.
	pixels := image.NewRGBA(area)
	canvas := p.own(s.CGBitmapContextCreate(0, uint64(area.Dx()), uint64(area.Dy()), 8, uint64(pixels.Stride), p.own(s.CGColorSpaceCreateDeviceRGB()), bitmapRGBA))
	if canvas == 0 {
		return nil, errNoScreen
	}
	s.CGContextDrawImage(canvas, rectOf(area.Sub(area.Min)), picture)
	copy(pixels.Pix, unsafe.Slice(s.CGBitmapContextGetData(canvas), len(pixels.Pix))) //nolint:gosec // The context was made with this size.
	return pixels, nil
}
