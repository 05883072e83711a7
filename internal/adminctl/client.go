package adminctl

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/display"
	"paddock/internal/device"
	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) connectCommand() *cobra.Command {
	request := &pb.CreatePairingRequest{Scopes: tool.DefaultScopes()}
	cmd := command("connect [DIR...]", "Print the URL and a pairing code for one remote client (needs the passphrase)",
		"adminctl connect --workspace ~/src/shop\nadminctl connect --workspace shop docs --scopes read",
		func(ctx context.Context, args []string) error {
			// The flag takes one directory, and the others of `--workspace A B` arrive here.
			if request.Workspaces = append(request.Workspaces, args...); len(request.GetWorkspaces()) == len(args) {
				return fault.New(fault.InvalidArgument, "no workspace is named").WithHint("add --workspace DIR")
			}
			return c.connect(ctx, request)
		})
	cmd.Use = "connect --workspace DIR..."
	cmd.Flags().Func("workspace", "give the client the workspace `DIR`; a new one is registered with default settings (required)", appendText(&request.Workspaces))
	cmd.Flags().Func("scopes", "give it the scopes in `LIST` (default: read,write,exec,git,browser)", setScopes(&request.Scopes))
	contractFlag(cmd.Flags(), &request.Contract, "narrow it to the contract in `FILE`")
	return cmd
}

func (c *cli) connect(ctx context.Context, request *pb.CreatePairingRequest) (err error) {
	for i, word := range request.GetWorkspaces() {
		if request.Workspaces[i], err = c.resolve(ctx, word); err != nil {
			return err
		}
	}
	options, err := c.installedOptions()
	if err != nil {
		return err
	}
	c.preview().line("One remote client will get %s, with the scopes %s.", strings.Join(request.GetWorkspaces(), " and "), strings.Join(tool.ScopeNames(request.GetScopes()), ", "))
	if request.GetContract() != nil {
		examined, err := c.admin.ExamineContract(ctx, &pb.ExamineContractRequest{Contract: request.GetContract()})
		if err != nil {
			return err
		}
		c.preview().block("Its contract:\n  " + strings.Join(examined.GetTerms(), "\n  "))
		c.warnOf(examined)
	}
	reply, err := c.admin.CreatePairing(ctx, request)
	if err != nil {
		return err
	}
	gateway, running := ingress.Gateway{Options: options.Options}, ingress.Running(c.executor.State)
	if pairing, err := device.Load(c.executor.State); err == nil && gateway.PublicURL == "" {
		gateway.PublicURL = pairing.URL
	}
	for _, g := range running {
		if !gateway.Listening || g.PublicURL != "" {
			gateway = g
		}
	}
	if len(running) == 0 {
		c.log.line("No gateway is running. Start one with `adminctl up` or `adminctl install`.")
	}
	if c.json {
		c.out.json(marshal(struct {
			Code    string    `json:"code"`
			URL     string    `json:"url"`
			ID      string    `json:"id"`
			Expires time.Time `json:"expires"`
		}{reply.GetCode(), gateway.URL(), reply.GetConnection().GetId(), reply.GetExpires().AsTime()}))
		return nil
	}
	c.out.block("\nAdd this URL to the client:\n\n  " + gateway.URL() + "\n\nThen type this code on the page that opens:\n\n  " + reply.GetCode() + "\n\n")
	c.out.line("It works once, until %s. `adminctl client revoke %s` takes it back, before or after.",
		reply.GetExpires().AsTime().Local().Format(time.TimeOnly), reply.GetConnection().GetId())
	if gateway.PublicURL == "" {
		c.out.line("Only clients on this computer can reach that URL. ChatGPT and Claude need `adminctl relay pair`, or a reverse proxy and its address in --public-url.")
	}
	return nil
}

func (c *cli) clientCommand() *cobra.Command {
	return group("client", "See and revoke the remote clients",
		command("list", "List the connected clients, with their last use", "adminctl client list", c.listClients),
		command("revoke ID", "End a client's tokens, calls, jobs and grants, or an unused pairing code", "adminctl client revoke c_4k7qzm2x",
			func(ctx context.Context, args []string) error {
				reply, err := c.admin.RevokeConnection(ctx, &pb.RevokeConnectionRequest{Id: args[0]})
				if err != nil {
					return err
				}
				revoked := reply.GetConnection()
				return c.done(tool.JSON(revoked), "Revoked %s (%s).", revoked.GetId(), cmp.Or(revoked.GetClientName(), "an unused pairing code"))
			}))
}

func (c *cli) listClients(ctx context.Context, _ []string) error {
	reply, err := c.admin.ListConnections(ctx, &pb.ListConnectionsRequest{})
	if err != nil {
		return err
	}
	if c.json || len(reply.GetConnections()) == 0 {
		return c.done(array(reply.GetConnections()), "No remote client is connected. `adminctl connect --workspace DIR` connects one.")
	}
	name, err := c.workspaceNames(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "RETURNS TO", "WORKSPACES", "SCOPES", "LAST USE", "NAME"}}
	for _, client := range reply.GetConnections() {
		var workspaces []string
		for _, id := range client.GetWorkspaceIds() {
			workspaces = append(workspaces, name(id))
		}
		used := "never"
		if client.GetLastUsed() != nil {
			used = display.When(client.GetLastUsed()) + " from " + client.GetLastAddress()
		}
		rows = append(rows, []string{
			client.GetId(), client.GetRedirectHost(), strings.Join(workspaces, ","), strings.Join(tool.ScopeNames(client.GetScopes()), ","), used, client.GetClientName(),
		})
	}
	c.out.table(rows)
	return nil
}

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
	switch {
	case err != nil:
	case c.json:
		c.out.json(tool.JSON(settings))
	default:
		c.out.table([][]string{
			{"redirect hosts", cmp.Or(strings.Join(settings.GetRedirectHosts(), ", "), "none")},
			{"metadata hosts", cmp.Or(strings.Join(settings.GetMetadataHosts(), ", "), "none")},
			{"access lifetime", display.Duration(settings.GetAccessLifetime().AsDuration())},
			{"refresh grace", display.Duration(settings.GetRefreshGrace().AsDuration())},
			{"on kill", cmp.Or(settings.GetOnKill(), "nothing")},
		})
	}
	return err
}
