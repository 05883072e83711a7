package walk

import (
	"sync/atomic"

	"paddock/internal/executor/workspace"
)

// Entry is one name that a walk met. Open and Readlink work until the walk's
// next step, or from any goroutine between Hold and Release.
type Entry struct {
	workspace.Entry
	// Chosen entries are those asked for: the glob matches, and no ignore file objects.
	Chosen bool
	// Ignored entries would have been chosen or entered, but for an ignore file.
	Ignored bool
	// Unreadable marks a directory that could not be entered, a hidden one too.
	Unreadable bool
	// Seen entries were met by the walk that this one resumes.
	Seen bool

	dir *directory
}

// directory stays open while the walk is inside it, or an entry of it is held.
type directory struct {
	path  string
	users atomic.Int32
	// A walk of one file has only that file, and no folder.
	folder *workspace.Folder
	only   *workspace.File
}

// Dir is the path of the entry's directory. The root's is ".".
func (e *Entry) Dir() string { return e.dir.path }

// Path is relative to the workspace.
func (e *Entry) Path() string {
	if e.dir.path == "." {
		return e.Name
	}
	return e.dir.path + "/" + e.Name
}

// Open opens a regular file. The caller closes it.
func (e *Entry) Open() (*workspace.File, error) {
	if e.dir.only != nil {
		return e.dir.only, nil
	}
	return e.dir.folder.Open(e.Name)
}

// Readlink returns the target of a link, as it is written.
func (e *Entry) Readlink() (string, error) { return e.dir.folder.Readlink(e.Name) }

// Hold keeps the entry usable while the walk goes on.
func (e *Entry) Hold() { e.dir.users.Add(1) }

// Release undoes Hold.
func (e *Entry) Release() { e.dir.release() }

func (d *directory) release() {
	if d.users.Add(-1) > 0 {
		return
	}
	if d.only != nil {
		_ = d.only.Close()
	} else {
		_ = d.folder.Close()
	}
}
