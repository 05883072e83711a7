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
	if problem == nil && client == nil && slices.ContainsFunc(i.trail.GetFootprints(), func(last *pb.Footprint) bool {
		return last.GetClientId() == "" && last.GetStep() > step && v.Now.Sub(last.GetTime().AsTime()) < pairingLifetime
	}) {
		return
	}
	i.forgetSteps(client.GetId())
	footprints := append(i.trail.GetFootprints(), footprint)
	i.trail.Footprints = footprints[max(len(footprints)-maxFootprints, 0):]
}

// forgetSteps drops a client's footprint, and the nameless one that was probably its own. The lock is held.
func (i *Issuer) forgetSteps(clientID string) {
	i.trail.Footprints = slices.DeleteFunc(i.trail.GetFootprints(), func(f *pb.Footprint) bool { return f.GetClientId() == clientID || f.GetClientId() == "" })
}

// Trail lists the last steps of the clients that set out in the last day and did not come through, oldest first.
func (i *Issuer) Trail(now time.Time) []*pb.Footprint {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(i.trail.GetFootprints()), func(f *pb.Footprint) bool { return now.Sub(f.GetTime().AsTime()) > footprintLife })
}
