//go:build linux

package inside

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/wire"
)

// maxPasses bounds the chase after paths that change while they are being masked.
const maxPasses = 16

// masker keeps mounts over the masked paths. It trusts nothing that it did
// before: the host takes a mount away by replacing the file, and moves one by renaming it.
type masker struct {
	setup  *wire.Setup
	wanted []mask
	// mounts is oldest first.
	mounts []*mount
	byID   map[uint64]*mount
	serial int
	// missing is the wanted paths at which the last pass found nothing.
	missing map[string]bool
}

type mount struct {
	mask
	// fd follows the mount wherever it goes, and keeps its id from being reused.
	fd int
	id uint64
	// file holds the contents of a scrubbed file or a stand-in.
	file string
	// needed says that the last pass found it in its place.
	needed bool
}

// blank is what a hidden path shows. It has no permissions, and a job has no capability to override them.
func blank(dir bool) string {
	if dir {
		return wire.Store + "/directory"
	}
	return wire.Store + "/file"
}

func newMasker(setup *wire.Setup) (*masker, error) {
	err := errors.Join(os.Mkdir(blank(true), 0), os.WriteFile(blank(false), nil, 0), os.Mkdir(shadows, 0o700))
	for i, root := range setup.Roots {
		if err == nil && root.Writable {
			err = errors.Join(os.Mkdir(shadow(i), 0o700), bindReadOnly(root.Path, shadow(i)))
		}
	}
	m := &masker{setup: setup, byID: map[uint64]*mount{}}
	m.want(sandbox.Masks{})
	return m, err
}

func (m *masker) want(set sandbox.Masks) { m.wanted = arrange(set, m.setup) }

// enforce makes the mounts match the wanted set, and returns the cells that can
// get round a new one. It adds before it removes, so nothing shows in between.
func (m *masker) enforce(busy bool) (exposed []uint64, err error) {
	added, err := m.cover()
	if err != nil {
		return nil, err
	}
	unneeded := slices.ContainsFunc(m.mounts, func(mnt *mount) bool { return !mnt.needed })
	var held []handle
	if busy && (unneeded || len(added) > 0) {
		if held, err = openHandles(); err != nil {
			return nil, err
		}
	}
	if unneeded && !m.sweep(held) && !busy {
		// With nobody to look, the tangle can be undone and the set mounted afresh.
		for _, mnt := range slices.Backward(m.mounts) {
			m.remove(mnt)
		}
		m.mounts = nil
		_, err = m.cover()
	}
	return bypassing(held, added), err
}

// cover mounts until a whole pass finds every mask in its place.
func (m *masker) cover() (added map[string]kind, err error) {
	added = map[string]kind{}
	for range maxPasses {
		for _, mnt := range m.mounts {
			mnt.needed = false
		}
		settled := true
		m.missing = map[string]bool{}
		for _, want := range m.wanted {
			id, err := mountID(unix.AT_FDCWD, want.path)
			if mnt := m.byID[id]; err == nil && mnt != nil && m.serves(mnt, want) {
				mnt.path, mnt.needed = want.path, true
				continue
			}
			if err == nil {
				err = m.add(want)
			}
			switch {
			case err == nil:
				settled, added[want.path] = false, want.kind
			case errors.Is(err, errMoved):
				settled = false
			case absent(err), errors.Is(err, unix.EACCES) && rootOf(want.path, m.setup.Roots) < 0:
				// Outside the roots, a job cannot open up a directory that stops the spawner.
				m.missing[want.path] = true
			default:
				return nil, maskFault(want.path, err)
			}
		}
		if settled {
			// A mask whose file the host has moved stays on it until the set catches up.
			for _, mnt := range m.mounts {
				mnt.needed = mnt.needed || m.missing[mnt.path]
			}
			return added, nil
		}
	}
	return nil, fault.New(fault.Unavailable, "guarded files keep changing faster than they can be masked").WithHint("try again")
}

