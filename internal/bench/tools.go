package main

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"paddock/internal/paths"
)

var (
	//go:embed package.json
	packageFile []byte
	//go:embed package-lock.json
	lockFile []byte
)

// tools is where the programs of a run are.
type tools struct {
	// cache also holds each row's files, since the temporary directory may be in memory, where a sync is free.
	bin, cache, peers string
	node, rg, bwrap   string
	// grown has the installations that take long to make, which several rows use.
	grown map[growth]*rig
}

func findTools(ctx context.Context, bin string) (*tools, error) {
	t := &tools{grown: map[growth]*rig{}}
	var errs [6]error
	t.bin, errs[0] = filepath.Abs(bin)
	t.cache, errs[1] = os.UserCacheDir()
	t.node, errs[2] = exec.LookPath("node")
	t.rg, errs[3] = exec.LookPath("rg")
	t.bwrap, errs[4] = exec.LookPath("bwrap")
	_, errs[5] = os.Stat(filepath.Join(t.bin, paths.Gateway))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("%w\n`make bench` builds Paddock and installs what is missing", err)
	}
	t.cache = filepath.Join(t.cache, "paddock-bench")
	t.peers = filepath.Join(t.cache, fmt.Sprintf("peers-%.6x", sha256.Sum256(lockFile)))
	return t, t.installPeers(ctx)
}

// installPeers runs none of the packages' scripts, and leaves all of them or none.
func (t *tools) installPeers(ctx context.Context) error {
	if _, err := os.Stat(t.peers); err == nil {
		return nil
	}
	fmt.Fprintln(os.Stderr, "installing the peers in", t.peers)
	staging := t.peers + ".partial"
	err := errors.Join(
		os.MkdirAll(staging, 0o700),
		os.WriteFile(filepath.Join(staging, "package.json"), packageFile, 0o600),
		os.WriteFile(filepath.Join(staging, "package-lock.json"), lockFile, 0o600),
	)
	if err != nil {
		return err
	}
	npm := exec.CommandContext(ctx, "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error")
	npm.Dir, npm.Stdout, npm.Stderr = staging, os.Stderr, os.Stderr
	if err := npm.Run(); err != nil {
		return fmt.Errorf("installing the peers: %w", err)
	}
	return os.Rename(staging, t.peers)
}

// describe says what the figures were measured on.
func (t *tools) describe(ctx context.Context) string {
	version := func(program string, args ...string) string {
		out, err := exec.CommandContext(ctx, program, args...).Output()
		if err != nil {
			return "unknown"
		}
		first, _, _ := strings.Cut(string(out), "\n")
		return first
	}
	cpu, err := procField("/proc/cpuinfo", "model name")
	if err != nil {
		cpu = runtime.GOARCH
	}
	return fmt.Sprintf("%d × %s, %s, %s, Node %s, %s.",
		runtime.NumCPU(), cpu, version("uname", "-sr"), runtime.Version(), version(t.node, "--version"), version(t.rg, "--version"))
}

func goSource(ctx context.Context) (string, error) {
	root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return "", fmt.Errorf("finding Go's source: %w", err)
	}
	return filepath.EvalSymlinks(filepath.Join(strings.TrimSpace(string(root)), "src"))
}
