package store

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"

	"google.golang.org/protobuf/proto"

	"paddock/internal/paths"
	"paddock/internal/pb"
)

const (
	// PendingSuffix makes the pending file's name from the store's.
	PendingSuffix = "-pending"
	// pendingBytes is written in full at once, so that an append needs no room on the disk and changes no metadata.
	pendingBytes = 256 << 10
	// A frame is a length, a checksum, and that many bytes.
	lengthBytes, headBytes = 4, 4 + sha256.Size
)

// pending is a file of the changes since the last commit. Making them durable
// there takes one sync of one block, where a commit takes two syncs of several.
//
// Each commit stores a new random epoch, and a frame's checksum covers the epoch
// that it follows. So a commit empties the file without touching it, and no frame
// is ever applied twice or to another store.
type pending struct {
	path string
	file *os.File
	// epoch is nil unless the last commit was this process's own, and succeeded.
	epoch []byte
	size  int
	// changes counts those at the front of the queue that the file holds, and ticket stands for them.
	changes int
	ticket  Ticket
}

func (p *pending) restart(epoch []byte) { p.epoch, p.size, p.changes, p.ticket = epoch, 0, 0, 0 }

// append reports whether the changes are now durable. If not, a commit must follow.
func (p *pending) append(changes []Change, ticket Ticket) bool {
	frame, bytes := &pb.PendingChanges{}, 0
	for _, c := range changes {
		frame.Changes, bytes = append(frame.Changes, &pb.PendingChange{Bucket: c.bucket, Key: []byte(c.key), Value: c.value}), bytes+len(c.value)
	}
	if p.epoch == nil || bytes > pendingBytes || p.open() != nil {
		return false
	}
	body := Encode(frame)
	sum := checksum(p.epoch, body)
	data := append(append(binary.BigEndian.AppendUint32(make([]byte, 0, headBytes+len(body)), uint32(len(body))), sum[:]...), body...)
	if p.size+len(data) > pendingBytes {
		return false
	}
	if _, err := p.file.WriteAt(data, int64(p.size)); err != nil || syncData(p.file) != nil {
		return false
	}
	p.size, p.changes, p.ticket = p.size+len(data), p.changes+len(changes), ticket
	return true
}

func (p *pending) open() (err error) {
	if p.file != nil {
		return nil
	}
	if info, err := os.Stat(p.path); err != nil || info.Size() != pendingBytes {
		if err := paths.Replace(p.path, make([]byte, pendingBytes), 0o600); err != nil {
			return err
		}
	}
	p.file, err = os.OpenFile(p.path, os.O_WRONLY, 0)
	return err
}

// read returns the changes that follow an epoch. They end at the first frame that is older, or not whole.
func (p *pending) read(epoch []byte) (changes []Change, err error) {
	rest, err := os.ReadFile(p.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for len(rest) >= headBytes {
		end := headBytes + int(binary.BigEndian.Uint32(rest))
		var frame pb.PendingChanges
		if end > len(rest) || checksum(epoch, rest[headBytes:end]) != [sha256.Size]byte(rest[lengthBytes:]) || proto.Unmarshal(rest[headBytes:end], &frame) != nil {
			break
		}
		for _, c := range frame.GetChanges() {
			changes = append(changes, Change{bucket: c.GetBucket(), key: string(c.GetKey()), value: c.GetValue()})
		}
		rest = rest[end:]
	}
	return changes, err
}

func (p *pending) close() error {
	if p.file == nil {
		return nil
	}
	return p.file.Close()
}

func checksum(epoch, body []byte) [sha256.Size]byte {
	h := sha256.New()
	h.Write(epoch)
	h.Write(body)
	return [sha256.Size]byte(h.Sum(nil))
}
