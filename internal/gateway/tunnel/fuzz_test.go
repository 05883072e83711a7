package tunnel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"
)

// Frames pass unchanged, up to the first ping too many. A body is never taken for a frame.
func FuzzFrames(f *testing.F) {
	ping := []byte{0, pingFrame, 0, 1, 0, 0, 0, 0, 0, 0, 0, 9}
	f.Add(bytes.Repeat(ping, pingBurst+1))
	f.Add(slices.Concat([]byte{0, dataFrame, 0, 0, 0, 0, 0, 1, 0, 0, 2, 4}, bytes.Repeat(ping, 45)))
	f.Fuzz(func(t *testing.T, frames []byte) {
		want, pings := 0, 0
		for want+frameHeaderBytes <= len(frames) {
			header := frames[want:]
			if header[1] == pingFrame {
				if pings++; pings > pingBurst {
					break
				}
			}
			if want += frameHeaderBytes; header[1] == dataFrame {
				want = min(want+int(binary.BigEndian.Uint32(header[8:])), len(frames))
			}
		}
		limited := limitPings(iotest.HalfReader(bytes.NewReader(frames)))
		limited.(*pingLimiter).allowed.SetLimit(0)
		if got, err := io.ReadAll(limited); !bytes.Equal(got, frames[:want]) || errors.Is(err, errTooManyPings) != (pings > pingBurst) {
			t.Errorf("%d bytes passed, not %d: %v", len(got), want, err)
		}
	})
}
