package macos

import (
	"context"
	"fmt"
	"image"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/image/draw"

	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
)

// captureByProgram has the system's screencapture take the picture. As desktopd's child, it has desktopd's permission.
func (s *Seat) captureByProgram(ctx context.Context, w seat.Window, area image.Rectangle) (*image.RGBA, error) {
	dir, err := os.MkdirTemp("", "paddock-capture-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	file, frame, what := filepath.Join(dir, "capture.png"), w.Frame, fmt.Sprint("-l", w.ID)
	if w.ID == 0 {
		frame, what = area, fmt.Sprintf("-R%d,%d,%d,%d", area.Min.X, area.Min.Y, area.Dx(), area.Dy())
	}
	ctx, cancel := context.WithTimeout(ctx, 2*seat.Patience)
	defer cancel()
	// -x makes no sound, and -o leaves out the shadow.
	output, runErr := exec.CommandContext(ctx, s.screencapture, "-x", "-o", "-tpng", what, file).CombinedOutput()
	encoded, err := os.Open(file)
	if err != nil && w.ID != 0 && !s.shows(w) {
		return nil, seat.ErrGone
	} else if err != nil {
		return nil, fault.New(fault.Unavailable, "macOS gave no picture (%v): %.200q", runErr, output).WithHint("run `adminctl doctor`; trees and actions still work")
	}
	defer encoded.Close()
	picture, err := png.Decode(encoded)
	if err != nil {
		return nil, err
	}
	// A sheet that overhangs its window makes the picture larger, and then no mask would be in its place.
	scale := max(picture.Bounds().Dx()/max(frame.Dx(), 1), 1)
	if picture.Bounds().Size() != frame.Size().Mul(scale) {
		return nil, fault.New(fault.Unavailable, "macOS gave a picture of another size than was asked for").WithHint("trees and actions still work")
	}
	pixels := image.NewRGBA(area)
	draw.ApproxBiLinear.Scale(pixels, frame, picture, picture.Bounds(), draw.Src, nil)
	return pixels, nil
}

func (s *Seat) shows(w seat.Window) bool {
	windows, _ := s.windowList(listAll | listOnScreen)
	return slices.ContainsFunc(windows, func(other seat.Window) bool { return other.ID == w.ID })
}
