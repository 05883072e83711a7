package tool

import (
	"errors"
	"strings"

	"github.com/dustin/go-humanize"
)

// ParseSize reads a number of bytes, such as 500MB or 2GiB.
func ParseSize(text string) (uint64, error) {
	// The library drops commas, and would read 1,5GB as 15GB.
	if strings.Contains(text, ",") {
		return 0, errors.New("a size has no comma")
	}
	return humanize.ParseBytes(text)
}
