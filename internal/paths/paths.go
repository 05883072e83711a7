// Package paths says where an installation keeps its state and its programs,
// and which places belong to the operator alone.
package paths

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// The programs of an installation.
const (
	Gateway  = "paddock-gateway"
	Executor = "paddock-executor"
	Desktopd = "paddock-desktopd"
	Adminctl = "adminctl"
)

// Programs lists every program of an installation.
var Programs = []string{Gateway, Executor, Desktopd, Adminctl}

// State is the absolute path of the directory that holds all of an installation's state.
type State string

// FindState returns PADDOCK_HOME, or else the OS's usual place.
func FindState() (State, error) {
	if dir := os.Getenv("PADDOCK_HOME"); dir != "" {
		abs, err := Abs(dir)
		return State(abs), err
	}
	home, err := Home()
	if err != nil {
		return "", err
	}
	return DefaultState(runtime.GOOS, home), nil
}

// DefaultState is the state directory without PADDOCK_HOME. It ignores
// XDG_STATE_HOME: clients start the shim without that variable, and the kill
// switch in a terminal must reach the same executor.
func DefaultState(goos, home string) State {
	if goos == "darwin" {
		// Jobs' homes and scratch workspaces lie here, and many build tools cannot bear the space in "Application Support".
		return State(filepath.Join(home, "Library", "Paddock"))
	}
	return State(filepath.Join(home, ".local", "state", "paddock"))
}

// Create makes the directory, private to the operator, and returns it with no link in its path.
func (s State) Create() (State, error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return "", fmt.Errorf("cannot make the state directory: %w", err)
	}
	dir, err := filepath.EvalSymlinks(string(s))
	return State(dir), err
}

func (s State) join(elem ...string) string { return filepath.Join(string(s), filepath.Join(elem...)) }

// Store is the bbolt file.
func (s State) Store() string { return s.join("paddock.db") }

// Passphrase is the verifier of the operator's passphrase. It is no part of the
// store, so that it outlasts damage to that, and no backup holds it.
func (s State) Passphrase() string { return s.join("passphrase") }

// Restoring is where a restore gathers its files.
func (s State) Restoring() string { return s.join("restoring") }

// RestoreLock is held by whoever uses Restoring.
func (s State) RestoreLock() string { return s.join("restore.lock") }

// Replaced keeps, for each restore, what that took the place of.
func (s State) Replaced() string { return s.join("replaced") }

// SetAside is a link to the directory in Replaced that has a damaged store, from a reset of the passphrase until a restore.
func (s State) SetAside() State { return State(s.join("set-aside")) }

// Latch is the kill switch's file.
func (s State) Latch() string { return s.join("kill-latch") }

// ExecutorLock is held by the running executor, and holds its process id.
func (s State) ExecutorLock() string { return s.join("executor.lock") }

// StartLock is held by whoever is starting an executor.
func (s State) StartLock() string { return s.join("start.lock") }

// Log takes the diagnostics of an executor that was started on demand.
func (s State) Log() string { return s.join("executor.log") }

// LocalSocket serves sessions and tools to the operator's own clients.
func (s State) LocalSocket() string { return s.join("run", "local", "sock") }

// AdminSocket serves adminctl.
func (s State) AdminSocket() string { return s.join("run", "admin", "sock") }

// PublicSocket serves OAuth and tools to the confined gateway.
func (s State) PublicSocket() string { return s.join("run", "public", "sock") }

// AdmissionSocket is where desktopd has its calls admitted.
func (s State) AdmissionSocket() string { return s.join("run", "admission", "sock") }

// DesktopSocket serves desktop tools to the operator's own clients.
func (s State) DesktopSocket() string { return s.join("run", "desktop", "sock") }

// PublicDesktopSocket serves them to the confined gateway.
func (s State) PublicDesktopSocket() string { return s.join("run", "public-desktop", "sock") }

// DesktopLock is held by the running desktopd.
func (s State) DesktopLock() string { return s.join("desktopd.lock") }

