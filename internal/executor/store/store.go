// Package store is the executor's durable state: one bbolt file, one writer.
//
// Changes commit in the order that they were queued, and the changes of one
// Queue call commit together. The writer commits whatever queued during the last
// sync, so concurrent calls share a sync. A failed commit drops nothing: it is
// tried again, and Err reports the failure until then. A change that must be
// durable before anyone need read it waits in the pending file, which is cheaper.
// A file that is found damaged is neither written again nor replaced.
package store

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"

	"paddock/internal/fault"
)

// Format is the version of what the file holds, and of the files that are kept beside it,
// such as history's. A change that an older executor would misread raises it, and comes with a migration.
const Format = 1

const (
	// linger is how long a change that nobody waits for may stay unwritten.
	linger = 100 * time.Millisecond
	// maxQueued bounds memory while the disk refuses writes or falls behind.
	maxQueued = 64 << 20
)

var metaBucket, formatKey, epochKey = []byte("meta"), []byte("format"), []byte("epoch")

// Store is the open file.
type Store struct {
	db   *bolt.DB
	path string
	file fs.FileInfo
	// damage is set for good once the file has been found damaged.
	damage atomic.Pointer[fault.Error]
	// RolledBack is set if the file opened at the commit before its last, or may have.
	RolledBack bool

	// writing is held for a commit, by whichever goroutine needs one first. It guards pending.
	writing sync.Mutex
	pending pending

	mu          sync.Mutex
	queue       []Change
	queuedBytes int
	queued      Ticket
	committed   Ticket
	timer       *time.Timer // Set while a lingering commit is due.
	err         error
	astray      error
	closed      bool
}

// Ticket stands for some changes and all those queued before them.
type Ticket uint64

// commitPending takes in what a crash left in the pending file.
func (s *Store) commitPending() error {
	var epoch []byte
	err := s.transact(s.db.View, func(tx *bolt.Tx) error {
		epoch = bytes.Clone(tx.Bucket(metaBucket).Get(epochKey))
		return nil
	})
	var changes []Change
	if err == nil {
		changes, err = s.pending.read(epoch)
	}
	if err == nil && len(changes) > 0 {
		err = s.update(changes)
	}
	if err != nil && !IsUnusable(err) {
		return fault.New(fault.Unavailable, "cannot take in the last changes to the store, from %s: %v", s.pending.path, err).
			WithHint("check that the file is yours and that its disk has room; nothing is lost")
	}
	return err
}

// Queue adds changes to the next commit and returns at once.
func (s *Store) Queue(changes ...Change) Ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, changes...)
	for _, change := range changes {
		s.queuedBytes += len(change.value)
	}
	s.queued++
	s.commitSoon()
	return s.queued
}

func (s *Store) commitSoon() {
	if s.timer != nil || s.closed {
		return
	}
	s.timer = time.AfterFunc(linger, func() {
		s.mu.Lock()
		s.timer = nil
		s.mu.Unlock()
		_ = s.Flush() // Err reports a failure, and another try is due.
	})
}

// Write queues changes and waits until they are durable. After an error they
// stay queued.
func (s *Store) Write(changes ...Change) error { return s.Wait(s.Queue(changes...)) }

// Flush waits until everything queued so far is durable.
func (s *Store) Flush() error {
	s.mu.Lock()
	ticket := s.queued
	s.mu.Unlock()
	return s.Wait(ticket)
}

// Secure is Wait for changes that nobody is about to read: they are durable, and may not be committed yet.
func (s *Store) Secure(ticket Ticket) error {
	s.writing.Lock()
	defer s.writing.Unlock()

	s.mu.Lock()
	fresh, last, done := s.queue[s.pending.changes:], s.queued, ticket <= max(s.committed, s.pending.ticket)
	s.mu.Unlock()
	if done || s.pending.append(fresh, last) {
		return nil
	}
	return s.commit(ticket)
}

// Wait returns once the ticket's changes are committed, or could not be.
func (s *Store) Wait(ticket Ticket) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.commit(ticket)
}

func (s *Store) commit(ticket Ticket) error {
	s.mu.Lock()
	batch, size, last, done := s.queue, s.queuedBytes, s.queued, ticket <= s.committed
	s.mu.Unlock()
	if done {
		return nil
	}
	err := s.update(batch)

	s.mu.Lock()
	defer s.mu.Unlock()
	if IsUnusable(err) {
		return err
	} else if err != nil {
		s.err = fault.New(fault.Unavailable, "the audit log cannot be written: %v", err).
			WithHint("calls stop until it can; free some disk space for %s, and check that its disk can be written", s.path)
		s.commitSoon()
		return s.err
	}
	s.queue = append([]Change(nil), s.queue[len(batch):]...)
	s.queuedBytes -= size
	s.committed, s.err = last, nil
	return nil
}

// update is one transaction, which also ends the pending file's epoch.
func (s *Store) update(changes []Change) error {
	// A commit that fails may have reached the disk all the same, so neither epoch can be followed.
	s.pending.epoch = nil
	epoch := []byte(rand.Text())
	err := s.transact(s.db.Update, func(tx *bolt.Tx) error {
		for _, change := range changes {
			if err := change.apply(tx); err != nil {
				return err
			}
		}
		return tx.Bucket(metaBucket).Put(epochKey, epoch)
	})
	if err == nil {
		s.pending.restart(epoch)
	}
	return err
}

// Err says why the store takes no writes now, or is nil.
func (s *Store) Err() error {
	if damage := s.damage.Load(); damage != nil {
		return damage
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && s.queuedBytes > maxQueued {
		return fault.New(fault.Unavailable, "the audit log has fallen behind").WithHint("try again in a moment")
	}
	return cmp.Or(s.astray, s.err)
}

// Stranded reports whether closing now would lose something that can still be saved.
func (s *Store) Stranded() bool { return s.damage.Load() == nil && s.Err() != nil }

// Close commits what is queued and closes the file.
func (s *Store) Close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	if s.damage.Load() != nil {
		return nil //nolint:nilerr // bbolt may have panicked with a lock held, and Err has said why.
	}
	if err := errors.Join(s.Flush(), s.pending.close(), s.db.Close()); err != nil {
		return fmt.Errorf("closing the store: %w", err)
	}
	return nil
}
