// Package sandbox describes a confined place to run commands. It holds only the
// description; bubblewrap and seatbelt enforce it, and native picks between them.
//
// Whatever runs inside is untrusted, and so is every file that it can write. A
// zero value grants nothing, and a back end that cannot enforce a Spec fails
// instead of running anything.
package sandbox

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Spec is what a sandbox's commands may see, beyond the system's own
// directories, which are read-only. The only way to the network is the Box's
// Proxy. Every path is absolute, and has the same name inside as outside.
type Spec struct {
	// Dir is the back end's own directory for this sandbox. It outlasts the
	// sandbox, and commands see only the parts that the back end shows them.
	Dir string
	// Workspace has no link in its path.
	Workspace string
	Writable  bool
	// AlsoWritable lists directories that take writes too, less their masks, even within
	// a read-only workspace or a ReadOnly path. Each exists, has no link in its path, and
	// cannot itself be renamed unless a writable directory holds it.
	AlsoWritable []string
	// NoLinks keeps commands from following a symbolic link in the workspace, though they
	// can still make, read and remove one. It has no effect on macOS or before Linux 5.14.
	NoLinks bool
	// Bare leaves out the system's directories, but for what a Go program needs to start, and
	// on macOS the block of ports. Only Paddock's own gateway runs in such a sandbox.
	Bare bool
	// Nests lets commands make user namespaces, from which a browser builds its own
	// sandbox. Mounting stays refused. It has no effect on macOS.
	Nests bool
	// ReadOnly lists toolchains and the like. A missing one is left out.
	ReadOnly []string
	// Caches are readable. On Linux they also take writes, which only this
	// sandbox sees; on macOS they are read-only. A missing one is left out.
	Caches []string
	// Deny lists what stays unreadable even beneath a system directory, ReadOnly or
	// Caches. The workspace, AlsoWritable and the sandbox's HOME are visible even beneath one of these.
	Deny []string
	// DenyPrograms lists files and directories, outside the workspace, that can be neither
	// run nor read. On Linux, Refusal's script stands in for each file.
	DenyPrograms []string
	Refusal      Refusal
}

// Refusal is what a denied program says.
type Refusal string

// Script is a program that says it and fails.
func (r Refusal) Script() string {
	return "#!/bin/sh\nprintf '%s: %s\\n' \"${0##*/}\" '" + strings.ReplaceAll(string(r), "'", `'\''`) + "' >&2\nexit 126\n"
}

// HostHome is the directory that holds the commands' private HOME.
func (s Spec) HostHome() string { return filepath.Join(s.Dir, "home") }

// Home is the commands' HOME as they see it.
func (s Spec) Home(goos string) string {
	if goos == "linux" {
		return "/run/paddock/home"
	}
	return s.HostHome()
}

// Masks are the exceptions within the workspace, its git directory and AlsoWritable.
// Each is an absolute path with no link above its last element. No masked path, and
// no writable directory above it, can be renamed, removed or replaced.
type Masks struct {
	// Hidden files and directories can be neither read nor written.
	Hidden []string
	// ReadOnly files and directories cannot be written. One may be a link, which then only stays as it is.
	ReadOnly []string
	// Scrubbed files are read-only and show other contents. On macOS they are hidden.
	Scrubbed []Scrubbed
}

// Scrubbed is a file with its secrets taken out.
type Scrubbed struct {
	Path    string
	Content []byte
}

// Box is a started sandbox. It is safe for concurrent use.
type Box interface {
	// Mask makes masks the whole current set, and renews any that lapsed because
	// the host replaced the file. When it returns, they hold for every later
	// command and for the running ones; a running command that cannot be brought
	// under them has been ended, with Exit.Cause set. A path that no longer exists
	// is skipped. After an error the Box is closed.
	Mask(ctx context.Context, masks Masks) error
	// Start runs a command. ctx bounds only the start. After an error, nothing of the command has run.
	Start(ctx context.Context, command Command) (Process, error)
	// Proxy returns the one listener that later commands reach at its Addr, on their
	// loopback. Every call returns the same one, and only the Box closes it.
	Proxy(ctx context.Context) (net.Listener, error)
	// Listen takes a port of 127.0.0.1 on the commands' loopback, until the listener or
	// the Box is closed. On macOS, where that loopback is the host's, it returns no
	// listener, and lets later commands use the port for as long as the Box lasts.
	Listen(ctx context.Context, port uint16) (net.Listener, error)
	// Dial connects to a port of the commands' loopback, by IPv4 or else IPv6.
	Dial(ctx context.Context, port uint16) (net.Conn, error)
	// Listening reports whether something listens on a port of the commands' loopback.
	Listening(port uint16) bool
	// Done is closed once the sandbox is gone, by Close or otherwise.
	Done() <-chan struct{}
	// Close ends every process in the sandbox and waits for that.
	Close() error
}

// Command is one program to run.
type Command struct {
	// Argv[0] is looked up inside the sandbox, in Env's PATH. If it cannot be run,
	// the command says so on Stderr and exits with 127 or 126, as in a shell.
	Argv []string
	// Env is the whole environment, as NAME=value, except that the back end adds
	// HOME and TMPDIR where Env has none.
	Env []string
	// Dir is absolute. If it is no directory inside the sandbox, Start fails with `not_found`.
	Dir string
	// A nil file is /dev/null. The caller closes its own copies after Start.
	Stdin, Stdout, Stderr *os.File
	// Terminal says that Stderr is a terminal, which becomes the command's controlling one.
	Terminal bool
	Limits   Limits
	// These two matter only on macOS. OpenLoopback allows every port of the loopback,
	// which is the host's too. Online allows the system's certificate checks, which
	// may reach the network by themselves.
	OpenLoopback, Online bool
}

// Limits bound one command, all its processes together. Zero is no limit.
type Limits struct {
	MemoryBytes uint64
	Processes   uint32
}

// Process is a started command.
type Process interface {
	// Wait returns once the command and everything that it started are gone. Call it once.
	Wait() Exit
	// Stop sends SIGTERM to all its processes, and SIGKILL after grace. It does not wait.
	Stop(grace time.Duration)
}

// Exit is how a command ended.
type Exit struct {
	// Code is the exit status, or 128 plus the signal.
	Code int
	// Strays counts the processes that outlived the command and were ended.
	Strays int
	// Stopped says that a Stop came before the command had ended by itself.
	Stopped bool
	// Cause is set when the sandbox ended the command.
	Cause Cause
	// LoopbackDenied is set on macOS if the command seems to have been refused a port of the
	// loopback. Only a Box that has a Proxy looks out for that.
	LoopbackDenied bool
}

// Cause is the sandbox's reason for ending a command.
type Cause int

// The causes.
const (
	NoCause Cause = iota
	// OverMemory and OverProcesses name the limit that the command passed.
	OverMemory
	OverProcesses
	// MaskLapsed means that a masked path could not be kept from the running command.
	MaskLapsed
	// SandboxLost means that the sandbox closed or died around the command.
	SandboxLost
)
