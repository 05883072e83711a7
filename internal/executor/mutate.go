package executor

import (
	"context"

	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/audit"
	"paddock/internal/executor/replay"
	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// mutate is the pipeline's second half for a call that may change something:
// replay, a durable intent, the handler, the outcome.
func (e *executor) mutate(ctx context.Context, p *passage) (proto.Message, error) {
	attempt := &pb.Attempt{
		RequestId: p.call.ID, Caller: p.call.Caller, WorkspaceId: p.call.Workspace.GetId(), Tool: p.tool.GetName(), Receipt: p.receipt,
	}
	if keyed, ok := p.request.(interface{ GetRequestKey() string }); ok {
		attempt.RequestKey = keyed.GetRequestKey()
	}
	var unstored *pb.Attempt
	if p.call.Keyed = attempt.GetRequestKey() != ""; p.call.Keyed {
		attempt.RequestDigest = replay.Digest(attempt.GetTool(), attempt.GetWorkspaceId(), p.request)
		earlier, err := e.replay.Claim(ctx, attempt)
		if err != nil {
			return nil, err
		}
		if earlier != nil {
			return p.replay(earlier)
		}
		defer func() { e.replay.Release(attempt, unstored) }()
		// A client that gave up on a keyed call will ask again, and must find it finished.
		ctx = context.WithoutCancel(ctx)
	}

	intent := p.record(pb.AuditKind_AUDIT_KIND_INTENT)
	intent.Arguments = audit.Arguments(p.request)
	if p.recorded, attempt.WorkspaceId = true, intent.GetWorkspaceId(); p.site != nil {
		intent.Head = p.site.Commit(ctx)
	}
	mark := e.audit.Append(intent, func(mark audit.Mark) []store.Change {
		p.receipt.AuditSeq, p.receipt.AuditHash = mark.Seq, mark.Hash
		return []store.Change{replay.Open(attempt)}
	})
	if err := e.store.Secure(mark.Ticket); err != nil {
		p.receipt.AuditSeq, p.receipt.AuditHash = 0, ""
		e.conclude(attempt, nil, err, false)
		return nil, err
	}

	journaled := false
	journal := func(reply proto.Message) error {
		attempt.Reply = store.Encode(reply)
		err := e.store.Secure(e.store.Queue(replay.Open(attempt)))
		journaled = journaled || err == nil
		return err
	}
	p.call.Journal = func(plan *pb.FilePlan, reply proto.Message) error {
		attempt.Plan = plan
		return journal(reply)
	}
	p.call.JournalPush = func(plan *pb.PushPlan, reply proto.Message) error {
		attempt.Push = plan
		return journal(reply)
	}
	reply, err := e.run(ctx, p)

	// A call that was only told to come back later, or with a grant, must be able to.
	// So must one that a full disk, say, stopped before its plan was on record.
	unplanned := p.tool.GetJournaled() && !journaled && fault.Is(err, fault.Unavailable)
	ran := err == nil || !fault.Is(err, fault.RateLimited) && !p.refused.Load() && !desktopNotBegun(err) && !unplanned
	ticket := e.conclude(attempt, reply, err, ran)
	// The caller needs the result, whether or not the disk takes it: the intent is on record either way.
	if (p.call.Keyed || journaled) && e.store.Wait(ticket) != nil && ran {
		unstored = attempt
	}
	return reply, err
}

// conclude records how an attempt ended. Its key may run again unless it ran.
func (e *executor) conclude(attempt *pb.Attempt, reply proto.Message, err error, ran bool) store.Ticket {
	changes := []store.Change{replay.Forget(attempt)}
	if ran && attempt.GetRequestKey() != "" {
		if attempt.Reply = nil; err != nil {
			attempt.Fault = fault.From(err).Proto()
		} else {
			attempt.Reply = store.Encode(reply)
		}
		changes = replay.Close(attempt)
	}
	return e.audit.Append(withOutcome(&pb.AuditRecord{
		Kind: pb.AuditKind_AUDIT_KIND_OUTCOME, RequestId: attempt.GetRequestId(), Caller: attempt.GetCaller(),
		WorkspaceId: attempt.GetWorkspaceId(), Action: attempt.GetTool(),
	}, reply, err), func(audit.Mark) []store.Change { return changes }).Ticket
}

// replay answers with an earlier call's result and receipt.
func (p *passage) replay(earlier *pb.Attempt) (proto.Message, error) {
	p.receipt = proto.CloneOf(earlier.GetReceipt())
	p.receipt.Replayed = true
	if earlier.GetFault() != nil {
		return nil, fault.FromProto(earlier.GetFault())
	}
	return storedReply(p.tool, earlier)
}

func storedReply(t *tool.Tool, attempt *pb.Attempt) (proto.Message, error) {
	reply := t.Reply.New().Interface()
	return reply, proto.Unmarshal(attempt.GetReply(), reply)
}
