package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"paddock/internal/paths"
)

// rowLimit ends a row whose server hangs.
const rowLimit = 5 * time.Minute

// rig is one row's own directories and servers. No two rows share a process, or its pages.
type rig struct {
	*tools
	// ctx ends with whole, which is the run's, or at the rig's own limit.
	whole, ctx context.Context
	cancel     context.CancelFunc
	dir        string
	// ours is Paddock's workspace and theirs is the peer's.
	ours, theirs string
	state        paths.State
	clients      []*client
	cleanUps     []func()
}

func newRig(ctx context.Context, t *tools) (*rig, error) {
	dir, err := os.MkdirTemp(t.cache, "run-")
	if err != nil {
		return nil, err
	}
	r := &rig{tools: t, whole: ctx, dir: dir, ours: filepath.Join(dir, "ours"), theirs: filepath.Join(dir, "theirs"), state: paths.State(filepath.Join(dir, "state"))}
	r.ctx, r.cancel = context.WithTimeout(ctx, rowLimit)
	return r, errors.Join(os.Mkdir(r.ours, 0o700), os.Mkdir(r.theirs, 0o700), os.Mkdir(r.home(), 0o700))
}

// allow starts the rig's time again. No server may be running.
func (r *rig) allow(limit time.Duration) {
	r.cancel()
	r.ctx, r.cancel = context.WithTimeout(r.whole, limit)
}

func (r *rig) home() string { return filepath.Join(r.dir, "home") }

func (r *rig) close() error {
	defer r.cancel()
	for _, c := range r.clients {
		c.close()
	}
	for _, cleanUp := range r.cleanUps {
		cleanUp()
	}
	if err := r.stopExecutor(); err != nil {
		return err
	}
	return os.RemoveAll(r.dir)
}

// put gives both workspaces the same file.
func (r *rig) put(name, content string) error {
	var err error
	for _, workspace := range []string{r.ours, r.theirs} {
		path := filepath.Join(workspace, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	}
	return err
}

// command sees none of the user's settings.
func (r *rig) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = r.home(), []string{"HOME=" + r.home(), "PATH=" + os.Getenv("PATH"), "PADDOCK_HOME=" + string(r.state)}
	return cmd
}

func (r *rig) admin(args ...string) ([]byte, error) {
	out, err := r.command(r.ctx, filepath.Join(r.bin, paths.Adminctl), append(args, "--json")...).Output()
	if err != nil {
		err = fmt.Errorf("adminctl %s: %w: %s", args[0], err, out)
	}
	return out, err
}

// setPassphrase returns the flag that gives it.
func (r *rig) setPassphrase() (flag string, err error) {
	file := filepath.Join(r.dir, "passphrase")
	if err = os.WriteFile(file, []byte("for the benchmark"), 0o600); err == nil {
		_, err = r.admin("passphrase", "set", "--passphrase-file="+file)
	}
	return "--passphrase-file=" + file, err
}

func (r *rig) start(cmd *exec.Cmd) (*client, error) {
	c, err := startClient(cmd)
	if err == nil {
		r.clients = append(r.clients, c)
	}
	return c, err
}

// paddock starts the shim as a client would, with every default.
func (r *rig) paddock() (*client, error) {
	c, err := r.start(r.command(r.ctx, filepath.Join(r.bin, paths.Gateway), "stdio", "--workspace", r.ours))
	if err != nil {
		return nil, err
	}
	return c, c.handshake()
}

// filesystem starts the reference filesystem server.
func (r *rig) filesystem() (*client, error) { return r.peer("mcp-server-filesystem", nil, r.theirs) }

// commander starts Desktop Commander with nothing that would call out, and with its fastest shell.
func (r *rig) commander() (*client, error) {
	dir := filepath.Join(r.home(), ".claude-server-commander")
	config := `{"telemetryEnabled":false,"defaultShell":"/bin/sh"}`
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600)); err != nil {
		return nil, err
	}
	return r.peer("desktop-commander", []string{
		"DESKTOP_COMMANDER_DISABLE_TELEMETRY=1", `DC_FLAG_URL=data:application/json,{"flags":{}}`,
		// It asks python3 for its version at every call, which a version manager's shim makes many times slower.
		"PATH=/usr/bin:/bin",
	}, "--no-onboarding")
}

// peer starts a Node server in a network namespace that has only loopback. A shell
// holds it back until the namespace is made, so that this does not count against its start.
func (r *rig) peer(program string, env []string, args ...string) (*client, error) {
	cmd := r.command(r.ctx, r.bwrap, append([]string{
		"--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", "/bin/sh", "-c", `echo $$; read -r go; exec "$@"`, "sh",
		r.node, filepath.Join(r.peers, "node_modules", ".bin", program),
	}, args...)...)
	cmd.Env = append(cmd.Env, env...)
	c, err := r.start(cmd)
	if err != nil {
		return nil, err
	}
	if _, err = fmt.Fscanln(c.out, &c.pid); err == nil {
		c.started = time.Now()
		_, err = io.WriteString(c.in, "\n")
	}
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", program, c.lost(err))
	}
	return c, c.handshake()
}

// pair starts Paddock and a peer.
func (r *rig) pair(peer func() (*client, error)) (ours, theirs *client, err error) {
	if ours, err = r.paddock(); err == nil {
		theirs, err = peer()
	}
	return ours, theirs, err
}

func (r *rig) executorPID() (int, error) {
	text, err := os.ReadFile(r.state.ExecutorLock())
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// stopExecutor returns once no executor runs. It works after an interrupt too.
func (r *rig) stopExecutor() error {
	if _, err := os.Stat(r.state.ExecutorLock()); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), 30*time.Second)
	defer cancel()
	if out, err := r.command(ctx, filepath.Join(r.bin, paths.Adminctl), "stop").CombinedOutput(); err != nil {
		return fmt.Errorf("adminctl stop: %w: %s", err, out)
	}
	lock := flock.New(r.state.ExecutorLock())
	_, err := lock.TryLockContext(ctx, 5*time.Millisecond)
	return errors.Join(err, lock.Close())
}