// PromptLock is held by whoever is asking for the passphrase.
func (s State) PromptLock() string { return s.join("prompt.lock") }

// Gateways holds the record and the sandbox of each running gateway.
func (s State) Gateways() string { return s.join("gateways") }

// GatewayOptions remembers how the gateway was installed.
func (s State) GatewayOptions() string { return s.join("gateway.json") }

// Device holds this computer's pairing with a relay, and the keys of its name there.
func (s State) Device() string { return s.join("device") }

// Relay is the default state of a relay that runs here.
func (s State) Relay() string { return s.join("relay") }

// OnKill is the operator's command for removing ingress. It is a file, so that the kill switch needs no executor.
func (s State) OnKill() string { return s.join("on-kill") }

// ServiceLog takes the diagnostics of a program that launchd runs.
func (s State) ServiceLog(program string) string { return s.join(program + ".service.log") }

// JobLogs holds the output of jobs.
func (s State) JobLogs() string { return s.join("jobs") }

// Scratch holds the disposable workspaces.
func (s State) Scratch() string { return s.join("scratch") }

// LoginPath remembers the PATH of the operator's login shell.
func (s State) LoginPath() string { return s.join("login-path") }

// Sandboxes holds one directory for each sandbox.
func (s State) Sandboxes() string { return s.join("sandboxes") }

// HostJobs records the jobs that run outside the sandbox, for the kill switch.
func (s State) HostJobs() string { return s.join("host-jobs") }

// Mirrors holds, by workspace id, the bare repository through which it fetches and pushes.
func (s State) Mirrors() string { return s.join("mirrors") }

// SigningKey is the seed of the key that signs proofs and the audit log's checkpoints.
func (s State) SigningKey() string { return s.join("signing-key") }

// ProofKey is its public half.
func (s State) ProofKey() string { return s.join("proof-key.pub") }

// Histories holds, by workspace id, the changes to its files and their earlier contents.
func (s State) Histories() string { return s.join("history") }

// Trash holds what was deleted from a workspace and did not fit its history.
func (s State) Trash(workspaceID string) string { return s.join("history", workspaceID, "trash") }

// Quarantines holds each workspace's Quarantine.
func (s State) Quarantines() string { return s.join("quarantine") }

// Quarantine holds what was taken out of a workspace for the operator to judge.
func (s State) Quarantine(workspaceID string) string { return s.join("quarantine", workspaceID) }

// Home is the operator's home directory. Some clients start the shim with an empty environment.
func Home() (string, error) {
	if home := os.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Clean(home), nil
	}
	account, err := user.Current()
	if err != nil {
		return "", fmt.Errorf("cannot find the home directory; set HOME: %w", err)
	}
	return account.HomeDir, nil
}

// Abs is filepath.Abs for a path from a client's configuration, where no shell expands a leading ~.
func Abs(path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := Home()
		return filepath.Join(home, path[1:]), err
	}
	return filepath.Abs(path)
}

// Program is the path of one of the installation's programs, beside the running one.
func Program(name string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	// An upgrade may have replaced the running file, which leaves its directory right.
	if resolved, err := filepath.EvalSymlinks(self); err == nil {
		self = resolved
	}
	return filepath.Join(filepath.Dir(self), name), nil
}

// Replace gives one of Paddock's own files new content, durably and all at once.
func Replace(path string, content []byte, mode os.FileMode) error {
	temp, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err != nil {
		return err
	}
	_, err = temp.Write(content)
	if err = errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
		return err
	}
	SyncParent(path)
	return nil
}

// SyncParent keeps a power cut from taking back a rename or a removal. The change is
// made by then, and some file systems cannot do this, so a failure is not reported.
func SyncParent(path string) {
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}

// IsMountPoint reports whether a directory is on another device than its parent.
func IsMountPoint(dir string) bool {
	var self, parent syscall.Stat_t
	return syscall.Stat(dir, &self) == nil && syscall.Stat(filepath.Dir(dir), &parent) == nil && self.Dev != parent.Dev
}

// Within reports whether path is dir or lies beneath it. Both must be clean.
func Within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
