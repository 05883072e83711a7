// Package call is what the pipeline hands to a tool's handler. By then the call
// is authenticated, valid, in scope and, if it mutates, on record; a handler
// only says which grant an act needs, and the pipeline decides.
package call

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/git"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/history"
	"paddock/internal/executor/job"
	"paddock/internal/executor/workspace"
	"paddock/internal/pb"
)

// Call is one admitted call.
type Call struct {
	// ID is the request id. It is safe in a file name.
	ID      string
	Started time.Time
	// Caller owns whatever outlives the call.
	Caller string
	// Scopes and Workspaces are all that the caller holds; Unavailable says why it
	// lacks others that it asked for.
	Scopes      []pb.Scope
	Workspaces  []*pb.Workspace
	Unavailable []string
	// These three are set for a caller with a contract. Contract is its hash, and MayReach refuses a HOST:PORT that it leaves out.
	MayReach         func(address string) error
	Contract         string
	DescribeContract func() *pb.ContractInfo
	// Remote is set for an OAuth connection.
	Remote bool
	// ScheduleID is set for a call that a schedule makes.
	ScheduleID string
	// Keyed is set when the request has a request_key.
	Keyed bool
	// Workspace has every limit set. It is nil for a tool of REACH_CALLER whose request names none.
	Workspace *pb.Workspace
	// These six are nil for a tool of REACH_CALLER.
	Dir     *workspace.Dir
	Guard   *guard.Guard
	Git     *git.Runner
	Launch  job.Launch
	Attend  job.Attend
	History *history.Tracker
	// Origin is the call, as history knows it.
	Origin history.Origin
	// Grants are the caller's, in Workspace.
	Grants Grants
	// KeepApproval is set if a rule held the call for approval. It hands over that
	// use of the grant, for a job that outlives the call and must then release it.
	KeepApproval func() *Hold
	// Alone runs use with the workspace to itself, its jobs ended. Afterwards the
	// six above must not be used, but for History within use, and the handler's context is cancelled.
	Alone func(use func(context.Context, *git.Runner, *guard.Guard) error) error
	// Init is Alone for a workspace with no .git, and then pins the repository that create made.
	Init func(create func(context.Context, *git.Runner) error) error
	// JournalPush is Journal for a push.
	JournalPush func(plan *pb.PushPlan, reply proto.Message) error
	// Journal durably records what a mutation is about to do to files, and the
	// reply that holds if it does, for recovery after a crash.
	Journal func(plan *pb.FilePlan, reply proto.Message) error
}

type key struct{}

// With attaches c to a handler's context.
func With(ctx context.Context, c *Call) context.Context { return context.WithValue(ctx, key{}, c) }

// From returns the call that ctx belongs to. It panics outside the pipeline.
func From(ctx context.Context) *Call { return ctx.Value(key{}).(*Call) }
