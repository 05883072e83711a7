// Package gittest builds real repositories for tests, and runners for them.
package gittest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"paddock/internal/executor/git"
)

// Dir makes a temporary directory with no link in its path.
func Dir(tb testing.TB) string {
	tb.Helper()
	dir, err := filepath.EvalSymlinks(tb.TempDir())
	Must(tb, err)
	return dir
}

// Must ends the test at an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Write writes an executable file, and the directories above it.
func Write(tb testing.TB, dir, rel, content string) {
	tb.Helper()
	path := filepath.Join(dir, rel)
	Must(tb, os.MkdirAll(filepath.Dir(path), 0o750))
	Must(tb, os.WriteFile(path, []byte(content), 0o700)) //nolint:gosec // Many fixtures are hooks.
}

// Git runs git unconfined, as the operator would, but without their own settings. It returns the output.
func Git(tb testing.TB, dir string, args ...string) string {
	tb.Helper()
	cmd := exec.CommandContext(tb.Context(), "git", append([]string{
		"-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "init.defaultBranch=main",
		"-c", "protocol.file.allow=always", "-c", "gc.auto=0", "-c", "maintenance.auto=false",
	}, args...)...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null"}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		tb.Fatalf("git %q: %v\n%s", args, err, &stderr)
	}
	return strings.TrimSuffix(string(out), "\n")
}

// Commit makes dir a repository if it is none, and commits the given files, each holding its own name.
func Commit(tb testing.TB, dir string, files ...string) {
	tb.Helper()
	Must(tb, os.MkdirAll(dir, 0o750))
	Git(tb, dir, "init", "-q")
	for _, rel := range files {
		Write(tb, dir, rel, rel+"\n")
	}
	Git(tb, dir, append([]string{"add", "-f", "--"}, files...)...)
	Git(tb, dir, "commit", "-q", "--allow-empty", "-m", "test")
}

// Config pins the repository of a workspace, if it has one, and finds the machine's git.
func Config(tb testing.TB, workspace string) git.Config {
	tb.Helper()
	repository, err := git.Discover(workspace)
	Must(tb, err)
	// On macOS the git on the PATH may be a shim that does not run in a sandbox.
	programs, err := filepath.EvalSymlinks(Git(tb, "/", "--exec-path"))
	Must(tb, err)
	return git.Config{
		Repository: repository, Workspace: workspace, SandboxDir: filepath.Join(Dir(tb), "git"),
		Locate: func(context.Context) (string, []string, error) {
			return filepath.Join(programs, "git"), []string{filepath.Dir(filepath.Dir(programs))}, nil
		},
	}
}

// Runner makes a runner that closes with the test.
func Runner(tb testing.TB, config git.Config) *git.Runner {
	tb.Helper()
	runner := git.NewRunner(config)
	tb.Cleanup(func() { Must(tb, runner.Close()) })
	return runner
}
