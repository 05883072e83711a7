package history

import (
	"bufio"
	"bytes"
	"errors"
	"os"
	"strings"

	"google.golang.org/protobuf/encoding/protodelim"

	"paddock/internal/executor/ignore"
	"paddock/internal/executor/nofollow"
	"paddock/internal/pb"
)

// index is the tree as it was last seen. Its file is a log of what changed, so
// that the next executor need not read every file again, and can tell what a crash interrupted.
type index struct {
	top *node
	// count is of the nodes, and bytes what their contents take in the store.
	count int
	bytes int64
	// linked has the directories with a file that has other names, through which it can change without an event.
	linked map[*directory]bool

	file *os.File
	// log has the records that are not in the file yet.
	log bytes.Buffer
	// damaged is set when a write failed.
	damaged bool
	// records counts those in the file.
	records int
}

type node struct {
	State
	inode uint64
	// changed is the stamp's, or zero if the entry must be read again.
	changed int64
	// outside says why it is not covered. Its State is then only an outline.
	outside string
	// dir is set for a covered directory.
	dir *directory
}

type directory struct {
	rel      string
	children map[string]*node
	rules    ignore.Rules
	// listed says that children has had all its entries. Until then, one that turns up may not be new.
	listed bool
	// watch is the kernel's, or zero.
	watch   int
	removed bool
}

func newIndex() *index {
	return &index{linked: map[*directory]bool{}, top: &node{State: State{Kind: Dir}, dir: &directory{children: map[string]*node{}}}}
}

func (n *node) matches(stamp nofollow.Stamp) bool {
	if n.outside != "" && n.Kind == Dir {
		return n.inode == stamp.Ino && stamp.IsDir()
	}
	return n.changed == stamp.Changed && n.inode == stamp.Ino && (n.Kind != File || n.Size == stamp.Size && n.Modified == stamp.Modified)
}

// each visits a node and all beneath it, parents first.
func (n *node) each(rel string, visit func(string, *node)) {
	if visit(rel, n); n.dir != nil {
		for name, child := range n.dir.children {
			child.each(join(rel, name), visit)
		}
	}
}

func (n *node) weight() int64 {
	if n.Sum == (Sum{}) {
		return 0
	}
	return onDisk(n.Size)
}

// set puts a node in a directory, or with nil takes one out. dropped hears of each directory that goes.
func (x *index) set(parent *directory, name string, n *node, dropped func(*directory)) {
	if old := parent.children[name]; old != nil && n != nil && old.dir != nil && old.dir == n.dir {
		x.count--
	} else if old != nil {
		old.each("", func(_ string, n *node) {
			if x.count, x.bytes = x.count-1, x.bytes-n.weight(); n.dir != nil {
				n.dir.removed = true
				delete(x.linked, n.dir)
				dropped(n.dir)
			}
		})
	}
	if n == nil {
		delete(parent.children, name)
	} else {
		parent.children[name], x.count, x.bytes = n, x.count+1, x.bytes+n.weight()
	}
}

// record logs a node, or its absence.
func (x *index) record(rel string, n *node) {
	r := &pb.IndexRecord{Path: []byte("/" + rel)}
	if n != nil {
		r.State, r.Inode, r.Changed, r.Outside, r.Listed = n.proto(), n.inode, n.changed, n.outside, n.dir != nil && n.dir.listed
	}
	_, _ = protodelim.MarshalTo(&x.log, r) // A buffer takes all.
	x.records++
}

// deepest returns the last covered directory on the way to a path, and the name in it that leads on.
func (x *index) deepest(rel string) (parent *directory, name string, arrived bool) {
	for parent = x.top.dir; ; {
		var more bool
		name, rel, more = strings.Cut(rel, "/")
		if child := parent.children[name]; more && child != nil && child.dir != nil {
			parent = child.dir
			continue
		}
		return parent, name, !more
	}
}

// load replays a file as far as it is whole. The stamps show what the rest would have said.
func (x *index) load(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for from, r := bufio.NewReaderSize(file, 64<<10), new(pb.IndexRecord); ; x.records++ {
		err := protodelim.UnmarshalFrom(from, r)
		if _, unreadable := errors.AsType[*os.PathError](err); unreadable {
			return err
		}
		rel, whole := strings.CutPrefix(string(r.GetPath()), "/")
		if err != nil || !whole {
			return nil // A crash may have cut the last record short.
		}
		x.replay(rel, r)
	}
}

func (x *index) replay(rel string, r *pb.IndexRecord) {
	parent, name, arrived := x.deepest(rel)
	if rel == "" {
		x.top.dir.listed = r.GetListed()
	}
	if rel == "" || !arrived {
		return
	}
	var n *node
	if r.GetState() != nil {
		n = &node{State: stateOf(r.GetState()), inode: r.GetInode(), changed: r.GetChanged(), outside: r.GetOutside()}
	}
	if n != nil && n.Kind == Dir && n.outside == "" {
		n.dir = directoryAt(rel, parent.children[name])
		n.dir.listed = r.GetListed()
	}
	x.set(parent, name, n, func(*directory) {})
}

// directoryAt is the old node's directory, or else a new one.
func directoryAt(rel string, old *node) *directory {
	if old != nil && old.dir != nil {
		return old.dir
	}
	return &directory{rel: rel, children: map[string]*node{}}
}

// rewrite starts the file afresh, with one record for each node.
func (x *index) rewrite(path string) (err error) {
	x.close()
	x.log, x.records, x.damaged = bytes.Buffer{}, 0, true
	if x.file, err = os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
		return err
	}
	x.top.each("", x.record)
	if err = x.write(); err == nil {
		err = os.Rename(x.file.Name(), path)
	}
	x.damaged = err != nil
	return err
}

func (x *index) write() error {
	_, err := x.log.WriteTo(x.file)
	x.log = bytes.Buffer{}
	return err
}

// flush writes the log out, and shortens the file when most of it has been replaced.
func (x *index) flush(path string) error {
	if x.damaged || x.records > 3*x.count+10_000 || x.write() != nil {
		return x.rewrite(path)
	}
	return nil
}

func (x *index) close() {
	if x.file != nil {
		x.file.Close()
	}
}
