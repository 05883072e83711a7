package workspace

import (
	"context"
	"errors"
	"hash/maphash"
	"os"
	"path"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
)

const binTime = "20060102T150405Z"

// trash takes what is deleted, in one bin for each deletion. No job can reach it.
// A bin stays only if history could not keep all of it, and then until history's age limit.
type trash struct {
	dir      string
	emptying sync.WaitGroup
}

// bin is a directory named for a time and a request. What it holds lies at the
// path that it had in the workspace, which is all the record that a person needs.
type bin struct{ dir string }

func (t *trash) newBin(requestID string) (*bin, error) {
	if t.dir == "" {
		return nil, fault.New(fault.Unavailable, "this workspace has no trash, so nothing can be deleted")
	}
	if err := mkdirDurably(t.dir); err != nil {
		return nil, trashFault(err)
	}
	dir, err := os.MkdirTemp(t.dir, time.Now().UTC().Format(binTime)+"-"+requestID+"-")
	if err == nil {
		err = flushPath(t.dir)
	}
	return &bin{dir}, trashFault(err)
}

func trashFault(err error) error {
	if err == nil {
		return nil
	}
	if wrapped, ok := errors.AsType[*os.PathError](err); ok {
		err = wrapped.Err
	}
	return fault.New(fault.Unavailable, "the trash cannot be written, so nothing was deleted: %v", err).
		WithHint("check the disk that holds Paddock's state; %s shows more", fault.Command("adminctl", "doctor"))
}

func mkdirDurably(dir string) error {
	if _, err := os.Stat(dir); !isAbsent(err) {
		return err
	}
	if err := mkdirDurably(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return flushPath(filepath.Dir(dir))
}

func flushPath(dir string) error {
	fd, err := openDir(unix.AT_FDCWD, dir+"/.")
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return flushWith(sysFlushOrdered, fd)
}

// outgrow reports whether history has all that is in a bin. If so, the bin goes once that is durable, which no call waits for.
func (c *claim) outgrow(b *bin) bool {
	if !c.recorder.Whole() {
		return false
	}
	store := c.recorder.Store()
	c.trash.emptying.Go(func() {
		if store.Flush() == nil {
			b.discard()
		}
	})
	return true
}

func (b *bin) discard() { _ = removeTree(unix.AT_FDCWD, b.dir) }

// receive calls put with the place in the bin for rel, and then makes that durable.
func (b *bin) receive(rel string, put func(*place) error) error {
	fd, err := openDir(unix.AT_FDCWD, b.dir)
	if err != nil {
		return trashFault(err)
	}
	slot := &place{dir: fd, dirRel: ".", missing: split(path.Dir(rel)), name: path.Base(rel), rel: rel}
	defer slot.close()
	parents := scaffold{kept: true}
	defer parents.close()
	if err := parents.build(slot); err != nil {
		return trashFault(err)
	}
	if err := put(slot); err != nil {
		return err
	}
	return trashFault(parents.flush(slot))
}

// copyIn durably copies a tree into the bin, and returns its fingerprint. The
// guard is not asked, since no tool can read the copy.
func (b *bin) copyIn(ctx context.Context, top node) (fingerprint, error) {
	var copied fingerprint
	err := b.receive(top.rel, func(slot *place) error {
		tree := builder{parent: slot.dir, top: slot.name, rel: top.rel, exact: true, inTrash: true}
		defer tree.ascend(0)
		err := walkTree(ctx, top, func(n node) error {
			copied.add(n)
			if _, ok := n.status.kind(); !ok {
				// A pipe or a socket holds nothing to keep.
				return nil
			}
			return n.emit(ctx, openUnguarded, tree.add)
		})
		if err != nil {
			return err
		}
		return tree.finish()
	})
	return copied, err
}

// fingerprint changes when anything in a tree does. It ignores the top's own name.
type fingerprint uint64

var fingerprintSeed = maphash.MakeSeed()

func (f *fingerprint) add(n node) {
	type facts struct {
		sub    string
		status status
	}
	n.status.ctime = 0
	*f += fingerprint(maphash.Comparable(fingerprintSeed, facts{n.sub, n.status}))
}

// discard moves n to the trash, and returns its path from the trash's top.
func (c *claim) discard(n node) (string, error) {
	b, err := c.trash.newBin(c.requestID)
	if err != nil {
		return "", err
	}
	moved := false
	err = b.receive(n.rel, func(slot *place) error {
		// Nothing can be in the way in a new bin.
		err := unix.Renameat(n.dir, n.name, slot.dir, slot.name)
		if moved = err == nil; isFull(err) {
			return trashFault(err)
		}
		return err
	})
	// Moving a directory takes leave to write in it, which its copy does not.
	if errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EACCES) && n.status.isDir() && n.status.ownedByUs() {
		moved, err = c.discardByCopy(b, n)
	}
	if !moved {
		b.discard()
		return "", osFault(err, "delete", n.rel)
	}
	kept := filepath.Base(b.dir) + "/" + n.rel
	if err != nil {
		return "", fault.New(fault.OutcomeUnknown, "%s is in the trash as %s, but its deletion did not finish: %v", n.rel, kept, err).
			WithHint("look at what is left with file_list")
	}
	return kept, nil
}

// discardByCopy removes nothing until the copy is durable and known to be current.
func (c *claim) discardByCopy(b *bin, n node) (moved bool, err error) {
	copied, err := b.copyIn(c.ctx, n)
	if err != nil {
		return false, err
	}
	aside := n
	aside.name = c.tempName()
	if err := renameNoReplace(n.dir, n.name, n.dir, aside.name); err != nil {
		return false, err
	}
	var now fingerprint
	if aside.status, err = statAt(n.dir, aside.name); err == nil {
		err = walkTree(context.WithoutCancel(c.ctx), aside, func(n node) error {
			// A file system mounted inside is not this deletion's to empty.
			if n.status.isDir() && n.status.id.Dev != aside.status.id.Dev {
				return unix.EBUSY
			}
			now.add(n)
			return nil
		})
	}
	if err == nil && now != copied {
		err = changed(n.rel)
	}
	if err == nil {
		return true, removeTree(n.dir, aside.name)
	}
	if back := renameNoReplace(n.dir, aside.name, n.dir, n.name); back != nil {
		return true, fault.New(fault.Conflict, "it changed meanwhile, and its latest state is beside it as %s", aside.name)
	}
	return false, err
}

// salvage sends a temporary file that holds someone's data to the trash, under
// the path of the file that it stood beside.
func (c *claim) salvage(p *place, temp string) error {
	st, err := statAt(p.dir, temp)
	if isAbsent(err) {
		return nil
	} else if err != nil {
		return osFault(err, "look at", p.rel)
	}
	detached := *c
	detached.ctx = context.WithoutCancel(c.ctx)
	_, err = detached.discard(node{p.dir, temp, p.rel, ".", st})
	return err
}
