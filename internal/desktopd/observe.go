package desktopd

import (
	"context"
	"image"
	"maps"
	"slices"
	"strconv"
	"strings"

	"paddock/internal/desktopd/element"
	"paddock/internal/desktopd/seat"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const partialNote = "the tree is larger than can be read; scroll to bring other parts into it"

func (d *daemon) ObserveDesktop(ctx context.Context, req *pb.ObserveDesktopRequest) (*pb.ObserveDesktopResponse, error) {
	owner, name := permitOf(ctx).owner, req.GetApp()
	var within element.Fingerprint
	switch {
	case req.GetCursor() != "":
		return d.continueObservation(ctx, req)
	case req.GetRef() != "":
		earlier, err := d.observations.find(owner, req.GetRef(), func(o *observation) (has bool) {
			within, has = o.lookUp(req.GetRef())
			return has && (name == "" || strings.EqualFold(name, o.app))
		})
		if err != nil {
			return nil, err
		}
		name = earlier.app
	case name == "":
		return d.listApps(ctx, req)
	}
	a, err := d.open(ctx, observe, name)
	if err != nil {
		return nil, err
	}
	pids, err := a.requireRunning(ctx)
	if err != nil {
		return nil, err
	}
	tree, err := readTrees(ctx, d.seat, false, pids...)
	if err != nil {
		return nil, err
	}
	defer tree.Release()

	roots := tree.Roots
	var subject *element.Node
	if req.GetRef() != "" {
		if subject, err = tree.Resolve(within); err != nil {
			return nil, errStale(req.GetRef(), err)
		}
		roots = []*element.Node{subject}
	}
	entries := slices.DeleteFunc(element.Outline(roots...), func(e element.Entry) bool { return !e.Holds(req.GetFind()) })
	nodes := make([]*element.Node, len(entries))
	for i, entry := range entries {
		nodes[i] = entry.Node
	}
	o := d.observations.add(owner, a.name, nodes, func(i int, ref string) string {
		indent, limit := strings.Repeat(" ", entries[i].Depth), element.Brief
		if req.GetFind() != "" {
			indent = ""
		}
		if nodes[i] == subject {
			limit = element.MaxText
		}
		return indent + ref + " " + nodes[i].Describe(limit)
	})
	reply := &pb.ObserveDesktopResponse{ObservationId: o.id, App: a.name}
	if tree.Partial {
		reply.Note = partialNote
	} else if len(nodes) == 0 {
		reply.Note = "no element that shows matches"
	}
	return o.page(reply, 0, req.GetMaxBytes()), nil
}

func (d *daemon) continueObservation(ctx context.Context, req *pb.ObserveDesktopRequest) (*pb.ObserveDesktopResponse, error) {
	id, digits, _ := strings.Cut(req.GetCursor(), ":")
	from, err := strconv.ParseUint(digits, 10, 31)
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "%q is not a cursor", req.GetCursor()).WithHint("give a reply's next_cursor as it is")
	}
	o, err := d.observations.byID(permitOf(ctx).owner, id)
	if err != nil {
		return nil, err
	}
	if err := need(ctx, observe, o.app); err != nil {
		return nil, err
	}
	return o.page(&pb.ObserveDesktopResponse{ObservationId: o.id, App: o.app}, min(int(from), len(o.lines)), req.GetMaxBytes()), nil
}

func (o *observation) page(reply *pb.ObserveDesktopResponse, from int, maxBytes uint32) *pb.ObserveDesktopResponse {
	var shown int
	reply.Body, shown = fit(o.lines[from:], tool.BodyBudget(maxBytes, len(o.app)+len(reply.GetNote())))
	if from+shown < len(o.lines) {
		reply.NextCursor = o.id + ":" + strconv.Itoa(from+shown)
	}
	return reply
}

// fit joins as many lines as the budget takes. It cuts a first line that is too long by itself.
func fit(lines []string, budget int) (text string, count int) {
	var out strings.Builder
	for _, line := range lines {
		if count == 0 {
			line = tool.Clip(line, budget-len("…\n"))
		}
		if out.Len()+len(line) >= budget && count > 0 {
			break
		}
		out.WriteString(line + "\n")
		count++
	}
	return out.String(), count
}

