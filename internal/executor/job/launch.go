package job

import (
	"context"

	"paddock/internal/executor/history"
	"paddock/internal/pb"
	"paddock/internal/sandbox"
)

// Launch starts a command in the sandbox that fits a call. The command's Env is
// laid over the sandbox's own environment.
type Launch func(ctx context.Context, command sandbox.Command) (Launched, error)

// Attend is to a shell's command what Launch is to a job: it readies the sandbox, and gives only Settle and Act.
type Attend func(context.Context) (Launched, error)

// Launched is a started command.
type Launched struct {
	sandbox.Process
	// Settle must be called once, after Wait and before the job counts as done.
	// It returns what the caller should be told, such as a file that was quarantined.
	Settle func() (notes []string)
	// Act is what it changes in the workspace, if that is followed. Settle ends it.
	Act *history.Act
	// Warnings are what the caller should be told from the start.
	Warnings []string
	// Blocked lists the destinations that the job was refused so far. It may be nil.
	Blocked func() []*pb.BlockedHost
	// ForgetBlocked starts that list afresh. It is set with Blocked, for a shell's sake.
	ForgetBlocked func()
	// Revoked is closed, if ever, when a grant that the job relies on has ended. The job must then end.
	Revoked <-chan struct{}
	// Listening reports whether something listens on a port of the job's loopback. It is nil on another machine.
	Listening func(port uint16) bool
	// finish, if set, has the last word on the job's record.
	finish func(*pb.Job)
}
