package x11

import (
	"context"
	"image"

	"github.com/jezek/xgb/xproto"

	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
)

// Capture reads from the window itself, so that under a compositor nothing behind it shows through.
func (d *Display) Capture(ctx context.Context, w seat.Window, area image.Rectangle) (*image.RGBA, error) {
	s, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	from := s.root
	if w.ID != 0 {
		if from = s.toplevel(xproto.Window(w.ID)); from == 0 {
			return nil, seat.ErrGone
		}
	}
	corner, err := xproto.TranslateCoordinates(s.Conn, s.root, from, int16(area.Min.X), int16(area.Min.Y)).Reply()
	if err != nil {
		return nil, gone(err)
	}
	reply, err := xproto.GetImage(s.Conn, xproto.ImageFormatZPixmap, xproto.Drawable(from),
		corner.DstX, corner.DstY, uint16(area.Dx()), uint16(area.Dy()), 1<<32-1).Reply()
	if err != nil {
		return nil, gone(err)
	}
	pixels := &image.RGBA{Pix: reply.Data, Stride: 4 * area.Dx(), Rect: area}
	if reply.Depth != 24 && reply.Depth != 32 || len(reply.Data) != pixels.Stride*area.Dy() || xproto.Setup(s.Conn).ImageByteOrder != xproto.ImageOrderLSBFirst {
		return nil, fault.New(fault.Unavailable, "desktopd cannot read a screen of depth %d", reply.Depth).WithHint("run the X server at depth 24")
	}
	for i := 0; i < len(pixels.Pix); i += 4 {
		pixel := pixels.Pix[i : i+4 : i+4]
		pixel[0], pixel[2], pixel[3] = pixel[2], pixel[0], 0xff
	}
	return pixels, nil
}
