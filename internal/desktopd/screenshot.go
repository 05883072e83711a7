package desktopd

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"slices"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

const captureTries = 3

var withheld = image.NewUniform(color.RGBA{R: 0x80, G: 0x80, B: 0x80, A: 0xff})

// scene is what one screenshot shows.
type scene struct {
	area image.Rectangle
	// windows are those that touch the area, from front to back.
	windows []seat.Window
	// secrets has the secure fields of each process whose windows may be shown, and no other process.
	secrets map[int][]image.Rectangle
}

func (d *daemon) CaptureDesktop(ctx context.Context, req *pb.CaptureDesktopRequest) (*pb.CaptureDesktopResponse, error) {
	var a app
	var err error
	switch {
	case req.GetApp() != "":
		a, err = d.open(ctx, observe, req.GetApp())
	case req.GetWindow() != 0:
		err = fault.New(fault.InvalidArgument, "window needs app").WithHint("name the app that has the window")
	default:
		err = need(ctx, pb.DesktopAccess_DESKTOP_ACCESS_SCREEN, "")
	}
	if err != nil {
		return nil, err
	}
	for range captureTries {
		var s *scene
		var canvas *image.RGBA
		if req.GetApp() == "" {
			s, canvas, err = d.captureScreen(ctx)
		} else {
			s, canvas, err = a.capture(ctx, req.GetWindow())
		}
		if errors.Is(err, seat.ErrGone) {
			continue
		} else if err != nil {
			return nil, err
		}
		// The masks are right only if no window came, went or moved meanwhile.
		after, err := d.seat.Windows(ctx)
		if err != nil {
			return nil, err
		}
		if slices.EqualFunc(s.windows, touching(after, s.area), func(a, b seat.Window) bool { return a.ID == b.ID && a.Frame == b.Frame }) {
			return s.reply(canvas)
		}
	}
	return nil, fault.New(fault.Stale, "windows kept moving during the capture").WithHint("try again")
}

func touching(windows []seat.Window, area image.Rectangle) []seat.Window {
	return slices.DeleteFunc(slices.Clone(windows), func(w seat.Window) bool { return w.Minimised || !w.Frame.Overlaps(area) })
}

func survey(ctx context.Context, on seat.Seat) (*scene, error) {
	bounds, err := on.Bounds(ctx)
	if err != nil {
		return nil, err
	}
	windows, err := on.Windows(ctx)
	return &scene{area: bounds, windows: touching(windows, bounds), secrets: map[int][]image.Rectangle{}}, err
}

// admit lets a process's windows be shown, once it has painted them and said where its secure fields are.
func (s *scene) admit(ctx context.Context, on seat.Seat, pid int) error {
	if _, done := s.secrets[pid]; done {
		return nil
	}
	if err := on.Settle(ctx, pid); err != nil {
		return err
	}
	fields, err := secureFrames(ctx, on, pid)
	if err == nil {
		s.secrets[pid] = fields
	}
	return err
}

// secureFrames says where a process's secure fields are. One with no tree has none that can be known.
func secureFrames(ctx context.Context, on seat.Seat, pid int) ([]image.Rectangle, error) {
	tree, err := readTrees(ctx, on, false, pid)
	if errors.Is(err, seat.ErrNoTree) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer tree.Release()
	return secureIn(tree), nil
}

func secureIn(tree *element.Tree) (frames []image.Rectangle) {
	for _, window := range tree.Roots {
		for n := range element.Walk(window) {
			if n.Is(element.Secure) && window.Frame.Empty() {
				return []image.Rectangle{image.Rect(-maxCoordinate, -maxCoordinate, maxCoordinate, maxCoordinate)} // It could be anywhere.
			} else if n.Is(element.Secure) {
				frames = append(frames, n.Frame)
			}
		}
	}
	return frames
}

// capture paints the app's own windows, and blanks whatever covers them.
func (a app) capture(ctx context.Context, windowID uint32) (*scene, *image.RGBA, error) {
	s, err := survey(ctx, a.seat)
	if err != nil {
		return nil, nil, err
	}
	var own image.Rectangle
	for _, w := range s.windows {
		if a.owns(w.PID) {
			if windowID == 0 || w.ID == windowID {
				own = own.Union(w.Frame)
			}
			if err := s.admit(ctx, a.seat, w.PID); err != nil {
				return nil, nil, err
			}
		}
	}
	if s.area = s.area.Intersect(own); s.area.Empty() {
		if _, err := a.window(ctx, windowID); err != nil {
			return nil, nil, err
		}
		return nil, nil, fault.New(fault.NotFound, "no such window of %s is on the screen", a.name).WithHint("desktop_app can activate it")
	}
	s.windows = touching(s.windows, s.area)
	canvas := image.NewRGBA(s.area)
	blank(canvas, s.area)
	for _, w := range slices.Backward(s.windows) {
		if _, shown := s.secrets[w.PID]; shown {
			pixels, err := a.seat.Capture(ctx, w, w.Frame.Intersect(s.area))
			if err != nil {
				return nil, nil, err
			}
			draw.Draw(canvas, pixels.Rect, pixels, pixels.Rect.Min, draw.Over)
		} else if !w.Sheer {
			blank(canvas, w.Frame)
		}
	}
	return s, canvas, nil
}

// captureScreen blanks the windows of apps that are refused, unknown or frozen.
func (d *daemon) captureScreen(ctx context.Context) (*scene, *image.RGBA, error) {
	s, err := survey(ctx, d.seat)
	if err != nil {
		return nil, nil, err
	}
	var pids []int
	for _, w := range s.windows {
		pids = append(pids, w.PID)
	}
	names, standing, err := d.sort(ctx, pids)
	if err != nil {
		return nil, nil, err
	}
	for pid, name := range names {
		if _, allowed := standing[name]; allowed {
			if err := s.admit(ctx, d.seat, pid); err != nil && !errors.Is(err, seat.ErrFrozen) {
				return nil, nil, err
			}
		}
	}
	pixels, err := d.seat.Capture(ctx, seat.Window{}, s.area)
	if err != nil {
		return nil, nil, err
	}
	canvas := image.NewRGBA(s.area)
	draw.Draw(canvas, s.area, pixels, s.area.Min, draw.Src)
	for _, w := range slices.Backward(s.windows) {
		if _, shown := s.secrets[w.PID]; !shown {
			blank(canvas, w.Frame)
		} else if !w.Sheer && !w.Popup {
			draw.Draw(canvas, w.Frame, pixels, w.Frame.Min, draw.Src)
		}
	}
	return s, canvas, nil
}

func blank(canvas *image.RGBA, area image.Rectangle) {
	draw.Draw(canvas, area, withheld, image.Point{}, draw.Src)
}

// reply has the picture at full size. The executor fits it to the budget, and sets the scale.
func (s *scene) reply(canvas *image.RGBA) (*pb.CaptureDesktopResponse, error) {
	// The bullets in a password field would give its length away.
	for _, fields := range s.secrets {
		for _, field := range fields {
			blank(canvas, field)
		}
	}
	var encoded bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, canvas); err != nil {
		return nil, err
	}
	return &pb.CaptureDesktopResponse{
		X: new(int32(s.area.Min.X)), Y: new(int32(s.area.Min.Y)), Width: uint32(s.area.Dx()), Height: uint32(s.area.Dy()),
		Note: "flat grey areas are withheld", Image: &pb.Image{MimeType: "image/png", Data: encoded.Bytes()},
	}, nil
}
