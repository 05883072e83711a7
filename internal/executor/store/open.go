package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"runtime/debug"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"paddock/internal/fault"
	"paddock/internal/paths"
)

const restoreHint = "`adminctl restore FILE` sets it aside and brings back a backup; with none, run `adminctl stop` and move the whole state directory away to start afresh"

// Unusable is the error for a store that is damaged or gone, as opposed to one that cannot be reached just now.
type Unusable struct{ Fault *fault.Error }

func (u Unusable) Error() string { return u.Fault.Error() }
func (u Unusable) Unwrap() error { return u.Fault }

// IsUnusable reports whether err is an Unusable.
func IsUnusable(err error) bool {
	_, is := errors.AsType[Unusable](err)
	return is
}

// Missing is the error for a store that should be at path.
func Missing(path string) error {
	return Unusable{fault.New(fault.Unavailable, "the store %s is gone", path).WithHint("put it back; or %s", restoreHint)}
}

// Open opens the file, and makes it if there is none. One that is damaged or of a newer format is refused untouched.
func Open(path string) (*Store, error) {
	s := &Store{path: path, pending: pending{path: path + PendingSuffix}}
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = create(path)
	}
	// Opening for writing follows pointers in the file, so all is checked before that.
	if err == nil {
		err = s.inspect()
	}
	if err == nil {
		err = s.open(false)
	}
	if err == nil {
		if err = s.commitPending(); err != nil {
			_ = s.Close()
		}
	}
	if _, worded := errors.AsType[*fault.Error](err); err != nil && !worded {
		err = fault.New(fault.Unavailable, "cannot open the store %s: %v", path, err).
			WithHint("check that you can write the file, that its disk has room and that no other executor has it open")
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// create puts a finished file in place, so that an empty one is always a damaged one.
func create(path string) error {
	temp := path + ".new"
	if err := os.RemoveAll(temp); err != nil {
		return err
	}
	db, err := bolt.Open(temp, 0o600, nil)
	if err == nil {
		err = errors.Join(db.Update(Change{bucket: string(metaBucket), key: string(formatKey), value: []byte(Number(Format))}.apply), db.Close())
	}
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	paths.SyncParent(path)
	return err
}

func (s *Store) open(readOnly bool) (err error) {
	defer s.catch(&err, debug.SetPanicOnFault(true))
	s.db, err = bolt.Open(s.path, 0o600, &bolt.Options{Timeout: time.Second, FreelistType: bolt.FreelistMapType, ReadOnly: readOnly})
	if _, bySystem := errors.AsType[syscall.Errno](err); err != nil && !bySystem && !errors.Is(err, bolterrors.ErrTimeout) {
		return s.damaged(err)
	}
	return err
}

func (s *Store) inspect() (err error) {
	if s.file, err = os.Stat(s.path); err != nil {
		return err
	}
	if s.file.Size() == 0 {
		return s.damaged(errors.New("it is empty"))
	}
	if err := s.open(true); err != nil {
		return err
	}
	defer s.db.Close() //nolint:errcheck // Nothing was written.
	if err := s.transact(s.db.View, s.checkHead); err != nil {
		return err
	}
	if s.RolledBack, err = badMeta(s.path, s.db.Info().PageSize); err != nil {
		return err
	}
	for _, b := range readAtStart {
		if err := b.check(s); err != nil {
			return err
		}
	}
	return nil
}

// readAtStart are the tables that an executor reads whole before it serves. The rest grow with use,
// and are checked as they are read, so that the start stays quick.
var readAtStart = []Bucket{
	Workspaces.bucket, Guards.bucket, Jobs.bucket, OpenAttempts.bucket, Grants.bucket, Requests.bucket, Schedules.bucket, Services.bucket,
	Diagnostics.bucket, Clients.bucket, Connections.bucket, RemoteSettings.bucket, Trails.bucket, Retention.bucket, Clock.bucket,
}

func (s *Store) checkHead(tx *bolt.Tx) error {
	if tx.Size() > s.file.Size() {
		return s.damaged(fmt.Errorf("it is cut short at %d of %d bytes", s.file.Size(), tx.Size()))
	}
	meta := tx.Bucket(metaBucket)
	if meta == nil || len(meta.Get(formatKey)) != 8 {
		return s.damaged(errors.New("it is not a Paddock store"))
	}
	if format := binary.BigEndian.Uint64(meta.Get(formatKey)); format > Format {
		return fault.New(fault.Unavailable, "the store has format %d, and this Paddock knows formats up to %d", format, Format).
			WithHint("upgrade Paddock; %s was not changed", s.path)
	}
	// A table whose name has changed would pass for an empty one.
	return tx.ForEach(func(name []byte, _ *bolt.Bucket) error {
		if _, known := Named(string(name)); !known && string(name) != string(metaBucket) {
			return s.damaged(fmt.Errorf("it has a table %.40q, which format %d has not", name, Format))
		}
		return nil
	})
}

// badMeta reports whether either of the two pages that name the last commits fails its
// checksum. bbolt then goes by the other one, and does not say so.
func badMeta(path string, pageSize int) (bool, error) {
	const pageHeader, summed = 16, 56
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	for page := range 2 {
		var meta [summed + 8]byte
		if _, err := file.ReadAt(meta[:], int64(page*pageSize+pageHeader)); err != nil {
			return false, err
		}
		sum := fnv.New64a()
		sum.Write(meta[:summed])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[summed:]) {
			return true, nil
		}
	}
	return false, nil
}

// transact runs one of bbolt's transactions, which panic or fault on a damaged page.
func (s *Store) transact(run func(func(*bolt.Tx) error) error, use func(*bolt.Tx) error) (err error) {
	if damage := s.damage.Load(); damage != nil {
		return Unusable{damage}
	}
	defer s.catch(&err, debug.SetPanicOnFault(true))
	return run(use)
}

func (s *Store) catch(err *error, panicOnFault bool) {
	debug.SetPanicOnFault(panicOnFault)
	if cause := recover(); cause != nil {
		*err = s.damaged(fmt.Errorf("a page cannot be read (%.120v)", cause))
	}
}

func (s *Store) damaged(why error) error {
	s.damage.CompareAndSwap(nil, fault.New(fault.Unavailable, "the store %s is damaged: %v", s.path, why).WithHint("Paddock leaves it as it is; %s", restoreHint))
	return Unusable{s.damage.Load()}
}

// Look notices that the file was deleted or replaced while it is open. Whatever was written
// from then on would be lost with this process, so Err reports it for as long as that lasts.
func (s *Store) Look() {
	var astray error
	if now, err := os.Stat(s.path); errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(now, s.file) {
		astray = fault.New(fault.Unavailable, "the store %s was deleted or replaced while in use", s.path).
			WithHint("put it back; or run `adminctl backup FILE` now, while the executor still has it open, and then `adminctl restore FILE`")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.astray = astray
}
