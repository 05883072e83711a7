package picture

import (
	"bytes"
	"errors"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"testing"

	"paddock/internal/fault/faulttest"
)

// Only what decodes and fits ever leaves.
func FuzzFit(f *testing.F) {
	var small, wide, photo bytes.Buffer
	strip := image.NewGray(image.Rect(0, 0, MaxSide+1, 1))
	if err := errors.Join(gif.Encode(&small, image.NewGray(image.Rect(0, 0, 2, 2)), &gif.Options{NumColors: 2}), png.Encode(&wide, strip), jpeg.Encode(&photo, strip, nil)); err != nil {
		f.Fatal(err)
	}
	for _, seed := range []*bytes.Buffer{&small, &wide, &photo} {
		f.Add(seed.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// A large one takes longer than the fuzzer allows.
		if claimed, _, _ := image.DecodeConfig(bytes.NewReader(data)); claimed.Width*claimed.Height > smallPixels {
			return
		}
		fitted, err := Fit(t.Context(), data)
		if faulttest.Refused(t, err) {
			return
		}
		shown, format, err := image.Decode(bytes.NewReader(fitted.Data))
		if err != nil || fitted.MIME != "image/"+format || len(fitted.Data) > MaxBytes || max(shown.Bounds().Dx(), shown.Bounds().Dy()) > MaxSide {
			t.Errorf("%s, of %d bytes (%s): %v", fitted.MIME, len(fitted.Data), fitted.Note, err)
		}
	})
}
