package tunnel

import (
	"encoding/binary"
	"errors"
	"io"
	"time"

	"golang.org/x/time/rate"
)

const pingBurst = 32

var errTooManyPings = errors.New("the other end pings too often")

// pingLimiter passes frames on until too many are pings. yamux answers each from a
// goroutine of its own, so a peer that pings and does not read could use up all memory.
type pingLimiter struct {
	from    io.Reader
	allowed *rate.Limiter
	header  [frameHeaderBytes]byte
	// unread is what is left of header, and body is how much follows that.
	unread []byte
	body   int64
}

func limitPings(from io.Reader) io.Reader {
	return &pingLimiter{from: from, allowed: rate.NewLimiter(rate.Every(time.Second), pingBurst)}
}

func (l *pingLimiter) Read(p []byte) (n int, err error) {
	if len(l.unread) == 0 && l.body == 0 {
		if _, err := io.ReadFull(l.from, l.header[:]); err != nil {
			return 0, err
		}
		if l.header[1] == pingFrame && !l.allowed.Allow() {
			return 0, errTooManyPings
		}
		if l.unread = l.header[:]; l.header[1] == dataFrame {
			l.body = int64(binary.BigEndian.Uint32(l.header[8:]))
		}
	}
	if len(l.unread) > 0 {
		n = copy(p, l.unread)
		l.unread = l.unread[n:]
		return n, nil
	}
	n, err = l.from.Read(p[:min(int64(len(p)), l.body)])
	l.body -= int64(n)
	return n, err
}
