package executor

import (
	"context"
	"path/filepath"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/executor/contract"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/site"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// acceptContract stores the contract that a connection comes with, and returns its hash. With none, that is empty.
func (e *executor) acceptContract(saved *pb.ContractFile, workspaceIDs []string) (hash string, err error) {
	if saved == nil {
		return "", nil
	}
	c, err := contract.Parse(saved)
	if err != nil {
		return "", err
	}
	for _, id := range workspaceIDs {
		// The file is read again each time that the client starts.
		for _, path := range append(saved.GetLinks(), saved.GetPath()) {
			if rel, err := filepath.Rel(e.registry.Get(id).GetPath(), path); err == nil && filepath.IsLocal(rel) && c.Fence.Judge(rel).Class == guard.Ordinary {
				return "", fault.New(fault.InvalidArgument, "the contract %s lets its own file be written, so the agent could rewrite it", path).
					WithHint("name it by a path outside the workspace, or add %q to paths.read_only", rel)
			}
		}
	}
	return c.Hash, e.contracts.Add(c)
}

// checkContract refuses what the caller's contract does, and counts the call.
func (e *executor) checkContract(p *passage) (err error) {
	if p.caller.Contract == "" {
		return nil
	}
	if p.meter, err = e.contracts.Meter(p.caller.ID, p.caller.Contract); err != nil {
		return err
	}
	if p.heldByContract, err = p.meter.Judge(p.tool, p.request); err != nil {
		return err
	}
	p.call.Contract, p.call.MayReach = p.meter.Hash, p.meter.MayReach
	p.call.DescribeContract = func() *pb.ContractInfo { return p.meter.Info(time.Now()) }
	return p.meter.Admit(p.tool, p.call.Started)
}

// fence is nil for a caller with no contract.
func (p *passage) fence() *guard.Fence {
	if p.meter == nil {
		return nil
	}
	return p.meter.Fence
}

// bindToContract has the contract follow a call into its workspace.
func (p *passage) bindToContract(ctx context.Context, user *site.User) error {
	meter, id := p.meter, p.call.Workspace.GetId()
	if meter == nil {
		return nil
	}
	user.Terms = site.Terms{ID: meter.Hash, Fence: meter.Fence, Bounds: meter.Bounds()}
	user.MayWrite = user.MayWrite && meter.CommandsMayWrite()
	user.Origin.Fence = meter.Fence
	user.Origin.Admit = func(paths []string) error { return meter.MayChange(id, paths) }
	user.Origin.Charge = func(paths []string) { meter.Changed(id, paths) }
	return p.site.CheckTerms(ctx, user.Terms)
}

// withinContract keeps a caller from using, or asking for, a grant that its contract rules out.
func withinContract(grants call.Grants, c *contract.Contract) call.Grants {
	checked := func(use func(context.Context, call.Need) (*call.Hold, error)) func(context.Context, call.Need) (*call.Hold, error) {
		return func(ctx context.Context, need call.Need) (*call.Hold, error) {
			if err := c.MayUse(need.Kind, need.Values); err != nil {
				return nil, err
			}
			return use(ctx, need)
		}
	}
	try := grants.Try
	grants.Require, grants.Ask = checked(grants.Require), checked(grants.Ask)
	grants.Try = func(need call.Need) (hold *call.Hold, err error) {
		if c.MayUse(need.Kind, need.Values) == nil {
			hold, err = try(need)
		}
		return hold, err
	}
	return grants
}

// sweepContracts does not wait, since the loop that calls it must go on following the latch.
func (e *executor) sweepContracts(now time.Time) {
	e.contracts.Sweep(now, func(caller string, why *fault.Error, final bool) {
		e.activity.running.Go(func() {
			if final {
				e.endCaller(caller, why)
			} else {
				e.endWorkOf(caller, why)()
			}
		})
	})
}

func (a admin) ExamineContract(_ context.Context, req *pb.ExamineContractRequest) (*pb.ExamineContractResponse, error) {
	c, err := contract.Parse(req.GetContract())
	if err != nil {
		return nil, err
	}
	reply := &pb.ExamineContractResponse{Sha256: c.Hash, Terms: c.Terms(), Warnings: c.Warnings()}
	if req.Plan != nil {
		reply.Calls, err = c.Check(req.GetPlan())
	}
	return reply, err
}

// countReply charges an answer to its caller's budget.
func (p *passage) countReply(answer tool.Answer) {
	if p.meter != nil {
		p.meter.Answered(p.tool, answer)
	}
}
