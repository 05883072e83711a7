package adminctl

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/display"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) jobCommand() *cobra.Command {
	return group("job", "See, attach to and stop the commands that clients run",
		command("list", "List every client's jobs, newest first", "adminctl job list", c.listJobs),
		c.attachCommand(),
		command("stop ID", "End a job and all its processes", "adminctl job stop j_4k7qzm2x", c.stopJob),
	)
}

func (c *cli) listJobs(ctx context.Context, _ []string) error {
	reply, err := c.admin.ListAllJobs(ctx, &pb.ListAllJobsRequest{})
	if err != nil {
		return err
	}
	if c.json || len(reply.GetJobs()) == 0 {
		return c.done(array(reply.GetJobs()), "There are no jobs.")
	}
	name, err := c.workspaceNames(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "STATE", "STARTED", "WORKSPACE", "WHERE", "COMMAND"}}
	for _, job := range reply.GetJobs() {
		rows = append(rows, []string{
			job.GetId(), state(job), display.When(job.GetStarted()), name(job.GetWorkspaceId()),
			cmp.Or(display.Outside(job), "sandbox"), job.GetCommand(),
		})
	}
	c.out.table(rows)
	return nil
}

func (c *cli) stopJob(ctx context.Context, args []string) error {
	reply, err := c.admin.StopAnyJob(ctx, &pb.StopAnyJobRequest{JobId: args[0]})
	if err != nil {
		return err
	}
	return c.done(tool.JSON(reply.GetJob()), "%s: %s", reply.GetJob().GetId(), state(reply.GetJob()))
}

func state(job *pb.Job) string {
	if job.GetState() == pb.JobState_JOB_STATE_EXITED {
		return fmt.Sprintf("exited %d", job.GetExitCode())
	}
	return tool.Name(job.GetState())
}
