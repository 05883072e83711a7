// Package replay makes a mutation with a request_key run at most once. A key
// belongs to one caller and one request; a repeat joins the running call or gets
// the stored result.
package replay

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Retention is how long a key is remembered.
const Retention = 7 * 24 * time.Hour

// Book knows every key in use.
type Book struct {
	store *store.Store

	mu      sync.Mutex
	running map[string]*flight
}

type flight struct {
	digest []byte
	done   chan struct{}
	// unstored is the result of a finished call that the disk refused.
	unstored *pb.Attempt
}

// New opens the book. Attempts that a crash left open must be closed before it is used.
func New(s *store.Store) *Book { return &Book{store: s, running: map[string]*flight{}} }

// Digest identifies what a request asks for. It leaves out how the workspace is
// spelled and how long the caller will wait, which a retry may change.
func Digest(tool, workspaceID string, request proto.Message) []byte {
	asked := request.ProtoReflect().New()
	request.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if name := field.Name(); name != "workspace" && name != "wait_ms" {
			asked.Set(field, value)
		}
		return true
	})
	// A request that was decoded encodes.
	encoded, _ := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte(tool+"\x00"+workspaceID+"\x00"), asked.Interface())
	sum := sha256.Sum256(encoded)
	return sum[:]
}

func keyOf(attempt *pb.Attempt) string { return attempt.GetCaller() + "/" + attempt.GetRequestKey() }

// Claim returns the finished attempt that had this one's key. If there was none
// it returns nil, and the key is the caller's until Release.
func (b *Book) Claim(ctx context.Context, attempt *pb.Attempt) (*pb.Attempt, error) {
	for {
		earlier, running, err := b.find(attempt)
		if running == nil {
			return earlier, err
		}
		select {
		case <-running:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (b *Book) find(attempt *pb.Attempt) (earlier *pb.Attempt, running <-chan struct{}, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var digest []byte
	if f := b.running[keyOf(attempt)]; f != nil {
		if digest, earlier = f.digest, f.unstored; earlier == nil {
			running = f.done
		}
	} else if earlier, err = store.KeyedAttempts.Get(b.store, keyOf(attempt)); err != nil {
		return nil, nil, err
	} else if digest = earlier.GetRequestDigest(); earlier == nil {
		b.running[keyOf(attempt)] = &flight{digest: attempt.GetRequestDigest(), done: make(chan struct{})}
		return nil, nil, nil
	}
	if !bytes.Equal(digest, attempt.GetRequestDigest()) {
		return nil, nil, fault.New(fault.Conflict, "request_key %q was used for a different request", attempt.GetRequestKey()).
			WithHint("use a new key for a new request")
	}
	return earlier, running, nil
}

// Release ends a claim. unstored is nil unless the call ran and its result could not be made durable.
func (b *Book) Release(attempt, unstored *pb.Attempt) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f := b.running[keyOf(attempt)]
	if f.unstored = unstored; unstored == nil {
		delete(b.running, keyOf(attempt))
	}
	close(f.done)
}

// Open is the change that records a mutation as begun, or its plan as made.
func Open(attempt *pb.Attempt) store.Change {
	return store.OpenAttempts.Put(attempt.GetRequestId(), attempt)
}

// Forget is the change that closes an attempt which did nothing, so that its key may run again.
func Forget(attempt *pb.Attempt) store.Change {
	return store.OpenAttempts.Delete(attempt.GetRequestId())
}

// Close is the changes that close an attempt and keep its result for its key.
func Close(attempt *pb.Attempt) []store.Change {
	if attempt.GetRequestKey() == "" {
		return []store.Change{Forget(attempt)}
	}
	attempt.Plan, attempt.Push = nil, nil
	return []store.Change{Forget(attempt), store.KeyedAttempts.Put(keyOf(attempt), attempt)}
}

// pruneBatch keeps each transaction short, since calls wait for a write, and a write that grows the file for a read.
const pruneBatch = 2000

// Prune forgets the keys that are older than Retention.
func (b *Book) Prune(ctx context.Context, now time.Time) error {
	for from, visits := "", pruneBatch; visits == pruneBatch; {
		var old []store.Change
		visits = 0
		err := store.KeyedAttempts.From(b.store, from, func(key string, attempt *pb.Attempt) bool {
			if now.Sub(attempt.GetReceipt().GetTime().AsTime()) > Retention {
				old = append(old, store.KeyedAttempts.Delete(key))
			}
			from, visits = key+"\x00", visits+1
			return visits < pruneBatch
		})
		if err == nil && len(old) > 0 {
			err = b.store.Write(old...)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
