package content

import (
	"fmt"
	"strconv"
	"strings"

	"paddock/internal/fault"
)

// maxCursorBytes is the most that a cursor adds to a reply.
const maxCursorBytes = 80

// cursor is where a read goes on.
type cursor struct {
	// offset counts bytes of decoded text or, for base64, of the file.
	offset   int64
	endLine  uint32
	encoding string
}

// seal writes the cursor with a tag that holds only for it, and for a file with that hash.
func (c cursor) seal(sha256 string) string {
	fields := fmt.Sprintf("%d.%d.%s", c.offset, c.endLine, c.encoding)
	return digest([]byte(sha256 + fields))[:16] + "." + fields
}

func parseCursor(text string) (cursor, error) {
	if fields := strings.SplitN(text, ".", 4); len(fields) == 4 {
		offset, offsetErr := strconv.ParseUint(fields[1], 10, 40)
		endLine, endErr := strconv.ParseUint(fields[2], 10, 32)
		if offsetErr == nil && endErr == nil {
			return cursor{offset: int64(offset), endLine: uint32(endLine), encoding: fields[3]}, nil
		}
	}
	return cursor{}, fault.New(fault.InvalidArgument, "the cursor is not one that file_read gave").
		WithHint("pass next_cursor exactly as it came, or leave cursor out to start again")
}

func staleCursor(path string) error {
	return fault.New(fault.Stale, "%s is not the file that the cursor was given for: it has changed", path).
		WithHint("read it again without the cursor; start_line skips what you have")
}
