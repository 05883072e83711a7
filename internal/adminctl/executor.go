package adminctl

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/display"
	"paddock/internal/fault"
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
			if c.json {
				c.out.json(tool.JSON(status))
				return nil
			}
			c.out.table([][]string{
				{"executor", fmt.Sprintf("%s, process %d, started %s%s", status.GetVersion(), status.GetPid(),
					choose(status.GetOnDemand(), "on demand ", ""), display.When(status.GetStarted()))},
				{"state", status.GetStateDir()},
				{"kill switch", choose(status.GetKilled(), "THROWN: every call is refused until `adminctl resume`", "not thrown")},
				{"passphrase", choose(status.GetPassphraseSet(), "set", "not set: nothing can be widened until `adminctl passphrase set`")},
				{"workspaces", fmt.Sprint(status.GetWorkspaces())},
				{"running jobs", fmt.Sprint(status.GetRunningJobs())},
				{"audit records", fmt.Sprint(status.GetAuditRecords())},
			})
			return nil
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

func (c *cli) upCommand() *cobra.Command {
	return command("up", "Run the executor in the foreground, until it is interrupted or stopped", "adminctl up", c.up)
}

func (c *cli) up(ctx context.Context, _ []string) error {
	starting, cancel := context.WithTimeout(ctx, local.Patience)
	defer cancel()
	unlock, err := c.executor.LockStart(starting)
	if err != nil {
		return err
	}
	defer unlock()
	if err := c.makeWay(starting); err != nil {
		return err
	}
	cmd := c.executor.Command()
	cmd.Stderr = os.Stderr
	exited, err := c.executor.Start(starting, cmd)
	if cmd.Process != nil {
		// One that was started for the foreground never stays behind.
		terminate := func() { _ = cmd.Process.Signal(syscall.SIGTERM) }
		defer terminate()
		defer context.AfterFunc(ctx, terminate)()
	}
	if err != nil {
		return err
	}
	unlock()
	_ = c.done(fmt.Appendf(nil, `{"pid":%d}`, cmd.Process.Pid), "The executor is running as process %d. Ctrl-C stops it.", cmd.Process.Pid)
	if err := <-exited; local.Refused(err) {
		return local.ErrRunning
	} else if err != nil {
		return fault.New(fault.Unavailable, "the executor ended with %v", err).WithHint("run `adminctl doctor`")
	}
	return nil
}

// makeWay asks an executor that was started on demand to exit.
func (c *cli) makeWay(ctx context.Context) error {
	conn, err := local.Attach(c.executor.State.LocalSocket())
	var greeting *pb.GreetResponse
	if err == nil {
		defer conn.Close()
		greeting, err = pb.NewSessionServiceClient(conn).Greet(ctx, &pb.GreetRequest{})
	}
	if err != nil {
		// If there is one at all, it is on its way out.
		pid, _, err := c.executor.Holder()
		if err != nil {
			return err
		}
		return c.executor.AwaitExit(ctx, pid)
	}
	if exited, err := c.executor.Yield(ctx, conn, greeting); exited || err != nil {
		return err
	}
	return fault.New(fault.Conflict, "an executor is already running as process %d%s", greeting.GetPid(),
		choose(greeting.GetOnDemand(), ", and is busy", "")).WithHint("`adminctl stop` stops it and its jobs")
}
