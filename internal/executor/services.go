package executor

import (
	"context"
	"os"
	"strings"
	"time"

	"paddock/internal/executor/service"
	"paddock/internal/executor/store"
	"paddock/internal/executor/tools/services"
	"paddock/internal/pb"
)

func (e *executor) serviceCaller() services.Service {
	return services.Service{Book: e.services, Operator: e.operator(), GitLogin: e.remotes().Credential, Running: &e.serviceCalls}
}

// maskVariables returns a function that masks the credentials in the executor's own environment.
func (e *executor) maskVariables() func(string) string {
	var maskers []func(string) string
	for _, name := range e.services.Variables() {
		maskers = append(maskers, service.Login{Secret: strings.ToValidUTF8(strings.TrimSpace(os.Getenv(name)), "")}.Masker())
	}
	return func(text string) string {
		for _, mask := range maskers {
			text = mask(text)
		}
		return text
	}
}

func (a admin) AddService(_ context.Context, req *pb.AddServiceRequest) (*pb.AddServiceResponse, error) {
	s, err := service.Define(req.GetService(), time.Now())
	if err != nil {
		return nil, err
	}
	// A grant that slipped in as an earlier service of this name was removed must not pass to this one.
	return &pb.AddServiceResponse{Service: s}, a.services.Add(s, func() { a.grants.Withdraw(pb.GrantKind_GRANT_KIND_SERVICE, s.GetName()) })
}

func (a admin) ListServices(context.Context, *pb.ListServicesRequest) (*pb.ListServicesResponse, error) {
	return &pb.ListServicesResponse{Services: a.services.All()}, nil
}

func (a admin) RemoveService(_ context.Context, req *pb.RemoveServiceRequest) (*pb.RemoveServiceResponse, error) {
	s, err := a.services.Remove(req.GetName())
	if s != nil {
		a.grants.Withdraw(pb.GrantKind_GRANT_KIND_SERVICE, s.GetName())
	}
	return &pb.RemoveServiceResponse{Service: s}, err
}

// takeBackServices removes every service, and disables diagnostics.
func (e *executor) takeBackServices() error {
	for _, s := range e.services.All() {
		if _, err := e.services.Remove(s.GetName()); err != nil {
			return err
		}
	}
	return e.store.Write(store.Diagnostics.Delete(store.Sole))
}
