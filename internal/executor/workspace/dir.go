// Package workspace is the one layer through which tools touch a workspace's files.
//
// A job may change the tree at any moment, so no path is ever handed to the
// kernel to be acted on. Each is walked one name at a time from a handle on the
// root, links are followed here and only while they stay inside, and the guard
// judges the link-free path of the very handle that is then used.
//
// Errors are faults that a model may read: they never tell what exists outside
// the workspace or inside a hidden directory.
package workspace

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"paddock/internal/executor/guard"
	"paddock/internal/executor/nofollow"
	"paddock/internal/fault"
)

// Config describes a workspace.
type Config struct {
	// Root is an absolute path with no link in it.
	Root  string
	Guard *guard.Guard
	// Trash is a directory outside the workspace, made when it is first needed.
	Trash string
}

// Dir is an open workspace. It is safe for concurrent use.
type Dir struct {
	root  string
	guard *guard.Guard
	trash *trash
	locks locks
	// temps numbers the temporary files.
	temps atomic.Uint64
	// pin keeps the root's inode number from being given to another directory.
	pin    *os.File
	id     nofollow.ID
	closed atomic.Bool
}

// Open opens a workspace.
func Open(config Config) (*Dir, error) {
	d := &Dir{root: filepath.Clean(config.Root), guard: config.Guard, trash: &trash{dir: config.Trash}}
	fd, st, err := d.openRoot()
	if err != nil {
		return nil, err
	}
	d.pin, d.id = os.NewFile(uintptr(fd), d.root), st.id
	return d, nil
}

// Close makes later calls fail. Calls under way hold their own handles and finish.
func (d *Dir) Close() error {
	if d.closed.Swap(true) {
		return nil
	}
	d.trash.emptying.Wait()
	return d.pin.Close()
}

// Root is the workspace's absolute path.
func (d *Dir) Root() string { return d.root }

func (d *Dir) openRoot() (int, status, error) {
	fd, err := openDir(unix.AT_FDCWD, d.root)
	if isAbsent(err) || isNotDir(err) {
		return -1, status{}, fault.New(fault.Unavailable, "the workspace directory %s is gone", d.root).
			WithHint("it works again once the directory is back in its place")
	}
	if err != nil {
		return -1, status{}, osFault(err, "open the workspace", d.root)
	}
	st, err := statFD(fd)
	if err != nil {
		unix.Close(fd)
		return -1, status{}, osFault(err, "open the workspace", d.root)
	}
	return fd, st, nil
}

// enter opens the root afresh by name, which is how a call notices that the
// directory was moved away or replaced.
func (d *Dir) enter() (int, error) {
	if d.closed.Load() {
		return -1, fault.New(fault.Unavailable, "the workspace was closed or its settings changed").WithHint("try again")
	}
	fd, st, err := d.openRoot()
	if err == nil && st.id != d.id {
		unix.Close(fd)
		return -1, fault.New(fault.Unavailable, "the workspace directory %s was replaced by another one", d.root).
			WithHint("try again")
	}
	return fd, err
}

// scope is one call's hold on the workspace: a handle on the root, and the guard's rules.
type scope struct {
	*Dir
	fd int
	// view has what is refused outright. whole has the ask rules too.
	view, whole *guard.View
	approval    *Approval
	// named has where the call's own paths lead.
	named []string
	// expectation is set while a call that may change files runs under rules.
	expectation *guard.Expectation
	// probing is set when nobody will read the error.
	probing bool
}

func (d *Dir) scope(ctx context.Context) (*scope, error) {
	if err := ctx.Err(); err != nil {
		return nil, fault.From(err)
	}
	fd, err := d.enter()
	if err != nil {
		return nil, err
	}
	view, err := d.guard.View(ctx)
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	approval, _ := ctx.Value(approvalKey{}).(*Approval)
	return &scope{Dir: d, fd: fd, view: view.Firm(), whole: view, approval: approval}, nil
}

func (s *scope) close() {
	if s.expectation != nil {
		s.expectation.Done()
	}
	unix.Close(s.fd)
}
