package executor

import (
	"context"
	"os"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/audit"
	"paddock/internal/executor/auth"
	"paddock/internal/executor/registry"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
	"paddock/internal/version"
)

const maxSessionDirectories = 64

// sessions implements pb.SessionServiceServer. Its authority is the local socket's: the operator's own user.
type sessions struct{ *executor }

func (s sessions) Greet(context.Context, *pb.GreetRequest) (*pb.GreetResponse, error) {
	return &pb.GreetResponse{Version: version.Name, Built: timestamppb.New(s.built), OnDemand: s.onDemand, Pid: uint32(os.Getpid())}, nil
}

func (s sessions) Yield(context.Context, *pb.YieldRequest) (*pb.YieldResponse, error) {
	return &pb.YieldResponse{Exiting: s.mayLeave() && s.activity.stopIfIdle(0, s.jobs.Running)}, nil
}

func (s sessions) OpenSession(_ context.Context, req *pb.OpenSessionRequest) (*pb.OpenSessionResponse, error) {
	if err := s.activity.begin(); err != nil {
		return nil, err
	}
	defer s.activity.end()

	caller, err := s.admit(req)
	if s.floodLog.Allow() && s.store.Err() == nil {
		record := &pb.AuditRecord{Kind: pb.AuditKind_AUDIT_KIND_CALL, Caller: caller.ID, Contract: caller.Contract, Action: "open_session", Arguments: audit.Arguments(req)}
		if dirs := req.GetDirectories(); len(dirs) == 1 {
			known, _ := s.registry.FindEver(dirs[0]) // A refused directory may be no workspace at all.
			record.WorkspaceId = known.GetId()
		}
		s.audit.Append(withOutcome(record, nil, err), nil)
	}
	if err != nil {
		return nil, err
	}
	return &pb.OpenSessionResponse{Token: s.tokens.Issue(caller), Problems: caller.Problems}, nil
}

// attach finds a directory's workspace, or registers it with default settings.
func (e *executor) attach(dir string) (*pb.Workspace, error) {
	ws, added, err := e.registry.Attach(dir)
	if added {
		e.audit.Event("workspace_registered", ws.GetId(), ws.GetPath())
	}
	return ws, err
}

func (s sessions) admit(req *pb.OpenSessionRequest) (caller auth.Caller, err error) {
	if err := s.checkLatch(); err != nil {
		return caller, err
	}
	if err := tool.Validate(req); err != nil {
		return caller, err
	}
	if n := len(req.GetDirectories()); n == 0 || n > maxSessionDirectories || len(req.GetScopes()) == 0 || slices.Contains(req.GetScopes(), pb.Scope_SCOPE_UNSPECIFIED) {
		return caller, fault.New(fault.InvalidArgument, "a connection needs 1 to %d workspaces and at least one scope", maxSessionDirectories).
			WithHint("start the shim with --workspace DIR")
	}

	var resolved []string
	var firstProblem error
	// Of a directory and one inside it, only the first is registered, and that should be the one that holds both.
	for _, dir := range slices.Sorted(slices.Values(req.GetDirectories())) {
		resolved = append(resolved, registry.Resolve(dir))
		ws, err := s.attach(dir)
		if err != nil {
			caller.Problems = append(caller.Problems, fault.From(err).Line())
			if firstProblem == nil {
				firstProblem = err
			}
			continue
		}
		if !slices.Contains(caller.Workspaces, ws.GetId()) {
			caller.Workspaces = append(caller.Workspaces, ws.GetId())
		}
	}
	if caller.Contract, err = s.acceptContract(req.GetContract(), caller.Workspaces); err != nil {
		return caller, err
	}
	caller.ID, caller.Scopes = auth.LocalID(resolved, req.GetScopes(), caller.Contract), req.GetScopes()
	if len(caller.Workspaces) == 0 {
		return caller, firstProblem
	}
	return caller, nil
}
