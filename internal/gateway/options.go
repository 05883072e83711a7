package gateway

import (
	"errors"
	"flag"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"paddock/internal/ingress"
	"paddock/internal/local"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

type stdioOptions struct {
	// directories are absolute.
	directories []string
	scopes      []pb.Scope
	contract    *pb.ContractFile
}

// parseStdio reads the arguments of `stdio`. pathList stands in when they name no workspace.
func parseStdio(args []string, pathList string) (stdioOptions, error) {
	var (
		given       []string
		inWorkspace bool
		scopeList   *string
		contracts   []string
	)
	flags := flag.NewFlagSet("stdio", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("workspace", "", func(dir string) error {
		given, inWorkspace = append(given, dir), true
		return nil
	})
	flags.Func("scopes", "", func(list string) error {
		scopeList, inWorkspace = &list, false
		return nil
	})
	flags.Func("contract", "", func(name string) error {
		contracts, inWorkspace = append(contracts, name), false
		return nil
	})
	showVersion := flags.Bool("version", false, "")
	for len(args) > 0 {
		if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
			return stdioOptions{}, err
		} else if err != nil {
			return stdioOptions{}, usageError("%v", err)
		}
		if args = flags.Args(); len(args) > 0 {
			// In `--scopes read write`, the last word must not become a workspace.
			if !inWorkspace {
				return stdioOptions{}, usageError("unexpected argument %q", args[0])
			}
			given, args = append(given, args[0]), args[1:]
		}
	}
	if *showVersion {
		return stdioOptions{}, errVersion
	}

	options := stdioOptions{scopes: tool.DefaultScopes()}
	if scopeList != nil {
		var err error
		if options.scopes, err = tool.ParseScopes(*scopeList); err != nil {
			return stdioOptions{}, err
		}
	}
	if len(contracts) > 1 {
		return stdioOptions{}, usageError("a connection has one --contract at most")
	} else if len(contracts) == 1 {
		var err error
		if options.contract, err = local.ReadContract(contracts[0]); err != nil {
			return stdioOptions{}, err
		}
	}
	if len(given) == 0 {
		given = slices.DeleteFunc(filepath.SplitList(pathList), func(dir string) bool { return dir == "" })
	}
	if len(given) == 0 {
		return stdioOptions{}, usageError("no workspace is named, by --workspace or by PADDOCK_WORKSPACE")
	}
	for _, dir := range given {
		// An unset variable in a client's configuration must not come to mean the current directory.
		if dir == "" || strings.HasPrefix(dir, "--") {
			return stdioOptions{}, usageError("--workspace needs a directory")
		}
		abs, err := paths.Abs(dir)
		if err != nil {
			return stdioOptions{}, err
		}
		if !slices.Contains(options.directories, abs) {
			options.directories = append(options.directories, abs)
		}
	}
	return options, nil
}

func parseServe(args []string) (options ingress.Options, err error) {
	flags := flag.NewFlagSet("serve", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	options.Bind(flags)
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return options, err
	case err != nil:
		return options, usageError("%v", err)
	case flags.NArg() > 0:
		return options, usageError("unexpected argument %q", flags.Arg(0))
	}
	return options, nil
}
