package remote

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"paddock/internal/executor/call"
	"paddock/internal/executor/mirror"
	"paddock/internal/pb"
)

const maxListedBytes = 8 << 10

// FetchGit implements git_fetch.
func (s Service) FetchGit(ctx context.Context, request *pb.FetchGitRequest) (*pb.FetchGitResponse, error) {
	branch, err := branchName(request.GetBranch())
	if err != nil {
		return nil, err
	}
	x, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	remote, err := x.config.remote(request.GetRemote(), "branch."+cmp.Or(branch, x.current)+".remote")
	if err != nil {
		return nil, err
	}
	address, err := x.address(x.config.urls(remote, false)[0])
	if err != nil {
		return nil, err
	}
	if _, err := x.admit(address); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, mirror.MaxTime)
	defer cancel()
	hold, err := call.From(ctx).Grants.Require(ctx, call.Need{
		Kind: pb.GrantKind_GRANT_KIND_GIT_FETCH, Values: []string{address.String()},
		Summary: func(context.Context) ([]string, error) {
			return []string{
				"fetch from " + address.String(),
				"with your credentials; any of its branches and tags become readable in the workspace, as the remote " + remote,
			}, nil
		},
	})
	if err != nil {
		return nil, err
	}
	ctx, release := hold.Bind(ctx)
	defer release()
	return x.fetch(ctx, remote, address, branch)
}

func (x *exchange) fetch(ctx context.Context, remote string, address mirror.Address, branch string) (*pb.FetchGitResponse, error) {
	m, err := x.openMirror(ctx)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	seen, err := m.Seen(ctx, address)
	if err == nil && len(seen) == 0 {
		// What the workspace has need not cross the network again.
		err = m.Take(ctx, x.git, x.tracking(remote))
	}
	if err != nil {
		return nil, err
	}
	link, disconnect, err := x.connect(ctx, address)
	if err != nil {
		return nil, err
	}
	defer disconnect()
	wanted := []string{heads + cmp.Or(branch, "*")}
	withTags := branch == "" && x.config.Get("remote."+remote+".tagopt") != "--no-tags"
	if withTags {
		wanted = append(wanted, tags+"*")
	}
	if seen, err = m.Fetch(ctx, link, wanted...); err != nil {
		return nil, err
	}

	offered := mirror.Refs{}
	for ref, id := range seen {
		if name, isBranch := strings.CutPrefix(ref, heads); isBranch && name != "HEAD" && (branch == "" || name == branch) {
			offered[trackingRef(remote, name)] = id
		} else if !isBranch && withTags {
			offered[ref] = id
		}
	}
	unlock, err := x.git.Git.Lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	// The refs may have changed during the transfer.
	if err := x.readRefs(ctx); err != nil {
		return nil, err
	}
	updates, lines := compare(x.refs, offered)
	if len(updates) > 0 {
		if err := m.Give(ctx, x.git, updates, x.refs); err != nil {
			return nil, err
		}
		if err := x.setRefs(ctx, "git_fetch", updates); err != nil {
			return nil, err
		}
	}
	reply := &pb.FetchGitResponse{Url: address.String(), Output: listing(lines), Commit: seen[heads+cmp.Or(branch, x.current)]}
	if upstream := x.config.Get("branch." + x.current + ".merge"); branch == "" && upstream != "" && x.config.Get("branch."+x.current+".remote") == remote {
		reply.Commit = seen[upstream]
	}
	switch left := len(lines) - len(updates); {
	case left > 0:
		reply.Note = fmt.Sprintf("%d of the remote's refs were skipped, since nothing here moves a tag or deletes a ref; the operator can, for branches with `git fetch --prune`", left)
	case len(updates) == 0:
		reply.Note = "already up to date"
	}
	return reply, nil
}

// compare decides which of the offered refs to set. It has a line for each of those, and before them one for each that it skips.
func compare(have, offered mirror.Refs) (updates mirror.Refs, lines []string) {
	// Git cannot hold both a and a/b.
	beneath := map[string]string{}
	for name := range have {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			beneath[dir] = name
		}
	}
	short := func(name string) string {
		return strings.TrimPrefix(strings.TrimPrefix(name, "refs/"), "remotes/")
	}
	var skipped []string
	updates = mirror.Refs{}
	for _, name := range slices.Sorted(maps.Keys(offered)) {
		inTheWay := beneath[name]
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if have[dir] != "" {
				inTheWay = dir
			}
		}
		switch old, id := have[name], offered[name]; {
		case old == id:
		case inTheWay != "":
			skipped = append(skipped, fmt.Sprintf("%s skipped: %s is in its way", short(name), short(inTheWay)))
		case old == "":
			updates[name], lines = id, append(lines, fmt.Sprintf("%s new at %.12s", short(name), id))
		case strings.HasPrefix(name, tags):
			skipped = append(skipped, short(name)+" skipped: it differs on the remote")
		default:
			updates[name], lines = id, append(lines, fmt.Sprintf("%s %.12s..%.12s", short(name), old, id))
		}
	}
	return updates, append(skipped, lines...)
}

func listing(lines []string) string {
	var text strings.Builder
	for i, line := range lines {
		if text.Len()+len(line) > maxListedBytes {
			fmt.Fprintf(&text, "and %d more\n", len(lines)-i)
			break
		}
		text.WriteString(line + "\n")
	}
	return text.String()
}
