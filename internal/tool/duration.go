package tool

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// Day is what ParseDuration takes a "d" for.
const Day = 24 * time.Hour

// ParseDuration is time.ParseDuration with days in front, for a time above zero.
func ParseDuration(text string) (time.Duration, error) {
	bad := errors.New("it must be a length of time above zero, such as 90s, 30m, 12h or 7d")
	var total time.Duration
	if count, rest, ok := strings.Cut(text, "d"); ok {
		days, err := strconv.ParseFloat(count, 64)
		if inRange := days >= 0 && days < math.MaxInt64/float64(Day); err != nil || !inRange {
			return 0, bad
		}
		total, text = time.Duration(days*float64(Day)), rest
	}
	if text != "" {
		rest, err := time.ParseDuration(text)
		if err != nil || rest < 0 {
			return 0, bad
		}
		total += rest
	}
	if total <= 0 {
		return 0, bad
	}
	return total, nil
}
