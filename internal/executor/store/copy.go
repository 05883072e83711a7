package store

import (
	"bytes"
	"cmp"
	"slices"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"
)

// Named finds a bucket by its name.
func Named(name string) (Bucket, bool) {
	at := slices.IndexFunc(buckets, func(b Bucket) bool { return b.name == name })
	if at < 0 {
		return Bucket{}, false
	}
	return buckets[at], true
}

// Decode fails for a value that was not stored under key. Audit's are no messages, and give nil.
func (b Bucket) Decode(key, value []byte) (message proto.Message, err error) {
	if b.decode != nil {
		message, err = b.decode(string(key), value)
	}
	return message, err
}

// Check reads and verifies every value.
func (b Bucket) Check(s *Store) error {
	return s.transact(s.db.View, func(tx *bolt.Tx) error { return b.dump(s, tx, func(Bucket, []byte, []byte) error { return nil }) })
}

// Visitor is given stored values, which last only for the visit. It must not wait for a write.
type Visitor func(b Bucket, key, value []byte) error

func (b Bucket) dump(s *Store, tx *bolt.Tx, visit Visitor) error {
	bucket := tx.Bucket([]byte(b.name))
	if bucket == nil {
		return nil
	}
	return bucket.ForEach(func(key, value []byte) error {
		if _, err := b.Decode(key, value); err != nil {
			return s.damaged(err)
		}
		return visit(b, key, value)
	})
}

// Snapshot visits all the Tables as they were at one commit, and returns the key of that
// commit's last audit record. A transaction long enough for the audit log would hold up the writer.
func (s *Store) Snapshot(visit Visitor) (lastAudit string, err error) {
	err = s.transact(s.db.View, func(tx *bolt.Tx) error {
		if audit := tx.Bucket([]byte(Audit.name)); audit != nil {
			key, _ := audit.Cursor().Last()
			lastAudit = string(key)
		}
		for _, b := range Tables() {
			if err := b.dump(s, tx, visit); err != nil {
				return err
			}
		}
		return nil
	})
	return lastAudit, err
}

// Load queues a copy of a value, and commits whenever much is queued.
func (s *Store) Load(b Bucket, key, value []byte) error {
	s.Queue(b.Put(string(key), bytes.Clone(value)))
	s.mu.Lock()
	much := s.queuedBytes > maxQueued/8 || len(s.queue) > 50_000
	s.mu.Unlock()
	if much {
		return s.Flush()
	}
	return nil
}

// Copy puts each value that one store has into another.
func (b Bucket) Copy(to, from *Store) error {
	return cmp.Or(from.transact(from.db.View, func(tx *bolt.Tx) error { return b.dump(from, tx, to.Load) }), to.Flush())
}

// Clear deletes every value.
func (b Bucket) Clear(s *Store) error {
	return cmp.Or(s.Flush(), b.Ascend(s, "", func(key, _ []byte) bool {
		s.Queue(b.Delete(string(key)))
		return true
	}), s.Flush())
}
