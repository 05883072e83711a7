package executor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"paddock/internal/executor/issuer"
	"paddock/internal/executor/registry"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (a admin) CreatePairing(_ context.Context, req *pb.CreatePairingRequest) (*pb.CreatePairingResponse, error) {
	if err := a.checkLatch(); err != nil {
		return nil, err
	}
	if len(req.GetWorkspaces()) == 0 || len(req.GetScopes()) == 0 || slices.Contains(req.GetScopes(), pb.Scope_SCOPE_UNSPECIFIED) {
		return nil, fault.New(fault.InvalidArgument, "a connection needs at least one workspace and one scope").WithHint("add --workspace DIR")
	}
	var ids []string
	for _, ref := range req.GetWorkspaces() {
		ws, err := a.registry.Find(ref)
		if err != nil && strings.HasPrefix(ref, "/") {
			ws, err = a.attach(ref)
		}
		if err == nil {
			err = registry.Usable(ws, time.Now())
		}
		if err != nil {
			return nil, err
		}
		if !slices.Contains(ids, ws.GetId()) {
			ids = append(ids, ws.GetId())
		}
	}
	// The executor keeps a remote client's contract, so where its file lies does not matter.
	contract, err := a.acceptContract(req.GetContract(), nil)
	if err != nil {
		return nil, err
	}
	return a.issuer.Pair(ids, req.GetScopes(), contract, time.Now())
}

func (a admin) ListConnections(context.Context, *pb.ListConnectionsRequest) (*pb.ListConnectionsResponse, error) {
	return &pb.ListConnectionsResponse{Connections: a.issuer.Connections()}, nil
}

func (a admin) RevokeConnection(_ context.Context, req *pb.RevokeConnectionRequest) (*pb.RevokeConnectionResponse, error) {
	revoked, err := a.issuer.Revoke(req.GetId())
	return &pb.RevokeConnectionResponse{Connection: revoked}, err
}

func (a admin) GetRemoteSettings(context.Context, *pb.GetRemoteSettingsRequest) (*pb.GetRemoteSettingsResponse, error) {
	return &pb.GetRemoteSettingsResponse{Settings: a.issuer.Settings()}, nil
}

func (a admin) UpdateRemoteSettings(ctx context.Context, req *pb.UpdateRemoteSettingsRequest) (*pb.UpdateRemoteSettingsResponse, error) {
	a.changingRemote.Lock()
	defer a.changingRemote.Unlock()
	before := a.issuer.Settings()
	after, widenings, err := issuer.Change(before, req)
	if err == nil && len(widenings) > 0 {
		err = a.checkPassphrase(ctx, strings.Join(widenings, " and "))
	}
	if err == nil && req.OnKill != nil {
		err = a.writeOnKill(after.GetOnKill())
	}
	if err != nil {
		return nil, err
	}
	return &pb.UpdateRemoteSettingsResponse{Settings: after}, a.issuer.SetSettings(after)
}

// writeOnKill leaves the command where `adminctl kill` finds it with no executor.
func (e *executor) writeOnKill(command string) error {
	if command != "" {
		return paths.Replace(e.state.OnKill(), []byte(command+"\n"), 0o600)
	}
	if err := os.Remove(e.state.OnKill()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (e *executor) sweepConnections(now time.Time) {
	e.issuer.Sweep(now, func(id string) bool {
		ws := e.registry.Get(id)
		return ws != nil && ws.GetRemoved() == nil
	})
}

// nextSteps say what to look at when a client got through a step and never took the next.
var nextSteps = map[pb.Step]string{
	pb.Step_STEP_ARRIVAL:       "the proxy must pass the public name in Host, and --public-url must be the URL that the client uses",
	pb.Step_STEP_CHALLENGE:     "the client must use OAuth, and the proxy must pass /.well-known/ on",
	pb.Step_STEP_DISCOVERY:     "the proxy must pass /oauth/ on, and --public-url must be the URL that the client uses",
	pb.Step_STEP_REGISTRATION:  "the client should open the consent page in your browser; check that pop-ups are allowed",
	pb.Step_STEP_AUTHORIZATION: "type the code from `adminctl connect` on the consent page",
	pb.Step_STEP_CONSENT:       "the client's server must reach /oauth/token; check any bot protection in front of the gateway",
	pb.Step_STEP_TOKEN:         "the proxy must pass /mcp on, with the Authorization header",
	pb.Step_STEP_REFRESH:       "connect again, with a new code from `adminctl connect`",
}

// checkTrail reports each remote client that set out and did not come through.
func (e *executor) checkTrail() (checks []*pb.Check) {
	for _, last := range e.issuer.Trail(time.Now()) {
		who, outcome, remedy := "a client", "and went no further", nextSteps[last.GetStep()]
		if last.GetClientName() != "" {
			who = fmt.Sprintf("%q", last.GetClientName())
		}
		if problem := last.GetProblem(); problem != nil {
			outcome = "which failed: " + problem.GetMessage()
			if problem.GetHint() != "" {
				remedy = problem.GetHint()
			}
		}
		checks = append(checks, &pb.Check{
			Name: "remote client", Health: pb.Health_HEALTH_WARNING, Remedy: remedy,
			Detail: fmt.Sprintf("at %s, %s from %s reached the step %q, %s",
				last.GetTime().AsTime().Local().Format(time.DateTime), who, last.GetAddress(), tool.Name(last.GetStep()), outcome),
		})
	}
	return checks
}
