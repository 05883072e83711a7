package find

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/bits"
	"path"
	"strings"

	"paddock/internal/executor/search"
	"paddock/internal/executor/search/walk"
	"paddock/internal/fault"
)

// cursor is a place in a result: all that comes before it has been given.
type cursor struct {
	// The name is empty at the start of a result.
	dir, name string
	// inside is set when the file is done only as far as at.
	inside bool
	at     search.Position
	// version tells whether at.Restart still holds.
	version uint32
	// shown is set once any line has been given, and adjacent if the last was at.Line.
	shown, adjacent bool
}

// after is the place just after an entry, or after the name alone of a directory.
func after(entry *walk.Entry) cursor { return cursor{dir: entry.Dir(), name: entry.Name} }

func (c *cursor) path() string { return path.Join(c.dir, c.name) }

func (c *cursor) sameFile(other *cursor) bool { return c.name == other.name && c.dir == other.dir }

// fingerprint stands for a request, less its cursor and its budget.
func fingerprint(options walk.Options, query string) uint32 {
	return crc32.ChecksumIEEE(fmt.Appendf(nil, "%#v %s", options, query))
}

func (c *cursor) numbers() [5]uint64 {
	var flags uint64
	for i, flag := range [...]bool{c.inside, c.shown, c.adjacent} {
		if flag {
			flags |= 1 << i
		}
	}
	return [...]uint64{flags, uint64(c.at.Line), uint64(c.at.Restart.Offset), uint64(c.at.Restart.LinesBefore), uint64(c.version)}
}

// encode ends with a checksum that also covers the request, so that a cursor
// that was miscopied, or is another request's, is refused and skips nothing.
func (c *cursor) encode(query uint32) string {
	var raw []byte
	for _, number := range c.numbers() {
		raw = binary.AppendUvarint(raw, number)
	}
	raw = append(raw, c.dir+"/"+c.name...)
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(raw, crc32.Update(query, crc32.IEEETable, raw)))
}

// size is the length of what encode returns.
func (c *cursor) size() int {
	size := len(c.dir) + len("/") + len(c.name) + crc32.Size
	for _, number := range c.numbers() {
		size += (bits.Len64(number|1) + 6) / 7
	}
	return base64.RawURLEncoding.EncodedLen(size)
}

func decodeCursor(text string, query uint32) (cursor, error) {
	refusal := fault.New(fault.InvalidArgument, "the cursor is not one that this request gave").
		WithHint("pass next_cursor unchanged, with the same other arguments, or leave it out to start again")
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) < crc32.Size {
		return cursor{}, refusal
	}
	raw, sum := raw[:len(raw)-crc32.Size], raw[len(raw)-crc32.Size:]
	if binary.BigEndian.Uint32(sum) != crc32.Update(query, crc32.IEEETable, raw) {
		return cursor{}, refusal
	}
	var numbers [5]int64
	for i := range numbers {
		number, size := binary.Uvarint(raw)
		if size <= 0 || number >= 1<<62 {
			return cursor{}, refusal
		}
		numbers[i], raw = int64(number), raw[size:]
	}
	dir, name := path.Split(string(raw))
	return cursor{
		dir: strings.TrimSuffix(dir, "/"), name: name,
		inside: numbers[0]&1 != 0, shown: numbers[0]&2 != 0, adjacent: numbers[0]&4 != 0,
		at:      search.Position{Line: numbers[1], Restart: search.Mark{Offset: numbers[2], LinesBefore: numbers[3]}},
		version: uint32(numbers[4]),
	}, nil
}
