package adminctl

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/display"
	"paddock/internal/pb"
)

func (c *cli) scheduleCommand() *cobra.Command {
	return group("schedule", "See, remove and resume the commands that clients have scheduled",
		command("list", "List every client's schedules", "adminctl schedule list", c.listSchedules),
		command("remove ID", "End a schedule; a run that has started goes on", "adminctl schedule remove s_4k7qzm2x",
			func(ctx context.Context, args []string) error {
				if _, err := c.admin.RemoveSchedule(ctx, &pb.RemoveScheduleRequest{Id: args[0]}); err != nil {
					return err
				}
				return c.done([]byte(`{"removed":true}`), "Removed %s.", args[0])
			}),
		command("resume ID", "Let a schedule that the kill switch paused run again (needs the passphrase)", "adminctl schedule resume s_4k7qzm2x",
			func(ctx context.Context, args []string) error {
				if _, err := c.admin.ResumeSchedule(ctx, &pb.ResumeScheduleRequest{Id: args[0]}); err != nil {
					return err
				}
				return c.done([]byte(`{"paused":false}`), "%s runs again.", args[0])
			}))
}

func (c *cli) listSchedules(ctx context.Context, _ []string) error {
	reply, err := c.admin.ListSchedules(ctx, &pb.ListSchedulesRequest{})
	if err != nil {
		return err
	}
	if c.json || len(reply.GetSchedules()) == 0 {
		return c.done(array(reply.GetSchedules()), "There are no schedules.")
	}
	name, err := c.workspaceNames(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "WORKSPACE", "CALLER", "WHEN", "NEXT", "MISSED", "COMMAND"}}
	for _, s := range reply.GetSchedules() {
		when := cmp.Or(s.GetCron(), "once")
		if s.GetEvery() != nil {
			when = "every " + display.Duration(s.GetEvery().AsDuration())
		}
		rows = append(rows, []string{
			s.GetId(), name(s.GetWorkspaceId()), s.GetCaller(), when, choose(s.GetPaused(), "paused", display.When(s.GetNextRun())), fmt.Sprint(s.GetMissed()), s.GetTitle(),
		})
	}
	c.out.table(rows)
	return nil
}
