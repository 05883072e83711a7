package remote

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"paddock/internal/executor/call"
	"paddock/internal/executor/mirror"
	"paddock/internal/fault"
	"paddock/internal/pb"
)

// push is one call of git_push. Its commit is fixed before the grant is asked for.
type push struct {
	*exchange
	mirror.Push
	mirror         *mirror.Mirror
	remote, branch string
	// notes are for the operator and the caller alike.
	notes []string
}

// PushGit implements git_push.
func (s Service) PushGit(ctx context.Context, request *pb.PushGitRequest) (*pb.PushGitResponse, error) {
	x, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	p, err := x.planPush(request)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, mirror.MaxTime)
	defer cancel()
	if p.mirror, err = x.openMirror(ctx); err != nil {
		return nil, err
	}
	defer p.mirror.Close()
	unsure, err := p.examine(ctx)
	if err != nil {
		return nil, err
	}
	hold, err := call.From(ctx).Grants.Require(ctx, call.Need{
		Kind: pb.GrantKind_GRANT_KIND_GIT_PUSH, Values: []string{p.Remote.String(), p.branch, p.Commit}, Summary: p.summary,
	})
	if err != nil {
		return nil, err
	}
	ctx, release := hold.Bind(ctx)
	defer release()
	link, disconnect, err := x.connect(ctx, p.Remote)
	if err != nil {
		return nil, err
	}
	defer disconnect()
	if unsure {
		if p.Seen, err = p.mirror.Fetch(ctx, link, heads+"*"); err != nil {
			return nil, err
		}
		if err := p.refusePointers(ctx, p.Seen); err != nil {
			return nil, err
		}
	}
	return p.send(ctx, link)
}

func (x *exchange) planPush(request *pb.PushGitRequest) (*push, error) {
	branch, err := branchName(request.GetBranch())
	if err != nil {
		return nil, err
	}
	if branch == "" || branch == "HEAD" {
		if branch = x.current; branch == "" {
			return nil, fault.New(fault.InvalidArgument, "HEAD is detached, so there is no branch to push").
				WithHint(`name a branch, or make one with git_write ["switch","-c",NAME]`)
		}
	}
	p := &push{exchange: x, branch: branch, Push: mirror.Push{Ref: heads + branch, Commit: x.refs[heads+branch]}}
	if p.Commit == "" {
		return nil, fault.New(fault.NotFound, "there is no branch %q, or it has no commit yet", branch).
			WithHint(`git_read ["branch"] lists the branches; only a branch can be pushed, and never by force`)
	}
	p.remote, err = x.config.remote(request.GetRemote(), "branch."+branch+".pushremote", "remote.pushdefault", "branch."+branch+".remote")
	if err != nil {
		return nil, err
	}
	urls := x.config.urls(p.remote, true)
	if p.Remote, err = x.address(urls[0]); err != nil {
		return nil, err
	}
	if len(urls) > 1 {
		p.notes = append(p.notes, fmt.Sprintf("%s has %d URLs, and only the first is pushed to", p.remote, len(urls)))
	}
	if len(x.ws.GetRepository().GetWorkTree()) < len(x.ws.GetPath()) {
		p.notes = append(p.notes, "the workspace is only a part of its repository, and a push publishes whole commits")
	}
	if x.config.HasHook("pre-push") {
		p.notes = append(p.notes, "the pre-push hook is skipped, since no hook runs outside the sandbox")
	}
	_, err = x.admit(p.Remote)
	return p, err
}

// examine takes the commit into the mirror and looks at what would be published. It reports
// whether there are LFS pointers that the remote has only by the workspace's own account.
func (p *push) examine(ctx context.Context) (unsure bool, err error) {
	if err := p.mirror.Take(ctx, p.git, mirror.Refs{p.Ref: p.Commit}); err != nil {
		return false, err
	}
	if p.Seen, err = p.mirror.Seen(ctx, p.Remote); err != nil {
		return false, err
	}
	submodules, err := p.mirror.Submodules(ctx, p.Commit, p.Seen)
	if err != nil {
		return false, err
	}
	if len(submodules) > 0 {
		p.notes = append(p.notes, fmt.Sprintf("the commits of submodules are named but not pushed: %q", submodules))
	}
	pointers, err := p.mirror.Pointers(ctx, p.Commit, p.Seen)
	if err != nil || len(pointers) == 0 {
		return false, err
	}
	// Remote-tracking refs can be forged, so they only decide whether the operator is asked at all.
	claimed := p.tracking(p.remote)
	if err := p.mirror.Take(ctx, p.git, claimed); err != nil {
		return false, err
	}
	return true, p.refusePointers(ctx, p.Seen, claimed)
}

