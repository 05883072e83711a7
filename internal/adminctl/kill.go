package adminctl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/install"
	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/latch"
	"paddock/internal/local"
	"paddock/internal/pb"
	"paddock/internal/sandbox/native"
	"paddock/internal/unconfined"
)

const (
	// killWait leaves the rest of a second for ending the jobs without the executor.
	killWait   = 400 * time.Millisecond
	exitWait   = 3 * time.Second
	onKillWait = 20 * time.Second
)

func (c *cli) killCommand() *cobra.Command {
	var stop bool
	cmd := command("kill", "Throw the kill switch: end every job, revoke every remote client, and refuse every call until resume",
		"adminctl kill\nadminctl kill --stop",
		func(ctx context.Context, _ []string) error {
			outcome, err := c.kill(context.WithoutCancel(ctx), stop)
			if err != nil {
				return err
			}
			return c.done(marshal(outcome), "%s Every call is refused until `adminctl resume`.", outcome)
		})
	cmd.Flags().BoolVar(&stop, "stop", false, "also unload the services and stop the daemons, by force if they do not answer")
	return cmd
}

func (c *cli) resumeCommand() *cobra.Command {
	return command("resume", "Reset the kill switch (needs the passphrase)", "adminctl resume",
		func(ctx context.Context, _ []string) error {
			if _, err := c.admin.Resume(ctx, &pb.ResumeRequest{}); err != nil {
				return err
			}
			if err := c.withServices(ctx, install.Manager.Start); err != nil {
				return fault.New(fault.Unavailable, "calls are accepted again, but the services did not start: %v", err).WithHint("%s", fault.From(err).Hint)
			}
			schedules, _ := c.admin.ListSchedules(ctx, &pb.ListSchedulesRequest{}) // It is only a reminder.
			paused := slices.ContainsFunc(schedules.GetSchedules(), (*pb.Schedule).GetPaused)
			return c.done([]byte(`{"killed":false}`), "Calls are accepted again.%s", choose(paused, " Schedules stay paused until `adminctl schedule resume`.", ""))
		})
}

type killOutcome struct {
	Killed    bool    `json:"killed"`
	Answered  bool    `json:"executor_answered"`
	JobsEnded *uint32 `json:"jobs_ended,omitempty"`
	Stopped   bool    `json:"stopped"`
	// RanOnKill is set if the operator has a command for removing ingress, and it succeeded.
	RanOnKill bool `json:"ran_on_kill,omitempty"`
}

func (o killOutcome) String() string {
	jobs := "No executor answered, so any jobs were ended directly."
	if o.JobsEnded != nil {
		jobs = fmt.Sprintf("Jobs ended: %d.", *o.JobsEnded)
	}
	return "The kill switch is thrown. " + jobs + choose(o.RanOnKill, " Your command for removing ingress ran.", "")
}

// kill takes every step, whichever of them fail.
func (c *cli) kill(ctx context.Context, stop bool) (killOutcome, error) {
	latchErr := c.throwLatch()
	gatewaysDue := time.Now().Add(killWait)
	jobs, askErr := c.askToKill(ctx)
	answered := askErr == nil
	var endErr, stopErr error
	if !answered {
		_, boxErr := native.EndRecorded(c.executor.State.Sandboxes())
		_, hostErr := unconfined.EndRecorded(c.executor.State.HostJobs())
		endErr = errors.Join(boxErr, hostErr)
	}
	// An executor that is only slow would go on taking calls, and no new one starts without a latch that it can write.
	if latchErr != nil && !answered {
		endErr = errors.Join(endErr, c.forceStop(ctx, false))
	}
	endErr = errors.Join(endErr, c.endGateways(gatewaysDue, func(g ingress.Gateway) bool { return g.Listening }))
	if stop {
		stopErr = errors.Join(c.withServices(ctx, install.Manager.Stop), c.stopGateways(), c.forceStop(ctx, answered))
	}
	ranOnKill, onKillErr := c.runOnKill(ctx)
	switch {
	case latchErr != nil && !answered && endErr == nil:
		return killOutcome{}, fault.New(fault.Unavailable, "the executor and all jobs were ended, but the kill switch is NOT thrown: %v", latchErr).
			WithHint("close the MCP clients, and run `adminctl kill` again as soon as %s can be written", c.executor.State.Latch())
	case latchErr != nil && !answered:
		return killOutcome{}, fault.New(fault.Unavailable, "the kill switch is NOT thrown: %v", latchErr).
			WithHint("close the MCP clients, and check the owner and mode of %s", c.executor.State.Latch())
	case endErr != nil || stopErr != nil:
		return killOutcome{}, fault.New(fault.Unavailable, "the kill switch is thrown, but something may still be running: %v", errors.Join(endErr, stopErr)).
			WithHint("run `adminctl kill --stop` again")
	case onKillErr != nil:
		return killOutcome{}, fault.New(fault.Unavailable, "the kill switch is thrown, but your command for removing ingress failed: %v", onKillErr).
			WithHint("no gateway listens; remove the tunnel or proxy by hand, and check the command with `adminctl gateway show`")
	}
	outcome := killOutcome{Killed: true, Answered: answered, Stopped: stop, RanOnKill: ranOnKill}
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
	// It is the operator's own file, whatever made the state read-only.
	if errors.Is(err, fs.ErrPermission) && os.Chmod(c.executor.State.Latch(), 0o600) == nil {
		l, err = latch.Open(c.executor.State.Latch())
	}
	if err != nil {
		return err
	}
	return errors.Join(l.Throw(), l.Close())
}

func (c *cli) latchThrown() bool {
	l, err := latch.Open(c.executor.State.Latch())
	if err != nil {
		return true
	}
	defer l.Close() //nolint:errcheck // Nothing was written.
	return l.Thrown()
}

// endGateways waits until no gateway matches. One that still does when it is due is hung, and is killed.
func (c *cli) endGateways(due time.Time, match func(ingress.Gateway) bool) error {
	for forced := false; ; time.Sleep(5 * time.Millisecond) {
		left := slices.DeleteFunc(ingress.Running(c.executor.State), func(g ingress.Gateway) bool { return !match(g) })
		switch {
		case len(left) == 0 && forced:
			_, err := native.EndRecorded(c.executor.State.Gateways())
			return err
		case len(left) == 0:
			return nil
		case time.Since(due) > exitWait:
			return fmt.Errorf("the gateway (process %d) has not exited", left[0].PID)
		case time.Now().After(due):
			for _, g := range left {
				forced, _ = true, syscall.Kill(g.PID, syscall.SIGKILL) // The next look tells.
			}
		}
	}
}

func (c *cli) stopGateways() error {
	for _, g := range ingress.Running(c.executor.State) {
		_ = syscall.Kill(g.PID, syscall.SIGTERM) // endGateways deals with one that stays.
	}
	return c.endGateways(time.Now().Add(exitWait), func(ingress.Gateway) bool { return true })
}

// runOnKill runs the operator's command for removing ingress, if there is one.
func (c *cli) runOnKill(ctx context.Context) (ran bool, err error) {
	if _, err := os.Stat(c.executor.State.OnKill()); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, onKillWait)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", c.executor.State.OnKill())
	// The current directory may be a workspace.
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	if output, err := cmd.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return false, fmt.Errorf("%w: %.300s", err, strings.Join(strings.Fields(string(output)), " "))
	}
	return true, nil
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
