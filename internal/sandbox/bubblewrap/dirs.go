//go:build linux

package bubblewrap

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/wire"
)

// hostDirs are the parts of Spec.Dir that one run of a sandbox writes to.
type hostDirs struct{ tmp, varTmp, layers string }

// lockDir waits a little for a sandbox that is closing. Two at once would corrupt the caches' layers.
func lockDir(ctx context.Context, dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	patience, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	lock := flock.New(filepath.Join(dir, "lock"))
	_, err := lock.TryLockContext(patience, 5*time.Millisecond)
	if ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) {
		err = fault.New(fault.Unavailable, "another sandbox is using the same directory").WithHint("try again once it has ended")
	}
	return lock, err
}

func scratchRoot(dir string) string { return filepath.Join(dir, "scratch") }

func makeDirs(spec sandbox.Spec, boot string) (hostDirs, error) {
	discard(scratchRoot(spec.Dir))
	// The layers are never synced, so they cannot be trusted after the machine has gone down.
	layers := filepath.Join(spec.Dir, "layers", boot)
	if _, err := os.Lstat(layers); err != nil {
		discard(filepath.Dir(layers))
	}
	if err := makeAll(spec.HostHome(), scratchRoot(spec.Dir), layers); err != nil {
		return hostDirs{}, err
	}
	// A new name, in case something of the last one could not be removed.
	scratch, err := os.MkdirTemp(scratchRoot(spec.Dir), "")
	if err != nil {
		return hostDirs{}, err
	}
	dirs := hostDirs{tmp: filepath.Join(scratch, "tmp"), varTmp: filepath.Join(scratch, "var-tmp"), layers: layers}
	return dirs, makeAll(dirs.tmp, dirs.varTmp)
}

func (d hostDirs) makeLayers(overlays []wire.Overlay) error {
	for _, overlay := range overlays {
		layer := filepath.Join(d.layers, layerName(overlay.Path))
		discard(filepath.Join(layer, "work")) // It holds a mark that forbids a second mount.
		if err := makeAll(filepath.Join(layer, "upper"), filepath.Join(layer, "work")); err != nil {
			return err
		}
	}
	return nil
}

// makeAll also undoes a chmod by an earlier job, which would keep the sandbox from starting.
func makeAll(dirs ...string) error {
	for _, dir := range dirs {
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil { //nolint:gosec // A directory needs its x bit.
			return err
		}
	}
	return nil
}

// discard removes as much as it can of a tree that jobs have written, and that none is using.
func discard(dir string) { _ = paths.RemoveTree(dir) }
