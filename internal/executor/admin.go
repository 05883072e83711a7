package executor

import (
	"cmp"
	"context"
	"os"
	"regexp"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/audit"
	"paddock/internal/executor/clock"
	"paddock/internal/executor/grant"
	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/pb"
	"paddock/internal/socket"
	"paddock/internal/tool"
	"paddock/internal/version"
)

// admin implements pb.AdminServiceServer.
type admin struct{ *executor }

// command is an admin rpc: what it takes, and its name in the audit log.
type command struct {
	authority pb.Authority
	action    string
}

// purposes complete "the passphrase is needed to", where a command's own name does not.
var purposes = map[string]string{
	"release_file": "put a quarantined file back", "add_grant": "add a grant", "approve": "approve a request", "unlock": "unlock the console, or restore a backup",
	"create_pairing": "connect a remote client", "take_terminal": "type in a job's terminal", "resume_schedule": "resume a schedule",
	"add_service": "add a service", "enable_diagnostics": "enable diagnostics",
	"login_browser": "open the browser that keeps your logins", "pair_relay": "pair with a relay",
}

var commandsByMethod = sync.OnceValue(func() map[string]command {
	wordStart := regexp.MustCompile(`\B[A-Z]`)
	commands := map[string]command{}
	for _, method := range tool.Methods() {
		commands[tool.MethodName(method)] = command{
			authority: proto.GetExtension(method.Options(), pb.E_Authority).(pb.Authority),
			action:    strings.ToLower(wordStart.ReplaceAllString(string(method.Name()), "_$0")),
		}
	}
	return commands
})

func (e *executor) interceptAdmin(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	cmd, typed := commandsByMethod()[info.FullMethod], request.(proto.Message)
	if cmd.authority == pb.Authority_AUTHORITY_UNSPECIFIED {
		return nil, fault.New(fault.Denied, "%s is not an operator's command", info.FullMethod)
	}
	if err := e.activity.begin(); err != nil {
		return nil, err
	}
	defer e.activity.end()

	err := tool.Validate(typed)
	if err == nil && cmd.authority == pb.Authority_AUTHORITY_WIDEN {
		err = e.checkPassphrase(ctx, cmp.Or(purposes[cmd.action], cmd.action))
	}
	var reply proto.Message
	if err == nil {
		reply, err = handle(ctx, request, handler)
	}
	// Even the number of an operator's keystrokes says too much of a password.
	if cmd.authority != pb.Authority_AUTHORITY_READ && cmd.authority != pb.Authority_AUTHORITY_LEASE {
		record := &pb.AuditRecord{Action: cmd.action, Arguments: audit.Arguments(typed)}
		switch about := reply.(type) {
		case interface{ GetWorkspace() *pb.Workspace }:
			record.WorkspaceId = about.GetWorkspace().GetId()
		case interface{ GetGrant() *pb.Grant }:
			record.WorkspaceId, record.Message = about.GetGrant().GetWorkspaceId(), grant.Describe(about.GetGrant())
		case interface{ GetConnection() *pb.Connection }:
			record.Message = about.GetConnection().GetId()
		case *pb.UndoAnyChangeResponse:
			record.WorkspaceId, record.Message = about.GetWorkspaceId(), about.GetResult().GetChangeId()
		case *pb.DenyResponse:
			record.WorkspaceId, record.Message = about.GetRequest().GetWorkspaceId(), grant.DescribeRequest(about.GetRequest())
		}
		// Narrowing must work with the disk full, and a widening has just been written to it.
		_ = e.recordOperator(record, err)
	}
	if err != nil {
		return nil, fault.From(err)
	}
	return reply, nil
}

func (e *executor) recordOperator(record *pb.AuditRecord, err error) error {
	record.Kind, record.Caller = pb.AuditKind_AUDIT_KIND_OPERATOR, audit.Operator
	return e.store.Wait(e.audit.Append(withOutcome(record, nil, err), nil).Ticket)
}

// checkPassphrase checks the one that came with a command. why completes "the passphrase is needed to".
func (e *executor) checkPassphrase(ctx context.Context, why string) error {
	return e.passphrase.Check(socket.Passphrase(ctx), why, clock.Now())
}

func (a admin) GetStatus(context.Context, *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
	var urls []string
	for _, gateway := range ingress.Running(a.state) {
		if gateway.Listening {
			urls = append(urls, gateway.URL())
		}
	}
	return &pb.GetStatusResponse{
		Connections: new(uint32(len(a.issuer.Connections()))), Urls: urls,
		Version: version.Name, Pid: uint32(os.Getpid()), Started: timestamppb.New(a.started), StateDir: string(a.state),
		OnDemand: new(a.onDemand), Killed: new(a.latch.Thrown()), PassphraseSet: new(a.passphrase.IsSet()),
		Workspaces: new(uint32(len(a.registry.List()))), RunningJobs: new(uint32(a.jobs.Running())), AuditRecords: new(a.audit.Len()),
	}, nil
}

func (a admin) Shutdown(context.Context, *pb.ShutdownRequest) (*pb.ShutdownResponse, error) {
	a.activity.stop()
	return &pb.ShutdownResponse{}, nil
}

func (a admin) Kill(context.Context, *pb.KillRequest) (*pb.KillResponse, error) {
	if !a.latch.Thrown() {
		if err := a.latch.Throw(); err != nil {
			// With no latch to hold them off, calls can only be stopped by stopping.
			a.activity.stop()
			a.sites.CloseAll(errKilled)
			return nil, err
		}
	}
	return &pb.KillResponse{JobsEnded: new(uint32(a.followLatch()))}, nil
}

func (a admin) Resume(context.Context, *pb.ResumeRequest) (*pb.ResumeResponse, error) {
	return &pb.ResumeResponse{}, a.resume()
}

func (a admin) SetPassphrase(ctx context.Context, req *pb.SetPassphraseRequest) (*pb.SetPassphraseResponse, error) {
	return &pb.SetPassphraseResponse{}, a.passphrase.Set(socket.Passphrase(ctx), string(req.GetNewPassphrase()), clock.Now())
}

func (a admin) ListAllJobs(context.Context, *pb.ListAllJobsRequest) (*pb.ListAllJobsResponse, error) {
	return &pb.ListAllJobsResponse{Jobs: a.jobs.All()}, nil
}

func (a admin) StopAnyJob(ctx context.Context, req *pb.StopAnyJobRequest) (*pb.StopAnyJobResponse, error) {
	stopped, err := a.jobs.Stop(ctx, req.GetJobId())
	return &pb.StopAnyJobResponse{Job: stopped}, err
}

func (a admin) ReadAudit(ctx context.Context, req *pb.ReadAuditRequest) (*pb.ReadAuditResponse, error) {
	filter := req.GetFilter()
	if ref := filter.GetWorkspace(); ref != "" {
		ws, err := a.registry.FindEver(ref)
		if err != nil {
			return nil, err
		}
		filter.Workspace = ws.GetId()
	}
	if req.GetLast() > 0 {
		return a.audit.Last(ctx, filter, int(req.GetLast()))
	}
	if req.GetWait() {
		select {
		case <-a.audit.After(req.GetAfterSeq()):
		case <-a.activity.stopping:
			return nil, errStopping
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return a.audit.Page(filter, req.GetAfterSeq())
}

func (a admin) VerifyAudit(ctx context.Context, req *pb.VerifyAuditRequest) (*pb.VerifyAuditResponse, error) {
	return a.audit.Verify(ctx, req.GetHash(), req.GetSeq())
}
