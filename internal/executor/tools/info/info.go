// Package info is the handler of workspace_info.
package info

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"time"

	"paddock/internal/executor/call"
	"paddock/internal/executor/egress"
	"paddock/internal/executor/grant"
	"paddock/internal/executor/notice"
	"paddock/internal/executor/policy"
	"paddock/internal/executor/registry"
	"paddock/internal/executor/service"
	"paddock/internal/executor/site"
	"paddock/internal/executor/toolchain"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
	"paddock/internal/version"
)

// ruleFiles are where projects keep their instructions for agents.
var ruleFiles = []string{
	"AGENTS.md", "CLAUDE.md", "GEMINI.md", ".cursorrules", ".windsurfrules", ".github/copilot-instructions.md", "CONTRIBUTING.md",
}

const maxNetworkBytes = 2000

// Service implements pb.InfoServiceServer.
type Service struct {
	Sites    *site.Sites
	Notices  *notice.Board
	Grants   *grant.Book
	Services *service.Book
	Hostname string
}

// DescribeWorkspaces is workspace_info.
func (s Service) DescribeWorkspaces(ctx context.Context, req *pb.DescribeWorkspacesRequest) (*pb.DescribeWorkspacesResponse, error) {
	c := call.From(ctx)
	reply := &pb.DescribeWorkspacesResponse{
		Scopes: c.Scopes,
		Host: &pb.HostFacts{
			Name: s.Hostname, Os: runtime.GOOS, Arch: runtime.GOARCH, Cpus: uint32(runtime.NumCPU()),
			Shell: toolchain.Shell(), Paddock: version.Name,
		},
		Unavailable: append([]string(nil), c.Unavailable...),
	}
	if c.DescribeContract != nil {
		reply.Contract = c.DescribeContract()
	}
	workspaces := c.Workspaces
	if c.Workspace != nil {
		workspaces = []*pb.Workspace{c.Workspace}
	}
	for _, ws := range workspaces {
		if described, err := s.describe(ctx, ws); err != nil {
			reply.Unavailable = append(reply.Unavailable, fault.From(err).Line())
		} else {
			reply.Workspaces = append(reply.Workspaces, described)
		}
	}

	room := tool.BodyBudget(0, len(tool.JSON(reply)))
	if slices.Contains(c.Scopes, pb.Scope_SCOPE_SERVICES) {
		reply.Services = fit(s.Services.All(), service.Describe, &room)
	}
	for _, described := range reply.GetWorkspaces() {
		notices, err := s.Notices.For(described.GetId(), c.Caller, req.GetAcknowledge())
		if err != nil {
			return nil, err
		}
		s.addAuthority(described, registry.Match(workspaces, described.GetId()), c.Caller, &room)
		for _, n := range notices {
			if room -= len(tool.JSON(n)) + len(`,"notices":[]`); room >= 0 {
				described.Notices = append(described.Notices, n)
			} else {
				described.MoreNotices++
			}
		}
	}
	return reply, nil
}

// addAuthority lists the rules, and the caller's grants and requests. Each list takes at most a quarter of the room.
func (s Service) addAuthority(described *pb.WorkspaceInfo, ws *pb.Workspace, caller string, room *int) {
	requests := slices.DeleteFunc(s.Grants.Requests(time.Now()), func(r *pb.ApprovalRequest) bool {
		return r.GetWorkspaceId() != ws.GetId() || r.GetCaller() != caller
	})
	described.Requests = fit(requests, grant.DescribeRequest, room)
	described.Grants = fit(s.Grants.Held(ws.GetId(), caller), grant.Describe, room)
	described.Rules = fit(ws.GetSettings().GetRules(), policy.Format, room)
}

func fit[T any](items []T, describe func(T) string, room *int) (lines []string) {
	floor := *room - *room/4
	for i, item := range items {
		line := describe(item)
		size := len(strconv.QuoteToASCII(line)) + len(`,"requests":[]`)
		if *room-size < floor {
			return append(lines, fmt.Sprintf("and %d more", len(items)-i))
		}
		lines, *room = append(lines, line), *room-size
	}
	return lines
}

func (s Service) describe(ctx context.Context, ws *pb.Workspace) (*pb.WorkspaceInfo, error) {
	if err := registry.Usable(ws, time.Now()); err != nil {
		return nil, err
	}
	open, err := s.Sites.Acquire(ws.GetId())
	if err != nil {
		return nil, err
	}
	defer open.Release()
	ctx, unbind := open.Bind(ctx)
	defer unbind()

	settings := ws.GetSettings()
	described := &pb.WorkspaceInfo{
		Id: ws.GetId(), Name: ws.GetName(), Path: ws.GetPath(), Profile: "sandboxed", Network: tool.Clip(egress.Describe(settings.GetNetwork()), maxNetworkBytes),
		ReadOnly: new(settings.GetReadOnly()), Scratch: ws.GetScratch(), Expires: settings.GetExpires(), Limits: settings.GetLimits(),
	}
	if settings.GetTrustedHost() {
		described.Profiles = tool.EnumNames(pb.JobProfile(0).Descriptor())
	}
	if described.Git, err = open.Git.Head(ctx); err != nil {
		described.GitProblem = fault.From(err).Line()
	}
	for _, name := range ruleFiles {
		if open.Dir.CanOpen(ctx, name) {
			described.RuleFiles = append(described.RuleFiles, name)
		}
	}
	return described, nil
}
