package executor

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"paddock/internal/executor/browser"
	"paddock/internal/executor/egress"
	"paddock/internal/executor/grant"
	"paddock/internal/executor/registry"
	"paddock/internal/executor/tools/remote"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
	"paddock/internal/unconfined"
)

var (
	wholeHash = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	callerID  = regexp.MustCompile(`^(c_[0-9a-z]+)?$`)
)

func (a admin) AddGrant(_ context.Context, req *pb.AddGrantRequest) (*pb.AddGrantResponse, error) {
	ws, err := a.registry.Find(req.GetWorkspace())
	if err != nil {
		return nil, err
	}
	if err := errors.Join(a.checkLatch(), registry.Usable(ws, time.Now())); err != nil {
		return nil, err
	}
	if !callerID.MatchString(req.GetCaller()) {
		return nil, fault.New(fault.InvalidArgument, "%q is not a caller's id", req.GetCaller()).
			WithHint("`adminctl audit tail` shows them; leave it out for every caller of the workspace")
	}
	values, err := grant.Values(req.GetKind(), req.GetParams())
	if err == nil {
		err = canonicalise(ws, req.GetKind(), values)
	}
	if err == nil && req.GetKind() == pb.GrantKind_GRANT_KIND_SERVICE {
		values[0] = strings.ToLower(values[0])
		_, err = a.services.Find(values[0])
	}
	if err != nil {
		return nil, err
	}
	subject, err := grant.NewSubject(ws.GetId(), req.GetCaller(), req.GetKind(), values)
	if err != nil {
		return nil, err
	}
	added, err := a.grants.Add(subject, req.GetTerm(), time.Now())
	return &pb.AddGrantResponse{Grant: added, Warning: desktopWarning(req.GetKind(), values)}, err
}

// canonicalise rewrites the operator's values as a call would present them, and refuses those that no call could.
func canonicalise(ws *pb.Workspace, kind pb.GrantKind, values []string) (err error) {
	hash := func(i int, hint string) error {
		if values[i] = strings.ToLower(values[i]); !wholeHash.MatchString(values[i]) {
			return fault.New(fault.InvalidArgument, "%q is not a whole hash", values[i]).WithHint("%s", hint)
		}
		return nil
	}
	switch kind {
	case pb.GrantKind_GRANT_KIND_GIT_PUSH:
		if values[0], err = remote.CanonicalURL(values[0]); err == nil {
			values[1] = strings.TrimPrefix(values[1], "refs/heads/")
			err = hash(2, "`git rev-parse BRANCH` prints it")
		}
	case pb.GrantKind_GRANT_KIND_GIT_FETCH:
		values[0], err = remote.CanonicalURL(values[0])
	case pb.GrantKind_GRANT_KIND_SSH:
		values[0], err = unconfined.CanonicalHost(values[0])
	case pb.GrantKind_GRANT_KIND_NETWORK:
		var to egress.Destination
		if to, err = egress.ParseDestination(values[0]); err == nil {
			values[0], err = to.String(), egress.Check(ws.GetSettings(), to)
		}
	case pb.GrantKind_GRANT_KIND_BROWSER_ATTACH:
		values[0], err = browser.CanonicalEndpoint(values[0])
	case pb.GrantKind_GRANT_KIND_DESKTOP, pb.GrantKind_GRANT_KIND_DESKTOP_CLIPBOARD:
		err = canonicaliseDesktop(kind, values)
	case pb.GrantKind_GRANT_KIND_TOOL:
		if _, err = tool.Named(values[0]); err == nil {
			err = hash(1, "approve the call's request, or allow the tool with `adminctl workspace set DIR --allow TOOL`")
		}
	}
	return err
}

func (a admin) ListGrants(_ context.Context, req *pb.ListGrantsRequest) (*pb.ListGrantsResponse, error) {
	a.sweepGrants(time.Now())
	grants := a.grants.Grants()
	if req.GetWorkspace() != "" {
		ws, err := a.registry.Find(req.GetWorkspace())
		if err != nil {
			return nil, err
		}
		grants = slices.DeleteFunc(grants, func(g *pb.Grant) bool { return g.GetWorkspaceId() != ws.GetId() })
	}
	return &pb.ListGrantsResponse{Grants: grants}, nil
}

func (a admin) RevokeGrant(_ context.Context, req *pb.RevokeGrantRequest) (*pb.RevokeGrantResponse, error) {
	revoked, err := a.grants.Revoke(req.GetId())
	return &pb.RevokeGrantResponse{Grant: revoked}, err
}

func (a admin) ListRequests(context.Context, *pb.ListRequestsRequest) (*pb.ListRequestsResponse, error) {
	return &pb.ListRequestsResponse{Requests: a.grants.Requests(time.Now())}, nil
}

func (a admin) Approve(_ context.Context, req *pb.ApproveRequest) (*pb.ApproveResponse, error) {
	if err := a.checkLatch(); err != nil {
		return nil, err
	}
	a.sweepGrants(time.Now())
	approved, err := a.grants.Approve(req.GetId(), req.GetTerm(), time.Now())
	if err == nil {
		a.notify(approved.GetWorkspaceId(), &pb.Notice{
			Caller: approved.GetCaller(), Text: fmt.Sprintf("the operator approved request %s, as the grant %s; the call can be made again", req.GetId(), grant.Describe(approved)),
		})
	}
	return &pb.ApproveResponse{Grant: approved}, err
}

func (a admin) Deny(_ context.Context, req *pb.DenyRequest) (*pb.DenyResponse, error) {
	denied, err := a.grants.Deny(req.GetId(), time.Now())
	if err == nil {
		a.notify(denied.GetWorkspaceId(), &pb.Notice{Caller: denied.GetCaller(), Text: "the operator denied request " + grant.DescribeRequest(denied)})
	}
	return &pb.DenyResponse{Request: denied}, err
}

// Unlock has nothing left to do once the passphrase is checked, as it is before every command that widens.
func (admin) Unlock(context.Context, *pb.UnlockRequest) (*pb.UnlockResponse, error) {
	return &pb.UnlockResponse{}, nil
}
