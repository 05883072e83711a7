package adminctl

import (
	"bytes"
	"context"
	"errors"
	"os"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/clients"
	"paddock/internal/fault"
	"paddock/internal/paths"
	"paddock/internal/tool"
)

func (c *cli) setupCommand() *cobra.Command {
	var onlyPrint bool
	cmd := connectionCommand("setup CLIENT", "Add Paddock to "+oneOf(clients.Names()),
		"adminctl setup claude-code --workspace ~/src/shop\nadminctl setup codex --workspace . --scopes read --print",
		func(ctx context.Context, args []string, given connection) error {
			return c.setup(ctx, args[0], given, onlyPrint)
		})
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "only show the entry and its file")
	return cmd
}

// gateway is how a client starts this installation's.
func (c *cli) gateway(args ...string) (s clients.Server, err error) {
	if s.Args = append([]string{"stdio"}, args...); os.Getenv("PADDOCK_HOME") != "" {
		s.Env = &clients.Env{Home: string(c.executor.State)}
	}
	s.Command, err = paths.LastingProgram(paths.Gateway)
	return s, err
}

func (c *cli) setup(ctx context.Context, name string, options connection, onlyPrint bool) error {
	home, err := paths.Home()
	if err != nil {
		return err
	}
	client, err := clients.Find(clients.All(runtime.GOOS, home, os.Getenv), name)
	if err != nil {
		return err
	}
	directories, err := c.directories(ctx, options)
	if err != nil {
		return err
	}
	var args []string
	for _, dir := range directories {
		args = append(args, "--workspace", dir)
	}
	if !slices.Equal(options.scopes, tool.DefaultScopes()) {
		args = append(args, "--scopes", scopeList(options.scopes))
	}
	if options.contract != nil {
		args = append(args, "--contract", options.contract.GetPath())
	}
	gateway, err := c.gateway(args...)
	if err != nil {
		return err
	}
	if onlyPrint {
		// The executor is not asked, since it would register them.
		for _, dir := range directories {
			if info, err := os.Stat(dir); err != nil || !info.IsDir() {
				return fault.New(fault.NotFound, "there is no directory %s", dir).WithHint("create it, or correct the path")
			}
		}
		return c.printEntry(client, gateway)
	}

	// What the client would be refused at its first call is better said now.
	var problems []error
	session := c.executor.Session(directories, options.scopes, func(problem string) { problems = append(problems, errors.New(problem)) })
	defer session.Close()
	session.Contract = options.contract
	if err := session.Open(ctx); err != nil {
		return err
	} else if len(problems) > 0 {
		return fault.New(fault.InvalidArgument, "%v", problems[0])
	}
	changed, oldArgs, err := client.Add(gateway)
	if err != nil {
		return err
	}
	outcome := marshal(struct {
		File    string   `json:"file"`
		Changed bool     `json:"changed"`
		OldArgs []string `json:"old_args,omitempty"`
	}{client.File, changed, oldArgs})
	switch {
	case !changed:
		return c.done(outcome, "%s has that entry already, for %s.", client.File, client.Title)
	case oldArgs != nil:
		return c.done(outcome, "Changed Paddock's entry in %s, whose arguments were: %s. Restart %s.", client.File, fault.Words(oldArgs...), client.Title)
	}
	return c.done(outcome, "Added Paddock to %s. Restart %s, and turn off its own shell and file tools, which Paddock cannot confine.", client.File, client.Title)
}

func (c *cli) printEntry(client clients.Client, gateway clients.Server) error {
	entry, err := client.Edit(nil, gateway)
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
	c.out.json(bytes.TrimSpace(entry)) // Its strings are JSON's, in TOML too.
	return nil
}
