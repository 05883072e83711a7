package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/archive"
	"paddock/internal/fault"
)

// node is an entry met on a walk through a tree.
type node struct {
	dir  int
	name string
	// rel is its path in the workspace, and sub its path from the top of the walk, which is ".".
	rel, sub string
	status   status
}

func (p *place) node() node { return node{p.dir, p.name, p.rel, ".", p.status} }

// walkTree visits n and all beneath it, parents first and sorted by name. It
// follows no link. From a directory, visit may return fs.SkipDir.
func walkTree(ctx context.Context, n node, visit func(node) error) error {
	if err := ctx.Err(); err != nil {
		return fault.From(err)
	}
	err := visit(n)
	if errors.Is(err, fs.SkipDir) {
		return nil
	}
	if err != nil || !n.status.isDir() {
		return err
	}
	return eachChild(n, func(child node) error { return walkTree(ctx, child, visit) })
}

func eachChild(n node, visit func(node) error) error {
	if strings.Count(n.rel, "/") >= maxDepth {
		return tooDeep()
	}
	fd, err := openDir(n.dir, n.name)
	if err != nil {
		return osFault(err, "open", n.rel)
	}
	defer unix.Close(fd)
	names, err := sortedNames(fd)
	if err != nil {
		return osFault(err, "list", n.rel)
	}
	for _, name := range names {
		child := node{dir: fd, name: name, rel: join(n.rel, name), sub: join(n.sub, name)}
		if child.status, err = statAt(fd, name); isAbsent(err) {
			continue
		} else if err != nil {
			return osFault(err, "look at", child.rel)
		}
		if err := visit(child); err != nil {
			return err
		}
	}
	return nil
}

func sortedNames(dir int) ([]string, error) {
	entries, err := readDir(dir, -1)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	slices.Sort(names)
	return names, err
}

// kind is false for a pipe, a socket or a device.
func (s status) kind() (archive.Kind, bool) {
	switch {
	case s.isDir():
		return archive.Dir, true
	case s.isLink():
		return archive.Link, true
	}
	return archive.File, s.isFile()
}

// sink takes the entries of a tree, parents first.
type sink func(archive.Entry, io.Reader) error

// emit gives a directory, a link or a regular file to a sink.
func (n node) emit(ctx context.Context, open func(node) (*File, error), to sink) (err error) {
	entry := archive.Entry{Name: n.sub, Mode: n.status.perm(), ModTime: time.Unix(0, n.status.mtime)}
	switch entry.Kind, _ = n.status.kind(); entry.Kind {
	case archive.Link:
		if entry.Target, err = readlinkAt(n.dir, n.name); errors.Is(err, unix.EINVAL) {
			return changed(n.rel)
		} else if err != nil {
			return osFault(err, "read the link", n.rel)
		}
	case archive.File:
		file, err := open(n)
		if err != nil {
			return err
		}
		defer file.Close()
		entry.Size, entry.Mode = file.Size, file.Mode
		if err = to(entry, cancellable{ctx, file.whole()}); errors.Is(err, io.ErrUnexpectedEOF) {
			return changed(n.rel)
		}
		return err
	default:
	}
	return to(entry, nil)
}

// removeTree is for temporary trees and the trash. What a user deletes goes to the trash.
func removeTree(dir int, name string) error { return removeBelow(dir, name, 0) }

func removeBelow(dir int, name string, depth int) error {
	st, err := statAt(dir, name)
	if isAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	if !st.isDir() {
		return unix.Unlinkat(dir, name, 0)
	}
	if depth > 2*maxDepth {
		return tooDeep()
	}
	if st.perm()&0o700 != 0o700 {
		// Go's module cache, for one, is made of directories that cannot be written.
		_ = sysChmod(dir, name, st, 0o700)
	}
	fd, err := openDir(dir, name)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	names, err := sortedNames(fd)
	for _, child := range names {
		err = errors.Join(err, removeBelow(fd, child, depth+1))
	}
	return errors.Join(err, unix.Unlinkat(dir, name, unix.AT_REMOVEDIR))
}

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
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	return osFault(err, "make", join(b.rel, entry.Name))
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
		if _, err := pour(descriptor(fd), content); err != nil {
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
			return osFault(err, "make", join(b.rel, entry.Name))
		}
	}
	if large {
		return osFault(flushWith(sysFlushTree, b.parent), "make", b.rel)
	}
	return nil
}

// close removes whatever is still under the builder's name.
func (b *builder) close() {
	b.ascend(0)
	_ = removeTree(b.parent, b.top)
}
