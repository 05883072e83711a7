//go:build linux

// Package wire is what the executor, the spawner and the cells say to one
// another. All three are the same trusted program, and no job holds their sockets.
//
// A new kind of request is one more field of Request; any message can carry descriptors.
package wire

import (
	"time"

	"paddock/internal/fault"
	"paddock/internal/sandbox"
)

// The one argument that makes the program a spawner or a cell. They are shaped
// like flags so that a program that does not expect them stops at once.
const (
	SpawnerArg = "--paddock-sandbox=spawner"
	CellArg    = "--paddock-sandbox=cell"
	// NestingCellArg makes a cell for Setup.Nests.
	NestingCellArg = "--paddock-sandbox=nesting-cell"
)

// Places inside the sandbox that only the spawner can enter.
const (
	// Vault is a directory with no permissions on a read-only file system.
	Vault = "/run/paddock/vault"
	// Store is a tmpfs for what masks are made of.
	Store = Vault + "/store"
	// Layers holds the writable layers of the caches.
	Layers = Vault + "/layers"
)

// Request has exactly one field set. The spawner takes Setup, once, and then
// Refresh, NewCell and Socket; a cell takes Run and Stop.
type Request struct {
	Setup   *Setup
	Refresh *Refresh
	// NewCell is answered with the cell's socket and a pidfd of its init.
	NewCell bool
	// Socket is an address family. It is answered with an unused TCP socket of the sandbox's network.
	Socket int
	// Run is answered twice: when the command has started, and when it is gone.
	Run *Run
	// Stop is not answered.
	Stop *Stop
}

// Setup is the part of the sandbox that bwrap cannot build.
type Setup struct {
	// Roots has the workspace first.
	Roots []Root
	// NoLinks is about the workspace.
	NoLinks bool
	// Nests lets commands make user namespaces.
	Nests bool
	Files []File
	// Sealed mounts become read-only once Files are written.
	Sealed   []string
	Overlays []Overlay
	// Deny is hidden like a mask, so that it outlasts the host replacing a file.
	Deny []string
	// DenyPrograms is like Deny, except that each file shows StandIn.
	DenyPrograms []string
	StandIn      string
}

// Root is the workspace, or another directory that takes writes.
type Root struct {
	Path string
	// ID is the directory that the executor reached without following a link.
	ID       FileID
	Writable bool
}

// FileID tells one file from another.
type FileID struct{ Device, Inode uint64 }

// File is a generated file.
type File struct{ Path, Content string }

// Overlay lays Layer's `upper` directory over Path.
type Overlay struct{ Path, Layer string }

// Refresh renews every mask that lapsed.
type Refresh struct {
	// Masks replaces the set, unless it is nil.
	Masks *sandbox.Masks
	// Busy says that a command may be running.
	Busy bool
	// Caches asks for what the host has added to them to be shown.
	Caches bool
}

// Run is a command. Its descriptors are those of Stdio that are true, in order.
type Run struct {
	Argv, Env []string
	Dir       string
	Stdio     [3]bool
	Terminal  bool
	Limits    sandbox.Limits
}

// Stop ends the running command, if there still is one.
type Stop struct{ Grace time.Duration }

// Reply has Fault set, or else the fields that belong to its request.
type Reply struct {
	Fault *fault.Error
	// OverlayError, after Setup, is why a cache stayed read-only.
	OverlayError string
	// Cell, after NewCell, is its id.
	Cell uint64
	// Exposed, after Refresh, lists the cells whose commands can get round a new mask.
	Exposed []uint64
	Exit    sandbox.Exit
	// Spent, with Exit, says that the cell must not run another command.
	Spent bool
}
