package adminctl

import (
	"cmp"
	"context"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/install"
	"paddock/internal/fault"
	"paddock/internal/local"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/socket"
)

// desktopFlags are what `install` knows of desktopd.
type desktopFlags struct {
	cmd    *cobra.Command
	on     bool
	signer string
}

func (d *desktopFlags) bind(cmd *cobra.Command) {
	d.cmd = cmd
	cmd.Flags().BoolVar(&d.on, "desktop", false, "run desktopd too, for the desktop tools; it stays until --desktop=false")
	cmd.Flags().StringVar(&d.signer, "sign", "", "on macOS, sign desktopd as `IDENTITY` from now on, so that its permissions outlast an upgrade")
}

// desktopDaemons is desktopd, if it is wanted or was installed before. Unless onlyPrint is set, its app is made too.
func (c *cli) desktopDaemons(ctx context.Context, manager install.Manager, flags desktopFlags, onlyPrint bool) ([]install.Daemon, error) {
	wanted := flags.on || !flags.cmd.Flags().Changed("desktop") && manager.Has(paths.Desktopd)
	if flags.signer != "" && (!wanted || manager.OS != "darwin") {
		return nil, fault.New(fault.InvalidArgument, "there is nothing to sign").WithHint("--sign goes with --desktop, on macOS")
	}
	built, err := paths.LastingProgram(paths.Desktopd)
	if err != nil || !wanted {
		return nil, err
	}
	if manager.OS == "darwin" && !onlyPrint {
		if _, err := manager.State.Create(); err != nil {
			return nil, err
		}
		if cmp.Or(flags.signer, manager.Signer()) != install.AdHoc {
			c.log.line("Signing desktopd. macOS may ask for your keychain's password.")
		}
		if err := manager.Bundle(ctx, built, flags.signer); err != nil {
			return nil, err
		}
		c.log.line("Run `adminctl doctor` next, and macOS will ask for desktopd's permissions.")
	}
	return []install.Daemon{manager.Desktopd(built)}, nil
}

// startDesktopd runs one until ctx ends, if this is a Linux desktop session that has none. On macOS only launchd may.
func (c *cli) startDesktopd(ctx context.Context) (wait func()) {
	if runtime.GOOS != "linux" || cmp.Or(os.Getenv("DISPLAY"), os.Getenv("WAYLAND_DISPLAY")) == "" {
		return func() {}
	}
	if conn, err := socket.Connect(c.executor.State.DesktopSocket()); err == nil {
		conn.Close()
		return func() {}
	}
	cmd, err := startDaemon(ctx, paths.Desktopd)
	if err != nil {
		c.log.line("adminctl: the desktop tools will not work, since desktopd cannot start: %v", err)
		return func() {}
	}
	return func() { _ = cmd.Wait() } // It says for itself why it ended.
}

// checkDesktop has desktopd exercise the OS's interfaces, since the permissions are its own.
func (c *cli) checkDesktop(ctx context.Context) []*pb.Check {
	manager, err := install.Find(c.executor.State)
	installed := err == nil && manager.Has(paths.Desktopd)
	conn, err := local.Attach(c.executor.State.DesktopSocket())
	if err != nil && installed {
		return []*pb.Check{failed("desktopd", fault.New(fault.Unavailable, "it is installed as a service, and is not running").WithHint("its log, %s, says why",
			choose(runtime.GOOS == "darwin", c.executor.State.ServiceLog(paths.Desktopd), "in `journalctl --user`")))}
	} else if err != nil {
		return nil
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, local.Patience)
	defer cancel()
	reply, err := pb.NewDesktopHealthServiceClient(conn).CheckDesktop(ctx, &pb.CheckDesktopRequest{})
	if err != nil {
		return []*pb.Check{failed("desktopd", fault.New(fault.Unavailable, "it does not answer").WithHint("start it again"))}
	}
	if runtime.GOOS == "darwin" && manager.Signer() == install.AdHoc {
		return append(reply.GetChecks(), &pb.Check{
			Name: "desktopd's signature", Health: pb.Health_HEALTH_WARNING, Detail: "it is ad hoc, so each upgrade loses the permissions",
			Remedy: "run " + install.MakeIdentity + " then `adminctl install --sign \"Paddock Desktop\"`",
		})
	}
	return reply.GetChecks()
}
