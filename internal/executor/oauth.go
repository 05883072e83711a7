package executor

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/auth"
	"paddock/internal/executor/issuer"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/socket"
	"paddock/internal/tool"
)

// oauth implements pb.OAuthServiceServer. The public socket gives no authority of its own.
type oauth struct{ *executor }

func visit(ctx context.Context) issuer.Visit {
	url, address := socket.Origin(ctx)
	return issuer.Visit{Issuer: tool.Clip(url, 512), Address: address, Now: time.Now()}
}

func (e *executor) remoteCaller(ctx context.Context) (*auth.Caller, error) {
	return e.issuer.Caller(visit(ctx), socket.Token(ctx))
}

func (e *executor) interceptPublic(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if _, isOAuth := info.Server.(oauth); !isOAuth {
		return e.interceptTool(ctx, e.remoteCaller, request, info, handler)
	}
	if err := e.activity.begin(); err != nil {
		return nil, err
	}
	defer e.activity.end()
	if err := e.checkLatch(); err != nil {
		return nil, err
	}
	if err := tool.Validate(request.(proto.Message)); err != nil {
		return nil, fault.From(err)
	}
	return handle(ctx, request, handler)
}

// record notes a step of a remote client's. Strangers can cause failures without end, so those are thinned out.
func (o oauth) record(action string, v issuer.Visit, caller, what string, err error) {
	if o.store.Err() != nil || (caller == "" || err != nil) && !o.strangerLog.Allow() {
		return
	}
	record := withOutcome(&pb.AuditRecord{Kind: pb.AuditKind_AUDIT_KIND_CALL, Caller: caller, Action: action, Message: what}, nil, err)
	record.Message = fmt.Sprintf("from %s: %s", v.Address, record.GetMessage())
	o.audit.Append(record, nil)
}

func describeConnection(c *pb.Connection) string {
	return fmt.Sprintf("%q, which returns to %s", c.GetClientName(), c.GetRedirectHost())
}

func (o oauth) Authenticate(ctx context.Context, _ *pb.AuthenticateRequest) (*pb.AuthenticateResponse, error) {
	caller, err := o.remoteCaller(ctx)
	if err != nil {
		o.record("authenticate", visit(ctx), "", "", err)
		return nil, err
	}
	return &pb.AuthenticateResponse{Caller: caller.ID, Scopes: caller.Scopes}, nil
}

func (o oauth) RegisterClient(ctx context.Context, req *pb.RegisterClientRequest) (*pb.RegisterClientResponse, error) {
	v := visit(ctx)
	client, err := o.issuer.Register(v, req.GetMetadata())
	o.record("register_client", v, "", fmt.Sprintf("%s %q", client.GetId(), client.GetName()), err)
	return &pb.RegisterClientResponse{Client: client}, err
}

func (o oauth) CheckAuthorization(ctx context.Context, req *pb.CheckAuthorizationRequest) (*pb.CheckAuthorizationResponse, error) {
	client, refusal, err := o.issuer.Check(ctx, visit(ctx), req.GetAuthorization())
	reply := &pb.CheckAuthorizationResponse{Client: &pb.Client{Id: client.GetId(), Name: client.GetName()}}
	if refusal != nil {
		reply.Refusal = refusal.Proto()
	}
	return reply, err
}

func (o oauth) Consent(ctx context.Context, req *pb.ConsentRequest) (*pb.ConsentResponse, error) {
	v := visit(ctx)
	code, connection, err := o.issuer.Consent(ctx, v, req.GetAuthorization(), req.GetPairingCode())
	o.record("consent", v, connection.GetId(), describeConnection(connection), err)
	return &pb.ConsentResponse{Code: code}, err
}

func (o oauth) ExchangeCode(ctx context.Context, req *pb.ExchangeCodeRequest) (*pb.ExchangeCodeResponse, error) {
	v := visit(ctx)
	tokens, connection, err := o.issuer.Exchange(ctx, v, req)
	o.record("client_connected", v, connection.GetId(), describeConnection(connection), err)
	if err == nil {
		o.desktop.Show("Paddock: a client connected", describeConnection(connection))
	}
	return &pb.ExchangeCodeResponse{Tokens: tokens}, err
}

func (o oauth) Refresh(ctx context.Context, req *pb.RefreshRequest) (*pb.RefreshResponse, error) {
	v := visit(ctx)
	tokens, connection, err := o.issuer.Refresh(ctx, v, req)
	o.record("refresh", v, connection.GetId(), describeConnection(connection), err)
	return &pb.RefreshResponse{Tokens: tokens}, err
}

func (o oauth) RevokeToken(ctx context.Context, req *pb.RevokeTokenRequest) (*pb.RevokeTokenResponse, error) {
	return &pb.RevokeTokenResponse{}, o.issuer.RevokeToken(ctx, visit(ctx), req)
}

func (o oauth) ReportStep(ctx context.Context, req *pb.ReportStepRequest) (*pb.ReportStepResponse, error) {
	var problem error
	if req.GetProblem() != "" {
		// A remedy is for the operator to act on, so the gateway does not get to word one.
		problem = fault.New(fault.Denied, "%s", req.GetProblem())
	}
	o.issuer.Note(visit(ctx), nil, req.GetStep(), problem)
	return &pb.ReportStepResponse{}, nil
}

// connectionEnded ends all that relied on a remote client.
func (e *executor) connectionEnded(connection *pb.Connection, why *fault.Error) {
	e.endCaller(connection.GetId(), why)
	if connection.GetClientId() != "" {
		e.audit.Append(&pb.AuditRecord{Kind: pb.AuditKind_AUDIT_KIND_EVENT, Caller: connection.GetId(), Action: "client_ended", Message: why.Message}, nil)
	}
}

// endCaller ends what a caller that will never call again has left, and waits for that.
func (e *executor) endCaller(id string, why *fault.Error) {
	e.schedules.RemoveAll(func(s *pb.Schedule) bool { return s.GetCaller() == id })
	wait := e.endWorkOf(id, why)
	e.grants.Sweep(time.Now(), func(_, caller string) bool { return caller != id })
	wait()
}

// endWorkOf ends a caller's jobs and browsers.
func (e *executor) endWorkOf(id string, why *fault.Error) (wait func() int) {
	wait = e.jobs.EndAll(func(j *pb.Job) bool { return j.GetCaller() == id }, pb.JobState_JOB_STATE_STOPPED, why.Message)
	e.endBrowsers(id, why)
	return wait
}
