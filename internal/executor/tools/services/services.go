// Package services is the handler of service_call.
package services

import (
	"context"
	"fmt"
	"net/url"
	"sync/atomic"

	"paddock/internal/executor/call"
	"paddock/internal/executor/egress"
	"paddock/internal/executor/secret"
	"paddock/internal/executor/service"
	"paddock/internal/executor/toolchain"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// maxCalls bounds the memory that responses take.
const maxCalls = 16

var errSlow = fault.New(fault.Timeout, "the service, or the store of its credential, did not answer within %s", tool.MaxWait).
	WithHint("ask for less at once; the operator's keychain may also be waiting to be unlocked")

// Service implements pb.HttpServiceServer.
type Service struct {
	Book     *service.Book
	Operator toolchain.Operator
	// GitLogin asks the operator's credential helper.
	GitLogin func(ctx context.Context, ws *pb.Workspace, origin *url.URL) (user, password string, err error)
	// Running counts the calls under way.
	Running *atomic.Int32
}

// CallService is service_call. Whatever no grant could allow is refused before one is asked for.
func (s Service) CallService(ctx context.Context, req *pb.CallServiceRequest) (*pb.CallServiceResponse, error) {
	c := call.From(ctx)
	named, err := s.Book.Find(req.GetService())
	if err != nil {
		return nil, err
	}
	if err := mayReach(c, named); err != nil {
		return nil, err
	}
	request, err := service.NewRequest(named, req)
	if err != nil {
		return nil, err
	}
	if ws := c.Workspace; ws.GetSettings().GetReadOnly() && !request.Reads() {
		return nil, fault.New(fault.Denied, "the workspace %s is read-only, so a service takes only GET and HEAD from it", ws.GetName()).
			WithHint("the operator can lift that with %s", fault.Command("adminctl", "workspace", "set", ws.GetPath(), "--read-only=false"))
	}
	from, err := parseCursor(req.GetCursor(), request)
	if err != nil {
		return nil, err
	}
	hold, err := c.Grants.Require(ctx, call.Need{
		Kind: pb.GrantKind_GRANT_KIND_SERVICE, Values: []string{named.GetName()},
		Summary: func(context.Context) ([]string, error) { return summary(named, request, req.GetBody()), nil },
	})
	if err != nil {
		return nil, err
	}
	ctx, release := hold.Bind(ctx)
	defer release()
	ctx, cancel := context.WithTimeoutCause(ctx, tool.MaxWait, errSlow)
	defer cancel()

	running := s.Running.Add(1)
	defer s.Running.Add(-1)
	login, err := s.prepare(ctx, named, request, running)
	if err != nil {
		hold.Refund()
		return nil, err
	}
	reply, err := request.Send(ctx, c.Workspace.GetSettings(), login)
	if err != nil {
		return nil, err
	}
	return reply, from.cut(reply, request, req.GetMaxBytes())
}

// prepare reads the credential, unless too many calls are running with this one.
func (s Service) prepare(ctx context.Context, named *pb.Service, request service.Request, running int32) (service.Login, error) {
	if running > maxCalls {
		return service.Login{}, fault.New(fault.RateLimited, "%d service calls are under way", maxCalls).WithHint("wait for one to end")
	}
	// The grant may be for another service that has since taken this name.
	if now, _ := s.Book.Find(named.GetName()); now != named {
		return service.Login{}, fault.New(fault.Stale, "the service %s was removed while the call waited", named.GetName()).WithHint("call again")
	}
	return s.login(ctx, named, request.Origin())
}

func mayReach(c *call.Call, named *pb.Service) error {
	to, err := service.Destination(named)
	if err == nil && c.MayReach != nil {
		err = c.MayReach(to.String())
	}
	if err != nil {
		return err
	}
	return egress.CheckService(c.Workspace.GetSettings(), to)
}

// summary says what the grant allows, which is more than the call that asks for it.
func summary(named *pb.Service, request service.Request, body string) []string {
	lines := []string{
		fmt.Sprintf("call the service %s (%s at %s)", named.GetName(), pb.Verbs(named.GetMethods()), named.GetUrl()),
		"a use is any one call that the service allows: " + pb.Routes(named.GetAllow()),
		"the call that asks: " + tool.Clip(secret.Mask(request.Line()), 1000),
	}
	if body != "" {
		lines = append(lines, fmt.Sprintf("its body, of %d bytes: %s", len(body), tool.Clip(secret.Mask(tool.Prefix(body, secret.MaxBytes)), 2000)))
	}
	return lines
}
