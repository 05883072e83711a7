package picture

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"paddock/internal/fault"
)

func encoded(t *testing.T, format string, source image.Image) []byte {
	t.Helper()
	var out bytes.Buffer
	var err error
	switch format {
	case "png":
		err = png.Encode(&out, source)
	case "gif":
		err = gif.Encode(&out, source, nil)
	default:
		err = jpeg.Encode(&out, source, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// fit checks the budget, and returns the image that a client would show.
func fit(t *testing.T, data []byte) (Picture, image.Image) {
	t.Helper()
	got, err := Fit(t.Context(), data)
	if err != nil || !Is(data) {
		t.Fatalf("Is = %v, Fit = %v", Is(data), err)
	}
	shown, format, err := image.Decode(bytes.NewReader(got.Data))
	if err != nil || got.MIME != "image/"+format {
		t.Fatalf("%s decodes as %s, %v", got.MIME, format, err)
	}
	if size := shown.Bounds().Size(); max(size.X, size.Y) > 1568 || base64.StdEncoding.EncodedLen(len(got.Data)) > 700_000 {
		t.Fatalf("%v in %d bytes is over the budget", size, len(got.Data))
	}
	return got, shown
}

func TestWhatFitsIsPassedThrough(t *testing.T) {
	small := image.NewGray(image.Rect(0, 0, 1, 1))
	for format, data := range map[string][]byte{
		"png": encoded(t, "png", small), "gif": encoded(t, "gif", small), "jpeg": encoded(t, "jpeg", small),
		"webp": []byte("RIFF\x1a\x00\x00\x00WEBPVP8L\x0d\x00\x00\x00\x2f\x00\x00\x00\x10\x07\x10\x11\x11\x88\x88\xfe\x07\x00"),
	} {
		if got, _ := fit(t, data); !bytes.Equal(got.Data, data) || got.Note != format+", 1x1 px" {
			t.Errorf("%s: changed, or noted as %q", format, got.Note)
		}
	}
}

func TestALongImageIsScaled(t *testing.T) {
	for _, c := range []struct{ from, to image.Point }{{image.Pt(3136, 100), image.Pt(1568, 50)}, {image.Pt(1, 30000), image.Pt(1, 1568)}} {
		got, shown := fit(t, encoded(t, "png", image.NewGray(image.Rectangle{Max: c.from})))
		if shown.Bounds().Size() != c.to || got.MIME != "image/png" || !strings.Contains(got.Note, "shown at") {
			t.Errorf("%v became %v: %s, %s", c.from, shown.Bounds(), got.MIME, got.Note)
		}
	}
}

func TestNoiseIsShrunkUntilItFitsAndTransparencyIsWhite(t *testing.T) {
	noise := image.NewNRGBA(image.Rect(0, 0, 1200, 1000))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	for i := 3; i < len(noise.Pix); i += 4 {
		noise.Pix[i] = 0xFF
	}
	draw.Draw(noise, image.Rect(0, 0, 100, 100), image.Transparent, image.Point{}, draw.Src)
	got, shown := fit(t, encoded(t, "png", noise))
	if r, _, _, _ := shown.At(20, 20).RGBA(); r < 0xF000 || !strings.Contains(got.Note, "1200x1000") {
		t.Errorf("the corner is %v, and the note %q", shown.At(20, 20), got.Note)
	}
}

func TestOrientation(t *testing.T) {
	// The stored image is white in its top left quarter only.
	stored := image.NewGray(image.Rect(0, 0, 1600, 32))
	draw.Draw(stored, image.Rect(0, 0, 800, 16), image.White, image.Point{}, draw.Src)
	plain := encoded(t, "jpeg", stored)
	for tag, quarter := range []image.Point{1: {0, 0}, 2: {1, 0}, 3: {1, 1}, 4: {0, 1}, 5: {0, 0}, 6: {1, 0}, 7: {1, 1}, 8: {0, 1}, 9: {0, 0}} {
		for _, tiff := range []string{
			"MM\x00\x2A\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string(rune(tag)) + "\x00\x00",
			"II\x2A\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00" + string(rune(tag)) + "\x00\x00\x00",
		} {
			_, shown := fit(t, slices.Concat(plain[:2], []byte{0xFF, 0xE1, 0, byte(8 + len(tiff))}, []byte("Exif\x00\x00"+tiff), plain[2:]))
			size := shown.Bounds().Size()
			at := color.GrayModel.Convert(shown.At(size.X*(1+2*quarter.X)/4, size.Y*(1+2*quarter.Y)/4)).(color.Gray)
			if tall := size.Y > size.X; tall != (5 <= tag && tag <= 8) || at.Y < 200 {
				t.Errorf("orientation %d: %v, with %v in the quarter %v", tag, size, at, quarter)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	good := encoded(t, "png", image.NewGray(image.Rect(0, 0, 64, 64)))
	if _, err := Fit(t.Context(), good[:len(good)-20]); !fault.Is(err, fault.InvalidArgument) {
		t.Errorf("a cut image: %v", err)
	}
	binary.BigEndian.PutUint32(good[16:], 30000)
	binary.BigEndian.PutUint32(good[20:], 30000)
	binary.BigEndian.PutUint32(good[29:], crc32.ChecksumIEEE(good[12:29]))
	if _, err := Fit(t.Context(), good); !fault.Is(err, fault.TooLarge) {
		t.Errorf("a header that claims 900 megapixels: %v", err)
	}
}

func FuzzOrientation(f *testing.F) {
	f.Add([]byte("\xFF\xE1\x00\x1EExif\x00\x00MM\x00\x2A\x00\x00\x00\x08\x00\x09\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00"))
	f.Add([]byte("\xFF\xE1\x00\x10Exif\x00\x00MM\x00\x2A\xFF\xFF\xFF\xFF"))
	f.Fuzz(func(t *testing.T, segments []byte) {
		if turn := orientationOf(append([]byte("\xFF\xD8"), segments...)); turn != upright && !bytes.Contains(segments, []byte("Exif")) {
			t.Errorf("%v with no Exif", turn)
		}
	})
}