// serves reports whether mnt, which holds want's path, is that mask. It may
// instead be a mask on a directory above, or one that the host has moved here.
func (m *masker) serves(mnt *mount, want mask) bool {
	return mnt.kind == want.kind && mnt.content == want.content && (mnt.path == want.path || mnt.location() == want.path)
}

var errMoved = errors.New("the file was replaced while it was being masked")

func (m *masker) add(want mask) error {
	target, err := openPath(want.path)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	var st unix.Stat_t
	if err := unix.Fstat(target, &st); err != nil {
		return err
	}
	isDir := st.Mode&unix.S_IFMT == unix.S_IFDIR
	mnt := &mount{mask: want}
	switch {
	case want.kind == pinned && !isDir:
		return unix.ENOTDIR
	case want.kind == pinned, want.kind == readOnly:
		mnt.fd, err = attach(target, target)
	case want.kind == hidden, isDir:
		mnt.fd, err = attachPath(blank(isDir), target)
	default:
		m.serial++
		mnt.file = wire.Store + "/" + strconv.Itoa(m.serial)
		mode := os.FileMode(0o400)
		if want.kind == standIn {
			mode = 0o500
		}
		if err = os.WriteFile(mnt.file, []byte(want.content), mode); err == nil {
			mnt.fd, err = attachPath(mnt.file, target)
		}
	}
	if errors.Is(err, unix.ENOENT) {
		return errMoved
	} else if err != nil {
		return err
	}
	if mnt.id, err = mountID(mnt.fd, ""); err != nil {
		return err
	}
	m.mounts, m.byID[mnt.id] = append(m.mounts, mnt), mnt
	return nil
}

// sweep removes the mounts that are no longer needed, and reports whether it got
// them all. It leaves one that lies under or over a newer mount, which would go
// with it; one that keeps a wanted path from being reached and masked; and a
// directory that a job is in, where later masks would not reach.
func (m *masker) sweep(held []handle) (clean bool) {
	clean = true
	var kept []*mount
	var newer []string
	aboveMissing := map[string]bool{}
	for path := range m.missing {
		for dir := range ancestors(path) {
			aboveMissing[dir] = true
		}
	}
	for _, mnt := range slices.Backward(m.mounts) {
		at := mnt.location()
		if !mnt.needed {
			overlaps := func(path string) bool { return paths.Within(path, at) || paths.Within(at, path) }
			inside := func(h handle) bool { return h.directory && paths.Within(h.path, at) }
			conceals := mnt.kind > readOnly && aboveMissing[at]
			if at == "" || !conceals && !slices.ContainsFunc(newer, overlaps) && !slices.ContainsFunc(held, inside) {
				m.remove(mnt)
				continue
			}
			clean = false
		}
		kept = append(kept, mnt)
		if at != "" {
			newer = append(newer, at)
		}
	}
	slices.Reverse(kept)
	m.mounts = kept
	return clean
}

func (m *masker) remove(mnt *mount) {
	_ = unix.Unmount(fdPath(mnt.fd), unix.MNT_DETACH) // It fails if the host took the mount away first.
	unix.Close(mnt.fd)
	if mnt.file != "" {
		_ = unix.Unlink(mnt.file) // At worst it stays until the sandbox ends.
	}
	delete(m.byID, mnt.id)
}

// location is where the mount is now, or empty if the host took it away.
func (mnt *mount) location() string {
	path, err := os.Readlink(fdPath(mnt.fd))
	if err != nil || path == "/" || path == "/ (deleted)" {
		return ""
	}
	return path
}

func maskFault(path string, err error) error {
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENOSPC) {
		return fault.New(fault.TooLarge, "the workspace has more guarded paths than this system lets a sandbox mask: %v", err).
			WithHint("hide whole directories instead of their files, or raise the executor's hard limit on open files and fs.mount-max")
	}
	return fault.New(fault.Unavailable, "cannot mask %q: %v", path, err).WithHint("check the owner and the mode of the directories above it")
}
