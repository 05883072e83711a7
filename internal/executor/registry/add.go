package registry

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/git"
	"paddock/internal/executor/ident"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const maxNameBytes = 64

// Attach returns the workspace for a directory that a local client names, and
// registers one with default settings if there is none. It never widens or
// revives a workspace.
func (r *Registry) Attach(dir string) (ws *pb.Workspace, added bool, err error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	if known := Match(r.all(), dir); known != nil {
		if err := Usable(known, time.Now()); err != nil {
			return nil, false, err
		}
		// A link on the way may have been pointed here by a job.
		_, err := r.locate(dir)
		return known, false, err
	}
	ws, err = r.register(&pb.AddWorkspaceRequest{Directory: dir}, func(proposed *pb.Workspace, _ []string) error {
		// A link may have changed since Match, and led register to a record that it would revive or pin afresh.
		if r.Get(proposed.GetId()) != nil {
			return fault.New(fault.Unavailable, "%s changed while it was being registered", dir).WithHint("try again")
		}
		if others := r.overlapping(proposed); len(others) > 0 {
			return errOverlap(proposed.GetPath(), others[0])
		}
		return nil
	})
	return ws, err == nil, err
}

// overlapping returns the other workspaces that hold ws or lie in it, the removed ones last.
func (r *Registry) overlapping(ws *pb.Workspace) []*pb.Workspace {
	var live, past []*pb.Workspace
	for _, other := range r.all() {
		switch {
		case other.GetId() == ws.GetId() || !paths.Within(ws.GetPath(), other.GetPath()) && !paths.Within(other.GetPath(), ws.GetPath()):
		case removed(other):
			past = append(past, other)
		default:
			live = append(live, other)
		}
	}
	return append(live, past...)
}

// errOverlap is the answer to a client that names path.
func errOverlap(path string, other *pb.Workspace) error {
	add := fault.Command("adminctl", "workspace", "add", path)
	relation, instead := "holds", "run "+fault.Command("adminctl", "workspace", "remove", other.GetPath())+" and then "+add
	if paths.Within(path, other.GetPath()) {
		relation, instead = "lies in", "give the client that workspace alone, which covers this directory"
	}
	if removed(other) {
		return fault.New(fault.Denied, "%s %s %s, a workspace that was removed", path, relation, other.GetPath()).
			WithHint("the operator can allow it with %s", add)
	}
	return fault.New(fault.Denied, "%s %s the workspace %s, and only the operator can let workspaces overlap", path, relation, other.GetPath()).
		WithHint("%s; or, to have both, run %s, which needs the passphrase", instead, add)
}

// Add registers a directory for the operator. For one that is registered, it
// returns the record as it was too, applies the change and pins the repository afresh.
func (r *Registry) Add(req *pb.AddWorkspaceRequest, review Review) (before, after *pb.Workspace, err error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	if req.GetScratch() == (req.GetDirectory() != "") {
		return nil, nil, fault.New(fault.InvalidArgument, "a workspace is either a directory or a scratch one").
			WithHint("give a directory, or --scratch")
	}
	if !req.GetScratch() {
		before = Match(r.List(), req.GetDirectory())
	}
	after, err = r.register(req, review)
	return before, after, err
}

func (r *Registry) register(req *pb.AddWorkspaceRequest, review Review) (ws *pb.Workspace, err error) {
	ws = &pb.Workspace{Id: ident.New("w"), Created: timestamppb.Now(), Settings: defaultSettings(), Scratch: req.GetScratch()}
	var widened []string
	if ws.GetScratch() {
		ws.Path = filepath.Join(r.state.Scratch(), ws.GetId())
	} else if ws, widened, err = r.place(ws, req.GetDirectory()); err != nil {
		return nil, err
	}
	if ws.Name, err = r.name(ws, req.GetName()); err != nil {
		return nil, err
	}

	had := ws.GetSettings()
	if removed(ws) {
		had = withoutWidenings(had)
		ws.Removed, ws.Settings = nil, proto.CloneOf(had)
		if Expired(ws, time.Now()) {
			ws.Settings.Expires = nil
		}
	}
	if err := r.relate(req.GetChange(), ws.GetPath()); err != nil {
		return nil, err
	}
	if ws.Settings, err = r.apply(ws.GetSettings(), req.GetChange()); err != nil {
		return nil, err
	}
	if err := r.checkReach(had, ws); err != nil {
		return nil, err
	}
	if err := review(ws, append(widened, widenings(had, ws.GetSettings())...)); err != nil {
		return nil, err
	}
	if ws.GetScratch() {
		if err := os.MkdirAll(ws.GetPath(), 0o700); err != nil {
			return nil, err
		}
	}
	return ws, r.widen(ws)
}

