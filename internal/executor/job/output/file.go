package output

import (
	"encoding/binary"
	"fmt"
	"os"
)

const (
	trailerBytes = 3 * 8
	minLimit     = 256
)

// file is a log's part on disk: a head, then a ring, then a trailer.
//
// Until the output outgrows head and ring, or loses a byte, the file is just the
// output and has no trailer. From then on the trailer says what the file holds.
// It is narrowed before bytes are overwritten and widened after, so that it is
// true at every moment.
type file struct {
	path       string
	head, ring int64
	writer     *os.File
	extent
}

// extent is what a file holds: the output before offset first, and that of span.
type extent struct {
	first int64
	span
	hasTrailer bool
}

func newFile(path string, limit int64) file {
	limit = max(limit, minLimit)
	return file{path: path, head: limit / 4, ring: limit - limit/4 - trailerBytes}
}

// room is how much output at an offset would simply lengthen the file.
func (f *file) room(at int64) int64 {
	if f.hasTrailer || at != f.to {
		return 0
	}
	return f.head + f.ring - at
}

// write stores the output at offset at. Unless there is room for it, it must fit the ring.
func (f *file) write(at int64, data []byte) (err error) {
	if f.writer == nil {
		if f.writer, err = os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return err
		}
	}
	end := at + int64(len(data))
	if int64(len(data)) <= f.room(at) {
		if _, err = f.writer.WriteAt(data, at); err == nil {
			f.to = end
		}
		return err
	}
	next := f.extent
	if !next.hasTrailer {
		next.first = min(f.to, f.head)
		next.from, next.hasTrailer = next.first, true
	}
	if at > next.to {
		next.span = span{at, at}
	}
	next.from = max(next.from, end-f.ring)
	if err := f.writeTrailer(next); err != nil {
		return err
	}
	if err := f.transfer(f.writer.WriteAt, data, at); err != nil {
		return err
	}
	next.to = end
	return f.writeTrailer(next)
}

func (f *file) writeTrailer(next extent) error {
	trailer := make([]byte, 0, trailerBytes)
	for _, offset := range []int64{next.first, next.from, next.to} {
		trailer = binary.BigEndian.AppendUint64(trailer, uint64(offset))
	}
	if _, err := f.writer.WriteAt(trailer, f.head+f.ring); err != nil {
		return err
	}
	f.extent = next
	return nil
}

// load finds what an earlier process left. A missing or damaged file holds nothing.
func (f *file) load() {
	reader, err := os.Open(f.path)
	if err != nil {
		return
	}
	defer reader.Close()
	info, err := reader.Stat()
	if err != nil {
		return
	}
	if info.Size() <= f.head+f.ring {
		f.to = info.Size()
		return
	}
	var trailer [trailerBytes]byte
	if _, err := reader.ReadAt(trailer[:], f.head+f.ring); err != nil {
		return
	}
	field := func(i int) int64 { return int64(binary.BigEndian.Uint64(trailer[8*i:])) }
	found := extent{first: field(0), span: span{field(1), field(2)}, hasTrailer: true}
	if 0 <= found.first && found.first <= min(f.head, found.from) && found.from <= found.to && found.len() <= f.ring {
		f.extent = found
	}
}

// read opens the file anew each time, so that a finished job holds no descriptor.
func (f *file) read(buf []byte, at int64) error {
	if len(buf) == 0 {
		return nil
	}
	reader, err := os.Open(f.path)
	if err == nil {
		defer reader.Close()
		err = f.transfer(reader.ReadAt, buf, at)
	}
	if err != nil {
		return fmt.Errorf("cannot read the job's log: %w", err)
	}
	return nil
}

// transfer reads or writes the output at offset at, wherever the file has its place.
func (f *file) transfer(move func([]byte, int64) (int, error), buf []byte, at int64) error {
	for len(buf) > 0 {
		place := at
		if at > f.head {
			place = f.head + (at-f.head)%f.ring
		}
		n, err := move(buf[:min(int64(len(buf)), f.head+f.ring-place)], place)
		if err != nil {
			return err
		}
		buf, at = buf[n:], at+int64(n)
	}
	return nil
}

func (f *file) close() {
	if f.writer != nil {
		f.writer.Close()
		f.writer = nil
	}
}
