package adminctl

import (
	"errors"
	"strconv"
	"time"

	"paddock/internal/tool"
)

func parseSize(text string) (uint64, error) {
	size, err := tool.ParseSize(text)
	if err != nil || size == 0 {
		return 0, errors.New("it must be a size above zero, such as 500MB or 2GiB")
	}
	return size, nil
}

func parseCount(text string) (uint32, error) {
	count, err := strconv.ParseUint(text, 10, 32)
	if err != nil || count == 0 {
		return 0, errors.New("it must be a whole number above zero")
	}
	return uint32(count), nil
}

func parsePort(text string) (uint32, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("a port must be a number from 1 to 65535")
	}
	return uint32(port), nil
}

// parseTime reads a moment, in now's zone unless it names one, or a length of
// time before now. A date alone is its first instant, or with dayEnd its last.
func parseTime(text string, now time.Time, dayEnd bool) (time.Time, error) {
	if ago, err := tool.ParseDuration(text); err == nil {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			if layout == time.DateOnly && dayEnd {
				t = t.AddDate(0, 0, 1).Add(-time.Nanosecond)
			}
			return t, nil
		}
	}
	return time.Time{}, errors.New(`it must be a time such as 2026-03-01, "2026-03-01 14:30" or 2026-03-01T14:30:00Z, or an age such as 2h or 7d`)
}
