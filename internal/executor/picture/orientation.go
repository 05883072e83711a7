package picture

import (
	"bytes"
	"encoding/binary"
	"image"

	"golang.org/x/image/math/f64"
)

// orientation is what must be done to stored pixels to show them upright: first
// swap the axes, then mirror the result.
type orientation struct{ swap, mirrorX, mirrorY bool }

var upright orientation

// orientations is indexed by the value of the Exif tag.
var orientations = [...]orientation{
	2: {mirrorX: true},
	3: {mirrorX: true, mirrorY: true},
	4: {mirrorY: true},
	5: {swap: true},
	6: {swap: true, mirrorX: true},
	7: {swap: true, mirrorX: true, mirrorY: true},
	8: {swap: true, mirrorY: true},
}

func (o orientation) size(width, height int) (int, int) {
	if o.swap {
		return height, width
	}
	return width, height
}

// matrix maps the stored rectangle onto an upright one of the given size.
func (o orientation) matrix(from image.Rectangle, to image.Point) f64.Aff3 {
	width, height := o.size(from.Dx(), from.Dy())
	left, top := o.size(from.Min.X, from.Min.Y)
	scaleX, shiftX := axis(left, width, to.X, o.mirrorX)
	scaleY, shiftY := axis(top, height, to.Y, o.mirrorY)
	if o.swap {
		return f64.Aff3{0, scaleX, shiftX, scaleY, 0, shiftY}
	}
	return f64.Aff3{scaleX, 0, shiftX, 0, scaleY, shiftY}
}

func axis(start, length, to int, mirror bool) (scale, shift float64) {
	scale = float64(to) / float64(length)
	if mirror {
		return -scale, float64(to) + scale*float64(start)
	}
	return scale, -scale * float64(start)
}

// orientationOf reads a JPEG's Exif orientation. Without a readable one, the image is upright.
func orientationOf(jpeg []byte) orientation {
	const app1, startOfScan = 0xE1, 0xDA
	for rest := jpeg[2:]; len(rest) >= 4 && rest[0] == 0xFF && rest[1] != startOfScan; {
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if end < 4 || end > len(rest) {
			break
		}
		if tiff, ok := bytes.CutPrefix(rest[4:end], []byte("Exif\x00\x00")); ok && rest[1] == app1 {
			return orientationInTIFF(tiff)
		}
		rest = rest[end:]
	}
	return upright
}

func orientationInTIFF(tiff []byte) orientation {
	const headerBytes, entryBytes, orientationTag = 8, 12, 0x0112
	if len(tiff) < headerBytes {
		return upright
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := int(order.Uint32(tiff[4:]))
	if directory+2 > len(tiff) {
		return upright
	}
	entries := tiff[directory+2:]
	for range min(int(order.Uint16(tiff[directory:])), len(entries)/entryBytes) {
		if value := int(order.Uint16(entries[8:])); order.Uint16(entries) == orientationTag && value < len(orientations) {
			return orientations[value]
		}
		entries = entries[entryBytes:]
	}
	return upright
}
