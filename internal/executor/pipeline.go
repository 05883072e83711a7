package executor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/audit"
	"paddock/internal/executor/auth"
	"paddock/internal/executor/call"
	"paddock/internal/executor/contract"
	"paddock/internal/executor/git"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/history"
	"paddock/internal/executor/ident"
	"paddock/internal/executor/registry"
	"paddock/internal/executor/site"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/socket"
	"paddock/internal/tool"
)

var toolsByMethod = sync.OnceValue(func() map[string]*tool.Tool {
	tools := map[string]*tool.Tool{}
	for _, t := range tool.All() {
		tools[t.Method] = t
	}
	return tools
})

// toolRequest is what the generator requires of every tool's request.
type toolRequest interface {
	proto.Message
	GetWorkspace() string
	GetWaitMs() uint32
}

// passage is one call on its way through the pipeline. Each step fills in more of it.
type passage struct {
	tool    *tool.Tool
	request toolRequest
	handler grpc.UnaryHandler
	receipt *pb.Receipt
	// identify finds the holder of the call's token. Each socket knows only its own kind of token.
	identify identify

	// caller is set once the call is authenticated and within its rate limit.
	caller *auth.Caller
	call   call.Call
	// meter is set for a caller with a contract, which may hold the call for approval.
	meter          *contract.Meter
	heldByContract bool
	// site is set while the call is in it.
	site *site.Site
	// refused is set while the last grant that the call required was not given.
	refused *atomic.Bool
	// recorded is set once the call's intent is in the audit log.
	recorded bool
}

type identify func(context.Context) (*auth.Caller, error)

func (e *executor) localCaller(ctx context.Context) (*auth.Caller, error) {
	return e.tokens.Caller(socket.Token(ctx))
}

func (e *executor) interceptLocal(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if _, isSession := info.Server.(sessions); isSession {
		return handle(ctx, request, handler)
	}
	return e.interceptTool(ctx, e.localCaller, request, info, handler)
}

func (e *executor) interceptTool(ctx context.Context, who identify, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	t := toolsByMethod()[info.FullMethod]
	typed, ok := request.(toolRequest)
	if t == nil || !ok {
		return nil, fault.New(fault.Denied, "%s is not a tool", info.FullMethod)
	}
	if err := e.activity.begin(); err != nil {
		return nil, err
	}
	defer e.activity.end()

	p := e.newPassage(t, typed, who, handler)
	reply, err := e.passAndRecord(ctx, p)
	pb.RepairText(p.receipt)
	_ = socket.SendReceipt(ctx, p.receipt) // It fails only if the client has gone.
	if err != nil {
		return nil, fault.From(err)
	}
	return reply, nil
}

func (e *executor) newPassage(t *tool.Tool, request toolRequest, who identify, handler grpc.UnaryHandler) *passage {
	p := &passage{tool: t, request: request, handler: handler, identify: who, refused: new(atomic.Bool)}
	p.call.ID, p.call.Started = ident.New("r"), time.Now()
	p.receipt = &pb.Receipt{RequestId: p.call.ID, Host: e.hostname, Time: timestamppb.Now()}
	return p
}

func (e *executor) passAndRecord(ctx context.Context, p *passage) (proto.Message, error) {
	reply, err := e.pass(ctx, p)
	if err == nil {
		p.countReply(tool.Answer{Reply: reply})
	}
	if !p.recorded {
		e.recordCall(p, reply, err)
	}
	return reply, err
}

// pass is the pipeline. Every tool call takes these steps, in this order.
func (e *executor) pass(ctx context.Context, p *passage) (proto.Message, error) {
	if err := e.checkLatch(); err != nil {
		return nil, err
	}
	if err := authenticate(ctx, p); err != nil {
		return nil, err
	}
	if err := tool.Validate(p.request); err != nil {
		return nil, err
	}
	if err := checkScope(p); err != nil {
		return nil, err
	}
	if err := e.checkDiagnostics(p); err != nil {
		return nil, err
	}
	if err := e.selectWorkspace(p); err != nil {
		return nil, err
	}
	if err := e.checkContract(p); err != nil {
		return nil, err
	}
	ctx = guard.WithFence(ctx, p.fence())
	if p.call.Workspace != nil {
		p.call.Grants = e.grantsFor(p, p.call.Workspace)
	}
	if p.tool.GetReach() != pb.Reach_REACH_CALLER {
		defer p.leave()
		if err := e.enter(ctx, p); err != nil {
			return nil, err
		}
	}
	if err := checkSettings(p); err != nil {
		return nil, err
	}
	if err := e.checkRules(p); err != nil {
		return nil, err
	}
	// A read does not wait for its record, so it needs a log that has been taking them.
	if err := e.store.Err(); err != nil {
		return nil, err
	}

	var reply proto.Message
	var err error
	if p.tool.Mutates() {
		reply, err = e.mutate(ctx, p)
	} else {
		reply, err = e.run(ctx, p)
	}
	if e.checkLatch() != nil {
		return nil, fault.New(fault.Killed, "%s while the call ran", errKilled.Message).WithHint("%s", errKilled.Hint)
	}
	return reply, err
}

