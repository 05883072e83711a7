package workspace

import (
	"context"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/guard"
	"paddock/internal/fault"
)

// Folder is an open directory. Its methods never follow a link, and are safe for
// concurrent use, except with Close. What was opened through it outlives it.
type Folder struct {
	// Path is clean, link-free and relative to the workspace. The root's is ".".
	Path string

	fd   int
	view *guard.View
	// listed is the last result of Entries, which spares Open a system call.
	listed atomic.Pointer[[]Entry]
}

// Entry is one name in a Folder.
type Entry struct {
	Name string
	// Type holds only type bits: zero for a regular file.
	Type fs.FileMode
	// Hidden entries cannot be opened.
	Hidden bool
}

// Folder opens a directory. The empty path is the root. For anything but a
// directory, the error matches ErrNotDirectory.
func (d *Dir) Folder(ctx context.Context, path string) (*Folder, error) {
	s, err := d.scope(ctx)
	if err != nil {
		return nil, err
	}
	defer s.close()
	p, err := s.existing(path, followLast)
	if err != nil {
		return nil, err
	}
	defer p.close()
	if !p.status.isDir() {
		return nil, notDirectory(p.rel)
	}
	fd, err := openDir(p.dir, p.name)
	if err != nil {
		return nil, osFault(err, "open", p.rel)
	}
	return &Folder{Path: p.rel, fd: fd, view: s.viewBeneath(p.rel)}, nil
}

// Entries lists the directory, sorted by name. The caller must not change the
// result while another goroutine calls Open.
func (f *Folder) Entries() ([]Entry, error) {
	entries, err := sysEntries(f.fd)
	if err != nil {
		return nil, osFault(err, "list", f.Path)
	}
	for i, entry := range entries {
		entries[i].Hidden = f.view.Classify(join(f.Path, entry.Name)).Class == guard.Hidden
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	f.listed.Store(&entries)
	return entries, nil
}

func portableEntries(dir int) ([]Entry, error) {
	found, err := readDir(dir, -1)
	entries := make([]Entry, len(found))
	for i, entry := range found {
		entries[i] = Entry{Name: entry.Name(), Type: entry.Type()}
	}
	return entries, err
}

// Sub opens a directory in this one.
func (f *Folder) Sub(name string) (*Folder, error) {
	rel, err := f.child(name)
	if err != nil {
		return nil, err
	}
	if strings.Count(rel, "/") >= maxDepth {
		return nil, tooDeep()
	}
	fd, err := openDir(f.fd, name)
	if isNotDir(err) {
		return nil, notDirectory(rel)
	}
	if err != nil {
		return nil, lookupFault(err, rel)
	}
	return &Folder{Path: rel, fd: fd, view: f.view}, nil
}

// Open opens a regular file in this directory.
func (f *Folder) Open(name string) (*File, error) {
	if f.listedAsFile(name) {
		return openFile(f.view, f.fd, name, join(f.Path, name))
	}
	rel, err := f.child(name)
	if err != nil {
		return nil, err
	}
	st, err := statAt(f.fd, name)
	if err != nil {
		return nil, lookupFault(err, rel)
	}
	if !st.isFile() {
		return nil, notRegular(rel, st)
	}
	return openFile(f.view, f.fd, name, rel)
}

func (f *Folder) listedAsFile(name string) bool {
	entries := f.listed.Load()
	if entries == nil {
		return false
	}
	i, ok := slices.BinarySearchFunc(*entries, name, func(e Entry, name string) int { return strings.Compare(e.Name, name) })
	return ok && (*entries)[i].Type.IsRegular() && !(*entries)[i].Hidden
}

// Readlink returns the target of a link in this directory, as it is written.
func (f *Folder) Readlink(name string) (string, error) {
	rel, err := f.child(name)
	if err != nil {
		return "", err
	}
	target, err := readlinkAt(f.fd, name)
	return target, lookupFault(err, rel)
}

// Close releases the directory. It may be called twice.
func (f *Folder) Close() error {
	if f.fd < 0 {
		return nil
	}
	fd := f.fd
	f.fd = -1
	return unix.Close(fd)
}

// child is the path of an entry that may be read.
func (f *Folder) child(name string) (string, error) {
	if !isName(name) {
		return "", fault.New(fault.InvalidArgument, "%q is not the name of an entry", name)
	}
	rel := join(f.Path, name)
	if verdict := f.view.Classify(rel); verdict.Class == guard.Hidden {
		return "", refusal(rel, verdict)
	}
	return rel, nil
}

func isName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

// lookupFault is osFault for a name that nobody has looked at before.
func lookupFault(err error, rel string) error {
	if isAbsent(err) {
		return fault.New(fault.NotFound, "%s does not exist", rel)
	}
	return osFault(err, "open", rel)
}
