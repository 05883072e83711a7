package adminctl

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"paddock/internal/adminctl/display"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

const grantKinds = `Kinds and their parameters:
  git-push   url=URL branch=BRANCH commit=SHA
  git-fetch  url=URL
  ssh        host=HOST
  network    host=HOST:PORT
  service    service=NAME; calls within that service's methods and routes
  loopback   none; on macOS, every port of this machine's loopback
  tool       tool=NAME call=DIGEST; one call that an ask rule holds
  browser-profile  none; the logins that "browser login" saved
  browser-attach   endpoint=127.0.0.1:PORT; your own browser, with --trusted-host
  desktop    app=NAME access=observe|control; control of a terminal, editor, file manager or launcher is full host access
  desktop-screen     none; screenshots of the whole screen
  desktop-clipboard  access=read|write`

func (c *cli) grantCommand() *cobra.Command {
	return group("grant", "Allow one concrete thing for a time, beyond a workspace's settings",
		c.addGrantCommand(), c.listGrantsCommand(),
		command("revoke ID", "End a grant, and whatever relies on it", "adminctl grant revoke g_4k7qzm2x", c.revokeGrant))
}

// termFlags declares --for and --uses, which fill in the returned term.
func termFlags(flags *pflag.FlagSet, usesByDefault string) *pb.Term {
	term := &pb.Term{}
	flags.Func("for", "last for `DURATION`, such as 30m or 7d (default 24h)", func(text string) error {
		return setDuration(&term.Duration, text)
	})
	flags.Func("uses", "end after `N` uses (default: "+usesByDefault+")", func(text string) (err error) {
		term.Uses, err = parseCount(text)
		return err
	})
	return term
}

func (c *cli) addGrantCommand() *cobra.Command {
	request := &pb.AddGrantRequest{}
	cmd := command("add KIND [KEY=VALUE...]", "Give a grant before a call asks for it (needs the passphrase)",
		"adminctl grant add ssh --workspace . --for 2h host=build\nadminctl grant add network --workspace shop --uses 3 host=example.com:443",
		func(ctx context.Context, args []string) error { return c.addGrant(ctx, request, args[0], args[1:]) })
	cmd.Long = cmd.Short + "\n\n" + grantKinds
	cmd.Flags().Func("workspace", "the workspace `DIR` that it holds in (required)", setText(&request.Workspace))
	cmd.Flags().Func("caller", "only for the caller `ID` (default: every caller that has the workspace)", setText(&request.Caller))
	request.Term = termFlags(cmd.Flags(), "any number")
	return cmd
}

func (c *cli) addGrant(ctx context.Context, request *pb.AddGrantRequest, kind string, params []string) (err error) {
	var known bool
	if request.Kind, known = tool.ParseName[pb.GrantKind](kind); !known {
		return fault.New(fault.InvalidArgument, "there is no kind of grant %q", kind).
			WithHint("the kinds are %s", strings.Join(tool.EnumNames(request.GetKind().Descriptor()), ", "))
	}
	for _, param := range params {
		key, value, ok := strings.Cut(param, "=")
		if !ok {
			return fault.New(fault.InvalidArgument, "%q is not KEY=VALUE", param).WithHint("`adminctl grant add --help` lists each kind's parameters")
		}
		request.Params = append(request.Params, &pb.Param{Key: key, Value: value})
	}
	if request.GetWorkspace() == "" {
		return fault.New(fault.InvalidArgument, "--workspace is missing").WithHint("a grant holds in one workspace; `--workspace .` names the current directory")
	}
	if request.Workspace, err = c.resolve(ctx, request.GetWorkspace()); err != nil {
		return err
	}
	reply, err := c.admin.AddGrant(ctx, request)
	if err != nil {
		return err
	}
	if reply.GetWarning() != "" {
		c.log.line("%s", reply.GetWarning())
	}
	return c.granted(reply.GetGrant())
}

func (c *cli) granted(grant *pb.Grant) error {
	return c.done(tool.JSON(grant), "Granted %s: %s, for %s.", grant.GetId(), display.Allows(grant.GetKind(), grant.GetParams()), display.Term(grant))
}

func (c *cli) listGrantsCommand() *cobra.Command {
	request := &pb.ListGrantsRequest{}
	cmd := command("list", "List the grants that are in force", "adminctl grant list\nadminctl grant list --workspace shop",
		func(ctx context.Context, _ []string) error { return c.listGrants(ctx, request) })
	cmd.Flags().Func("workspace", "only those of the workspace `DIR`", setText(&request.Workspace))
	return cmd
}

func (c *cli) listGrants(ctx context.Context, request *pb.ListGrantsRequest) error {
	if err := c.resolveFlag(ctx, &request.Workspace); err != nil {
		return err
	}
	reply, err := c.admin.ListGrants(ctx, request)
	if err != nil {
		return err
	}
	if c.json || len(reply.GetGrants()) == 0 {
		return c.done(array(reply.GetGrants()), "There are no grants.")
	}
	name, err := c.workspaceNames(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{"ID", "WORKSPACE", "CALLER", "EXPIRES", "USES LEFT", "ALLOWS"}}
	for _, grant := range reply.GetGrants() {
		rows = append(rows, []string{
			grant.GetId(), name(grant.GetWorkspaceId()), cmp.Or(grant.GetCaller(), "any"), display.When(grant.GetExpires()),
			choose(grant.UsesLeft == nil, "any", fmt.Sprint(grant.GetUsesLeft())), display.Allows(grant.GetKind(), grant.GetParams()),
		})
	}
	c.out.table(rows)
	return nil
}

func (c *cli) revokeGrant(ctx context.Context, args []string) error {
	reply, err := c.admin.RevokeGrant(ctx, &pb.RevokeGrantRequest{Id: args[0]})
	if err != nil {
		return err
	}
	grant := reply.GetGrant()
	return c.done(tool.JSON(grant), "Revoked %s: %s.", grant.GetId(), display.Allows(grant.GetKind(), grant.GetParams()))
}
