package tunnel

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"
)

func TestPingsAreLimitedAndDataIsNot(t *testing.T) {
	ping := []byte{0, pingFrame, 0, 1, 0, 0, 0, 0, 0, 0, 0, 7}
	// Its body only looks like pings.
	data := append([]byte{0, dataFrame, 0, 0, 0, 0, 0, 1, 0, 0, 12, 0}, bytes.Repeat(ping, 256)...)
	usual := slices.Concat(ping, data, data, ping)
	if err := iotest.TestReader(limitPings(iotest.HalfReader(bytes.NewReader(usual))), usual); err != nil {
		t.Error(err)
	}
	if _, err := io.ReadAll(limitPings(bytes.NewReader(append(data, bytes.Repeat(ping, 10*pingBurst)...)))); !errors.Is(err, errTooManyPings) {
		t.Errorf("got %v", err)
	}
}
