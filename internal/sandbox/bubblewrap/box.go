//go:build linux

package bubblewrap

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/proc"
	"paddock/internal/sandbox/bubblewrap/wire"
)

// maxMasks leaves room under the kernel's default limit on mounts for the directories above them.
const maxMasks = 20000

type box struct {
	spec  sandbox.Spec
	roots []wire.Root
	lock  *flock.Flock
	bwrap *bwrap
	// first is the spawner's process. When it is gone, so is every other.
	first    *proc.Handle
	firstPid int
	// watchesHost says that a cache or a denied path needs a look before each command.
	watchesHost  bool
	overlayError string
	layers       string

	// talk is held for a whole exchange with the spawner, and while a command becomes busy.
	talk    sync.Mutex
	spawner *wire.Client
	masks   sandbox.Masks

	mu     sync.Mutex
	closed bool
	idle   []*cell
	trim   *time.Timer
	busy   map[uint64]*process

	loopback loopback

	closing  sync.Once
	closeErr error
	done     chan struct{}
}

func lost() error {
	return fault.New(fault.Unavailable, "the sandbox has ended").WithHint("try again")
}

// ask returns a fault if the spawner refused, and any other error if it cannot be reached.
func (b *box) ask(request wire.Request) (wire.Reply, []int, error) {
	if err := b.spawner.SetDeadline(time.Now().Add(answerPatience)); err != nil {
		return wire.Reply{}, nil, err
	}
	return exchange(b.spawner, request)
}

func exchange(conn *wire.Client, request wire.Request, fds ...int) (wire.Reply, []int, error) {
	if err := conn.Send(request, fds...); err != nil {
		return wire.Reply{}, nil, err
	}
	reply, fds, err := conn.Receive()
	if err == nil && reply.Fault != nil {
		err = reply.Fault
	}
	return reply, fds, err
}

// Mask pays no heed to ctx: giving up halfway would have to end every running command.
func (b *box) Mask(_ context.Context, masks sandbox.Masks) error {
	b.talk.Lock()
	defer b.talk.Unlock()
	var request wire.Refresh
	if !sameMasks(masks, b.masks) {
		clean, err := cleanMasks(masks)
		if err != nil {
			return b.fail(err)
		}
		b.masks, request.Masks = clean, &clean
	}
	return b.refresh(request)
}

// refresh closes the box if it fails. The caller holds talk.
func (b *box) refresh(request wire.Refresh) error {
	for _, root := range b.roots {
		if now, err := identify(root.Path); err != nil {
			return b.fail(err)
		} else if now != root.ID {
			return b.fail(fault.New(fault.Unavailable, "the directory %q was replaced, so its sandbox has ended", root.Path).WithHint("try again"))
		}
	}
	b.mu.Lock()
	request.Busy = len(b.busy) > 0
	b.mu.Unlock()
	reply, _, err := b.ask(wire.Request{Refresh: &request})
	if err != nil {
		return b.fail(err)
	}
	for _, id := range reply.Exposed {
		b.mu.Lock()
		p := b.busy[id]
		b.mu.Unlock()
		if p != nil && !p.abort(sandbox.MaskLapsed) {
			return b.fail(lost())
		}
	}
	return nil
}

// fail closes the box, and returns err as a fault.
func (b *box) fail(err error) error {
	_ = b.Close() // The first failure is the one to report.
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	return lost()
}

func sameMasks(a, b sandbox.Masks) bool {
	return slices.Equal(a.Hidden, b.Hidden) && slices.Equal(a.ReadOnly, b.ReadOnly) &&
		slices.EqualFunc(a.Scrubbed, b.Scrubbed, func(a, b sandbox.Scrubbed) bool {
			return a.Path == b.Path && bytes.Equal(a.Content, b.Content)
		})
}

// cleanMasks returns a copy that shares nothing with the caller's.
func cleanMasks(masks sandbox.Masks) (clean sandbox.Masks, err error) {
	if n := len(masks.Hidden) + len(masks.ReadOnly) + len(masks.Scrubbed); n > maxMasks {
		return clean, fault.New(fault.TooLarge, "the workspace has %d guarded paths, and a sandbox can mask %d", n, maxMasks).
			WithHint("hide whole directories instead of their files")
	}
	tidy := func(path string) string {
		if err == nil {
			err = checkPaths([]string{path})
		}
		return filepath.Clean(path)
	}
	for _, path := range masks.Hidden {
		clean.Hidden = append(clean.Hidden, tidy(path))
	}
	for _, path := range masks.ReadOnly {
		clean.ReadOnly = append(clean.ReadOnly, tidy(path))
	}
	for _, file := range masks.Scrubbed {
		clean.Scrubbed = append(clean.Scrubbed, sandbox.Scrubbed{Path: tidy(file.Path), Content: bytes.Clone(file.Content)})
	}
	return clean, err
}

func (b *box) Done() <-chan struct{} { return b.done }

func (b *box) Close() error {
	b.closing.Do(b.tearDown)
	return b.closeErr
}

// tearDown also undoes a start that got only part of the way.
func (b *box) tearDown() {
	b.mu.Lock()
	idle := b.idle
	b.closed, b.idle = true, nil
	b.mu.Unlock()
	if b.spawner != nil {
		b.spawner.Close()
	}
	b.loopback.close()
	if b.bwrap != nil && !b.endProcesses() {
		b.closeErr = fault.New(fault.Unavailable, "a process of the sandbox is still there %v after it was killed", endPatience).
			WithHint("it is probably waiting for a disk or a network file system")
	}
	for _, c := range idle {
		c.close()
	}
	if b.closeErr == nil {
		_ = os.Remove(recordPath(b.spec.Dir)) // A stale record is harmless.
		discard(scratchRoot(b.spec.Dir))
	}
	_ = b.lock.Close() // Closing the file releases it whatever else fails.
	close(b.done)
}

func (b *box) endProcesses() (gone bool) {
	// bwrap is left a moment to reap its child, or to say why it has none.
	patience := 500 * time.Millisecond
	if b.first != nil {
		defer b.first.Close()
		if !b.first.End(endPatience) {
			return false
		}
	}
	for range 2 {
		select {
		case <-b.bwrap.exited:
			return true
		case <-time.After(patience):
			_ = b.bwrap.process.Kill() // It fails only if bwrap has just gone.
			patience = endPatience
		}
	}
	return false
}
