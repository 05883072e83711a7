package workspace

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/archive"
	"paddock/internal/fault"
)

// smallTree is how many entries are flushed one by one. A larger tree is flushed as a whole.
const smallTree = 32

// builder makes a tree under a new name. It follows no link, not even one of its
// own making, and overwrites nothing.
type builder struct {
	parent int
	top    string
	// rel is where the tree is bound for, which is what messages should name.
	rel string
	// exact keeps each mode as it is. Otherwise the umask applies, and the owner keeps access.
	exact bool
	// inTrash says on whose disk a lack of room is.
	inTrash bool
	// open is the chain of directories down to the last one used; their rel is a sub.
	open    []level
	dirs    []archive.Entry
	entries int
}

func (b *builder) add(entry archive.Entry, content io.Reader) error {
	err := b.make(entry, content)
	if errors.Is(err, fs.ErrExist) || isNotDir(err) {
		return fault.New(fault.Denied, "%s would overwrite, or be written through, an earlier entry", join(b.rel, entry.Name)).
			WithHint("nothing was made; two names are the same, perhaps but for letter case, or one is beneath a link or a file")
	}
	return b.fault(err, entry.Name)
}

func (b *builder) fault(err error, sub string) error {
	if b.inTrash && isFull(err) {
		return trashFault(err)
	}
	return osFault(err, "make", join(b.rel, sub))
}

func (b *builder) make(entry archive.Entry, content io.Reader) error {
	if entry.Kind == archive.Dir {
		_, err := b.dir(entry.Name, &entry)
		return err
	}
	b.entries++
	if entry.Kind == archive.HardLink {
		return b.hardLink(entry)
	}
	dir, name, err := b.slot(entry.Name)
	if err != nil {
		return err
	}
	if entry.Kind == archive.Link {
		return unix.Symlinkat(entry.Target, dir, name)
	}
	perm, flush := entry.Mode, sysFlushOrdered
	if !b.exact {
		perm |= 0o400
	}
	if b.entries > smallTree {
		flush = sysFlushMember
	}
	_, err = writeNew(dir, name, perm, func(fd int) error {
		if err := pour(descriptor(fd), content); err != nil {
			return err
		}
		b.stamp(fd, entry)
		return nil
	}, flush)
	return err
}

// stamp does what it can: some file systems keep neither modes nor times.
func (b *builder) stamp(fd int, entry archive.Entry) {
	if b.exact {
		_ = unix.Fchmod(fd, uint32(entry.Mode))
	}
	if entry.ModTime.Unix() > 0 {
		when := unix.NsecToTimeval(entry.ModTime.UnixNano())
		_ = unix.Futimes(fd, []unix.Timeval{when, when})
	}
}

func (b *builder) hardLink(entry archive.Entry) error {
	dir, from, err := b.slot(entry.Target)
	if err != nil {
		return err
	}
	fromDir, err := dup(dir)
	if err != nil {
		return err
	}
	defer unix.Close(fromDir)
	dir, name, err := b.slot(entry.Name)
	if err != nil {
		return err
	}
	return unix.Linkat(fromDir, from, dir, name, 0)
}

// remove takes out a file that was added.
func (b *builder) remove(sub string) error {
	dir, name, err := b.slot(sub)
	if err == nil {
		err = unix.Unlinkat(dir, name, 0)
	}
	return osFault(err, "make", join(b.rel, sub))
}

// slot is the directory and the name for an entry.
func (b *builder) slot(sub string) (dir int, name string, err error) {
	if sub == "." {
		return b.parent, b.top, nil
	}
	dir, err = b.dir(path.Dir(sub), nil)
	return dir, path.Base(sub), err
}

// dir opens a directory of the tree, and makes it if need be. Its entry is nil
// if the directory is only implied by something beneath it.
func (b *builder) dir(sub string, entry *archive.Entry) (int, error) {
	depth := len(split(sub))
	if depth < len(b.open) && b.open[depth].rel == sub {
		return b.open[depth].fd, nil
	}
	parent, name, err := b.slot(sub)
	if err != nil {
		return -1, err
	}
	b.ascend(depth)
	made := archive.Entry{Name: sub, Mode: 0o777}
	if entry != nil {
		made = *entry
	}
	if err := unix.Mkdirat(parent, name, uint32(made.Mode|0o700)); err == nil {
		b.entries++
		b.dirs = append(b.dirs, made)
	} else if !errors.Is(err, fs.ErrExist) {
		return -1, err
	}
	fd, err := openDir(parent, name)
	if err == nil {
		b.open = append(b.open, level{fd, sub})
	}
	return fd, err
}

func (b *builder) ascend(depth int) {
	for _, l := range b.open[depth:] {
		unix.Close(l.fd)
	}
	b.open = b.open[:depth]
}

// finish gives directories their modes, now that nothing more goes into them,
// and makes the tree durable. The entry for its top is left to the caller.
func (b *builder) finish() error {
	large := b.entries > smallTree
	for _, entry := range slices.Backward(b.dirs) {
		fd, err := b.dir(entry.Name, nil)
		if err == nil {
			b.stamp(fd, entry)
			if !large {
				err = flushWith(sysFlushOrdered, fd)
			}
		}
		if err != nil {
			return b.fault(err, entry.Name)
		}
	}
	if large {
		return b.fault(flushWith(sysFlushTree, b.parent), ".")
	}
	return nil
}

// close removes whatever is still under the builder's name.
func (b *builder) close() {
	b.ascend(0)
	_ = removeTree(b.parent, b.top)
}
