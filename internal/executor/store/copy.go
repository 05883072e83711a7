package store

import (
	"bytes"
	"cmp"
	"os"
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

// Check reads and verifies every value of the Tables.
func (s *Store) Check() error {
	_, err := s.Snapshot(func(Bucket, []byte, []byte) error { return nil })
	return err
}

func (b Bucket) check(s *Store) error {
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

// Salvage visits each value of the Tables that can still be read from a file in any condition, and is as it
// was written. Those in its pending file come last. It changes neither file, and damage is no error.
func Salvage(path string, visit Visitor) error {
	s := &Store{path: path, pending: pending{path: path + PendingSuffix}}
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return err
	}
	if err := s.open(true); IsUnusable(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer s.db.Close() //nolint:errcheck // Nothing was written.

	var failed error
	take := func(b Bucket, key, value []byte) error {
		if message, _ := b.Decode(key, value); message != nil && failed == nil {
			failed = visit(b, key, value)
		}
		return failed
	}
	// A page that cannot be read ends only the reading of its own table.
	read := func(name []byte, use func(*bolt.Bucket) error) {
		s.damage.Store(nil)
		_ = s.transact(s.db.View, func(tx *bolt.Tx) error {
			if bucket := tx.Bucket(name); bucket != nil {
				return use(bucket)
			}
			return nil
		})
	}
	for _, b := range Tables() {
		read([]byte(b.name), func(bucket *bolt.Bucket) error {
			return bucket.ForEach(func(key, value []byte) error { return take(b, key, value) })
		})
	}
	var epoch []byte
	read(metaBucket, func(meta *bolt.Bucket) error {
		epoch = bytes.Clone(meta.Get(epochKey))
		return nil
	})
	changes, err := s.pending.read(epoch)
	for _, c := range changes {
		if b, known := Named(c.bucket); known {
			_ = take(b, []byte(c.key), c.value) // failed keeps it.
		}
	}
	return cmp.Or(failed, err)
}

// Clear deletes every value.
func (b Bucket) Clear(s *Store) error {
	return cmp.Or(s.Flush(), b.Ascend(s, "", func(key, _ []byte) bool {
		s.Queue(b.Delete(string(key)))
		return true
	}), s.Flush())
}
