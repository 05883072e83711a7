// Package gateway is the command line of paddock-gateway, the program that MCP
// clients talk to. It holds no policy: the executor judges every call.
package gateway

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"paddock/internal/fault"
	"paddock/internal/manual"
	"paddock/internal/paths"
)

// Run runs the command that args name.
func Run(ctx context.Context, args []string) error {
	err := dispatch(ctx, args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		_, err = fmt.Print(manual.Gateway.Help())
	case errors.Is(err, errVersion):
		_, err = fmt.Print(manual.Version(paths.Gateway))
	}
	return err
}

var errVersion = errors.New("the version was asked for")

func dispatch(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return usageError("a command is missing")
	}
	switch args[0] {
	case "stdio":
		options, err := parseStdio(args[1:], os.Getenv("PADDOCK_WORKSPACE"))
		if err != nil {
			return err
		}
		return serveStdio(ctx, options)
	case "serve":
		options, err := parseServe(args[1:])
		if err != nil {
			return err
		}
		return serve(ctx, options)
	case "relay":
		return runRelay(ctx, args[1:])
	case confinedCommand:
		return serveInside(ctx, args[1:])
	case "help", "-h", "-help", "--help":
		return flag.ErrHelp
	case "version", "-version", "--version":
		return errVersion
	default:
		return usageError("there is no command %q", args[0])
	}
}

func usageError(format string, args ...any) error {
	return fault.New(fault.InvalidArgument, format, args...).
		WithHint("the usage is `paddock-gateway stdio --workspace DIR...`, `paddock-gateway serve` or `paddock-gateway relay`; --help has the rest")
}

// Report writes an error for the operator, who finds it in the client's log.
func Report(w io.Writer, err error) {
	f := fault.From(err)
	fmt.Fprintf(w, "%s: %s\n", paths.Gateway, f.Message)
	if f.Hint != "" {
		fmt.Fprintf(w, "%s: hint: %s\n", paths.Gateway, f.Hint)
	}
}
