package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"paddock/internal/pb"
)

// The tables of the store, each with its key.
var (
	// Audit is keyed by Number(seq). A value is the chain's hash, then the record.
	Audit = declare(Bucket{name: "audit", appendOnly: true})
	// Workspaces are keyed by id.
	Workspaces = table[pb.Workspace]("workspaces")
	// Guards are keyed by workspace id.
	Guards = table[pb.GuardState]("guards")
	// Notices are keyed by workspace id, a slash and notice id.
	Notices = table[pb.Notice]("notices")
	// Jobs are keyed by id.
	Jobs = table[pb.Job]("jobs")
	// OpenAttempts are mutations with no outcome yet, keyed by request id.
	OpenAttempts = table[pb.Attempt]("open-attempts")
	// KeyedAttempts are finished mutations, keyed by caller, a slash and request key.
	KeyedAttempts = table[pb.Attempt]("keyed-attempts")
	// Grants and Requests are keyed by id.
	Grants   = table[pb.Grant]("grants")
	Requests = table[pb.ApprovalRequest]("requests")
	// Schedules are keyed by id.
	Schedules = table[pb.Schedule]("schedules")
	// Services are keyed by name.
	Services = table[pb.Service]("services")
	// Diagnostics holds one value, under Sole, while that scope is enabled.
	Diagnostics = table[pb.Diagnostics]("diagnostics")
	// Notes are keyed by workspace id, a slash and their own key.
	Notes = table[pb.Note]("notes")
	// Clients are the registered OAuth clients, and Connections the remote callers, each keyed by id.
	Clients     = table[pb.Client]("clients")
	Connections = table[pb.StoredConnection]("connections")
	// RemoteSettings and Trails hold one value each, under Sole.
	RemoteSettings = table[pb.RemoteSettings]("remote-settings")
	Trails         = table[pb.Trail]("trails")
	// Contracts are keyed by hash. Spending is keyed by caller, a slash and "calls" or "files".
	Contracts = table[pb.Contract]("contracts")
	Spending  = table[pb.Spending]("spending")
	// Retention holds one value, under Sole.
	Retention = table[pb.Retention]("retention")
	// Clock holds one value, under Sole.
	Clock = table[pb.ClockState]("clock")
)

// buckets lists them all.
var buckets []Bucket

func declare(b Bucket) Bucket {
	buckets = append(buckets, b)
	return b
}

// Tables lists every bucket but Audit.
func Tables() []Bucket {
	return slices.DeleteFunc(slices.Clone(buckets), func(b Bucket) bool { return b.decode == nil })
}

// Sole is the key in a table of one value.
const Sole = "value"

// Number is a key that sorts as n does.
func Number(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }

// Change is a put or a delete, ready to be queued.
type Change struct {
	bucket     string
	key        string
	value      []byte // Nil deletes.
	appendOnly bool
}

func (c Change) apply(tx *bolt.Tx) error {
	bucket, err := tx.CreateBucketIfNotExists([]byte(c.bucket))
	if err != nil {
		return err
	}
	if c.appendOnly {
		bucket.FillPercent = 1
	}
	if c.value == nil {
		return bucket.Delete([]byte(c.key))
	}
	return bucket.Put([]byte(c.key), c.value)
}

// Bucket is a table of raw values. Reads see only what has been committed.
type Bucket struct {
	name       string
	appendOnly bool
	// decode is set for a Table's.
	decode func(key string, value []byte) (proto.Message, error)
}

// Name is unique, and fit for a file.
func (b Bucket) Name() string { return b.name }

// Put stores value under key.
func (b Bucket) Put(key string, value []byte) Change {
	if value == nil {
		value = []byte{}
	}
	return Change{bucket: b.name, key: key, value: value, appendOnly: b.appendOnly}
}

// Delete removes key, if it is there.
func (b Bucket) Delete(key string) Change { return Change{bucket: b.name, key: key} }

// Ascend visits the keys from the given one up, until visit returns false. The
// slices last only for the visit, which must not wait for a write.
func (b Bucket) Ascend(s *Store, from string, visit func(key, value []byte) bool) error {
	return b.walk(s, func(c *bolt.Cursor) ([]byte, []byte) { return c.Seek([]byte(from)) }, (*bolt.Cursor).Next, visit)
}

