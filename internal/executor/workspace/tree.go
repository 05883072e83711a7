package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/archive"
	"paddock/internal/executor/nofollow"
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
		defer func() { _ = file.Close() }()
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
		_ = nofollow.ChmodAt(dir, name, st.id, 0o700)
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
