package services

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"paddock/internal/executor/service"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// cursor is a place in a masked body. Nothing is kept between calls: the response is fetched
// again, and the tag shows that it is the same.
type cursor struct {
	tag    string
	offset int
}

func parseCursor(text string, request service.Request) (cursor, error) {
	if text == "" {
		return cursor{}, nil
	}
	tag, digits, _ := strings.Cut(text, ".")
	offset, err := strconv.ParseUint(digits, 10, 31)
	if err != nil || tag == "" || !request.Reads() {
		return cursor{}, fault.New(fault.InvalidArgument, "the cursor is not one that this call gave").WithHint("repeat the get with next_cursor exactly as it came")
	}
	return cursor{tag, int(offset)}, nil
}

// cut leaves the reply one budget of its body.
func (c cursor) cut(reply *pb.CallServiceResponse, request service.Request, maxBytes uint32) error {
	whole := reply.GetBody()
	sum := sha256.Sum256([]byte(whole))
	tag := hex.EncodeToString(sum[:8])
	if c.tag != "" && (c.tag != tag || c.offset > len(whole)) {
		return fault.New(fault.Stale, "the response has changed since the cursor was given (its status is now %d)", reply.GetStatus()).
			WithHint("call again without the cursor, and ask the service for a smaller page")
	}
	reply.Body = ""
	reply.Body = tool.Prefix(whole[c.offset:], tool.BodyBudget(maxBytes, len(tool.JSON(reply))))
	switch end := c.offset + len(reply.GetBody()); {
	case end == len(whole):
	case request.Reads():
		reply.NextCursor = fmt.Sprintf("%s.%d", tag, end)
	default:
		reply.Note = strings.TrimPrefix(fmt.Sprintf("%s; the last %d bytes are cut, and only a get can be continued", reply.GetNote(), len(whole)-end), "; ")
	}
	return nil
}