func authenticate(ctx context.Context, p *passage) error {
	caller, err := p.identify(ctx)
	if err != nil {
		return err
	}
	p.call.Caller = caller.ID
	if err := caller.Allow(); err != nil {
		return err
	}
	p.caller, p.call.Scopes, p.call.Unavailable, p.call.Remote = caller, caller.Scopes, caller.Problems, caller.Life != nil
	return nil
}

func checkScope(p *passage) error {
	if slices.Contains(p.caller.Scopes, p.tool.GetScope()) {
		return nil
	}
	scope := tool.Name(p.tool.GetScope())
	err := fault.New(fault.Denied, "%s needs the scope %s, which this connection lacks", p.tool.GetName(), scope)
	if p.call.Remote {
		return err.WithHint("the operator can connect the client again, with %s in `adminctl connect --scopes`", scope)
	}
	return err.WithHint("the operator can add %s to --scopes in the client's configuration", scope)
}

func (e *executor) selectWorkspace(p *passage) error {
	for _, id := range p.caller.Workspaces {
		p.call.Workspaces = append(p.call.Workspaces, e.registry.Get(id))
	}
	names := func() string {
		var names []string
		for _, ws := range p.call.Workspaces {
			names = append(names, ws.GetName())
		}
		return strings.Join(names, ", ")
	}
	switch ref := p.request.GetWorkspace(); {
	case ref != "":
		if p.call.Workspace = registry.Match(p.call.Workspaces, ref); p.call.Workspace == nil {
			return fault.New(fault.NotFound, "this connection has no workspace %q", ref).
				WithHint("%s", strings.Join(append([]string{"it has " + names()}, p.caller.Problems...), "; "))
		}
	case p.tool.GetReach() == pb.Reach_REACH_CALLER:
		return anyUsable(p.call.Workspaces)
	case len(p.call.Workspaces) == 1:
		p.call.Workspace = p.call.Workspaces[0]
	default:
		return fault.New(fault.InvalidArgument, "this connection has several workspaces").
			WithHint("set workspace to one of %s", names())
	}
	p.receipt.Workspace = p.call.Workspace.GetName()
	return registry.Usable(p.call.Workspace, time.Now())
}

func anyUsable(workspaces []*pb.Workspace) (err error) {
	for _, ws := range workspaces {
		if err = registry.Usable(ws, time.Now()); err == nil {
			break
		}
	}
	return err
}

// enter opens the workspace's site. Whoever takes authority away does so before
// closing the site, so a call that still has it after entering is one that the
// closing will end.
func (e *executor) enter(ctx context.Context, p *passage) (err error) {
	id := p.call.Workspace.GetId()
	if p.site, err = e.sites.Acquire(id); err != nil {
		return err
	}
	p.call.Workspace = e.registry.Get(id)
	if err := errors.Join(e.checkAdmitting(), registry.Usable(p.call.Workspace, time.Now())); err != nil {
		return err
	}
	// Recovery is the workspace's own business, whatever fence the caller has.
	if err := e.recoverFiles(guard.WithFence(ctx, nil), id, p.site); err != nil {
		return err
	}
	p.call.Alone = func(use func(context.Context, *git.Runner, *guard.Guard) error) error {
		return e.alone(p, "an approved git command changed protected files", use)
	}
	p.call.Init = func(create func(context.Context, *git.Runner) error) error { return e.initRepository(p, create) }
	p.call.Dir, p.call.Guard, p.call.Git, p.call.History = p.site.Dir, p.site.Guard, p.site.Git, p.site.History
	user := site.User{
		MayWrite: slices.Contains(p.caller.Scopes, pb.Scope_SCOPE_WRITE), Grants: p.call.Grants,
		Origin: history.Origin{Tool: p.tool.GetName(), Caller: p.call.Caller, RequestID: p.call.ID},
	}
	err = p.bindToContract(ctx, &user)
	p.call.Origin = user.Origin
	p.call.Launch, p.call.Attend = p.site.Launcher(user)
	return err
}