// place gives fresh its directory, or returns a copy of the record that has it already.
func (r *Registry) place(fresh *pb.Workspace, dir string) (ws *pb.Workspace, widened []string, err error) {
	path, err := r.locate(dir)
	if err != nil {
		return nil, nil, err
	}
	ws, fresh.Path = fresh, path
	if known := Match(r.all(), path); known != nil {
		ws = proto.CloneOf(known)
	}
	if ws.GetScratch() {
		if ws.Repository, _ = git.At(path); !proto.Equal(ws.GetRepository(), ownRepository(path)) {
			ws.Repository = nil
		}
		return ws, nil, nil
	}
	if err := r.bounds.checkWorkspace(path); err != nil {
		return nil, nil, err
	}
	ws.Mounted = paths.IsMountPoint(path)
	if ws.Repository, err = git.Discover(path); err != nil {
		return nil, nil, err
	}
	if ws == fresh || removed(ws) {
		return ws, r.overlapWidens(ws), nil
	}
	return ws, nil, nil
}

// overlapWidens says how having ws widens, if it does. Jobs in one workspace are bound
// by none of another's settings, and can change what that takes for tracked.
func (r *Registry) overlapWidens(ws *pb.Workspace) []string {
	for _, other := range r.overlapping(ws) {
		if !removed(other) {
			return []string{"add a workspace that overlaps the workspace " + other.GetPath()}
		} else if restricted(withoutWidenings(other.GetSettings())) {
			return []string{"add a workspace that overlaps " + other.GetPath() + ", which was removed with restrictions on it"}
		}
	}
	return nil
}

// locate resolves a directory's path, but not through a link that a job could have made.
func (r *Registry) locate(dir string) (string, error) {
	if !filepath.IsAbs(dir) {
		return "", fault.New(fault.InvalidArgument, "%s is not an absolute path", dir).WithHint("give the directory's whole path")
	}
	path, err := canonical(dir)
	if errors.Is(err, os.ErrNotExist) {
		return "", fault.New(fault.NotFound, "the directory %s does not exist", dir).WithHint("create it, or correct the path")
	} else if err != nil {
		return "", fault.New(fault.InvalidArgument, "cannot use %s: %v", dir, err).WithHint("give a directory that you can open")
	}
	for _, passed := range paths.Trace(dir, nil).Links {
		link := filepath.Join(Resolve(filepath.Dir(passed.Path)), filepath.Base(passed.Path))
		for _, ws := range r.all() {
			if paths.Within(link, ws.GetPath()) {
				return "", fault.New(fault.Denied, "%s goes through the link %s, which a job in the workspace %s could have made", dir, link, ws.GetName()).
					WithHint("if %s is the directory that you mean, name it by that path", path)
			}
		}
	}
	return path, nil
}

// name returns the name that the operator asked for, or else the one that ws has, or else a free one.
func (r *Registry) name(ws *pb.Workspace, asked string) (string, error) {
	taken := func(name string) bool {
		return slices.ContainsFunc(r.List(), func(other *pb.Workspace) bool {
			return other.GetId() != ws.GetId() && (sameName(name, other.GetName()) || name == other.GetId())
		})
	}
	switch {
	case plainName(asked) != asked:
		return "", fault.New(fault.InvalidArgument, "%q cannot be a workspace's name", asked).
			WithHint("a name has up to %d bytes, with no slash or control character", maxNameBytes)
	case asked != "" && taken(asked):
		return "", fault.New(fault.Conflict, "another workspace has the name %q", asked).
			WithHint("choose one that `adminctl workspace list` does not show, in any letter case")
	case asked != "":
		return asked, nil
	}
	base := filepath.Base(ws.GetPath())
	if ws.GetScratch() {
		base = "scratch"
	}
	base = cmp.Or(ws.GetName(), plainName(base), "workspace")
	name := base
	for n := 2; taken(name); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return name, nil
}

func plainName(name string) string {
	return tool.Prefix(strings.Map(func(c rune) rune {
		if c == '/' || !unicode.IsPrint(c) {
			return -1
		}
		return c
	}, name), maxNameBytes)
}

func sameName(a, b string) bool { return strings.EqualFold(norm.NFC.String(a), norm.NFC.String(b)) }
