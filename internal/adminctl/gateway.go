package adminctl

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/display"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) gatewayCommand() *cobra.Command {
	request := &pb.UpdateRemoteSettingsRequest{}
	set := command("set", "Change them; allowing more needs the passphrase",
		"adminctl gateway set --add-redirect-host mcp.example.com\nadminctl gateway set --on-kill 'tailscale funnel reset'",
		func(ctx context.Context, _ []string) error {
			reply, err := c.admin.UpdateRemoteSettings(ctx, request)
			return c.showRemoteSettings(reply.GetSettings(), err)
		})
	flags := set.Flags()
	flags.Func("add-redirect-host", "let clients return to the hosts in `LIST`; loopback stands for this computer", appendList(&request.AddRedirectHosts))
	flags.Func("remove-redirect-host", "take that back for the hosts in `LIST`, and revoke their clients", appendList(&request.RemoveRedirectHosts))
	flags.Func("add-metadata-host", "fetch clients' metadata documents and keys from the hosts in `LIST`", appendList(&request.AddMetadataHosts))
	flags.Func("remove-metadata-host", "take that back for the hosts in `LIST`", appendList(&request.RemoveMetadataHosts))
	flags.Func("access-lifetime", "let a new access token last for `DURATION`, 1h at most", func(text string) error { return setDuration(&request.AccessLifetime, text) })
	flags.Func("refresh-grace", "let a refresh token be used again for `DURATION`, 1m at most", func(text string) error { return setDuration(&request.RefreshGrace, text) })
	flags.Func("on-kill", "have the kill switch run the shell `COMMAND`, to remove the ingress; empty for none", func(text string) error {
		request.OnKill = &text
		return nil
	})
	return group("gateway", "See and change the settings for remote clients", set,
		command("show", "Show them", "adminctl gateway show", func(ctx context.Context, _ []string) error {
			reply, err := c.admin.GetRemoteSettings(ctx, &pb.GetRemoteSettingsRequest{})
			return c.showRemoteSettings(reply.GetSettings(), err)
		}))
}

func (c *cli) showRemoteSettings(settings *pb.RemoteSettings, err error) error {
	if err != nil {
		return err
	}
	return c.show(tool.JSON(settings), [][]string{
		{"redirect hosts", cmp.Or(strings.Join(settings.GetRedirectHosts(), ", "), "none")},
		{"metadata hosts", cmp.Or(strings.Join(settings.GetMetadataHosts(), ", "), "none")},
		{"access lifetime", display.Duration(settings.GetAccessLifetime().AsDuration())},
		{"refresh grace", display.Duration(settings.GetRefreshGrace().AsDuration())},
		{"on kill", cmp.Or(settings.GetOnKill(), "nothing")},
	})
}
