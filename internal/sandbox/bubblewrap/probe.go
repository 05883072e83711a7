//go:build linux

package bubblewrap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
	"paddock/internal/sandbox/bubblewrap/inside"
)

const (
	canary       = "paddock-canary"
	breachRemedy = "do not run jobs on this machine; update bubblewrap and the kernel, and report this as SECURITY.md describes"
)

// prober runs real commands in a sandbox of made-up files.
type prober struct {
	box *box
	// root holds the workspace, the cache and a file outside both.
	root string
}

func (p *prober) path(name string) string { return filepath.Join(p.root, name) }

// Probe tries the real sandbox against canaries. dir is a Spec.Dir.
func Probe(ctx context.Context, dir string) []*pb.Check {
	ctx, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	p := &prober{}
	defer p.close()
	if err := p.open(ctx, dir); err != nil {
		failure := fault.From(err)
		if failure.Hint == "" {
			failure = failure.WithHint("check that Paddock's state directory can be written")
		}
		return []*pb.Check{failure.Check("sandbox")}
	}
	checks := []*pb.Check{{Name: "sandbox", Health: pb.Health_HEALTH_OK, Detail: "bubblewrap starts"}}
	for _, trial := range []struct {
		name, claim string
		run         func(context.Context) error
		otherwise   pb.Health
		remedy      string
	}{
		{"sandbox workspace", "a job can write to its workspace", p.workspace, pb.Health_HEALTH_FAILED, "check that /bin/sh works and that the disk is not full"},
		{"sandbox files", "a job cannot read a file outside", p.outside, pb.Health_HEALTH_FAILED, breachRemedy},
		{"sandbox masks", "hidden and protected paths hold", p.masks, pb.Health_HEALTH_FAILED, breachRemedy},
		{"sandbox network", "a job cannot reach the host's loopback", p.network, pb.Health_HEALTH_FAILED, breachRemedy},
		{"sandbox processes", "a detached process ends with its job", p.strays, pb.Health_HEALTH_FAILED, breachRemedy},
		{
			"sandbox caches", "dependency caches take private writes", p.caches, pb.Health_HEALTH_WARNING,
			"caches are read-only to jobs; keep Paddock's state on a local file system with extended attributes, such as ext4, XFS or Btrfs",
		},
		{
			"sandbox sockets", "Landlock keeps jobs from the host's sockets in a workspace", socketsGuarded, pb.Health_HEALTH_WARNING,
			"keep the sockets of the host's programs out of workspaces and exposed paths, or use a newer kernel with Landlock enabled",
		},
	} {
		check := &pb.Check{Name: trial.name, Health: pb.Health_HEALTH_OK, Detail: trial.claim}
		if err := trial.run(ctx); err != nil {
			check.Health, check.Detail, check.Remedy = trial.otherwise, fmt.Sprintf("cannot show that %s: %v", trial.claim, err), trial.remedy
		}
		checks = append(checks, check)
	}
	return checks
}

func (p *prober) open(ctx context.Context, dir string) (err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return err
	}
	if p.root, err = os.MkdirTemp(dir, "canaries"); err != nil {
		return err
	}
	for _, name := range []string{"outside", "cache/module", "workspace/open", "workspace/sub/hidden", "workspace/sub/protected"} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(p.path(name)), 0o700), os.WriteFile(p.path(name), []byte(canary+"\n"), 0o600)); err != nil {
			return err
		}
	}
	p.box, err = start(ctx, sandbox.Spec{Dir: dir, Workspace: p.path("workspace"), Writable: true, Caches: []string{p.path("cache")}})
	return err
}

func (p *prober) close() {
	if p.box != nil {
		_ = p.box.Close() // The checks have said all that there is to say.
		discard(filepath.Join(p.box.layers, layerName(p.path("cache"))))
	}
	if p.root != "" {
		discard(p.root)
	}
}

// expect runs a script, which must print want and nothing else.
func (p *prober) expect(ctx context.Context, want, script string, args ...string) (sandbox.Exit, error) {
	output, writer, err := os.Pipe()
	if err != nil {
		return sandbox.Exit{}, err
	}
	defer output.Close()
	process, err := p.box.Start(ctx, sandbox.Command{
		Argv: append([]string{"sh", "-c", script, "sh"}, args...), Env: []string{"PATH=/usr/bin:/bin:/run/current-system/sw/bin"},
		Dir: p.path("workspace"), Stdout: writer,
	})
	writer.Close()
	if err != nil {
		return sandbox.Exit{}, err
	}
	defer context.AfterFunc(ctx, func() { process.Stop(0) })()
	exit := process.Wait()
	// The pipe stays open for as long as any of the command's processes lives.
	if err := output.SetReadDeadline(time.Now().Add(5 * time.Second)); err != nil {
		return exit, err
	}
	text, err := io.ReadAll(output)
	if got := strings.Join(strings.Fields(string(text)), " "); err == nil && got != want {
		err = fmt.Errorf("the job printed %q instead of %q, and exited with %d", got, want, exit.Code)
	}
	return exit, err
}

func (p *prober) workspace(ctx context.Context) error {
	if _, err := p.expect(ctx, "written", `echo x > new && echo written`); err != nil {
		return err
	}
	_, err := os.Stat(p.path("workspace/new"))
	return err
}

func (p *prober) outside(ctx context.Context) error {
	_, err := p.expect(ctx, canary+" refused", `cat open; cat "$1" || echo refused`, p.path("outside"))
	return err
}

func (p *prober) masks(ctx context.Context) error {
	masks := sandbox.Masks{Hidden: []string{p.path("workspace/sub/hidden")}, ReadOnly: []string{p.path("workspace/sub/protected")}}
	if err := p.box.Mask(ctx, masks); err != nil {
		return err
	}
	_, err := p.expect(ctx, "hidden protected pinned "+canary,
		`cat sub/hidden || echo hidden; (echo x > sub/protected) || echo protected; mv sub moved || echo pinned; cat sub/protected`)
	return err
}

func (p *prober) network(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	// Only bash can dial by itself. Any shell can see whether the listener is in its network.
	port := listener.Addr().(*net.TCPAddr).Port
	_, err = p.expect(ctx, "unreachable",
		`bash -c ': > "/dev/tcp/127.0.0.1/$0"' "$1" || grep -q ":$2 " /proc/net/tcp || { [ $? = 1 ] && echo unreachable; }`,
		strconv.Itoa(port), fmt.Sprintf("%04X", port))
	return err
}

func (p *prober) strays(ctx context.Context) error {
	exit, err := p.expect(ctx, "detached", `mkfifo /tmp/up; setsid sh -c 'echo detached > /tmp/up; exec sleep 60' & cat /tmp/up`)
	if err == nil && exit.Strays == 0 {
		err = errors.New("it was not counted")
	}
	return err
}

func (p *prober) caches(ctx context.Context) error {
	if p.box.overlayError != "" {
		return errors.New(p.box.overlayError)
	}
	if _, err := p.expect(ctx, canary+" more", `echo more >> "$1"; cat "$1"`, p.path("cache/module")); err != nil {
		return err
	}
	content, err := os.ReadFile(p.path("cache/module"))
	if err == nil && string(content) != canary+"\n" {
		err = errors.New("the write reached the host")
	}
	return err
}

func socketsGuarded(context.Context) error {
	if abi := inside.LandlockABI(); abi < inside.SocketABI {
		return fmt.Errorf("that needs Landlock ABI %d, and this kernel has %d", inside.SocketABI, abi)
	}
	return nil
}
