// Package contract narrows one connection to a task.
//
// A contract only refuses or holds: whatever it lets through still needs its scope, the workspace's
// settings and rules, and any grant. So it cannot widen, and whoever offers one need not be trusted.
package contract

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"

	"github.com/bmatcuk/doublestar/v4"
	"google.golang.org/protobuf/proto"

	"paddock/internal/executor/egress"
	"paddock/internal/executor/git/allow"
	"paddock/internal/executor/guard"
	"paddock/internal/executor/policy"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// Contract never changes.
type Contract struct {
	*pb.Contract
	// Hash is the SHA-256 of its canonical JSON.
	Hash  string
	Fence *guard.Fence

	hosts []egress.Entry
	tools map[string]pb.Verdict
}

// always is the tool that tells a caller of its contract.
const always = "workspace_info"

// New readies a canonical contract.
func New(terms *pb.Contract) (*Contract, error) {
	sum := sha256.Sum256(tool.JSON(terms))
	c := &Contract{
		Contract: terms, Hash: hex.EncodeToString(sum[:]), tools: map[string]pb.Verdict{},
		Fence: guard.NewFence(terms.GetRead(), terms.GetWrite(), terms.GetDeny(), terms.GetReadOnly()),
	}
	for _, text := range terms.GetHosts() {
		if entry, err := egress.ParseEntry(text); text != anyHost && err == nil {
			c.hosts = append(c.hosts, entry)
		}
	}
	for _, t := range tool.All() {
		if c.tools[t.GetName()] = c.judgeTool(t); t.GetScope() == pb.Scope_SCOPE_GIT && c.tools[t.GetName()] != policy.Deny && c.Fence.HidesGit() {
			return nil, fault.New(fault.InvalidArgument, "it allows %s, but does not let .git be read, and history holds every tracked file", t.GetName()).
				WithHint(`put "." in paths.read, or leave the git tools out`)
		}
	}
	switch {
	case slices.Contains(terms.GetDeny(), ".") || slices.Contains(terms.GetReadOnly(), "."):
		return nil, fault.New(fault.InvalidArgument, "it takes back the whole workspace").WithHint("leave paths.read or paths.write out instead")
	case slices.Contains(terms.GetRead(), ".git") || slices.Contains(terms.GetWrite(), ".git"):
		return nil, fault.New(fault.InvalidArgument, "it names .git, whose history holds every tracked file").WithHint(`put "." in paths.read instead`)
	}
	return c, nil
}

func (c *Contract) judgeTool(t *tool.Tool) pb.Verdict {
	names := func(patterns []string, name string) bool {
		return slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := path.Match(pattern, name) // It was checked when it was read.
			return matches
		})
	}
	// As with rules, a tool that could stand in for another shares its limits unless it is named exactly.
	exact := slices.Contains(c.GetAllowTools(), t.GetName()) || slices.Contains(c.GetAskTools(), t.GetName())
	binds := func(patterns []string) bool {
		return names(patterns, t.GetName()) || !exact && t.GetLike() != "" && names(patterns, t.GetLike())
	}
	switch listed := names(c.GetAllowTools(), t.GetName()) || names(c.GetAskTools(), t.GetName()); {
	case t.GetName() == always:
		return policy.Allow
	case t.GetScope() == pb.Scope_SCOPE_DIAGNOSTICS && !slices.Contains(c.GetAllowTools(), t.GetName()):
		// No path or host of a contract binds what it shows, so a wildcard is not enough.
		return policy.Deny
	case !listed || binds(c.GetDenyTools()):
		return policy.Deny
	case binds(c.GetAskTools()):
		return policy.Ask
	}
	return policy.Allow
}

func refuse(format string, args ...any) *fault.Error {
	return fault.New(fault.Denied, "the contract "+format, args...).WithHint("workspace_info shows the contract; only the operator can connect with another")
}

var commits = []string{"commit", "merge", "cherry-pick", "revert"}

// Judge refuses a call, or says that it needs the operator's approval. Paths and hosts are judged where they are reached.
func (c *Contract) Judge(t *tool.Tool, request proto.Message) (ask bool, err error) {
	if c.tools[t.GetName()] == policy.Deny {
		return false, refuse("does not allow %s", t.GetName())
	}
	verdict, act := policy.Allow, ""
	switch r := request.(type) {
	case *pb.RunJobRequest:
		if r.GetHost() != "" || r.GetProfile() == pb.JobProfile_JOB_PROFILE_TRUSTED_HOST {
			return false, refuse("could not bind a job outside the sandbox")
		}
	case *pb.WriteGitRequest:
		command, err := allow.Write(r.GetArgs())
		if err != nil {
			return false, err
		} else if slices.Contains(commits, command.Name) {
			verdict, act = c.GetCommit(), "commit"
		}
	case *pb.FetchGitRequest:
		verdict, act = c.GetFetch(), "fetch"
	case *pb.PushGitRequest:
		verdict, act = c.GetPush(), "push"
	}
	if verdict != policy.Allow && verdict != policy.Ask {
		return false, refuse("does not allow a %s (git.%[1]s)", act)
	}
	return verdict == policy.Ask || c.tools[t.GetName()] == policy.Ask, nil
}

// MayUse refuses a grant that would lead round the contract, whether or not the caller holds it.
func (c *Contract) MayUse(kind pb.GrantKind, values []string) error {
	switch kind {
	case pb.GrantKind_GRANT_KIND_GIT_PUSH:
		return c.mayPush(values[1])
	case pb.GrantKind_GRANT_KIND_BROWSER_ATTACH:
		return refuse("could not bind the operator's own browser")
	case pb.GrantKind_GRANT_KIND_LOOPBACK:
		if !c.anyHost() {
			return refuse("could not bind a job that has all of the loopback")
		}
	default:
	}
	return nil
}

func (c *Contract) mayPush(branch string) error {
	if !slices.ContainsFunc(c.GetBranches(), func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, branch) }) {
		return refuse("does not allow a push to %q (git.branches)", branch)
	}
	return nil
}

func (c *Contract) anyHost() bool { return slices.Contains(c.GetHosts(), anyHost) }

// MayReach refuses a HOST:PORT that is out of its bounds.
func (c *Contract) MayReach(address string) error {
	to, err := egress.ParseDestination(address)
	if err != nil {
		return err
	}
	return c.Bounds().Forbid(to)
}

// Bounds is what its jobs, pages and service calls may reach, at most.
func (c *Contract) Bounds() *egress.Bounds {
	return &egress.Bounds{
		ID: c.Hash, Any: c.anyHost(), Allow: c.hosts,
		Refuse: func(to egress.Destination) error { return refuse("does not allow %s (network.allow)", to) },
	}
}
