// Package remote handles git_fetch and git_push.
package remote

import (
	"context"

	"paddock/internal/executor/toolchain"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// Service implements pb.RemoteServiceServer.
type Service struct {
	pb.UnimplementedRemoteServiceServer
	Operator toolchain.Operator
	// Mirrors is a directory with one mirror beneath it for each workspace id.
	Mirrors string
	State   paths.State
}

// CanonicalURL is the form of a URL in a grant.
func CanonicalURL(raw string) (string, error) { return raw, nil }

// Landed reports whether a push that a crash cut short reached its remote.
func (s Service) Landed(context.Context, *pb.Workspace, *pb.PushPlan) (bool, error) {
	return false, nil
}