func (p *push) refusePointers(ctx context.Context, published ...mirror.Refs) error {
	pointers, err := p.mirror.Pointers(ctx, p.Commit, published...)
	if len(pointers) > 0 {
		return fault.New(fault.Denied, "the push would publish Git LFS pointers without their objects, which Paddock does not upload: %q", pointers).
			WithHint("the operator can push this branch in a terminal; after a git_fetch, later commits that change no LFS file can be pushed from here")
	}
	return err
}

func (p *push) summary(ctx context.Context) ([]string, error) {
	lines, err := p.mirror.Account(ctx, p.Push)
	if err != nil {
		return nil, err
	}
	return slices.Insert(lines, 2, p.notes...), nil
}

func (p *push) send(ctx context.Context, link mirror.Link) (*pb.PushGitResponse, error) {
	reply := &pb.PushGitResponse{
		Url: p.Remote.String(), Branch: p.branch, Commit: p.Commit,
		Note: strings.Join(append(slices.Clone(p.notes), "the executor restarted during the push, so git_fetch must update the remote-tracking branch"), "; "),
	}
	if err := call.From(ctx).JournalPush(&pb.PushPlan{Url: reply.GetUrl(), Ref: p.Ref, Commit: p.Commit}, reply); err != nil {
		return nil, err
	}
	var pushErr error
	reply.Output, pushErr = p.mirror.Push(ctx, link, p.Ref, p.Commit)
	if pushErr != nil && ctx.Err() == nil && !fault.Is(pushErr, fault.Unavailable) {
		return nil, pushErr
	}
	// A connection that broke may have done so after the remote took the push.
	tip, landed, err := readBack(ctx, p.mirror, link, p.Ref, p.Commit)
	switch {
	case !landed && ctx.Err() != nil:
		return nil, fault.CutShort(context.Cause(ctx), "the push").WithHint("git_fetch shows where the remote's branch is")
	case !landed && pushErr != nil:
		return nil, pushErr
	case err != nil:
		return nil, fault.New(fault.OutcomeUnknown, "%s took the push, but the branch could not be read back: %v", link, err).
			WithHint("git_fetch shows where it is")
	case !landed:
		return nil, fault.New(fault.Conflict, "%s took the push, but its branch %s does not hold the commit", link, p.branch).
			WithHint("a hook or another push has moved it; git_fetch shows where it is")
	case tip != p.Commit:
		p.notes = append(p.notes, fmt.Sprintf("%.12s arrived, and the remote's branch has moved on from there", p.Commit))
	default:
		p.mirror.Note(ctx, p.Remote, p.Ref, tip)
	}
	unlock, err := p.git.Git.Lock(ctx)
	if err == nil {
		defer unlock()
		err = p.setRefs(ctx, "git_push", mirror.Refs{trackingRef(p.remote, p.branch): p.Commit})
	}
	if err != nil {
		p.notes = append(p.notes, "the remote-tracking branch was not updated: "+err.Error())
	}
	reply.Commit, reply.Note = tip, strings.Join(p.notes, "; ")
	return reply, nil
}

// readBack asks the remote where a branch is, and whether commit is in its history.
func readBack(ctx context.Context, m *mirror.Mirror, link mirror.Link, ref, commit string) (tip string, landed bool, err error) {
	if tip, err = m.Tip(ctx, link, ref); err != nil || tip == "" || tip == commit {
		return tip, tip == commit, err
	}
	seen, err := m.Fetch(ctx, link, ref)
	if err == nil {
		landed, err = m.Contains(ctx, seen[ref], commit)
	}
	return seen[ref], landed, err
}

// Landed reports whether a push that a crash cut short reached its remote.
func (s Service) Landed(ctx context.Context, ws *pb.Workspace, plan *pb.PushPlan) (bool, error) {
	address, err := mirror.ParseAddress(plan.GetUrl())
	if err != nil {
		return false, err
	}
	x, err := s.newExchange(ctx, ws)
	if err != nil {
		return false, err
	}
	// The plan holds no credentials, but the config may.
	for _, name := range x.config.remotes() {
		if configured, err := x.address(x.config.urls(name, true)[0]); err == nil && configured.String() == plan.GetUrl() {
			address = configured
			break
		}
	}
	m, err := x.openMirror(ctx)
	if err != nil {
		return false, err
	}
	defer m.Close()
	link, disconnect, err := x.connect(ctx, address)
	if err != nil {
		return false, err
	}
	defer disconnect()
	tip, landed, err := readBack(ctx, m, link, plan.GetRef(), plan.GetCommit())
	if tip == plan.GetCommit() {
		m.Note(ctx, address, plan.GetRef(), tip)
	}
	return landed, err
}