// Descend is Ascend from the last key down.
func (b Bucket) Descend(s *Store, visit func(key, value []byte) bool) error {
	return b.walk(s, (*bolt.Cursor).Last, (*bolt.Cursor).Prev, visit)
}

// DescendBelow is Descend from the last key below the given one.
func (b Bucket) DescendBelow(s *Store, limit string, visit func(key, value []byte) bool) error {
	return b.walk(s, func(c *bolt.Cursor) ([]byte, []byte) {
		if key, _ := c.Seek([]byte(limit)); key == nil {
			return c.Last()
		}
		return c.Prev()
	}, (*bolt.Cursor).Prev, visit)
}

type move func(*bolt.Cursor) (key, value []byte)

func (b Bucket) walk(s *Store, first, next move, visit func(key, value []byte) bool) error {
	return s.transact(s.db.View, func(tx *bolt.Tx) error {
		bucket := tx.Bucket([]byte(b.name))
		if bucket == nil {
			return nil
		}
		cursor := bucket.Cursor()
		for key, value := first(cursor); key != nil && visit(key, value); {
			key, value = next(cursor)
		}
		return nil
	})
}

type message[T any] interface {
	*T
	proto.Message
}

// Table is a table of messages. Reads see only what has been committed.
type Table[T any, M message[T]] struct{ bucket Bucket }

func table[T any, M message[T]](name string) Table[T, M] {
	return Table[T, M]{declare(Bucket{name: name, decode: func(key string, stored []byte) (proto.Message, error) {
		encoded, ok := unseal(key, stored)
		if value := M(new(T)); ok && proto.Unmarshal(encoded, value) == nil {
			return value, nil
		}
		return nil, fmt.Errorf("the record %.60q in %s is not as it was written", key, name)
	}})}
}

// seal adds a checksum of the key and the value, since bbolt keeps none and one changed bit can widen a setting.
func seal(key string, value []byte) []byte {
	return binary.BigEndian.AppendUint32(value, crcOf(key, value))
}

func unseal(key string, stored []byte) (value []byte, ok bool) {
	value = stored[:max(len(stored)-crc32.Size, 0)]
	return value, len(stored) >= crc32.Size && binary.BigEndian.Uint32(stored[len(value):]) == crcOf(key, value)
}

func crcOf(key string, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(key)), crc32.IEEETable, value)
}

// Bucket is the table with its values as they are stored.
func (t Table[T, M]) Bucket() Bucket { return t.bucket }

// Put stores value, as it is now, under key. Its strings are made valid UTF-8 first.
func (t Table[T, M]) Put(key string, value M) Change {
	return t.bucket.Put(key, seal(key, Encode(value)))
}

// Delete removes key, if it is there.
func (t Table[T, M]) Delete(key string) Change { return t.bucket.Delete(key) }

// Get returns the value under key, or nil.
func (t Table[T, M]) Get(s *Store, key string) (found M, err error) {
	err = t.scan(s, key, key, func(at string, value M) bool {
		if at == key {
			found = value
		}
		return false
	})
	return found, err
}

// Each visits every value whose key starts with prefix, in key order. visit must not wait for a write.
func (t Table[T, M]) Each(s *Store, prefix string, visit func(key string, value M)) error {
	return t.scan(s, prefix, prefix, func(key string, value M) bool {
		visit(key, value)
		return true
	})
}

// From visits the values from the given key up, until visit returns false. visit must not wait for a write.
func (t Table[T, M]) From(s *Store, from string, visit func(key string, value M) bool) error {
	return t.scan(s, from, "", visit)
}

func (t Table[T, M]) scan(s *Store, from, prefix string, visit func(string, M) bool) error {
	var damage error
	err := t.bucket.Ascend(s, from, func(key, encoded []byte) bool {
		if !bytes.HasPrefix(key, []byte(prefix)) {
			return false
		}
		value, err := t.bucket.decode(string(key), encoded)
		if err != nil {
			damage = s.damaged(err)
			return false
		}
		return visit(string(key), value.(M))
	})
	if err != nil {
		return err
	}
	return damage
}

// Encode is a message's stored form.
func Encode(value proto.Message) []byte {
	encoded, err := proto.Marshal(value)
	if err != nil {
		// Only a string that is not UTF-8 can fail, such as a file's name.
		value = proto.Clone(value)
		pb.RepairText(value)
		if encoded, err = proto.Marshal(value); err != nil {
			panic(err)
		}
	}
	return encoded
}
