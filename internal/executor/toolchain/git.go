package toolchain

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"paddock/internal/fault"
	"paddock/internal/pb"
)

// Git finds a real git that no job can have written, and what a sandbox must show for it to run.
func (h *Host) Git(ctx context.Context, workspaces []string) (program string, readOnly []string, err error) {
	// File tools wait for this, and any git will do, so the login shell is the last resort.
	if program, readOnly = h.findGit(workspaces); program != "" {
		return program, readOnly, nil
	}
	if err := h.login.wait(ctx); err != nil {
		return "", nil, err
	}
	if program, readOnly = h.findGit(workspaces); program != "" {
		return program, readOnly, nil
	}
	missing := fault.New(fault.Unavailable, "git is not installed outside the workspaces")
	if h.goos == "darwin" {
		return "", nil, missing.WithHint("run `xcode-select --install`")
	}
	return "", nil, missing.WithHint("install the system's git package")
}

func (h *Host) findGit(workspaces []string) (program string, readOnly []string) {
	s := h.survey(h.settingsNow(), workspaces)
	for _, dir := range splitPath(s.settings["PATH"]) {
		dirs := []string{dir}
		if dir == "/usr/bin" && h.goos == "darwin" {
			dirs = s.addDeveloperDir()
		}
		for _, dir := range dirs {
			file := filepath.Join(dir, "git")
			if resolved, ok := s.resolve(file); ok && isRealGit(h.goos, resolved) {
				// Homebrew's git finds its libraries through the prefix that links to it.
				if bin, ok := s.resolve(dir); ok {
					s.addInstallation(dir, bin)
				}
				s.addProgram(resolved)
				return resolved, s.readOnly()
			}
		}
	}
	return "", nil
}

// isRealGit tells git from a wrapper script, a version manager's shim and xcrun's.
func isRealGit(goos, file string) bool {
	if filepath.Base(file) != "git" || !isProgram(file) || goos == "darwin" && file == "/usr/bin/git" {
		return false
	}
	f, err := os.Open(file)
	if err != nil {
		return false
	}
	defer f.Close()
	var start [2]byte
	_, err = io.ReadFull(f, start[:])
	return err == nil && string(start[:]) != "#!"
}

func (h *Host) checkGit(ctx context.Context) *pb.Check {
	program, _, err := h.Git(ctx, nil)
	if err != nil {
		return fault.From(err).Check("git")
	}
	return &pb.Check{Name: "git", Health: pb.Health_HEALTH_OK, Detail: program}
}