// listApps names the running apps, so that a caller can ask for one. Only a granted app's windows are shown.
func (d *daemon) listApps(ctx context.Context, req *pb.ObserveDesktopRequest) (*pb.ObserveDesktopResponse, error) {
	pids, err := d.seat.Processes(ctx)
	if err != nil {
		return nil, err
	}
	reply := &pb.ObserveDesktopResponse{}
	windows, err := d.seat.Windows(ctx)
	if err != nil {
		reply.Note = "windows are not listed: " + fault.From(err).Message
	}
	names, standing, err := d.sort(ctx, pids)
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(standing)) {
		entry := []string{"app " + element.Quote(name, 255) + " " + tool.Name(standing[name])}
		if standing[name] != pb.AppStanding_APP_STANDING_NO_GRANT {
			own := slices.DeleteFunc(slices.Clone(windows), func(w seat.Window) bool { return w.Popup || names[w.PID] != name })
			entry = append(entry, describeWindows(own, " ")...)
		}
		if strings.Contains(strings.ToLower(strings.Join(entry, "\n")), strings.ToLower(req.GetFind())) {
			lines = append(lines, entry...)
		}
	}
	const cutNote = "the list is cut; narrow it with find"
	var shown int
	if reply.Body, shown = fit(lines, tool.BodyBudget(req.GetMaxBytes(), len(cutNote)+len(reply.GetNote()))); shown < len(lines) {
		reply.Note = cutNote
	}
	return reply, nil
}

// sort names each process's app, and gives the standing of the apps that are not refused.
func (d *daemon) sort(ctx context.Context, pids []int) (map[int]string, map[string]pb.AppStanding, error) {
	names := map[int]string{}
	for _, pid := range pids {
		if _, known := names[pid]; !known {
			names[pid] = d.seat.Identify(pid)
		}
	}
	standing, err := standings(ctx, slices.Compact(slices.Sorted(maps.Values(names))))
	return names, standing, err
}

func (d *daemon) FindElementAt(ctx context.Context, req *pb.FindElementAtRequest) (*pb.FindElementAtResponse, error) {
	if req.X == nil || req.Y == nil {
		return nil, fault.New(fault.InvalidArgument, "a point needs x and y").WithHint("give both, in screen points")
	}
	at := image.Pt(int(req.GetX()), int(req.GetY()))
	pid, err := d.seat.PointerOwner(ctx, at, false)
	if err != nil {
		return nil, err
	}
	name := d.seat.Identify(pid)
	if name == "" {
		return nil, fault.New(fault.NotFound, "no app that can be identified has a window at %d,%d", at.X, at.Y).
			WithHint("desktop_observe with no app lists the windows")
	}
	a, err := d.open(ctx, observe, name)
	if err != nil {
		return nil, err
	}
	// The wait for an approval can be long.
	if now, err := d.seat.PointerOwner(ctx, at, false); err != nil {
		return nil, err
	} else if now != pid || !a.owns(pid) {
		return nil, fault.New(fault.Stale, "another window has come to that point").WithHint("try again")
	}
	tree, err := readTrees(ctx, d.seat, false, pid)
	if err != nil {
		return nil, err
	}
	defer tree.Release()
	hit, err := d.seat.Hit(ctx, tree, at)
	if err != nil {
		return nil, err
	}
	reply := &pb.FindElementAtResponse{App: a.name}
	if hit == nil {
		reply.Note = "what is there is not in the app's tree, so it has no ref; desktop_input can click it"
		return reply, nil
	}
	if _, err := tree.Resolve(hit.Fingerprint); err != nil {
		reply.Note, reply.Body = "the element "+err.Error()+", so it has no ref", hit.Describe(element.Brief)+"\n"
		return reply, nil
	}
	o := d.observations.add(permitOf(ctx).owner, a.name, []*element.Node{hit}, func(_ int, ref string) string {
		return ref + " " + hit.Describe(element.Brief)
	})
	reply.ObservationId, reply.Ref, reply.Body = o.id, o.ref(0), o.lines[0]+"\n"
	return reply, nil
}
