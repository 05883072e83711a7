package executor

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/store"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

func (e *executor) diagnosticsEnabled() (bool, error) {
	stored, err := store.Diagnostics.Get(e.store, store.Sole)
	return stored.GetEnabled() != nil, err
}

// checkDiagnostics stands behind the scope, which a local client can give itself and which needs no grant.
func (e *executor) checkDiagnostics(p *passage) error {
	if p.tool.GetScope() != pb.Scope_SCOPE_DIAGNOSTICS {
		return nil
	}
	if enabled, err := e.diagnosticsEnabled(); enabled || err != nil {
		return err
	}
	return fault.New(fault.Denied, "diagnostics are disabled on this computer").WithHint("the operator can run `adminctl diagnostics enable`")
}

func (a admin) GetDiagnostics(context.Context, *pb.GetDiagnosticsRequest) (*pb.GetDiagnosticsResponse, error) {
	enabled, err := a.diagnosticsEnabled()
	return &pb.GetDiagnosticsResponse{Enabled: &enabled}, err
}

func (a admin) EnableDiagnostics(context.Context, *pb.EnableDiagnosticsRequest) (*pb.EnableDiagnosticsResponse, error) {
	return &pb.EnableDiagnosticsResponse{}, a.store.Write(store.Diagnostics.Put(store.Sole, &pb.Diagnostics{Enabled: timestamppb.Now()}))
}

func (a admin) DisableDiagnostics(context.Context, *pb.DisableDiagnosticsRequest) (*pb.DisableDiagnosticsResponse, error) {
	return &pb.DisableDiagnosticsResponse{}, a.store.Write(store.Diagnostics.Delete(store.Sole))
}
