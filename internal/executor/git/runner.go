// Package git reads repositories. Every git process runs in a sandbox.
package git

import (
	"context"

	"paddock/internal/pb"
)

// Config is what a Runner needs.
type Config struct {
	Repository            *pb.Repository
	Workspace, SandboxDir string
	Deny                  []string
	Locate                func(ctx context.Context) (program string, readOnly []string, err error)
}

// Runner runs git for one workspace.
type Runner struct{ config Config }

// NewRunner starts nothing.
func NewRunner(config Config) *Runner { return &Runner{config: config} }
