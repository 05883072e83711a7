// Package content handles the tools that read and change what files hold.
//
// It reaches files only through the call's workspace, which decides what a path
// may name. File contents and request text are both untrusted.
package content

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"strings"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/call"
	"paddock/internal/executor/charset"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Service implements file_read, file_write, file_edit and file_patch.
type Service struct{}

var _ pb.ContentServiceServer = Service{}

const (
	// maxStreamBytes is the largest file that is read or written to. Each call hashes all of it.
	maxStreamBytes = 2 << 30
	pieceBytes     = 128 << 10
)

// stream is one pass over a file. Whatever is read from it is what is hashed, even while the file changes.
type stream struct {
	*bufio.Reader
	// head is the start of the file. It is valid until the first read.
	head []byte
	// piece is a good size for a read.
	piece int
	seen  hashed
}

type hashed struct {
	ctx  context.Context
	hash hash.Hash
	size int64
}

func (h *hashed) Write(p []byte) (int, error) {
	h.hash.Write(p)
	h.size += int64(len(p))
	return len(p), h.ctx.Err()
}

func newStream(ctx context.Context, file *workspace.File) (*stream, error) {
	if file.Size > maxStreamBytes {
		return nil, fault.New(fault.TooLarge, "%s is larger than %d GiB", file.Path, maxStreamBytes>>30).
			WithHint("use a command such as head, tail or sed, through job_run")
	}
	s := &stream{piece: int(min(file.Size+1, pieceBytes)), seen: hashed{ctx: ctx, hash: sha256.New()}}
	// Stopping at the size that it had lets a log be read while it grows.
	head := int(min(file.Size, charset.SniffBytes))
	s.Reader = bufio.NewReaderSize(io.TeeReader(io.NewSectionReader(file, 0, file.Size), &s.seen), head)
	var err error
	if s.head, err = s.Peek(head); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return s, nil
}

func (s *stream) sha256() string { return hex.EncodeToString(s.seen.hash.Sum(nil)) }

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// checkExpected does not say what the hash is, since a caller could then overwrite what it has not read.
func checkExpected(path, expected, actual string) error {
	if strings.EqualFold(strings.TrimSpace(expected), actual) {
		return nil
	}
	return fault.New(fault.Conflict, "%s does not match expected_sha256, so it may have changed since it was read", path).
		WithHint("read it again, and pass all %d digits of its sha256", hex.EncodedLen(sha256.Size))
}

// commit lands a batch whose finished reply is the one given.
func commit(c *call.Call, batch *workspace.Batch, reply proto.Message) error {
	return batch.Commit(func(plan *pb.FilePlan) error { return c.Journal(plan, reply) }, c.Keyed)
}
