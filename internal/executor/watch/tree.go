// Package watch follows the changes to a directory tree.
//
// It uses the kernel's events where they can be relied on, and otherwise scans,
// listing only the directories whose change time moved. It remembers directories,
// never files. The tree is untrusted and may change at any moment: no link is
// followed, and a part that cannot be followed is reported, never passed over.
package watch

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/nofollow"
)

// MaxDepth is how many directories deep the tree is followed.
const MaxDepth = 128

// maxDirPath leaves room for the longest name, so that every entry has a path that the system accepts.
const maxDirPath = unix.PathMax - 257

// ErrTooDeep marks a directory beyond MaxDepth, or with a path near the system's limit.
var ErrTooDeep = errors.New("the directory is nested too deeply")

// Op is what happened to an entry.
type Op int

// The ops.
const (
	// Changed covers contents and metadata.
	Changed Op = iota
	// Added is a new name, or a name given to another file.
	Added
	Removed
)

// Observer receives what Refresh finds. Paths are relative to the root, which is "".
type Observer interface {
	// Skip says that a directory is not to be entered.
	Skip(dir string) bool
	// Listed gives all the entries of a directory, in place of anything said of it before.
	Listed(dir string, entries []fs.DirEntry)
	// Touched reports one entry. It is called only while the tree has events.
	Touched(dir, name string, op Op)
	// Blind reports a directory that cannot be listed. Unless it is too deep,
	// each Refresh tries it again.
	Blind(dir string, err error)
	// Gone withdraws what was said of a directory. Each one beneath it gets its own call.
	Gone(dir string)
}

// Config is what a Tree needs.
type Config struct {
	// Root is absolute.
	Root     string
	Observer Observer
	// Scan does without events even where the system has them.
	Scan bool
}

// Tree is a followed directory tree. Only Wait may be called at the same time as another method.
type Tree struct {
	config Config
	top    *node
	size   int
	blind  map[*node]bool
	// source is nil where the system has no events. It is closed, and watches is nil, once they are given up.
	source  *Source
	watches map[int]*node
}

type node struct {
	rel      string
	children map[string]*node
	watch    int
	id       nofollow.ID
	// changed is the change time at the last listing, or zero if it must be listed again.
	changed int64
}

// Event is one report of the kernel's.
type Event struct {
	Watch int
	Name  string
	Op    Op
	IsDir bool
}

// New reads nothing yet: the first Refresh lists the whole tree.
func New(config Config) *Tree {
	t := &Tree{config: config, top: &node{}, size: 1, blind: map[*node]bool{}}
	if !config.Scan {
		if t.source = OpenSource(config.Root); t.source != nil {
			t.watches = map[int]*node{}
		}
	}
	return t
}

// HasEvents reports whether Refresh is driven by events, and so costs next to nothing when nothing changed.
func (t *Tree) HasEvents() bool { return t.watches != nil }

// Size counts the directories.
func (t *Tree) Size() int { return t.size }

// Wait blocks until there are events to refresh. It returns false once there will be none.
func (t *Tree) Wait() bool { return t.source != nil && t.source.wait() }

// Close releases the kernel's watches.
func (t *Tree) Close() {
	if t.HasEvents() {
		t.watches = nil
		t.source.Close()
	}
}

// Refresh reports every change made before the call. If exact is false, it had
// to scan, which shows changed directories but not files written in place.
func (t *Tree) Refresh() (exact bool, err error) {
	root, err := nofollow.Lstat(t.config.Root)
	if err != nil {
		return false, &fs.PathError{Op: "watch", Path: t.config.Root, Err: err}
	}
	if root.ID != t.top.id {
		return false, t.Relist()
	}
	if t.HasEvents() {
		if events, complete := t.source.Drain(); !complete || !t.apply(events) {
			return false, t.Relist()
		}
		if t.HasEvents() {
			return true, nil
		}
	}
	dir, err := nofollow.OpenDir(t.config.Root, "")
	if err != nil {
		return false, &fs.PathError{Op: "watch", Path: t.config.Root, Err: err}
	}
	defer unix.Close(dir)
	t.scan(dir, t.top)
	return false, nil
}

// Relist lists every directory again, and asks Skip afresh.
func (t *Tree) Relist() error {
	t.top.id = nofollow.ID{}
	dir, err := nofollow.OpenDir(t.config.Root, "")
	if err != nil {
		return &fs.PathError{Op: "watch", Path: t.config.Root, Err: err}
	}
	t.list(t.top, dir, true)
	return nil
}

