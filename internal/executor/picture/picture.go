// Package picture fits an image into a reply.
//
// The bytes are untrusted. A client rejects a whole conversation over one broken
// or oversized image, so only what decodes and fits ever leaves here.
package picture

import (
	"bytes"
	"context"
	"fmt"
	"image"
	_ "image/gif" // Registers the decoder.
	"image/jpeg"
	"image/png"
	"math"

	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // Registers the decoder.

	"paddock/internal/fault"
)

const (
	// MaxSide is the most pixels on a reply's longer side.
	MaxSide = 1568
	// MaxBytes is the most bytes in a reply: 700 KB once they are base64.
	MaxBytes = 700_000 / 4 * 3
	// MaxPixels is the most that is decoded. It admits a 50-megapixel camera.
	MaxPixels = 52_000_000
	// MaxFileBytes is the largest file that is treated as an image.
	MaxFileBytes = 64 << 20

	smallPixels = MaxSide * MaxSide
)

// large lets one image over smallPixels be in memory at a time, since it can take hundreds of megabytes.
var large = make(chan struct{}, 1)

// Picture is an image that fits a reply.
type Picture struct {
	MIME string
	Data []byte
	// Note gives the original's format and size, and what was done to it.
	Note string
}

// Is reports whether a file that starts with head claims to be a PNG, JPEG, GIF or WebP image.
func Is(head []byte) bool {
	for _, magic := range []string{"\x89PNG\r\n\x1A\n", "\xFF\xD8\xFF", "GIF87a", "GIF89a"} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return true
		}
	}
	return len(head) >= 12 && string(head[:4]) == "RIFF" && string(head[8:12]) == "WEBP"
}

// Fit returns data itself if it fits, and otherwise a smaller, upright copy.
func Fit(ctx context.Context, data []byte) (Picture, error) {
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return Picture{}, undecodable(err)
	}
	pixels := int64(config.Width) * int64(config.Height)
	if pixels > MaxPixels {
		return Picture{}, fault.New(fault.TooLarge, "the image is %dx%d px, over the limit of %d pixels", config.Width, config.Height, MaxPixels).
			WithHint("make a smaller copy with job_run, and read that")
	}
	if pixels > smallPixels {
		select {
		case large <- struct{}{}:
			defer func() { <-large }()
		case <-ctx.Done():
			return Picture{}, ctx.Err()
		}
	}
	source, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return Picture{}, undecodable(err)
	}
	if source.Bounds().Empty() {
		return Picture{}, undecodable(image.ErrFormat)
	}
	turn := upright
	if format == "jpeg" {
		turn = orientationOf(data)
	}
	width, height := turn.size(config.Width, config.Height)
	note := fmt.Sprintf("%s, %dx%d px", format, width, height)
	if max(width, height) <= MaxSide && len(data) <= MaxBytes {
		return Picture{MIME: "image/" + format, Data: data, Note: note}, nil
	}
	for fitted := scale(source, turn, MaxSide); ctx.Err() == nil; {
		result, err := encode(fitted, format != "jpeg")
		size := fitted.Bounds().Size()
		if err != nil || len(result.Data) <= MaxBytes {
			result.Note = fmt.Sprintf("%s; shown at %dx%d", note, size.X, size.Y)
			return result, err
		}
		// Bytes grow about as the area does, and the margin makes another round rare.
		shrink := 0.95 * math.Sqrt(float64(MaxBytes)/float64(len(result.Data)))
		fitted = scale(fitted, upright, int(float64(max(size.X, size.Y))*shrink))
	}
	return Picture{}, ctx.Err()
}

func undecodable(cause error) error {
	return fault.New(fault.InvalidArgument, "the image is damaged, or of a kind that cannot be shown (%v)", cause).
		WithHint("set `encoding` to base64 for its bytes")
}

// scale turns source upright, and shrinks it if its longer side is over side.
func scale(source image.Image, turn orientation, side int) *image.RGBA {
	from := source.Bounds()
	width, height := turn.size(from.Dx(), from.Dy())
	if long := max(width, height); long > side {
		width, height = max((width*side+long/2)/long, 1), max((height*side+long/2)/long, 1)
	}
	scaled := image.NewRGBA(image.Rect(0, 0, width, height))
	// Unlike Scale, Transform needs no buffer that grows with the source.
	draw.BiLinear.Transform(scaled, turn.matrix(from, scaled.Bounds().Size()), source, from, draw.Src, nil)
	return scaled
}

// encode prefers PNG for a source that may be a drawing or a screenshot, whose text JPEG would blur.
func encode(fitted *image.RGBA, lossless bool) (Picture, error) {
	var out bytes.Buffer
	if lossless {
		if err := png.Encode(&out, fitted); err != nil || out.Len() <= MaxBytes {
			return Picture{MIME: "image/png", Data: out.Bytes()}, err
		}
		out.Reset()
		// JPEG would show what is transparent as black, which hides dark drawings.
		flat := image.NewRGBA(fitted.Bounds())
		draw.Draw(flat, flat.Bounds(), image.White, image.Point{}, draw.Src)
		draw.Draw(flat, flat.Bounds(), fitted, image.Point{}, draw.Over)
		fitted = flat
	}
	err := jpeg.Encode(&out, fitted, &jpeg.Options{Quality: 82})
	return Picture{MIME: "image/jpeg", Data: out.Bytes()}, err
}
