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
	"paddock/internal/paths"
	"paddock/internal/version"
)

const usage = `Usage: paddock-gateway stdio --workspace DIR... [--scopes LIST] [--contract FILE]
       paddock-gateway serve [--listen ADDR] [--public-url URL] [--trusted-proxy LIST]
       paddock-gateway relay --public-url URL [--listen ADDR] [--state DIR] ...
       paddock-gateway relay invite LABEL | list | rename DEVICE NAME | revoke DEVICE

stdio serves Paddock's tools to the MCP client that started it, on standard input and output.
"adminctl demo DIR" prints the configuration for common clients.

  --workspace DIR...    the directories that the client may work in; may be repeated
                        (default: PADDOCK_WORKSPACE, a list separated by colons)
  --scopes LIST         what the client may do (default: read,write,exec,git,browser)
  --contract FILE       narrow it further, to one task; see "adminctl contract"

serve offers them over HTTP at /mcp, from inside a sandbox, to clients that sign in with
a code from "adminctl connect". Put a reverse proxy in front of it for HTTPS, or see
"adminctl relay pair".

  --listen ADDR         an address and port, or a port of the loopback (default: 127.0.0.1:7223)
  --public-url URL      where clients reach the proxy, such as https://paddock.example.com
  --trusted-proxy LIST  the addresses or ranges whose X-Forwarded-For is believed (default: none)

relay runs on a server, and gives each paired computer the host name LABEL.DOMAIN. It passes
their visitors' TLS on unopened.

  --public-url URL      the relay's own address, such as https://relay.example.com
  --listen ADDR         an address and port, or a port of every address (default: 443)
  --acme-directory URL  where its own certificate comes from (default: Let's Encrypt)
  --ca FILE             more authorities to trust for that server
  --cert, --key FILE    a certificate of your own instead
  --trusted-proxy LIST  the addresses or ranges of TCP balancers, which must send a PROXY header
  --state DIR           where it keeps its devices (default: "relay" in Paddock's state)

Its commands take the same --state, and --json. invite prints a code that works once.

  --name TEXT           what list calls the device (default: its label)
  --for DURATION        how long the code lasts (default: 10m, and 24h at most)

  --version             print the version
`

// Run runs the command that args name.
func Run(ctx context.Context, args []string) error {
	err := dispatch(ctx, args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		_, err = fmt.Print(usage)
	case errors.Is(err, errVersion):
		_, err = fmt.Println(paths.Gateway, version.Name)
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
