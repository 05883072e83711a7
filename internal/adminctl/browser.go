package adminctl

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) browserCommand() *cobra.Command {
	return group("browser", "Look after the browser that clients drive",
		command("login DIR [URL]", "Open a workspace's lasting browser profile, so that you can sign in to sites",
			"adminctl browser login . https://staging.example.com", c.loginBrowser),
	)
}

func (c *cli) loginBrowser(ctx context.Context, args []string) error {
	display, err := displayVariables()
	if err != nil {
		return err
	}
	workspace, err := c.resolve(ctx, args[0])
	if err != nil {
		return err
	}
	if !c.json {
		c.log.line("Sign in in the window that opens, then close it.")
	}
	reply, err := c.admin.LoginBrowser(ctx, &pb.LoginBrowserRequest{Workspace: workspace, Url: strings.Join(args[1:], ""), Display: display})
	if err != nil {
		return err
	}
	if len(reply.GetBlocked()) > 0 && !c.json {
		c.log.line("The workspace's network settings kept the window from %s.", strings.Join(reply.GetBlocked(), ", "))
	}
	return c.done(tool.JSON(reply), "The profile is saved. A client may use it once you run %s.",
		fault.Command("adminctl", "grant", "add", "browser-profile", "--workspace", workspace))
}

// displayVariables lead to this terminal's screen, which the executor may have been started without.
func displayVariables() (variables []string, err error) {
	if runtime.GOOS == "darwin" {
		return nil, nil
	}
	if os.Getenv("DISPLAY") == "" && os.Getenv("WAYLAND_DISPLAY") == "" {
		return nil, fault.New(fault.Unavailable, "there is no screen to show the browser on").WithHint("run this in a desktop session, or through `ssh -X`")
	}
	// The browser gets a HOME of its own, where X would look for this in vain.
	if home, err := paths.Home(); err == nil && os.Getenv("XAUTHORITY") == "" {
		variables = append(variables, "XAUTHORITY="+filepath.Join(home, ".Xauthority"))
	}
	for _, name := range []string{"DISPLAY", "XAUTHORITY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR", "XDG_SESSION_TYPE"} {
		if value := os.Getenv(name); value != "" {
			variables = append(variables, name+"="+value)
		}
	}
	return variables, nil
}
