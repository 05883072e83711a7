package adminctl

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/display"
	"paddock/internal/local"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) statusCommand() *cobra.Command {
	return command("status", "Show the executor, the kill switch and what is running", "adminctl status",
		func(ctx context.Context, _ []string) error {
			status, err := c.admin.GetStatus(ctx, &pb.GetStatusRequest{})
			if err != nil {
				return err
			}
			return c.show(tool.JSON(status), [][]string{
				{"executor", fmt.Sprintf("%s, process %d, started %s%s", status.GetVersion(), status.GetPid(),
					choose(status.GetOnDemand(), "on demand ", ""), display.When(status.GetStarted()))},
				{"state", status.GetStateDir()},
				{"kill switch", choose(status.GetKilled(), "THROWN: every call is refused until `adminctl resume`", "not thrown")},
				{"passphrase", choose(status.GetPassphraseSet(), "set", "not set: nothing can be widened until `adminctl passphrase set`")},
				{"workspaces", fmt.Sprint(status.GetWorkspaces())},
				{"gateway", cmp.Or(strings.Join(status.GetUrls(), ", "), "none listens")},
				{"remote clients", fmt.Sprint(status.GetConnections())},
				{"running jobs", fmt.Sprint(status.GetRunningJobs())},
				{"audit records", fmt.Sprint(status.GetAuditRecords())},
			})
		})
}

func (c *cli) stopCommand() *cobra.Command {
	return command("stop", "Stop the executor and its jobs; the next call starts a new one", "adminctl stop",
		func(ctx context.Context, _ []string) error {
			ctx, cancel := context.WithTimeout(ctx, local.Patience)
			defer cancel()
			stopped, err := c.executor.Stop(ctx)
			if err != nil {
				return err
			}
			return c.done(fmt.Appendf(nil, `{"stopped":%t}`, stopped), "%s",
				choose(stopped, "The executor has stopped.", "No executor is running."))
		})
}
