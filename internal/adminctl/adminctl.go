// Package adminctl is the operator's command line.
//
// It grants nothing by itself: the executor checks the passphrase for whatever
// widens. What it prints may come from a model, a file or a job, so all of it
// passes through a printer, which lets nothing control the terminal.
package adminctl

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"paddock/internal/adminctl/progress"
	"paddock/internal/fault"
	"paddock/internal/local"
	"paddock/internal/manual"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
	"paddock/internal/version"
)

// errShown fails a command whose output already says why.
var errShown = errors.New("the command failed")

// cli is one run of adminctl.
type cli struct {
	json           bool
	passphraseFile string
	// given is the passphrase, once it has been asked for.
	given string

	executor local.Executor
	conn     *local.Redialer
	admin    pb.AdminServiceClient
	out, log *printer
	terminal terminal
	// progress is for long work: `defer c.progress.Start("Copying")()`. It is nil unless a person is watching.
	progress *progress.Line
}

// Run runs the command that args name. It has already printed any error that it returns.
func Run(ctx context.Context, args []string) error {
	c := newCLI()
	root := c.root()
	addHelp(root)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	c.conn.Close()
	if err == nil {
		err = c.out.err
	}
	if err != nil && !errors.Is(err, errShown) {
		// A bad flag ends the parsing before it reaches a later --json.
		c.json = c.json || slices.Contains(args, "--json")
		c.report(fault.From(err))
	}
	return err
}

func newCLI() *cli {
	c := &cli{out: &printer{w: os.Stdout}, log: &printer{w: os.Stderr}}
	c.conn = local.NewRedialer(func(ctx context.Context) (*local.Conn, error) {
		return c.executor.Dial(ctx, c.executor.State.AdminSocket())
	})
	c.admin = pb.NewAdminServiceClient(adminConn{c.conn, c})
	return c
}

func (c *cli) root() *cobra.Command {
	root := group(paths.Adminctl, "Decide what MCP clients may do through Paddock, and see what they did",
		c.statusCommand(), c.doctorCommand(), c.upCommand(), c.stopCommand(), c.watchCommand(), c.callCommand(),
		c.workspaceCommand(), c.grantCommand(), c.requestsCommand(), c.approveCommand(), c.denyCommand(),
		c.jobCommand(), c.scheduleCommand(), c.changesCommand(), c.undoCommand(), c.auditCommand(), c.contractCommand(), c.proofCommand(),
		c.browserCommand(), c.serviceCommand(), c.diagnosticsCommand(), c.passphraseCommand(),
		c.connectCommand(), c.clientCommand(), c.gatewayCommand(), c.relayCommand(), c.installCommand(), c.uninstallCommand(),
		c.killCommand(), c.resumeCommand(), c.backupCommand(), c.restoreCommand(), c.demoCommand(), c.setupCommand(), c.completionCommand(),
	)
	root.Example, root.Version = indent(rootExamples), version.Name
	root.SetVersionTemplate(manual.Version(paths.Adminctl))
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentFlags().BoolVar(&c.json, "json", false, "print JSON, for errors too")
	root.PersistentFlags().StringVar(&c.passphraseFile, "passphrase-file", "", "read the passphrase from `FILE` instead of the terminal")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usageError(cmd, "%v", err) })
	root.PersistentPreRunE = func(*cobra.Command, []string) (err error) {
		c.offerProgress()
		c.executor, err = local.Find()
		return err
	}
	walk(root, c.offerCompletions)
	return root
}

func (c *cli) report(err *fault.Error) {
	if c.json {
		c.out.json(tool.JSON(err.Proto()))
		return
	}
	c.log.line("adminctl: %s", err.Message)
	if err.Hint != "" {
		c.log.line("hint: %s", err.Hint)
	}
}

// group makes a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Example: oneExampleEach(commands), Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fault.New(fault.InvalidArgument, "there is no command %q", args[0]).
					WithHint("did you mean %s?", strings.Join(near, " or "))
			}
			return usageError(cmd, "there is no command %q", args[0])
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// command makes a command that takes the arguments which use shows: NAME is
// required, [NAME] optional, and [NAME...] any number.
func command(use, short, example string, run func(ctx context.Context, args []string) error) *cobra.Command {
	names := strings.Fields(use)[1:]
	return &cobra.Command{
		Use: use, Short: short, Example: indent(example),
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) < len(names) && names[len(args)][0] != '[':
				return usageError(cmd, "%s is missing", names[len(args)])
			case len(args) > len(names) && !strings.HasSuffix(use, "...]"):
				return usageError(cmd, "unexpected argument %q", args[len(names)])
			case slices.Contains(args, ""):
				// An unset shell variable must not come to mean the current directory.
				return usageError(cmd, "an argument is empty")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), args) },
	}
}

func usageError(cmd *cobra.Command, format string, args ...any) error {
	return fault.New(fault.InvalidArgument, format, args...).WithHint("see `%s --help`", cmd.CommandPath())
}
