package browser

import (
	"bytes"
	"context"
	"image"
	"math"
	"time"

	"github.com/go-rod/rod/lib/proto"

	"paddock/internal/executor/picture"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// maxWidth is the most CSS pixels across that a picture shows. A wider one could not be read.
const maxWidth = 4 * picture.MaxSide

// Capture takes a picture of an element, of a tile of the whole page, counted from 1, or else of the viewport.
func (t *Tab) Capture(ctx context.Context, ref, selector string, tile int, until time.Time) (*pb.CapturePageResponse, error) {
	reply := &pb.CapturePageResponse{TabId: t.ID}
	err := t.use(ctx, until, func(ctx context.Context) error {
		return t.heeding(ctx, func(ctx context.Context) error { return t.capture(ctx, target{ref, selector}, tile, until, reply) })
	})
	return reply, err
}

func (t *Tab) capture(ctx context.Context, g target, tile int, until time.Time, reply *pb.CapturePageResponse) error {
	var box rect
	if g != (target{}) {
		// A picture is of the page as it is, so a mistaken selector need not cost the whole wait.
		err := t.when(ctx, g, earlier(until, time.Now().Add(duePatience)), func(e element) error {
			a, err := e.ask(ctx, "box", query{Ref: e.ref})
			if err == nil {
				box, err = e.lift(ctx, a.rect)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	metrics, err := proto.PageGetLayoutMetrics{}.Call(t.on(ctx))
	if err != nil {
		return err
	}
	v := metrics.CSSVisualViewport
	view := rect{v.PageX, v.PageY, v.ClientWidth, v.ClientHeight}
	area, tiles := tileOf(max(metrics.CSSContentSize.Width, view.Width), max(metrics.CSSContentSize.Height, view.Height), tile)
	switch {
	case tile > tiles:
		return fault.New(fault.InvalidArgument, "the page has no tile %d", tile).WithHint("it has 1 to %d", tiles)
	case g != target{}:
		area = rect{max(view.X+box.X, 0), max(view.Y+box.Y, 0), min(box.Width, maxWidth), min(box.Height, maxWidth)}
	case tile == 0:
		area = view
	}
	area = rect{math.Round(area.X), math.Round(area.Y), max(math.Round(area.Width), 1), max(math.Round(area.Height), 1)}
	const slack = 1
	shot, err := proto.PageCaptureScreenshot{
		Clip: &proto.PageViewport{X: area.X, Y: area.Y, Width: area.Width, Height: area.Height, Scale: min(1, picture.MaxSide/max(area.Width, area.Height))},
		CaptureBeyondViewport: area.X < view.X-slack || area.Y < view.Y-slack ||
			area.X+area.Width > view.X+view.Width+slack || area.Y+area.Height > view.Y+view.Height+slack,
	}.Call(t.on(ctx))
	if err != nil {
		return err
	}
	fitted, err := picture.Fit(ctx, shot.Data)
	if err != nil {
		return err
	}
	size, _, err := image.DecodeConfig(bytes.NewReader(fitted.Data))
	reply.OffsetX, reply.OffsetY, reply.Width, reply.Height = new(uint32(area.X)), new(uint32(area.Y)), uint32(area.Width), uint32(area.Height)
	reply.Scale, reply.Tiles = math.Round(1000*float64(size.Width)/area.Width)/1000, uint32(tiles)
	reply.Image = &pb.Image{MimeType: fitted.MIME, Data: fitted.Data}
	return err
}

// tileOf cuts a page into tiles, top to bottom, each of which fits a reply at the scale that its width allows.
func tileOf(width, height float64, tile int) (area rect, tiles int) {
	width, height = min(math.Ceil(width), maxWidth), math.Ceil(height)
	side := max(width, picture.MaxSide)
	top := float64(tile-1) * side
	return rect{0, top, width, min(side, height-top)}, int(math.Ceil(height / side))
}
