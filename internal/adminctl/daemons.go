package adminctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/install"
	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/paths"
)

// gatewayFlags are what `up` and `install` pass on to the gateway.
type gatewayFlags struct {
	given ingress.Options
	off   bool
}

func (g *gatewayFlags) bind(cmd *cobra.Command) *cobra.Command {
	g.given.Bind(cmd.Flags())
	cmd.Flags().BoolVar(&g.off, "no-gateway", false, "leave out the gateway for remote clients")
	return cmd
}

// installedOptions are those of the last `install`, if there was one.
func (c *cli) installedOptions() (options ingress.Options, err error) {
	saved, err := os.ReadFile(c.executor.State.GatewayOptions())
	if errors.Is(err, fs.ErrNotExist) {
		return options, nil
	} else if err == nil {
		err = json.Unmarshal(saved, &options)
	}
	if err != nil {
		return options, fault.New(fault.Unavailable, "cannot read %s: %v", c.executor.State.GatewayOptions(), err).WithHint("`adminctl uninstall` removes it")
	}
	return options, nil
}

// gatewayOptions lays the flags over the installed options, so that installing again after an upgrade keeps the URL.
func (c *cli) gatewayOptions(given ingress.Options) (ingress.Options, error) {
	options, err := c.installedOptions()
	if err != nil {
		return options, err
	}
	options.Listen, options.PublicURL = cmp.Or(given.Listen, options.Listen), cmp.Or(given.PublicURL, options.PublicURL)
	if len(given.TrustedProxies) > 0 {
		options.TrustedProxies = given.TrustedProxies
	}
	return options.Settle(c.executor.State)
}

func gatewayDaemon(options ingress.Options) (install.Daemon, error) {
	program, err := paths.Program(paths.Gateway)
	return install.Daemon{Program: program, Args: append([]string{"serve"}, options.Args()...)}, err
}

// awaitGateway returns the one that matches once it listens, or nothing if gone or ctx ends first.
func (c *cli) awaitGateway(ctx context.Context, gone <-chan struct{}, match func(ingress.Gateway) bool) (g ingress.Gateway, ok bool) {
	for {
		running := ingress.Running(c.executor.State)
		if at := slices.IndexFunc(running, match); at >= 0 && (running[at].Listening || c.latchThrown()) {
			return running[at], true
		}
		select {
		case <-ctx.Done():
			return g, false
		case <-gone:
			return g, false
		case <-time.After(10 * time.Millisecond):
		}
	}
}
