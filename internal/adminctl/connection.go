package adminctl

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"paddock/internal/fault"
	"paddock/internal/local"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

// connection is what one client is given, by `setup`, `connect` or `call`.
type connection struct {
	// workspaces are as they were typed.
	workspaces []string
	scopes     []pb.Scope
	contract   *pb.ContractFile
}

func connectionFlags(flags *pflag.FlagSet, workspaceUsage string) *connection {
	given := &connection{scopes: tool.DefaultScopes()}
	flags.Func("workspace", workspaceUsage, appendText(&given.workspaces))
	flags.Func("scopes", "give only the scopes in `LIST` (default: "+scopeList(given.scopes)+")", func(list string) (err error) {
		given.scopes, err = tool.ParseScopes(list)
		return err
	})
	flags.Func("contract", "narrow it to the contract in `FILE`", func(name string) (err error) {
		given.contract, err = local.ReadContract(name)
		return err
	})
	return given
}

// scopeList is as --scopes takes it.
func scopeList(scopes []pb.Scope) string { return strings.Join(tool.ScopeNames(scopes), ",") }

// connectionCommand makes a command that takes the arguments in use, and then --workspace DIR...
func connectionCommand(use, short, example string, run func(ctx context.Context, args []string, given connection) error) *cobra.Command {
	var given *connection
	own := len(strings.Fields(use)) - 1
	cmd := command(use+" [DIR...]", short, example, func(ctx context.Context, args []string) error {
		if len(given.workspaces) == 0 {
			return fault.New(fault.InvalidArgument, "no workspace is named").WithHint("add --workspace DIR")
		}
		// The flag takes one directory, and the others of `--workspace A B` arrive here.
		given.workspaces = append(given.workspaces, args[own:]...)
		return run(ctx, args[:own], *given)
	})
	cmd.Use = use + " --workspace DIR..."
	given = connectionFlags(cmd.Flags(), "give the client the workspace `DIR`; a new one is registered with default settings (required)")
	return cmd
}

// directories are the absolute paths of its workspaces, registered or not.
func (c *cli) directories(ctx context.Context, given connection) (directories []string, err error) {
	for _, word := range given.workspaces {
		directory, err := c.resolve(ctx, word)
		if err == nil {
			directory, err = paths.Abs(directory)
		}
		if err != nil {
			return nil, err
		}
		directories = append(directories, directory)
	}
	return directories, nil
}
