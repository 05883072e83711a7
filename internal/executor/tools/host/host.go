// Package host is the handler of host_info. It reads the computer as the operator's own user can.
// Names and command lines come from any program, so each cell is masked and escaped. No environment is shown.
package host

import (
	"cmp"
	"context"
	"strings"
	"time"

	"paddock/internal/executor/secret"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const (
	patience     = 10 * time.Second
	maxCellBytes = 200
)

// Service implements pb.HostServiceServer.
type Service struct {
	// Mask returns a function that masks the secrets which the executor knows by their value.
	Mask func() func(string) string
}

// table has its heading first.
type table [][]string

// InspectHost is host_info.
func (s Service) InspectHost(ctx context.Context, req *pb.InspectHostRequest) (*pb.InspectHostResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	view := cmp.Or(req.GetView(), pb.HostView_HOST_VIEW_LOAD)
	mask := s.Mask()
	rows, err := read(ctx, view, mask)
	if err != nil {
		return nil, fault.New(fault.Unavailable, "cannot read the computer's %s: %v", tool.Name(view), err).WithHint("another view may work")
	}
	reply := &pb.InspectHostResponse{View: view}
	reply.Table, reply.Omitted = rows.render(req.GetFind(), tool.BodyBudget(0, 0))
	return reply, nil
}

func read(ctx context.Context, view pb.HostView, mask func(string) string) (table, error) {
	switch view {
	case pb.HostView_HOST_VIEW_DISKS:
		return disks(ctx)
	case pb.HostView_HOST_VIEW_PROCESSES:
		return processes(ctx, mask)
	case pb.HostView_HOST_VIEW_PORTS:
		return ports(ctx)
	default:
		return loadAndMemory(ctx)
	}
}

// render searches only what it would show, so that find cannot spell out what is masked.
func (t table) render(find string, room int) (text string, omitted uint32) {
	var out strings.Builder
	for i, row := range t {
		for j, cell := range row {
			row[j] = tool.Clip(tool.Escape(secret.Mask(cell), ""), maxCellBytes)
		}
		switch line := strings.Join(row, "\t") + "\n"; {
		case i > 0 && !strings.Contains(strings.ToLower(line), strings.ToLower(find)):
		case omitted > 0 || out.Len()+len(line) > room:
			omitted++
		default:
			out.WriteString(line)
		}
	}
	return out.String(), omitted
}
