// Package remote handles git_fetch and git_push.
//
// The repository's config is read only for names and URLs, and the operator approves the
// URL. Nothing touches the network before the grant, and nothing outlasts it.
package remote

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"paddock/internal/executor/call"
	"paddock/internal/executor/egress"
	"paddock/internal/executor/git"
	"paddock/internal/executor/mirror"
	"paddock/internal/executor/toolchain"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

const (
	heads = "refs/heads/"
	tags  = "refs/tags/"
)

// Service implements pb.RemoteServiceServer.
type Service struct {
	Operator toolchain.Operator
	State    paths.State
}

// CanonicalURL is the form of a URL in a grant. It has no credentials.
func CanonicalURL(raw string) (string, error) {
	address, err := mirror.ParseAddress(raw)
	return address.String(), err
}

// exchange is one call's dealings with one remote.
type exchange struct {
	Service
	ws     *pb.Workspace
	config config
	host   mirror.Host
	// The rest is set by begin.
	git     mirror.Workspace
	refs    mirror.Refs
	current string
}

// newExchange finds the operator's git, and reads the config that it would.
func (s Service) newExchange(ctx context.Context, ws *pb.Workspace) (x *exchange, err error) {
	x = &exchange{Service: s, ws: ws, host: mirror.Host{Records: s.State.HostJobs()}}
	if x.host.Program, err = s.Operator.Program(ctx, "git"); err != nil {
		return nil, err
	}
	if x.host.Env, err = s.Operator.Environ(ctx); err != nil {
		return nil, err
	}
	if x.config.Settings, err = git.ReadSettings(ws.GetRepository(), x.host.Env); err != nil {
		return nil, err
	}
	x.host.Global = x.config.Flattened()
	return x, x.trustFiles(x.config.Personal...)
}

// begin reads what the call's repository holds.
func (s Service) begin(ctx context.Context) (*exchange, error) {
	c := call.From(ctx)
	if _, err := c.Git.Pinned(); err != nil {
		return nil, err
	}
	x, err := s.newExchange(ctx, c.Workspace)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(filepath.Join(x.ws.GetRepository().GetCommonDir(), "shallow")); err == nil && info.Size() > 0 {
		return nil, fault.New(fault.InvalidArgument, "the repository is a shallow clone, whose history cannot be checked").
			WithHint("the operator can run `git fetch --unshallow` once")
	}
	if x.config.partial() {
		return nil, fault.New(fault.InvalidArgument, "the repository is a partial clone, whose history cannot be checked").
			WithHint("the operator can fetch and push in a terminal, or clone it again without --filter")
	}
	head, err := c.Git.Head(ctx)
	if err != nil {
		return nil, err
	}
	x.git, x.current = mirror.Workspace{Git: c.Git, Guard: c.Guard}, head.GetBranch()
	return x, x.readRefs(ctx)
}

func (x *exchange) readRefs(ctx context.Context) error {
	out, err := x.git.Read(ctx, nil, "for-each-ref", "--format=%(objectname) %(refname)", heads, tags, "refs/remotes/")
	x.refs = mirror.ParseRefs(out)
	return err
}

// tracking is the workspace's remote-tracking refs for a remote.
func (x *exchange) tracking(remote string) mirror.Refs {
	refs := mirror.Refs{}
	for name, id := range x.refs {
		if strings.HasPrefix(name, trackingRef(remote, "")) {
			refs[name] = id
		}
	}
	return refs
}

func trackingRef(remote, branch string) string { return "refs/remotes/" + remote + "/" + branch }

// setRefs changes refs of the workspace, all or none. A symbolic ref is replaced, since it could lead to a local branch.
func (x *exchange) setRefs(ctx context.Context, why string, refs mirror.Refs) error {
	var updates strings.Builder
	for name, id := range refs {
		verb := "update"
		if strings.HasPrefix(name, tags) {
			verb = "create"
		}
		fmt.Fprintln(&updates, verb, name, id)
	}
	return x.git.Write(ctx, strings.NewReader(updates.String()), "update-ref", "--no-deref", "-m", why, "--stdin")
}

func (x *exchange) openMirror(ctx context.Context) (*mirror.Mirror, error) {
	format := "sha1"
	if x.config.Get("extensions.objectformat") == "sha256" {
		format = "sha256"
	}
	return mirror.Open(ctx, x.host, filepath.Join(x.State.Mirrors(), x.ws.GetId()), format)
}

// admit refuses a remote that no grant can allow.
func (x *exchange) admit(address mirror.Address) (to egress.Destination, err error) {
	if address.Transport == mirror.File {
		return to, x.admitPath(address.String())
	}
	if address.Transport == mirror.SSH {
		if err := x.trustFiles(filepath.Join(x.config.Getenv("HOME"), ".ssh", "config")); err != nil {
			return to, err
		}
	}
	if to, err = egress.ParseDestination(net.JoinHostPort(address.Host, strconv.Itoa(int(address.Port)))); err != nil {
		return to, err
	}
	return to, egress.Check(x.ws.GetSettings(), to)
}

// connect opens the way to a remote, until stop.
func (x *exchange) connect(ctx context.Context, address mirror.Address) (link mirror.Link, stop func(), err error) {
	link, stop = mirror.Link{Address: address}, func() {}
	to, err := x.admit(address)
	if err == nil && (address.Transport == mirror.HTTP || address.Transport == mirror.HTTPS) {
		link.Proxy, stop, err = egress.Tunnel(ctx, x.ws.GetSettings(), to)
	}
	return link, stop, err
}

// notInRef is what git-check-ref-format(1) forbids.
var notInRef = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[/-]|[/.]$|^@?$`)

func validName(name string) bool { return utf8.ValidString(name) && !notInRef.MatchString(name) }

// branchName reads a request's branch. It is empty if the request names none.
func branchName(given string) (string, error) {
	name := strings.TrimPrefix(given, heads)
	if given != "" && !validName(name) {
		return "", fault.New(fault.InvalidArgument, "%q is not the name of a branch", given).
			WithHint("give a plain name, such as main; there are no refspecs, options or force")
	}
	return name, nil
}
