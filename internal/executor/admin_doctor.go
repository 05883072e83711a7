package executor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"paddock/internal/executor/ident"
	"paddock/internal/executor/registry"
	"paddock/internal/executor/site"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/sandbox/native"
)

func (a admin) Diagnose(ctx context.Context, _ *pb.DiagnoseRequest) (*pb.DiagnoseResponse, error) {
	const warning, failed = pb.Health_HEALTH_WARNING, pb.Health_HEALTH_FAILED
	checks := []*pb.Check{
		check("store", failed, cmp.Or(a.store.Flush(), a.store.Err()), fmt.Sprintf("%d audit records in %s", a.audit.Len(), a.state.Store())),
		check("kill switch", warning, a.checkLatch(), "not thrown"),
		check("passphrase", warning, a.checkPassphraseSet(), "set"),
		check("notifications", warning, a.desktop.Check(ctx), "requests raise one, unless PADDOCK_NOTIFICATIONS is off"),
	}

	probeDir := filepath.Join(a.state.Sandboxes(), ident.New("probe"))
	defer func() { _ = os.RemoveAll(probeDir) }()
	checks = append(checks, native.Probe(ctx, probeDir)...)
	checks = append(checks, a.host.Check(ctx)...)
	program, err := a.browsing().Program(ctx)
	checks = append(checks, check("browser", warning, err, program))

	for _, ws := range a.registry.List() {
		checks = append(checks, check("workspace "+ws.GetName(), warning, a.onSite(ws.GetId(), func(_ *pb.Workspace, open *site.Site) error {
			if err := registry.Usable(ws, time.Now()); err != nil {
				return err
			}
			if _, err := open.Guard.Sync(ctx); err != nil {
				return err
			}
			if held := len(open.Guard.Held()); held > 0 {
				return fault.New(fault.Conflict, "quarantined files wait for you: %d", held).
					WithHint("%s lists them", fault.Command("adminctl", "workspace", "show", ws.GetPath()))
			}
			return nil
		}), ws.GetPath()))
	}
	return &pb.DiagnoseResponse{Checks: append(checks, a.checkTrail()...)}, nil
}

func (a admin) checkPassphraseSet() error {
	if !a.passphrase.IsSet() {
		return fault.New(fault.NotFound, "none is set, so nothing can be widened").WithHint("run `adminctl passphrase set`")
	}
	return nil
}

// check reports err with the given health, or else that all is well.
func check(name string, health pb.Health, err error, well string) *pb.Check {
	if err == nil {
		return &pb.Check{Name: name, Health: pb.Health_HEALTH_OK, Detail: well}
	}
	return &pb.Check{Name: name, Health: health, Detail: fault.From(err).Message, Remedy: fault.From(err).Hint}
}
