//go:build linux

package inside

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"paddock/internal/sandbox/bubblewrap/wire"
)

// setUp finishes what bwrap began. No job has run yet, so paths can be trusted.
func (s *spawner) setUp(setup *wire.Setup) (overlayError string, err error) {
	if setup.Nests {
		s.cellArg = wire.NestingCellArg
	}
	for _, root := range setup.Roots {
		var st unix.Stat_t
		if err := unix.Lstat(root.Path, &st); err != nil || root.ID != (wire.FileID{Device: st.Dev, Inode: st.Ino}) {
			return "", fmt.Errorf("%q was replaced while the sandbox started", root.Path)
		}
	}
	// What the host mounts later would arrive writable.
	if err := propagate("/", unix.MS_PRIVATE); err != nil {
		return "", err
	}
	if setup.NoLinks {
		// A mask is a copy of the mount beneath it, and so inherits this.
		err := unix.MountSetattr(unix.AT_FDCWD, setup.Roots[0].Path, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSYMFOLLOW})
		if err != nil && !errors.Is(err, unix.EINVAL) {
			return "", fmt.Errorf("stop links in the workspace: %w", err)
		}
	}
	for _, file := range setup.Files {
		if err := os.WriteFile(file.Path, []byte(file.Content), 0o644); err != nil { //nolint:gosec // These are /etc/passwd and the like.
			return "", err
		}
	}
	// bwrap's own --dev would put the spawner in a second user namespace, which cannot mount in the first.
	if err := unix.Mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620,max=256"); err != nil {
		return "", fmt.Errorf("mount /dev/pts: %w", err)
	}
	for _, overlay := range setup.Overlays {
		if err := mountOverlay(overlay); err != nil {
			overlayError = err.Error()
		} else {
			s.overlays = append(s.overlays, overlay.Path)
		}
	}
	if s.masks, err = newMasker(setup); err != nil {
		return "", err
	}
	if err := os.Chmod(wire.Vault, 0); err != nil {
		return "", err
	}
	for _, path := range setup.Sealed {
		if err := unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return "", fmt.Errorf("make %s read-only: %w", path, err)
		}
	}
	if err := propagate("/", unix.MS_SHARED); err != nil {
		return "", err
	}
	if _, err := s.masks.enforce(false); err != nil {
		return "", err
	}
	return overlayError, s.startForkThread()
}

func mountOverlay(overlay wire.Overlay) error {
	// By descriptor, since a comma or a colon in a name would be read as syntax.
	lower, err := openPath(overlay.Path)
	if err != nil {
		return err
	}
	defer unix.Close(lower)
	// Without `volatile`, ending the sandbox would wait for the host's whole disk to sync.
	options := fmt.Sprintf("userxattr,volatile,lowerdir=%s,upperdir=%[2]s/upper,workdir=%[2]s/work", fdPath(lower), overlay.Layer)
	if err := unix.Mount("overlay", overlay.Path, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount an overlay on %s: %w", overlay.Path, err)
	}
	// Where the upper file system lacks a feature, the kernel mounts read-only and says nothing.
	if err := unix.Access(overlay.Path, unix.W_OK); err != nil {
		return fmt.Errorf("write to the overlay on %s: %w", overlay.Path, err)
	}
	return nil
}

// forgetLookups empties an overlay's cache of names, by reconfiguring it with no
// change. It would otherwise go on missing a module that the operator has since downloaded.
func forgetLookups(path string) {
	if fd, err := unix.Fspick(unix.AT_FDCWD, path, unix.FSPICK_CLOEXEC|unix.FSPICK_SYMLINK_NOFOLLOW); err == nil {
		_ = unix.FsconfigReconfigure(fd) // At worst the view stays as it was.
		unix.Close(fd)
	}
}
