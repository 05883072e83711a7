// Package audit is the hash-chained record of every call, refusal and operator's
// command. It holds digests of contents, never contents, and masks secrets as it
// writes.
//
// The chain shows an edit, a gap or a reordering. Someone who can write the store
// can also rewrite the whole chain, which only a hash kept elsewhere, such as a
// receipt's, reveals.
package audit

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/secret"
	"paddock/internal/executor/store"
	"paddock/internal/pb"
	"paddock/internal/proof"
)

// The actors that are not callers.
const (
	Operator = "operator"
	Paddock  = "paddock"
)

type hash = proof.Hash

// Log appends to the chain and reads it.
type Log struct {
	store *store.Store
	key   func() (proof.Key, error)
	// pruning keeps the start of the chain still while it is walked.
	pruning sync.RWMutex

	mu    sync.Mutex
	seq   uint64
	head  hash
	grown chan struct{} // Made by a reader that waits, and closed by the next record.
}

// Open finds the end of the chain. key signs its checkpoints.
func Open(s *store.Store, key func() (proof.Key, error)) (*Log, error) {
	log := &Log{store: s, key: key}
	var damage error
	err := store.Audit.Descend(s, func(key, value []byte) bool {
		var last link
		last, damage = parseLink(key, value)
		log.seq, log.head = last.seq, last.hash
		return false
	})
	return log, errors.Join(err, damage)
}

// Mark is a record's place in the chain.
type Mark struct {
	Seq  uint64
	Hash string
	// Ticket is what to wait for in the store until the record is durable.
	Ticket store.Ticket
}

// Append numbers, stamps and queues record, in one transaction with the changes
// that with returns for the record's mark. with may be nil.
func (l *Log) Append(record *pb.AuditRecord, with func(Mark) []store.Change) Mark {
	record.Message = secret.Mask(record.GetMessage())

	l.mu.Lock()
	defer l.mu.Unlock()
	l.seq++
	record.Seq, record.Time = l.seq, timestamppb.Now()
	encoded := store.Encode(record)
	l.head = chain(l.head, encoded)
	mark := Mark{Seq: l.seq, Hash: hex.EncodeToString(l.head[:])}

	value := append(append(make([]byte, 0, len(l.head)+len(encoded)), l.head[:]...), encoded...)
	changes := []store.Change{store.Audit.Put(store.Number(l.seq), value)}
	if with != nil {
		changes = append(changes, with(mark)...)
	}
	mark.Ticket = l.store.Queue(changes...)
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
	return mark
}

// Event records something that the executor did or saw by itself.
func (l *Log) Event(action, workspaceID, message string) {
	l.Append(&pb.AuditRecord{
		Kind: pb.AuditKind_AUDIT_KIND_EVENT, Caller: Paddock, Action: action, WorkspaceId: workspaceID, Message: message,
	}, nil)
}

// Len is the number of records.
func (l *Log) Len() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.seq
}

// After returns a channel that is closed once a record follows seq.
func (l *Log) After(seq uint64) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seq > seq {
		done := make(chan struct{})
		close(done)
		return done
	}
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return l.grown
}

func chain(previous hash, record []byte) hash { return proof.Next(previous, sha256.Sum256(record)) }

// link is one stored record. Its bytes last only as long as the store's visit.
type link struct {
	seq    uint64
	hash   hash
	record []byte
}

func parseLink(key, value []byte) (link, error) {
	if len(key) != 8 || len(value) < sha256.Size {
		return link{}, errors.New("the audit log holds something that is not a record")
	}
	return link{binary.BigEndian.Uint64(key), hash(value), value[sha256.Size:]}, nil
}
