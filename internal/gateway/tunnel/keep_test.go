package tunnel

import (
	"io"
	"testing"
	"time"

	"paddock/internal/fault"
)

func TestDelaysAreSpreadAndBounded(t *testing.T) {
	for _, each := range []struct {
		failures int
		err      error
		most     time.Duration
	}{{0, io.EOF, firstRetry}, {3, io.EOF, 8 * firstRetry}, {1000, io.EOF, lastRetry}, {0, fault.New(fault.Denied, "revoked"), revokedRetry}} {
		seen := map[time.Duration]bool{}
		for range 100 {
			d := delay(each.failures, each.err)
			if seen[d] = true; d < each.most/4 || d > each.most {
				t.Fatalf("%+v: got %v", each, d)
			}
		}
		if len(seen) < 50 {
			t.Errorf("%+v: only %d different delays", each, len(seen))
		}
	}
}
