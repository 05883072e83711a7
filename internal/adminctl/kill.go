package adminctl

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"paddock/internal/fault"
	"paddock/internal/latch"
	"paddock/internal/local"
	"paddock/internal/pb"
	"paddock/internal/sandbox/native"
	"paddock/internal/unconfined"
)

const (
	// killWait leaves the rest of a second for ending the jobs without the executor.
	killWait = 400 * time.Millisecond
	exitWait = 3 * time.Second
)

func (c *cli) killCommand() *cobra.Command {
	var stop bool
	cmd := command("kill", "Throw the kill switch: end every job, and refuse every call until resume",
		"adminctl kill\nadminctl kill --stop",
		func(ctx context.Context, _ []string) error {
			outcome, err := c.kill(context.WithoutCancel(ctx), stop)
			if err != nil {
				return err
			}
			return c.done(marshal(outcome), "%s Every call is refused until `adminctl resume`.", outcome)
		})
	cmd.Flags().BoolVar(&stop, "stop", false, "also stop the executor, by force if it does not answer")
	return cmd
}

func (c *cli) resumeCommand() *cobra.Command {
	return command("resume", "Reset the kill switch (needs the passphrase)", "adminctl resume",
		func(ctx context.Context, _ []string) error {
			if _, err := c.admin.Resume(ctx, &pb.ResumeRequest{}); err != nil {
				return err
			}
			return c.done([]byte(`{"killed":false}`), "Calls are accepted again.")
		})
}

type killOutcome struct {
	Killed    bool    `json:"killed"`
	Answered  bool    `json:"executor_answered"`
	JobsEnded *uint32 `json:"jobs_ended,omitempty"`
	Stopped   bool    `json:"stopped"`
}

func (o killOutcome) String() string {
	if o.JobsEnded == nil {
		return "The kill switch is thrown. No executor answered, so any jobs were ended directly."
	}
	return fmt.Sprintf("The kill switch is thrown. Jobs ended: %d.", *o.JobsEnded)
}

// kill takes every step, whichever of them fail.
func (c *cli) kill(ctx context.Context, stop bool) (killOutcome, error) {
	latchErr := c.throwLatch()
	jobs, askErr := c.askToKill(ctx)
	answered := askErr == nil
	var endErr, stopErr error
	if !answered {
		_, boxErr := native.EndRecorded(c.executor.State.Sandboxes())
		_, hostErr := unconfined.EndRecorded(c.executor.State.HostJobs())
		endErr = errors.Join(boxErr, hostErr)
	}
	if stop {
		stopErr = c.forceStop(ctx, answered)
	}
	switch {
	case latchErr != nil && !answered:
		return killOutcome{}, fault.New(fault.Unavailable, "the kill switch is NOT thrown: %v", latchErr).
			WithHint("close the MCP clients, and check the owner and mode of %s", c.executor.State.Latch())
	case endErr != nil || stopErr != nil:
		return killOutcome{}, fault.New(fault.Unavailable, "the kill switch is thrown, but something may still be running: %v", errors.Join(endErr, stopErr)).
			WithHint("run `adminctl kill --stop` again")
	}
	outcome := killOutcome{Killed: true, Answered: answered, Stopped: stop}
	if answered {
		outcome.JobsEnded = &jobs
	}
	return outcome, nil
}

func (c *cli) throwLatch() error {
	if _, err := c.executor.State.Create(); err != nil {
		return err
	}
	l, err := latch.Open(c.executor.State.Latch())
	if err != nil {
		return err
	}
	return errors.Join(l.Throw(), l.Close())
}

func (c *cli) askToKill(ctx context.Context) (jobs uint32, err error) {
	conn, err := local.Attach(c.executor.State.AdminSocket())
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, killWait)
	defer cancel()
	reply, err := pb.NewAdminServiceClient(conn).Kill(ctx, &pb.KillRequest{})
	return reply.GetJobsEnded(), err
}

func (c *cli) forceStop(ctx context.Context, responsive bool) error {
	if responsive {
		polite, cancel := context.WithTimeout(ctx, exitWait)
		defer cancel()
		if _, err := c.executor.Stop(polite); err == nil {
			return nil
		}
	}
	pid, running, err := c.executor.Holder()
	if err != nil || !running {
		return err
	}
	if pid <= 1 {
		return errors.New("the executor's lock names no process")
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, exitWait)
	defer cancel()
	return c.executor.AwaitExit(ctx, pid)
}
