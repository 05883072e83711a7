package issuer

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	maxFootprints = 5
	footprintLife = 24 * time.Hour
	maxProblem    = 400
)

// Note remembers the step that a client has reached. client is nil before one has named itself.
func (i *Issuer) Note(v Visit, client *pb.Client, step pb.Step, problem error) {
	footprint := &pb.Footprint{
		ClientId: client.GetId(), ClientName: client.GetName(), Address: v.Address.String(), Step: step, Time: timestamppb.New(v.Now),
	}
	if problem != nil {
		f := fault.From(problem)
		footprint.Problem = &pb.Fault{Error: f.Code, Message: tool.Clip(f.Message, maxProblem), Hint: tool.Clip(f.Hint, maxProblem)}
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	// A client that has been refused starts over, and that must not hide why.
	i.forgetSteps(func(last *pb.Footprint) bool {
		if last.GetClientId() == "" && last.GetProblem() != nil {
			return last.GetStep() == step && last.GetAddress() == footprint.GetAddress()
		}
		return last.GetClientId() == "" || last.GetClientId() == client.GetId()
	})
	footprints := append(i.trail.GetFootprints(), footprint)
	i.trail.Footprints = footprints[max(len(footprints)-maxFootprints, 0):]
}

// cameThrough drops a client's footprint, and the nameless ones that were probably its own. The lock is held.
func (i *Issuer) cameThrough(v Visit, c *connection) {
	first := c.GetConnection().GetLastUsed() == nil
	i.forgetSteps(func(f *pb.Footprint) bool {
		if f.GetClientId() == "" {
			return f.GetAddress() == v.Address.String() && (first || f.GetProblem() == nil)
		}
		return first && f.GetClientId() == c.GetClient().GetId()
	})
}

func (i *Issuer) forgetSteps(match func(*pb.Footprint) bool) {
	i.trail.Footprints = slices.DeleteFunc(i.trail.GetFootprints(), match)
}

// Trail lists the last steps of the clients that set out in the last day and did not come through, oldest first.
func (i *Issuer) Trail(now time.Time) []*pb.Footprint {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(i.trail.GetFootprints()), func(f *pb.Footprint) bool { return now.Sub(f.GetTime().AsTime()) > footprintLife })
}
