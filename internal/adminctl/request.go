package adminctl

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"paddock/internal/adminctl/display"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) requestsCommand() *cobra.Command {
	return command("requests", "Show what waits for your approval, oldest first", "adminctl requests",
		func(ctx context.Context, _ []string) error {
			reply, err := c.admin.ListRequests(ctx, &pb.ListRequestsRequest{})
			if err != nil {
				return err
			}
			if c.json || len(reply.GetRequests()) == 0 {
				return c.done(array(reply.GetRequests()), "No request is waiting.")
			}
			for _, request := range reply.GetRequests() {
				c.out.request(request)
			}
			c.out.line("Answer with `adminctl approve ID` or `adminctl deny ID`.")
			return nil
		})
}

// request indents the summary, so that no line of it passes for another request's heading.
func (p *printer) request(request *pb.ApprovalRequest) {
	p.line("%s  %s", request.GetId(), display.Origin(request))
	for _, line := range request.GetSummary() {
		p.line("    %s", line)
	}
	p.line("  grants: %s", display.Allows(request.GetKind(), request.GetParams()))
	p.line("")
}

func (c *cli) approveCommand() *cobra.Command {
	var term *pb.Term
	cmd := command("approve ID", "Approve a request, once or for a time (needs the passphrase)",
		"adminctl approve a_4k7qzm2x\nadminctl approve a_4k7qzm2x --for 1h",
		func(ctx context.Context, args []string) error { return c.approve(ctx, args[0], term) })
	term = termFlags(cmd.Flags(), "one, or with --for any number")
	return cmd
}

func (c *cli) approve(ctx context.Context, id string, term *pb.Term) error {
	waiting, err := c.admin.ListRequests(ctx, &pb.ListRequestsRequest{})
	if err != nil {
		return err
	}
	i := slices.IndexFunc(waiting.GetRequests(), func(request *pb.ApprovalRequest) bool { return request.GetId() == id })
	if i < 0 {
		return fault.New(fault.NotFound, "no request %q is waiting", id).
			WithHint("it may have been answered or have expired; `adminctl requests` shows those that wait")
	}
	c.preview().request(waiting.GetRequests()[i])
	if proto.Size(term) == 0 {
		term = nil
	}
	reply, err := c.admin.Approve(ctx, &pb.ApproveRequest{Id: id, Term: term})
	if err != nil {
		return err
	}
	return c.granted(reply.GetGrant())
}

func (c *cli) denyCommand() *cobra.Command {
	return command("deny ID", "Refuse a request", "adminctl deny a_4k7qzm2x",
		func(ctx context.Context, args []string) error {
			reply, err := c.admin.Deny(ctx, &pb.DenyRequest{Id: args[0]})
			if err != nil {
				return err
			}
			request := reply.GetRequest()
			return c.done(tool.JSON(request), "Denied %s: %s.", request.GetId(), display.Allows(request.GetKind(), request.GetParams()))
		})
}
