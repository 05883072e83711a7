package adminctl

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/display"
	"paddock/internal/device"
	"paddock/internal/ingress"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) connectCommand() *cobra.Command {
	return connectionCommand("connect", "Print the URL and a pairing code for one remote client (needs the passphrase)",
		"adminctl connect --workspace ~/src/shop\nadminctl connect --workspace shop docs --scopes read", c.connect)
}

func (c *cli) connect(ctx context.Context, _ []string, given connection) (err error) {
	request := &pb.CreatePairingRequest{Workspaces: given.workspaces, Scopes: given.scopes, Contract: given.contract}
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
			client.GetId(), client.GetRedirectHost(), strings.Join(workspaces, ","), scopeList(client.GetScopes()), used, client.GetClientName(),
		})
	}
	c.out.table(rows)
	return nil
}
