//go:build linux

// Package bubblewrap confines commands on Linux.
//
// One bwrap stays up for the life of a Box, because starting it costs many times
// more than running a command. Package inside is what runs under it. Everything
// in the sandbox ends when the executor's end of the spawner's socket closes.
package bubblewrap

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/inside"
	"paddock/internal/sandbox/bubblewrap/proc"
	"paddock/internal/sandbox/bubblewrap/wire"
)

// answerPatience bounds every wait for bwrap or the spawner.
const answerPatience = 30 * time.Second

// RunHelper never returns if this process was started as a sandbox's inside half.
func RunHelper() { inside.Run() }

// Seal takes the making and redirecting of sockets from the calling process, for good.
func Seal() error { return inside.Seal() }

// Start starts a sandbox. A Spec.Dir serves one at a time.
func Start(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) {
	b, err := start(ctx, spec)
	if err != nil {
		return nil, err
	}
	return b, nil
}

func start(ctx context.Context, spec sandbox.Spec) (*box, error) {
	if err := checkPaths(slices.Concat([]string{spec.Dir, spec.Workspace}, spec.AlsoWritable, spec.ReadOnly, spec.Caches, spec.Deny, spec.DenyPrograms)); err != nil {
		return nil, err
	}
	spec.Workspace = filepath.Clean(spec.Workspace)
	roots, err := findRoots(spec)
	if err != nil {
		return nil, err
	}
	program, err := findBwrap(spec)
	if err != nil {
		return nil, err
	}
	lock, err := lockDir(ctx, spec.Dir)
	if err != nil {
		return nil, err
	}
	b := &box{spec: spec, roots: roots, lock: lock, busy: map[uint64]*process{}, done: make(chan struct{})}
	if err := b.launch(ctx, program); err != nil {
		b.tearDown()
		return nil, b.startFault(ctx, err)
	}
	go func() {
		<-b.bwrap.exited
		_ = b.Close() // Whoever else closes it gets the same error.
	}()
	return b, nil
}

func checkPaths(all []string) error {
	for _, path := range all {
		if !filepath.IsAbs(path) || strings.ContainsRune(path, 0) {
			return fault.New(fault.InvalidArgument, "the sandbox needs an absolute path, not %q", path)
		}
	}
	return nil
}

// findRoots lists the workspace, and then each directory that needs a mount to be writable.
func findRoots(spec sandbox.Spec) ([]wire.Root, error) {
	roots := []wire.Root{{Path: spec.Workspace, Writable: spec.Writable}}
	var also []string
	for _, path := range spec.AlsoWritable {
		also = append(also, filepath.Clean(path))
	}
	for _, path := range outermost(also) {
		if !spec.Writable || !paths.Within(path, spec.Workspace) {
			roots = append(roots, wire.Root{Path: path, Writable: true})
		}
	}
	for i, root := range roots {
		if reserved(root.Path) {
			return nil, fault.New(fault.InvalidArgument, "%q cannot be a sandbox's workspace", root.Path).WithHint("choose a project's own directory")
		}
		var err error
		if roots[i].ID, err = identify(root.Path); err != nil {
			return nil, err
		}
	}
	return roots, nil
}

// identify finds the directory at a path that has no link in it.
func identify(dir string) (wire.FileID, error) {
	var st unix.Stat_t
	fd, err := unix.Openat2(unix.AT_FDCWD, dir, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if err == nil {
		defer unix.Close(fd)
		err = unix.Fstat(fd, &st)
	}
	if err == nil {
		return wire.FileID{Device: st.Dev, Inode: st.Ino}, nil
	}
	failure := fault.New(fault.Unavailable, "the directory %q cannot be opened without following a link: %v", dir, err)
	if errors.Is(err, unix.ENOSYS) {
		return wire.FileID{}, failure.WithHint("%s", remedy(err.Error(), sysctl))
	}
	return wire.FileID{}, failure.WithHint("put the directory back, or register it again where it is now")
}

func (b *box) launch(ctx context.Context, program string) error {
	boot, err := bootID()
	if err != nil {
		return err
	}
	// After a crash, the last sandbox may still be on its way out.
	if _, err := endRecord(b.spec.Dir); err != nil {
		return err
	}
	dirs, err := makeDirs(b.spec, boot)
	if err != nil {
		return err
	}
	b.layers = dirs.layers
	layout := plan(b.spec, b.roots, surveyHost(b.spec), dirs)
	b.watchesHost = len(layout.setup.Overlays)+len(layout.setup.Deny)+len(layout.setup.DenyPrograms) > 0
	if err := dirs.makeLayers(layout.setup.Overlays); err != nil {
		return err
	}

	pair, err := wire.Pair()
	if err != nil {
		return err
	}
	if b.spawner, err = wire.NewClient(pair[0]); err != nil {
		unix.Close(pair[1])
		return err
	}
	if b.bwrap, err = runBwrap(program, layout.args, pair[1]); err != nil {
		return err
	}
	defer b.bwrap.info.Close()
	ctx, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	keep := context.AfterFunc(ctx, func() {
		b.bwrap.info.Close()
		b.spawner.Close()
	})
	err = b.greet(boot, &layout.setup)
	if !keep() {
		return errors.New("bwrap did not answer")
	}
	return err
}

func (b *box) greet(boot string, setup *wire.Setup) error {
	pid, err := b.bwrap.childPid()
	if err != nil {
		return err
	}
	first, err := proc.Open(pid)
	if err != nil {
		return err
	}
	// Only the spawner's answer shows that the pid was still its own when the handle was taken.
	reply, _, err := b.ask(wire.Request{Setup: setup})
	if err != nil {
		first.Close()
		return err
	}
	b.first, b.firstPid, b.overlayError = first, pid, reply.OverlayError
	if err := record(b.spec.Dir, boot, pid, b.bwrap.process.Pid); err != nil {
		return err
	}
	// Making a cell now shows that jobs can be confined.
	c, err := b.newCell()
	if err == nil {
		b.idle = append(b.idle, c)
	}
	return err
}

// startFault explains a failed start, once all of it has been torn down.
func (b *box) startFault(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fault.From(ctx.Err())
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fault.From(err)
	}
	cause := err.Error()
	if _, explained := errors.AsType[*fault.Error](err); !explained && b.bwrap != nil && b.closeErr == nil && len(b.bwrap.output) > 0 {
		cause = strings.Join(strings.Fields(string(b.bwrap.output)), " ")
	}
	return fault.New(fault.Unavailable, "the sandbox cannot start: %s", cause).WithHint("%s", remedy(cause, sysctl))
}
