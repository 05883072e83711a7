package adminctl

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	"github.com/spf13/cobra"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
	"paddock/internal/version"
)

func (c *cli) doctorCommand() *cobra.Command {
	return command("doctor", "Probe the installation and the real sandbox, and give a remedy for each fault", "adminctl doctor",
		func(ctx context.Context, _ []string) error {
			checks := c.examine(ctx)
			if c.json {
				c.out.json(array(checks))
			} else {
				var rows [][]string
				for _, check := range checks {
					rows = append(rows, []string{tool.Name(check.GetHealth()), check.GetName(), check.GetDetail()})
					if check.GetRemedy() != "" {
						rows = append(rows, []string{"", "", "remedy: " + check.GetRemedy()})
					}
				}
				c.out.table(rows)
			}
			if slices.ContainsFunc(checks, func(check *pb.Check) bool { return check.GetHealth() == pb.Health_HEALTH_FAILED }) {
				return errShown
			}
			return nil
		})
}

func (c *cli) examine(ctx context.Context) []*pb.Check {
	defer c.progress.Start("Probing")()
	c.progress.Detail("the executor and its sandbox")
	checks := slices.Concat([]*pb.Check{checkPrograms()}, c.checkExecutor(ctx), c.checkRelay())
	c.progress.Detail("the gateway")
	checks = append(checks, c.checkGateways(ctx)...)
	c.progress.Detail("the desktop")
	return append(checks, c.checkDesktop(ctx)...)
}

func checkPrograms() *pb.Check {
	for _, name := range paths.Programs {
		path, err := paths.Program(name)
		if err == nil {
			_, err = exec.LookPath(path)
		}
		if err != nil {
			return failed("programs", fault.From(err).WithHint("keep Paddock's programs together in one directory; install it again"))
		}
	}
	return &pb.Check{Name: "programs", Health: pb.Health_HEALTH_OK, Detail: "all are beside adminctl"}
}

func (c *cli) checkExecutor(ctx context.Context) []*pb.Check {
	status, err := c.admin.GetStatus(ctx, &pb.GetStatusRequest{})
	if err != nil {
		return []*pb.Check{failed("executor", err)}
	}
	running := &pb.Check{
		Name: "executor", Health: pb.Health_HEALTH_OK,
		Detail: fmt.Sprintf("version %s, process %d", status.GetVersion(), status.GetPid()),
	}
	if status.GetVersion() != version.Name {
		running.Health = pb.Health_HEALTH_WARNING
		running.Detail += ", while adminctl is version " + version.Name
		running.Remedy = "run `adminctl stop`; the next call starts the installed version"
	}
	diagnosis, err := c.admin.Diagnose(ctx, &pb.DiagnoseRequest{})
	if err != nil {
		return []*pb.Check{running, failed("diagnosis", err)}
	}
	return append([]*pb.Check{running}, diagnosis.GetChecks()...)
}

func failed(name string, err error) *pb.Check {
	f := fault.From(err)
	return &pb.Check{Name: name, Health: pb.Health_HEALTH_FAILED, Detail: f.Message, Remedy: f.Hint}
}
