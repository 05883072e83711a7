// Package native is the sandbox of the OS that Paddock was built for.
package native

import (
	"context"

	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

// Start starts a sandbox, or fails with `unavailable`, a cause and a remedy if
// it cannot confine. spec.Dir is a direct child of the one root of all sandboxes.
func Start(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) { return start(ctx, spec) }

// Probe tries the real sandbox against canaries. dir is a Spec.Dir.
func Probe(ctx context.Context, dir string) []*pb.Check { return probe(ctx, dir) }

// EndRecorded ends every process of every sandbox whose Dir is in root, even
// with the executor hung or dead. The count is zero only if it found nothing to end.
func EndRecorded(root string) (int, error) { return endRecorded(root) }

// Seal is for a sandboxed process of Paddock's own that is handed connections of the host's.
// From then on it can make no socket, and lead none that it holds to another address.
func Seal() error { return seal() }

// RunHelper must come first in the main of any program that starts a sandbox,
// and in its TestMain. It never returns if this process is a sandbox's inside half.
func RunHelper() { runHelper() }
