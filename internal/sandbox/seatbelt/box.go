package seatbelt

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/sandbox"
)

const tempPrefix = "paddock-"

// box keeps no process of its own: it is what its commands' profiles have in common.
type box struct {
	*machine
	spec           sandbox.Spec
	admit          func(context.Context) error
	lock           *flock.Flock
	block          *portBlock
	temp, launcher string

	// closing ends the launches in progress.
	closing    context.Context
	beginClose context.CancelFunc
	closeOnce  sync.Once
	done       chan struct{}

	// gate is held for reading from the choice of a profile until its command is in running.
	gate   sync.RWMutex
	policy policy
	// refusals is nil until the sandbox has a proxy: without one, its commands are not meant to use ports.
	refusals *refusals

	mu      sync.Mutex
	running []*process
}

func (m *machine) open(ctx context.Context, spec sandbox.Spec, admit func(context.Context) error) (*box, error) {
	lock, err := takeLock(ctx, filepath.Join(spec.Dir, "lock"), 5*time.Second)
	if err != nil {
		return nil, err
	}
	b := &box{machine: m, spec: spec, admit: admit, lock: lock, done: make(chan struct{})}
	b.closing, b.beginClose = context.WithCancel(context.Background())
	if err := b.prepare(ctx); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func takeLock(ctx context.Context, file string, patience time.Duration) (*flock.Flock, error) {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return nil, err
	}
	busy := fault.New(fault.Unavailable, "the sandbox's directory is in use").WithHint("try again in a moment")
	ctx, cancel := context.WithTimeoutCause(ctx, patience, busy)
	defer cancel()
	lock := flock.New(file)
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, err
	}
	return lock, nil
}

func (b *box) prepare(ctx context.Context) (err error) {
	// A crashed executor leaves commands and a temporary directory behind.
	if _, err := b.endRecordedIn(b.spec.Dir); err != nil {
		return err
	}
	b.removeTemp()
	if err := errors.Join(ownDir(b.spec.HostHome()), resetRecords(b.spec.Dir)); err != nil {
		return err
	}
	if b.temp, err = os.MkdirTemp(b.tempRoot, tempPrefix); err != nil {
		return err
	}
	if err := os.Symlink(b.temp, b.tempLink()); err != nil {
		return errors.Join(err, os.Remove(b.temp))
	}
	if b.launcher, err = os.Executable(); err != nil {
		return err
	}
	if b.block, err = claimPorts(ctx, b.spec.Dir); err != nil {
		return err
	}
	b.policy = b.policyFor(b.spec, b.temp, b.launcher)
	if !b.spec.Bare {
		b.policy.ports = b.block.ports
	}
	return nil
}

// ownDir makes a private directory, or mends one that a command changed or the system's cleaner removed.
func ownDir(dir string) error {
	if err := os.Mkdir(dir, 0o700); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if !isOwnDir(dir) {
		return fault.New(fault.Unavailable, "%q is no longer the sandbox's own directory", dir).WithHint("run `adminctl stop`, then try again")
	}
	return os.Chmod(dir, 0o700) //nolint:gosec // It is a directory.
}

func isOwnDir(dir string) bool {
	info, err := os.Lstat(dir)
	return err == nil && info.IsDir() && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// tempLink remembers the temporary directory.
func (b *box) tempLink() string { return filepath.Join(b.spec.Dir, "tmp") }

// removeTemp leaves what it cannot remove to the system's cleaner.
func (b *box) removeTemp() {
	if temp, err := os.Readlink(b.tempLink()); err == nil && strings.HasPrefix(temp, filepath.Join(b.tempRoot, tempPrefix)) && isOwnDir(temp) {
		_ = paths.RemoveTree(temp)
	}
	_ = os.Remove(b.tempLink())
}

func errClosed() error {
	return fault.New(fault.Unavailable, "the sandbox is closed").WithHint("try again")
}

func (b *box) Start(ctx context.Context, command sandbox.Command) (sandbox.Process, error) {
	if err := b.admit(ctx); err != nil {
		return nil, err
	}
	p, err := b.run(ctx, command)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (b *box) run(ctx context.Context, command sandbox.Command) (*process, error) {
	b.gate.RLock()
	defer b.gate.RUnlock()
	if b.closing.Err() != nil {
		return nil, errClosed()
	}
	if err := ownDir(b.temp); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(b.closing, func() { cancel(errClosed()) })()
	command.Env = b.environment(command.Env)
	p, err := b.launch(ctx, command)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running = append(slices.DeleteFunc(b.running, (*process).ended), p)
	return p, nil
}

func (b *box) environment(env []string) []string {
	env = slices.Clone(env)
	for _, variable := range [][2]string{
		{"HOME=", b.spec.Home("darwin")}, {"TMPDIR=", b.temp}, {"PORT=", strconv.Itoa(b.block.ports[0])},
		// zsh and xcrun ignore TMPDIR.
		{"TMPPREFIX=", b.temp + "/zsh"}, {"xcrun_db=", b.temp + "/xcrun_db"},
	} {
		if !slices.ContainsFunc(env, func(given string) bool { return strings.HasPrefix(given, variable[0]) }) {
			env = append(env, variable[0]+variable[1])
		}
	}
	return env
}

// Mask cannot change a running command's profile, so it ends the commands that
// need a change. Rules go by name, so a file that was saved by rename needs none.
func (b *box) Mask(_ context.Context, given sandbox.Masks) error {
	err := b.mask(given)
	if err != nil {
		_ = b.Close() // The first error says more.
	}
	return err
}

func (b *box) mask(given sandbox.Masks) error {
	b.gate.Lock()
	defer b.gate.Unlock()
	if b.closing.Err() != nil {
		return errClosed()
	}
	wanted, err := b.spellMasks(b.policy.workspace, given)
	if err != nil {
		return err
	}
	b.policy.masks = wanted
	return b.end(sandbox.MaskLapsed, func(p *process) bool { return !p.policy.upholds(wanted) })
}

// end kills the matching commands and waits for them.
func (b *box) end(cause sandbox.Cause, match func(*process) bool) error {
	b.mu.Lock()
	doomed := slices.DeleteFunc(slices.Clone(b.running), func(p *process) bool { return p.ended() || !match(p) })
	b.mu.Unlock()
	for _, p := range doomed {
		p.kill(cause)
	}
	var err error
	for _, p := range doomed {
		<-p.done
		err = errors.Join(err, p.err)
	}
	return err
}

func (b *box) Done() <-chan struct{} { return b.done }

func (b *box) Close() (err error) {
	b.closeOnce.Do(func() {
		b.beginClose()
		b.gate.Lock()
		defer b.gate.Unlock()
		err = b.end(sandbox.SandboxLost, func(*process) bool { return true })
		// Records remain only of commands that left something that would not end.
		_, again := b.endRecordedIn(b.spec.Dir)
		if b.block != nil {
			b.block.claim.Close()
		}
		b.refusals.close()
		b.removeTemp()
		err = errors.Join(err, again, b.lock.Unlock())
		close(b.done)
	})
	return err
}
