package adminctl

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"paddock/internal/fault"
	"paddock/internal/ingress"
)

// daemonOptions are what `up` and `install` take, and what `install` remembers.
type daemonOptions struct {
	ingress.Options
	NoGateway bool `json:"no_gateway,omitempty"`
}

// withDaemonOptions gives a command the flags, laid over the installed options, so that installing again after an upgrade changes none.
func (c *cli) withDaemonOptions(use, short, example string, run func(context.Context, daemonOptions) error) (cmd *cobra.Command) {
	var given daemonOptions
	cmd = command(use, short, example, func(ctx context.Context, _ []string) error {
		options, err := c.installedOptions()
		if err != nil {
			return err
		}
		cmd.Flags().Visit(func(flag *pflag.Flag) {
			switch flag.Name {
			case "listen":
				options.Listen = given.Listen
			case "public-url":
				options.PublicURL = given.PublicURL
			case "trusted-proxy":
				options.TrustedProxies = given.TrustedProxies
			case "no-gateway":
				options.NoGateway = given.NoGateway
			}
		})
		if options.Options, err = options.Settle(c.executor.State); err != nil {
			return err
		}
		return run(ctx, options)
	})
	given.Bind(cmd.Flags())
	cmd.Flags().BoolVar(&given.NoGateway, "no-gateway", false, "leave out the gateway for remote clients")
	return cmd
}

// installedOptions are those of the last `install`, if there was one.
func (c *cli) installedOptions() (options daemonOptions, err error) {
	saved, err := os.ReadFile(c.executor.State.GatewayOptions())
	if err == nil {
		err = json.Unmarshal(saved, &options)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return options, fault.New(fault.Unavailable, "cannot read %s: %v", c.executor.State.GatewayOptions(), err).WithHint("`adminctl uninstall` removes it")
	}
	options.Options, err = options.Settle(c.executor.State)
	return options, err
}

func serveArgs(options ingress.Options) []string { return append([]string{"serve"}, options.Args()...) }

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
