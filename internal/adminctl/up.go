package adminctl

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/local"
	"paddock/internal/paths"
)

func (c *cli) upCommand() *cobra.Command {
	return c.withDaemonOptions("up", "Run the daemons in the foreground, until they are interrupted or stopped",
		"adminctl up\nadminctl up --public-url https://paddock.example.com --trusted-proxy 127.0.0.1", c.up)
}

// up ends all the daemons when any of them ends.
func (c *cli) up(ctx context.Context, options daemonOptions) error {
	ctx, endAll := context.WithCancel(ctx)
	defer endAll()
	starting, cancel := context.WithTimeout(ctx, local.Patience)
	defer cancel()
	pid, executorExited, err := c.startExecutor(ctx, starting)
	if err != nil {
		return err
	}
	awaitDesktopd := c.startDesktopd(ctx)
	defer func() {
		endAll()
		awaitDesktopd()
	}()
	started, text := struct {
		PID int    `json:"pid"`
		URL string `json:"url,omitempty"`
	}{PID: pid}, fmt.Sprintf("The executor is running as process %d", pid)

	var gatewayErr error
	gatewayGone := make(chan struct{})
	if options.NoGateway {
		close(gatewayGone)
	} else if cmd, err := startDaemon(ctx, paths.Gateway, serveArgs(options.Options)...); err != nil {
		endAll()
		<-executorExited //nolint:errcheck // It was told to exit, and the gateway's error is the one to report.
		return fault.New(fault.Unavailable, "cannot start the gateway: %v", err).WithHint("run `adminctl doctor`")
	} else {
		go func() {
			if err := cmd.Wait(); ctx.Err() == nil {
				gatewayErr = err
			}
			endAll()
			close(gatewayGone)
		}()
		if running, ok := c.awaitGateway(ctx, gatewayGone, func(g ingress.Gateway) bool { return g.PID == cmd.Process.Pid }); ok {
			started.URL, text = running.URL(), text+", and the gateway serves "+running.URL()
		}
	}
	if ctx.Err() == nil {
		_ = c.done(marshal(started), "%s. Ctrl-C stops it.", text)
	}

	err = <-executorExited
	endAll()
	<-gatewayGone
	switch {
	case local.Refused(err):
		return local.ErrRunning
	case gatewayErr != nil:
		return fault.New(fault.Unavailable, "the gateway ended with %v", gatewayErr).WithHint("the lines above say why; --no-gateway runs the executor alone")
	case err != nil:
		return fault.New(fault.Unavailable, "the executor ended with %v", err).WithHint("run `adminctl doctor`")
	}
	return nil
}

// startExecutor starts one that ends with life, in place of any that was started on demand.
func (c *cli) startExecutor(life, starting context.Context) (pid int, exited <-chan error, err error) {
	unlock, err := c.executor.LockStart(starting)
	if err != nil {
		return 0, nil, err
	}
	defer unlock()
	if err := c.executor.MakeWay(starting); err != nil {
		return 0, nil, err
	}
	cmd := c.executor.Command()
	cmd.Stderr = os.Stderr
	exited, err = c.executor.Start(starting, cmd)
	if cmd.Process == nil {
		return 0, nil, err
	}
	terminate := func() { _ = cmd.Process.Signal(syscall.SIGTERM) }
	if context.AfterFunc(life, terminate); err != nil {
		terminate()
	}
	return cmd.Process.Pid, exited, err
}

// startDaemon starts one of Paddock's programs, and asks it to end when ctx does.
func startDaemon(ctx context.Context, name string, args ...string) (*exec.Cmd, error) {
	program, err := paths.LastingProgram(name)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr, cmd.Cancel = os.Stderr, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd, cmd.Start()
}
