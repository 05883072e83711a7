package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/native"
)

const idleTime = 10 * time.Second

// room is a sandbox that starts on first use and ends when it has been idle.
type room struct {
	// turn is held alone by a command with masks of its own.
	turn sync.RWMutex

	config *Config
	spec   sandbox.Spec

	mu      sync.Mutex
	box     sandbox.Box
	program string
	users   int
	idle    *time.Timer
	closed  bool
}

func newRoom(config *Config, suffix string, write Write) *room {
	spec := sandbox.Spec{Dir: config.SandboxDir + suffix, Workspace: config.Workspace, Deny: config.Deny}
	// A live job could swap a directory for a link into .git, between git's check and its write.
	spec.Writable, spec.NoLinks = write == WriteTree, write == WriteTree
	// A linked worktree's own git directory lies within the common one.
	common := config.Repository.GetCommonDir()
	outside := !paths.Within(common, config.Workspace)
	switch {
	case common == "":
	case write == WriteData, write == WriteTree && outside:
		spec.AlsoWritable = []string{common}
	case outside:
		spec.ReadOnly = []string{common}
	}
	// The rules above a workspace that is part of a working tree hold in it too.
	if top := config.Repository.GetWorkTree(); top != "" {
		for dir := config.Workspace; len(dir) > len(top); {
			dir = filepath.Dir(dir)
			for _, name := range []string{".gitignore", ".gitattributes"} {
				if info, err := os.Lstat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
					spec.ReadOnly = append(spec.ReadOnly, filepath.Join(dir, name))
				}
			}
		}
	}
	return &room{config: config, spec: spec}
}

// inside is the path by which git reaches a name in its HOME.
func (r *room) inside(name string) string { return filepath.Join(r.spec.Home(runtime.GOOS), name) }

// put makes a file in git's HOME, whole or not at all.
func (r *room) put(name string, content []byte) error {
	home, err := os.OpenRoot(r.spec.HostHome())
	if err != nil {
		return err
	}
	defer home.Close()
	return errors.Join(home.MkdirAll(filepath.Dir(name), 0o700), home.WriteFile(name+".new", content, 0o700), home.Rename(name+".new", name))
}

// keep is put for a file whose name tells its content.
func (r *room) keep(name string, content []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if exists(r.spec.HostHome(), name) {
		return nil
	}
	return r.put(name, content)
}

func (r *room) acquire(ctx context.Context) (sandbox.Box, string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, "", fault.New(fault.Unavailable, "the workspace is closed")
	}
	if r.box != nil {
		select {
		case <-r.box.Done():
			_ = r.closeBox() // It is gone already.
		default:
		}
	}
	if r.box == nil {
		if err := r.start(ctx); err != nil {
			return nil, "", err
		}
	}
	r.users++
	return r.box, r.program, nil
}

func (r *room) start(ctx context.Context) error {
	program, readOnly, err := r.config.Locate(ctx)
	if err != nil {
		return err
	}
	spec := r.spec
	spec.ReadOnly = slices.Concat(readOnly, spec.ReadOnly)
	// Nothing is meant to last there, and a crash may have left a rehearsal's objects.
	if err := os.RemoveAll(spec.HostHome()); err != nil {
		return err
	}
	box, err := native.Start(ctx, spec)
	if err != nil {
		return err
	}
	if err := r.put(execDir+"/git", []byte(childGit)); err != nil {
		return errors.Join(err, box.Close())
	}
	r.box, r.program = box, program
	return nil
}

func (r *room) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.users--
	if r.idle != nil {
		r.idle.Stop()
	}
	r.idle = time.AfterFunc(idleTime, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.users == 0 {
			_ = r.closeBox() // Nobody is waiting to hear, and the next use starts afresh.
		}
	})
}

func (r *room) closeBox() error {
	box := r.box
	if r.box = nil; box == nil {
		return nil
	}
	return box.Close()
}

func (r *room) close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	return r.closeBox()
}
