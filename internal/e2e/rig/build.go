// Package rig runs the real binaries for end-to-end tests, each test with a home
// directory and an installation of its own.
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"paddock/internal/paths"
)

// binVariable names binaries that are built already, for a suite that runs again as another user.
const binVariable = "PADDOCK_TEST_BIN"

// Main builds the binaries, runs the package's tests and exits.
func Main(m *testing.M) {
	if os.Getenv(binVariable) != "" {
		os.Exit(m.Run())
	}
	dir, err := build()
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// BinDir holds the binaries.
func BinDir() string { return os.Getenv(binVariable) }

func build() (string, error) {
	dir, err := os.MkdirTemp("", "paddock-bin-")
	if err != nil {
		return "", err
	}
	cmd := exec.Command("go", slices.Concat([]string{"build"}, buildFlags, []string{"-o", dir, "paddock/cmd/..."})...)
	cmd.Env = append(os.Environ(), buildEnv)
	if out, err := cmd.CombinedOutput(); err != nil {
		return dir, fmt.Errorf("building the binaries: %w\n%s", err, out)
	}
	for _, name := range paths.Programs {
		if err := os.Rename(filepath.Join(dir, strings.TrimPrefix(name, "paddock-")), filepath.Join(dir, name)); err != nil {
			return dir, err
		}
	}
	if err := os.Chmod(dir, 0o755); err != nil { //nolint:gosec // Another user runs them too.
		return dir, err
	}
	return dir, os.Setenv(binVariable, dir)
}
