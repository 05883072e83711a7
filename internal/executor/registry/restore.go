package registry

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"paddock/internal/executor/git"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

// Distrust is for workspaces that came from a backup, when nothing says what was taken from them since.
// Each is left with what the default settings, the backup and its record among current all allow, and the rest of
// current are added. It returns a line for each thing that the operator may want to give back.
func (r *Registry) Distrust(current []*pb.Workspace) (leftOut []string, err error) {
	for _, ws := range r.all() {
		ws = proto.CloneOf(ws)
		if widened := widenings(withoutWidenings(ws.GetSettings()), ws.GetSettings()); len(widened) > 0 && !removed(ws) {
			leftOut = append(leftOut, fmt.Sprintf("%s: the settings that %s", ws.GetName(), strings.Join(widened, " and ")))
		}
		if why := r.vet(ws); why != "" && !removed(ws) {
			ws.Removed, leftOut = timestamppb.Now(), append(leftOut, fmt.Sprintf("the workspace %s, since %s", ws.GetPath(), why))
		}
		if at := slices.IndexFunc(current, func(other *pb.Workspace) bool { return other.GetId() == ws.GetId() || other.GetPath() == ws.GetPath() }); at >= 0 {
			ws.Settings, ws.Removed = narrowest(ws.GetSettings(), current[at].GetSettings()), cmp.Or(ws.GetRemoved(), current[at].GetRemoved())
			current = slices.Delete(current, at, at+1)
		}
		r.publish(ws)
	}
	for _, ws := range current {
		if ws.Name, err = r.name(ws, ""); err != nil {
			return nil, err
		}
		r.publish(ws)
	}
	listed := r.List()
	err = r.TakeBackWidenings()
	for _, ws := range listed {
		if removed(r.Get(ws.GetId())) {
			leftOut = append(leftOut, fmt.Sprintf("the workspace %s, since it overlaps another", ws.GetPath()))
		}
	}
	return leftOut, err
}

// vet makes a record claim no more than this machine bears out, and says why it cannot be a workspace here, if so.
func (r *Registry) vet(ws *pb.Workspace) (why string) {
	path := ws.GetPath()
	// A scratch workspace's files are not in place yet, and Open has kept its repository inside it.
	if found, _ := git.Discover(path); !ws.GetScratch() && !proto.Equal(found, ws.GetRepository()) {
		ws.Repository = nil
	}
	// A directory that is bare now may well be waiting for its disk.
	ws.Mounted = ws.GetMounted() || paths.IsMountPoint(path)
	switch {
	case ws.GetScratch() && Expired(ws, time.Now()):
		return "it has expired, and would be deleted"
	case ws.GetScratch():
	case !filepath.IsAbs(path) || r.bounds.checkWorkspace(Resolve(path)) != nil:
		return "it cannot be one on this machine"
	}
	return ""
}

// narrowest is what the default settings, a and b all allow.
func narrowest(a, b *pb.Settings) *pb.Settings {
	a, b = withoutWidenings(a), withoutWidenings(b)
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	both := &pb.Settings{
		ReadOnly: a.GetReadOnly() || b.GetReadOnly(), Expires: cmp.Or(a.GetExpires(), b.GetExpires()), Limits: lower(a.GetLimits(), b.GetLimits()),
		Hide: union(a.GetHide(), b.GetHide()), DenyHosts: union(a.GetDenyHosts(), b.GetDenyHosts()), Rules: a.GetRules(),
		ModelRuntimes: modelRuntimes(false, union(a.GetModelRuntimes().GetAdded(), b.GetModelRuntimes().GetAdded()), nil),
	}
	if b.GetExpires() != nil && b.GetExpires().AsTime().Before(both.GetExpires().AsTime()) {
		both.Expires = b.GetExpires()
	}
	// With no rule that allows, their order decides nothing.
	for _, rule := range b.GetRules() {
		if !slices.ContainsFunc(a.GetRules(), func(other *pb.Rule) bool { return proto.Equal(rule, other) }) {
			both.Rules = append(both.Rules, rule)
		}
	}
	return both
}
