// Package repo handles git_read and git_write.
package repo

import (
	"paddock/internal/executor/toolchain"
	"paddock/internal/pb"
)

// Service implements pb.GitServiceServer.
type Service struct {
	pb.UnimplementedGitServiceServer
	Operator toolchain.Operator
}
