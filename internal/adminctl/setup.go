package adminctl

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/clients"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

type setupOptions struct {
	workspaces []string
	scopes     []pb.Scope
	contract   *pb.ContractFile
	print      bool
}

func (c *cli) setupCommand() *cobra.Command {
	var options setupOptions
	cmd := command("setup CLIENT [DIR...]", "Add Paddock to claude-desktop, claude-code, codex, cursor or vscode",
		"adminctl setup claude-code --workspace ~/src/shop\nadminctl setup codex --workspace . --scopes read --print",
		func(ctx context.Context, args []string) error {
			if len(options.workspaces) == 0 {
				return fault.New(fault.InvalidArgument, "no workspace is named").WithHint("add --workspace DIR")
			}
			// The flag takes one directory, and the others of `--workspace A B` arrive here.
			options.workspaces = append(options.workspaces, args[1:]...)
			return c.setup(ctx, args[0], options)
		})
	cmd.Use = "setup CLIENT --workspace DIR..."
	cmd.Flags().Func("workspace", "give it the workspace `DIR`; a new one is registered with default settings (required)", appendText(&options.workspaces))
	cmd.Flags().Func("scopes", "give it the scopes in `LIST` (default: read,write,exec,git,browser)", setScopes(&options.scopes))
	contractFlag(cmd.Flags(), &options.contract, "narrow it to the contract in `FILE`")
	cmd.Flags().BoolVar(&options.print, "print", false, "only show the entry and its file")
	return cmd
}

// gateway is how a client starts this installation's.
func (c *cli) gateway(args ...string) (s server, err error) {
	if s.Args = append([]string{"stdio"}, args...); os.Getenv("PADDOCK_HOME") != "" {
		s.Env = &clients.Env{Home: string(c.executor.State)}
	}
	s.Command, err = paths.LastingProgram(paths.Gateway)
	return s, err
}

func (c *cli) setup(ctx context.Context, name string, options setupOptions) error {
	home, err := paths.Home()
	if err != nil {
		return err
	}
	client, err := clients.Find(clients.All(runtime.GOOS, home, os.Getenv), name)
	if err != nil {
		return err
	}
	var args, directories []string
	for _, word := range options.workspaces {
		dir, err := c.resolve(ctx, word)
		if err == nil {
			dir, err = paths.Abs(dir)
		}
		if err != nil {
			return err
		}
		args, directories = append(args, "--workspace", dir), append(directories, dir)
	}
	if options.scopes != nil {
		args = append(args, "--scopes", strings.Join(tool.ScopeNames(options.scopes), ","))
	}
	if options.contract != nil {
		args = append(args, "--contract", options.contract.GetPath())
	}
	gateway, err := c.gateway(args...)
	if err != nil {
		return err
	}
	if options.print {
		return c.printEntry(client, gateway)
	}

	// What the client would be refused at its first call is better said now.
	var problems []error
	session := c.executor.Session(directories, tool.DefaultScopes(), func(problem string) { problems = append(problems, errors.New(problem)) })
	defer session.Close()
	session.Contract = options.contract
	if err := session.Open(ctx); err != nil {
		return err
	} else if len(problems) > 0 {
		return fault.New(fault.InvalidArgument, "%v", problems[0])
	}
	changed, err := client.Add(clients.Server(gateway))
	if err != nil {
		return err
	}
	return c.done(marshal(struct {
		File    string `json:"file"`
		Changed bool   `json:"changed"`
	}{client.File, changed}), choose(changed, "Added Paddock to %s. Restart %s, and turn off its own shell and file tools, which Paddock cannot confine.", "%s has that entry already, for %s."), client.File, client.Title)
}

func (c *cli) printEntry(client clients.Client, gateway server) error {
	entry, err := client.Edit(nil, clients.Server(gateway))
	if err != nil {
		return err
	}
	if c.json {
		c.out.json(marshal(struct {
			File  string `json:"file"`
			Entry string `json:"entry"`
		}{client.File, string(entry)}))
		return nil
	}
	c.log.line("For %s:", client.File)
	c.out.block(string(entry))
	return nil
}