func (p *passage) leave() {
	if p.site != nil {
		p.site.Release()
		p.site = nil
	}
}

func checkSettings(p *passage) error {
	writes := p.tool.GetScope() == pb.Scope_SCOPE_WRITE || p.tool.GetScope() == pb.Scope_SCOPE_GIT && p.tool.Mutates()
	if ws := p.call.Workspace; writes && ws.GetSettings().GetReadOnly() {
		return errReadOnly(ws)
	}
	return nil
}

func errReadOnly(ws *pb.Workspace) *fault.Error {
	return fault.New(fault.Denied, "the workspace %s is read-only", ws.GetName()).
		WithHint("the operator can lift that with %s", fault.Command("adminctl", "workspace", "set", ws.GetPath(), "--read-only=false"))
}

// run calls the handler.
func (e *executor) run(ctx context.Context, p *passage) (proto.Message, error) {
	defer e.live.add(p)()
	if p.site != nil {
		var unbind context.CancelFunc
		ctx, unbind = p.site.Bind(ctx)
		defer unbind()
	}
	life := p.caller.Life
	if life != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
	}
	reply, err := e.underRules(call.With(ctx, &p.call), p, func(ctx context.Context) (proto.Message, error) {
		return recorded(ctx, p, func(ctx context.Context) (proto.Message, error) { return handle(ctx, p.request, p.handler) })
	})
	// That a change may have been made matters more than why the call was cut short.
	inDoubt := fault.Is(err, fault.OutcomeUnknown)
	if life != nil && life.Err() != nil {
		// The call may have started a job, or filed a request, just after the caller's others were ended.
		why := fault.From(context.Cause(life))
		e.endCaller(p.call.Caller, why)
		if err != nil && !inDoubt || !p.tool.Mutates() {
			return nil, why
		}
	}
	if why, closed := errors.AsType[*fault.Error](context.Cause(ctx)); closed && err != nil && !inDoubt && p.site != nil {
		return nil, why
	}
	return reply, err
}

// handle keeps a handler's panic from taking every caller's jobs down with it.
func handle(ctx context.Context, request any, handler grpc.UnaryHandler) (reply proto.Message, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("a handler panicked", "request", fmt.Sprintf("%T", request), "cause", cause, "stack", string(debug.Stack()))
			reply, err = nil, fault.New(fault.Internal, "the call failed inside Paddock").
				WithHint("this is a bug; the executor's log has the details")
		}
	}()
	result, err := handler(ctx, request)
	if err != nil {
		return nil, fault.From(err)
	}
	reply = result.(proto.Message)
	pb.RepairText(reply)
	return reply, nil
}

// record starts an audit record of the call.
func (p *passage) record(kind pb.AuditKind) *pb.AuditRecord {
	record := &pb.AuditRecord{
		Kind: kind, RequestId: p.call.ID, Caller: p.call.Caller, WorkspaceId: p.call.Workspace.GetId(), Action: p.tool.GetName(),
	}
	if p.caller != nil {
		// A call that names no workspace is still about the caller's only one.
		if record.Contract = p.caller.Contract; record.GetWorkspaceId() == "" && len(p.caller.Workspaces) == 1 {
			record.WorkspaceId = p.caller.Workspaces[0]
		}
	}
	if p.call.ScheduleID != "" {
		record.Message = "a run of schedule " + p.call.ScheduleID
	}
	return record
}

func withOutcome(record *pb.AuditRecord, reply proto.Message, err error) *pb.AuditRecord {
	if err != nil {
		failure := fault.From(err)
		record.Error, record.Message = failure.Code, failure.Proto().GetMessage()
	} else if reply != nil {
		record.Result = audit.Result(reply)
	}
	return record
}

// recordCall records a call that changed nothing.
func (e *executor) recordCall(p *passage, reply proto.Message, err error) {
	record := withOutcome(p.record(pb.AuditKind_AUDIT_KIND_CALL), reply, err)
	if p.caller != nil && e.store.Err() == nil {
		record.Arguments = audit.Arguments(p.request)
	} else if !e.floodLog.Allow() || e.store.Err() != nil {
		return
	}
	if p.receipt.GetReplayed() {
		record.Message = strings.TrimSuffix("a repeat of "+p.receipt.GetRequestId()+": "+record.GetMessage(), ": ")
	}
	e.audit.Append(record, nil)
}
