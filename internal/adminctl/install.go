package adminctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/install"
	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/local"
	"paddock/internal/paths"
)

func (c *cli) installCommand() *cobra.Command {
	var desktop desktopFlags
	var onlyPrint bool
	cmd := c.withDaemonOptions("install", "Run the daemons as services that start when you log in",
		"adminctl install --public-url https://paddock.example.com --trusted-proxy 127.0.0.1\nadminctl install --print",
		func(ctx context.Context, options daemonOptions) error {
			return c.install(ctx, options, desktop, onlyPrint)
		})
	desktop.bind(cmd)
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "show the service files, and change nothing")
	return cmd
}

func (c *cli) install(ctx context.Context, options daemonOptions, desktop desktopFlags, onlyPrint bool) error {
	manager, managerErr := install.Find(c.executor.State)
	gateway, gatewayErr := paths.LastingProgram(paths.Gateway)
	if err := cmp.Or(managerErr, gatewayErr); err != nil {
		return err
	}
	desktopd, err := c.desktopDaemons(ctx, manager, desktop, onlyPrint)
	if err != nil {
		return err
	}
	daemons := append([]install.Daemon{{Program: c.executor.Program, Args: []string{"--service"}}}, desktopd...)
	if !options.NoGateway {
		daemons = append(daemons, install.Daemon{Program: gateway, Args: serveArgs(options.Options)})
	}
	units := make([]install.Unit, len(daemons))
	for i, daemon := range daemons {
		var err error
		if units[i], err = manager.Render(daemon); err != nil {
			return err
		}
	}
	outcome := struct {
		Services []install.Unit `json:"services"`
		URL      string         `json:"url,omitempty"`
	}{Services: units}
	if !onlyPrint {
		var err error
		if outcome.URL, err = c.startServices(ctx, manager, units, options); err != nil {
			return err
		}
	}
	if c.json {
		c.out.json(marshal(outcome))
		return nil
	}
	for _, unit := range units {
		if c.out.line("%s%s", choose(onlyPrint, "# ", "Installed and started "), unit.Path); onlyPrint {
			c.out.block(unit.Content)
		}
	}
	if outcome.URL != "" {
		c.out.line("The gateway serves %s. `adminctl connect --workspace DIR` gives a pairing code.", outcome.URL)
	}
	if !onlyPrint && runtime.GOOS == "linux" {
		c.out.line("They stop when you log out, unless you run `loginctl enable-linger`.")
	}
	return nil
}

func (c *cli) startServices(ctx context.Context, manager install.Manager, units []install.Unit, options daemonOptions) (url string, err error) {
	if options.Listen.Port() == 0 {
		return "", fault.New(fault.InvalidArgument, "a service needs a fixed port").WithHint("give one with --listen")
	}
	if _, err := c.executor.State.Create(); err != nil {
		return "", err
	}
	defer c.progress.Start("Starting the services")()
	earlier := ingress.Running(c.executor.State)
	if err := manager.Install(ctx, units); err != nil {
		return "", err
	}
	if err := paths.Replace(c.executor.State.GatewayOptions(), marshal(options), 0o600); err != nil || options.NoGateway {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, local.Patience)
	defer cancel()
	running, ok := c.awaitGateway(ctx, nil, func(g ingress.Gateway) bool {
		return g.Listen == options.Listen && !slices.ContainsFunc(earlier, func(old ingress.Gateway) bool { return old.Instance == g.Instance })
	})
	if !ok {
		where := choose(runtime.GOOS == "darwin", c.executor.State.ServiceLog(paths.Gateway), "`journalctl --user -u "+units[len(units)-1].Name+"`")
		return "", fault.New(fault.Unavailable, "the services are installed, but the gateway has not come up on %s", options.Listen).
			WithHint("its log, %s, says why; end any gateway that you started by hand", where)
	}
	return running.URL(), nil
}

func (c *cli) uninstallCommand() *cobra.Command {
	return command("uninstall", "Stop and remove the services; workspaces, clients and the audit log stay", "adminctl uninstall",
		func(ctx context.Context, _ []string) error {
			manager, err := install.Find(c.executor.State)
			if err != nil {
				return err
			}
			units := manager.Installed()
			if err := manager.Uninstall(ctx, units); err != nil {
				return err
			}
			if err := os.Remove(c.executor.State.GatewayOptions()); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return c.done(fmt.Appendf(nil, `{"removed":%d}`, len(units)), "%s", choose(len(units) > 0, "The services are removed.", "No service is installed."))
		})
}

// withServices applies Start or Stop to the installed services, if there are any.
func (c *cli) withServices(ctx context.Context, apply func(install.Manager, context.Context, []install.Unit) error) error {
	manager, err := install.Find(c.executor.State)
	if err != nil {
		return err
	}
	return apply(manager, ctx, manager.Installed())
}
