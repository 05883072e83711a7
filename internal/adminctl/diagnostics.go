package adminctl

import (
	"context"

	"github.com/spf13/cobra"

	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) diagnosticsCommand() *cobra.Command {
	show := func(ctx context.Context, _ []string) error {
		reply, err := c.admin.GetDiagnostics(ctx, &pb.GetDiagnosticsRequest{})
		if err != nil {
			return err
		}
		return c.done(tool.JSON(reply), "%s", choose(reply.GetEnabled(),
			"Diagnostics are enabled: a client with that scope sees this computer's load, disks, processes and ports.", "Diagnostics are disabled."))
	}
	return group("diagnostics", "Decide whether host_info may describe this computer",
		command("show", "Say whether diagnostics are enabled", "adminctl diagnostics show", show),
		command("enable", "Let clients with the scope diagnostics use it (needs the passphrase)", "adminctl diagnostics enable",
			func(ctx context.Context, _ []string) error {
				if _, err := c.admin.EnableDiagnostics(ctx, &pb.EnableDiagnosticsRequest{}); err != nil {
					return err
				}
				return show(ctx, nil)
			}),
		command("disable", "Refuse host_info to every client", "adminctl diagnostics disable",
			func(ctx context.Context, _ []string) error {
				if _, err := c.admin.DisableDiagnostics(ctx, &pb.DisableDiagnosticsRequest{}); err != nil {
					return err
				}
				return show(ctx, nil)
			}))
}
