package adminctl

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"paddock/internal/tool"
)

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"1.5GiB", "1,5GB", "65535", "2026-03-01", "2026-03-01 14:30", "7d", "18446744073709551615"} {
		f.Add(seed)
	}
	now := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		if port, err := parsePort(text); err == nil && strings.TrimLeft(text, "0") != fmt.Sprint(uint16(port)) {
			t.Errorf("%q is the port %d", text, port)
		}
		first, err := parseTime(text, now, false)
		last, lastErr := parseTime(text, now, true)
		if (err == nil) != (lastErr == nil) || last.Before(first) || last.Sub(first) >= tool.Day {
			t.Errorf("%q is from %v to %v", text, first, last)
		}
		if _, notAge := tool.ParseDuration(text); notAge == nil && !first.Before(now) {
			t.Errorf("the age %q is %v", text, first)
		}
	})
}
