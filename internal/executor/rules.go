package executor

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"paddock/internal/executor/call"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/pattern"
	"paddock/internal/executor/policy"
	"paddock/internal/executor/registry"
	"paddock/internal/executor/replay"
	"paddock/internal/executor/workspace"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// ruleSets keeps each workspace's rules compiled.
type ruleSets struct {
	// byID holds a compiledRules for each workspace that has had rules.
	byID sync.Map
}

type compiledRules struct {
	// A record's settings are replaced, never changed.
	from *pb.Settings
	set  *policy.Set
}

// Compiling decodes the catalogue, which the sandbox's own processes never need.
var noRules = sync.OnceValue(func() *policy.Set { return policy.Compile(nil) })

func (r *ruleSets) of(ws *pb.Workspace) *policy.Set {
	settings := ws.GetSettings()
	if len(settings.GetRules()) == 0 {
		return noRules()
	}
	if known, ok := r.byID.Load(ws.GetId()); ok && known.(compiledRules).from == settings {
		return known.(compiledRules).set
	}
	set := policy.Compile(settings.GetRules())
	r.byID.Store(ws.GetId(), compiledRules{settings, set})
	return set
}

// ruledBy lists the workspaces whose rules bind a call. A tool that reaches all
// of the caller's, whichever it names, is bound by them all.
func (p *passage) ruledBy() []*pb.Workspace {
	if p.tool.GetReach() == pb.Reach_REACH_CALLER {
		return slices.DeleteFunc(slices.Clone(p.call.Workspaces), func(ws *pb.Workspace) bool { return registry.Usable(ws, p.call.Started) != nil })
	}
	return []*pb.Workspace{p.call.Workspace}
}

// checkRules refuses a call that a rule denies by its tool alone.
func (e *executor) checkRules(p *passage) error {
	for _, ws := range p.ruledBy() {
		if d := e.rules.of(ws).Tool(p.tool.GetName()); d.Verdict == policy.Deny {
			return errRule(ws, p.tool.GetName(), d)
		}
	}
	return nil
}

func errRule(ws *pb.Workspace, name string, d policy.Decision) *fault.Error {
	does := "denies " + name
	if d.Broken {
		does = "cannot be evaluated, so it denies every call"
	} else if d.Verdict == policy.Ask {
		does = "holds " + name + " for the operator's approval"
	}
	return fault.New(fault.Denied, "the rule %q of the workspace %s %s", policy.Format(d.Rule), ws.GetName(), does).
		WithHint("%s", policy.DropHint(ws.GetPath(), d.Rule))
}

// underRules runs the handler, after an approval if a rule asks for one.
func (e *executor) underRules(ctx context.Context, p *passage, handler func(context.Context) (proto.Message, error)) (proto.Message, error) {
	if _, onFiles := policy.AccessOf(p.tool); onFiles && e.rules.of(p.call.Workspace).HasPaths() {
		inner := handler
		if handler = func(ctx context.Context) (proto.Message, error) { return e.underPathRules(ctx, p, inner) }; !p.heldByContract {
			return handler(ctx)
		}
	}
	if usable := p.ruledBy(); p.heldByContract && len(usable) > 0 {
		return e.approved(ctx, p, usable[0], &workspace.Held{}, handler)
	} else if p.heldByContract {
		return nil, anyUsable(p.call.Workspaces)
	}
	for _, ws := range p.ruledBy() {
		// One approval is enough, or each retry would spend one workspace's while it asked the next.
		if d := e.rules.of(ws).Tool(p.tool.GetName()); d.Verdict == policy.Ask {
			return e.approved(ctx, p, ws, &workspace.Held{Rule: d.Rule}, handler)
		}
	}
	return handler(ctx)
}

// underPathRules leaves the question to the file layer, which alone knows where
// a path leads. A call that it holds has changed nothing, and so can run again.
func (e *executor) underPathRules(ctx context.Context, p *passage, handler func(context.Context) (proto.Message, error)) (proto.Message, error) {
	approval := &workspace.Approval{Asker: guard.Asker{Rules: e.rules.of(p.call.Workspace), Tool: p.tool}}
	ctx = workspace.WithApproval(ctx, approval)
	if reply, err := handler(ctx); approval.Held == nil {
		return reply, err
	}
	approval.Paths = approval.Held.Paths
	return e.approved(ctx, p, p.call.Workspace, approval.Held, handler)
}

func (e *executor) approved(
	ctx context.Context, p *passage, ws *pb.Workspace, held *workspace.Held, handler func(context.Context) (proto.Message, error),
) (proto.Message, error) {
	hold, err := e.grantsFor(p, ws).Require(ctx, call.Need{
		Kind:    pb.GrantKind_GRANT_KIND_TOOL,
		Values:  []string{p.tool.GetName(), callDigest(p, ws, held.Paths)},
		Summary: func(context.Context) ([]string, error) { return describeCall(p, held), nil },
	})
	if err != nil {
		return nil, err
	}
	whileRunning := *hold
	p.call.KeepApproval = func() *call.Hold {
		whileRunning.Release = func() {}
		return hold
	}
	ctx, stop := whileRunning.Bind(ctx)
	defer stop()
	reply, err := handler(ctx)
	if p.refused.Load() {
		// The handler needs a grant of its own, and each retry would spend one approval while it asked for the other.
		hold.Refund()
	}
	if err != nil && !fault.Is(err, fault.OutcomeUnknown) && errors.Is(context.Cause(ctx), call.ErrGrantEnded) {
		return nil, call.ErrGrantEnded
	}
	return reply, err
}

// incidental arguments say how a call is answered, not what it does.
var incidental = []protoreflect.Name{"workspace", "wait_ms", "request_key", "max_bytes"}

// callDigest identifies what a call would do. It takes in where its paths lead, so
// that a link which changes after the approval does not carry that elsewhere.
func callDigest(p *passage, ws *pb.Workspace, paths []string) string {
	request := p.request.ProtoReflect().New()
	p.request.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if !slices.Contains(incidental, field.Name()) {
			request.Set(field, value)
		}
		return true
	})
	return hex.EncodeToString(replay.Digest(p.tool.GetName(), fmt.Sprintf("%s %q", ws.GetId(), paths), request.Interface()))
}

// explainRules adds the rules that have no path to what the file layer says of one.
func (e *executor) explainRules(ws *pb.Workspace, reply *pb.ExplainPathResponse) {
	for _, t := range tool.All() {
		access, onFiles := policy.AccessOf(t)
		possible := reply.GetReadable() && access == policy.Read || reply.GetWritable() && access == policy.Write
		set := e.rules.of(ws)
		d := set.Tool(t.GetName())
		if !onFiles || !possible || !d.Or(set.Path(access, pattern.Fold(reply.GetPath()))).Restricts() || !d.Restricts() {
			continue
		}
		refusal := errRule(ws, t.GetName(), d)
		if reply.Reason += "; " + refusal.Message; reply.GetHint() == "" {
			reply.Hint = refusal.Hint
		}
	}
}
