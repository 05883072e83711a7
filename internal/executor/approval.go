package executor

import (
	"context"
	"time"

	"paddock/internal/executor/audit"
	"paddock/internal/executor/call"
	"paddock/internal/executor/grant"
	"paddock/internal/executor/registry"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// claimant is a call, or its job, as it asks for grants in one workspace.
type claimant struct {
	*executor
	workspace                 *pb.Workspace
	caller, requestID, action string
}

// grantsFor is the caller's grants in ws.
func (e *executor) grantsFor(p *passage, ws *pb.Workspace) call.Grants {
	// A job keeps these functions, and must not keep the whole request with them.
	c := claimant{e, ws, p.call.Caller, p.call.ID, p.tool.GetName()}
	refused, deadline := p.refused, p.call.Started.Add(p.approvalWait())
	grants := call.Grants{
		Require: func(ctx context.Context, need call.Need) (*call.Hold, error) {
			hold, err := c.require(ctx, need, deadline)
			refused.Store(err != nil)
			return hold, err
		},
		Ask: func(ctx context.Context, need call.Need) (*call.Hold, error) {
			return c.require(ctx, need, time.Time{})
		},
		Try: func(need call.Need) (*call.Hold, error) {
			subject, err := grant.NewSubject(ws.GetId(), c.caller, need.Kind, need.Values)
			if err != nil {
				return nil, err
			}
			return c.use(subject)
		},
		Has: func(kind pb.GrantKind) bool { return e.grants.Has(ws.GetId(), c.caller, kind, time.Now()) },
	}
	if p.meter != nil {
		return withinContract(grants, p.meter.Contract)
	}
	return grants
}

// approvalWait is zero unless the request itself asks to wait: a model must hear
// of a request at once, so that it can tell the person.
func (p *passage) approvalWait() time.Duration {
	return tool.Wait(new(p.request.GetWaitMs()))
}

func (c claimant) use(subject grant.Subject) (*call.Hold, error) {
	// The sweep that follows either of these may not have run yet.
	if err := c.checkLatch(); err != nil {
		return nil, err
	}
	if err := registry.Usable(c.registry.Get(subject.Workspace), time.Now()); err != nil {
		return nil, err
	}
	use, err := c.grants.Use(subject, time.Now(), func(g *pb.Grant, changes ...store.Change) store.Ticket {
		return c.audit.Append(c.record(pb.AuditKind_AUDIT_KIND_GRANT_USE, c.action, grant.Describe(g)),
			func(audit.Mark) []store.Change { return changes }).Ticket
	})
	return (*call.Hold)(use), err
}

func (c claimant) record(kind pb.AuditKind, action, message string) *pb.AuditRecord {
	return &pb.AuditRecord{Kind: kind, RequestId: c.requestID, Caller: c.caller, WorkspaceId: c.workspace.GetId(), Action: action, Message: message}
}

// require uses a grant or asks for one. If the request was there already, it waits for the decision until deadline.
func (c claimant) require(ctx context.Context, need call.Need, deadline time.Time) (*call.Hold, error) {
	subject, err := grant.NewSubject(c.workspace.GetId(), c.caller, need.Kind, need.Values)
	if err != nil {
		return nil, err
	}
	for {
		if hold, err := c.use(subject); hold != nil || err != nil {
			return hold, err
		}
		asked, err := c.grants.Ask(subject, c.workspace.GetName(), time.Now(), func() ([]string, error) {
			if need.Summary == nil {
				return nil, nil
			}
			return need.Summary(ctx)
		})
		request := asked.Request
		switch {
		case err != nil:
			return nil, err
		case request == nil:
			continue
		case request.GetDenied():
			return nil, fault.New(fault.Denied, "the operator denied this (%s)", grant.DescribeRequest(request)).
				WithHint("if they change their mind, they can run %s", subject.Command())
		case asked.New:
			c.audit.Append(c.record(pb.AuditKind_AUDIT_KIND_EVENT, "approval_requested", grant.DescribeRequest(request)), nil)
			c.desktop.Show("Paddock: decide with adminctl watch", tool.Escape(request.GetWorkspace(), "")+": "+request.GetSummary()[0])
		}
		if asked.New || !time.Now().Before(deadline) {
			return nil, errApprovalRequired(request)
		}
		select {
		case <-asked.Settled:
		case <-time.After(time.Until(deadline)):
			return nil, errApprovalRequired(request)
		case <-c.activity.stopping:
			return nil, errStopping
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		// One call that lost an approval to another must not sit out its wait on a request that nobody was told of.
		deadline = time.Time{}
	}
}

func errApprovalRequired(request *pb.ApprovalRequest) error {
	err := fault.New(fault.ApprovalRequired, "this needs the operator's approval: %s", grant.DescribeRequest(request)).
		WithHint("the operator can run %s, or use `adminctl watch`; the same call then goes through, and with wait_ms it waits for the decision",
			fault.Command("adminctl", "approve", request.GetId()))
	err.ApprovalID = request.GetId()
	return err
}

// sweepGrants ends the grants and requests that have expired, or whose workspace cannot be used.
func (e *executor) sweepGrants(now time.Time) {
	e.grants.Sweep(now, func(id, _ string) bool {
		ws := e.registry.Get(id)
		return ws != nil && registry.Usable(ws, now) == nil
	})
}

func (e *executor) revokeAllGrants() {
	e.grants.Sweep(time.Now(), func(_, _ string) bool { return false })
}
