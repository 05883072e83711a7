package adminctl

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"paddock/internal/manual"
	"paddock/internal/paths"
)

const rootExamples = `adminctl setup claude-code --workspace ~/src/shop
adminctl passphrase set
adminctl watch
adminctl changes ~/src/shop
adminctl kill`

func indent(lines ...string) string {
	return "  " + strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  ")
}

func examples(cmd *cobra.Command) (lines []string) {
	for line := range strings.Lines(cmd.Example) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

// oneExampleEach is the examples of a group.
func oneExampleEach(commands []*cobra.Command) string {
	var lines []string
	for _, cmd := range commands {
		for _, line := range examples(cmd) {
			if lines = append(lines, line); strings.Contains(line, paths.Adminctl) {
				break
			}
		}
	}
	return indent(lines...)
}

// addHelp adds the library's command, which by itself has no example and takes any word.
func addHelp(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Short, help.Long, help.Example = "Show how a command is used", "", indent("adminctl help workspace add")
	help.Args = func(_ *cobra.Command, args []string) error {
		if found, rest, _ := root.Find(args); len(rest) > 0 {
			return usageError(found, "there is no command %q", rest[0])
		}
		return nil
	}
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		walk(sub, visit)
	}
}

// Manual is the help of every command, for the man page.
func Manual() manual.Page {
	root := newCLI().root()
	root.InitDefaultVersionFlag()
	page := manual.Page{
		Program: paths.Adminctl, Summary: strings.ToLower(root.Short[:1]) + root.Short[1:],
		Environment: []manual.Entry{manual.Home, {Term: "NO_COLOR", Text: "If it is not empty, nothing is coloured."}},
	}
	walk(root, func(cmd *cobra.Command) {
		command := manual.Command{Usage: paths.Adminctl + " COMMAND [OPTION...]", Text: cmp.Or(cmd.Long, cmd.Short), Examples: examples(cmd)}
		if cmd.HasParent() {
			command.Usage = cmd.Parent().CommandPath() + " " + cmd.Use
			if cmd.HasSubCommands() {
				command.Examples = nil
			}
		}
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			value, usage := pflag.UnquoteUsage(flag)
			term := choose(flag.Shorthand == "", "", "-"+flag.Shorthand+", ") + "--" + flag.Name
			if flag.NoOptDefVal == "" {
				term += " " + value
			}
			if flag.Value.Type() != "bool" && strings.Trim(flag.DefValue, "[0]") != "" {
				usage += " (default " + flag.DefValue + ")"
			}
			command.Options = append(command.Options, manual.Entry{Term: term, Text: usage})
		})
		page.Commands = append(page.Commands, command)
	})
	return page
}