// apply reports events, and returns false if the root's own watch is lost.
func (t *Tree) apply(events []Event) bool {
	// New directories are entered last, when the paths above them are as current as they can be.
	type place struct {
		parent *node
		name   string
	}
	arrived := map[place]bool{}
	for _, e := range events {
		parent := t.watches[e.Watch]
		switch {
		case parent == nil:
			continue
		case e.Name == "":
			// The root's inode number may already belong to its replacement.
			if parent == t.top && e.Op == Removed {
				return false
			}
			continue
		}
		t.config.Observer.Touched(parent.rel, e.Name, e.Op)
		if e.Op == Changed {
			continue
		}
		t.drop(parent, e.Name)
		if delete(arrived, place{parent, e.Name}); e.IsDir && e.Op == Added {
			arrived[place{parent, e.Name}] = true
		}
	}
	for n := range t.blind {
		t.reopen(n, true)
	}
	for p := range arrived {
		// Without its watch the parent has moved, or events were given up and a scan follows.
		if t.watches[p.parent.watch] != p.parent || p.parent.children[p.name] != nil {
			continue
		}
		if child := t.add(p.parent, p.name); child != nil {
			t.reopen(child, true)
		}
	}
	return true
}

// scan lists the directories, from n down, that changed since they were last listed.
func (t *Tree) scan(root int, n *node) {
	path := n.rel
	if path == "" {
		path = "."
	}
	// This path may cross a link that was just swapped in. It only decides whether to look properly.
	if stamp, err := nofollow.LstatAt(root, path); err != nil || stamp.ID != n.id || stamp.Changed != n.changed {
		t.reopen(n, false)
	}
	for _, child := range n.children {
		if !t.tooDeep(child) {
			t.scan(root, child)
		}
	}
}

func (t *Tree) tooDeep(n *node) bool {
	return strings.Count(n.rel, "/") >= MaxDepth || len(t.config.Root)+1+len(n.rel) > maxDirPath
}

func (t *Tree) reopen(n *node, all bool) {
	dir, err := nofollow.OpenDir(t.config.Root, n.rel)
	t.enter(n, dir, err, all)
}

// enter takes the result of opening n.
func (t *Tree) enter(n *node, dir int, err error, all bool) {
	n.changed = 0
	switch {
	case nofollow.Gone(err):
		// It has moved, which shows in a directory above it.
	case err != nil:
		t.blind[n] = true
		t.config.Observer.Blind(n.rel, err)
	case t.tooDeep(n):
		unix.Close(dir)
		delete(t.blind, n)
		t.config.Observer.Blind(n.rel, ErrTooDeep)
	default:
		t.list(n, dir, all)
	}
}

// list reads n from dir, which it closes. It enters new subdirectories and, if all is set, known ones.
func (t *Tree) list(n *node, dir int, all bool) {
	file := os.NewFile(uintptr(dir), t.config.Root+"/"+n.rel)
	defer file.Close()
	// The watch and the stamp come before the listing, so that no change falls between them.
	now, err := time.Now(), t.watch(n, dir)
	var stamp nofollow.Stamp
	if err == nil {
		// Asking through "." also proves that the directory can be searched.
		stamp, err = nofollow.LstatAt(dir, ".")
	}
	var entries []fs.DirEntry
	if err == nil {
		entries, err = file.ReadDir(-1)
	}
	if err != nil {
		t.enter(n, -1, err, all)
		return
	}
	if n.id, n.changed = stamp.ID, 0; stamp.Settled(now) {
		n.changed = stamp.Changed
	}
	delete(t.blind, n)
	t.config.Observer.Listed(n.rel, entries)

	present := map[string]bool{}
	for _, entry := range entries {
		if entry.IsDir() {
			present[entry.Name()] = true
		}
	}
	for name, child := range n.children {
		if !present[name] || all && t.config.Observer.Skip(child.rel) {
			t.drop(n, name)
		}
	}
	for name := range present {
		child := n.children[name]
		if child != nil && !all {
			continue
		}
		if child == nil {
			child = t.add(n, name)
		}
		if child != nil {
			sub, err := nofollow.OpenDirAt(dir, name)
			t.enter(child, sub, err, all)
		}
	}
}

func (t *Tree) watch(n *node, dir int) error {
	if !t.HasEvents() {
		return nil
	}
	watch, err := t.source.Add(dir)
	if errors.Is(err, unix.EACCES) {
		return err
	}
	if err != nil {
		// Most likely the user's limit on watches. Giving all of them back leaves some for other programs.
		t.Close()
		return nil //nolint:nilerr // Scanning takes over.
	}
	if n.watch != watch {
		t.unwatch(n)
	}
	// A directory that moved keeps its watch, which now belongs to its new place.
	n.watch, t.watches[watch] = watch, n
	return nil
}

func (t *Tree) unwatch(n *node) {
	if t.watches[n.watch] == n {
		delete(t.watches, n.watch)
		t.source.Remove(n.watch)
	}
}

func (t *Tree) add(parent *node, name string) *node {
	rel := strings.TrimPrefix(parent.rel+"/"+name, "/")
	if t.config.Observer.Skip(rel) {
		return nil
	}
	if parent.children == nil {
		parent.children = map[string]*node{}
	}
	child := &node{rel: rel}
	parent.children[rel[len(rel)-len(name):]] = child
	t.size++
	return child
}

func (t *Tree) drop(parent *node, name string) {
	n := parent.children[name]
	if n == nil {
		return
	}
	for child := range n.children {
		t.drop(n, child)
	}
	delete(parent.children, name)
	delete(t.blind, n)
	t.unwatch(n)
	t.size--
	t.config.Observer.Gone(n.rel)
}
