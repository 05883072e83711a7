//go:build linux

package inside

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"
)

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// openPath follows no link. If the last element is one, it opens the link itself.
func openPath(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

// absent reports whether an error means that nothing is at a path, unless by way of a link.
func absent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func propagate(path string, how uintptr) error {
	if err := unix.Mount("", path, "", unix.MS_REC|how, ""); err != nil {
		return fmt.Errorf("change the propagation of mounts: %w", err)
	}
	return nil
}

// attach shows source, read-only and with the mounts beneath it, at target, and returns the new mount.
func attach(source, target int) (int, error) {
	tree, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return -1, err
	}
	// As a peer of its source, the copy would echo there whatever is mounted on it.
	err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_PRIVATE})
	if err == nil {
		err = unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	}
	if err != nil {
		unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

func attachPath(source string, target int) (int, error) {
	fd, err := openPath(source)
	if err != nil {
		return -1, err
	}
	defer unix.Close(fd)
	return attach(fd, target)
}

func bindReadOnly(source, target string) error {
	fd, err := openPath(target)
	if err != nil {
		return fmt.Errorf("open %s: %w", target, err)
	}
	defer unix.Close(fd)
	tree, err := attachPath(source, fd)
	if err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return unix.Close(tree)
}

// mountID identifies the mount that holds path, or fd itself if path is empty.
func mountID(fd int, path string) (uint64, error) {
	var st unix.Statx_t
	err := unix.Statx(fd, path, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, unix.STATX_MNT_ID, &st)
	return st.Mnt_id, err
}
