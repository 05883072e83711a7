package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"paddock/internal/device"
	"paddock/internal/fault"
	"paddock/internal/gateway/relay"
	"paddock/internal/ingress"
	"paddock/internal/paths"
)

// relayOperands are what each of the owner's commands takes.
var relayOperands = map[relay.Verb][]string{relay.Invite: {"LABEL"}, relay.List: {}, relay.Rename: {"DEVICE", "NAME"}, relay.Revoke: {"DEVICE"}}

func relayUsageError(format string, args ...any) error {
	return fault.New(fault.InvalidArgument, format, args...).
		WithHint("the usage is `paddock-gateway relay --public-url URL`, or `relay` with invite, list, rename or revoke; --help has the rest")
}

// parseRelay adds --state to flags, and returns it with the operands, which may stand between them.
func parseRelay(flags *flag.FlagSet, args []string) (dir string, operands []string, err error) {
	flags.SetOutput(io.Discard)
	flags.Func("state", "", func(text string) (err error) {
		if text == "" {
			return errors.New("it is empty")
		}
		dir, err = paths.Abs(text)
		return err
	})
	for len(args) > 0 {
		if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
			return "", nil, err
		} else if err != nil {
			return "", nil, relayUsageError("%v", err)
		}
		if args = flags.Args(); len(args) > 0 {
			operands, args = append(operands, args[0]), args[1:]
		}
	}
	if dir != "" {
		return dir, operands, nil
	}
	state, err := paths.FindState()
	return state.Relay(), operands, err
}

func runRelay(ctx context.Context, args []string) (err error) {
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		return orderRelay(ctx, relay.Verb(args[0]), args[1:])
	}
	var o relay.Options
	var operands []string
	flags := flag.NewFlagSet("relay", flag.ContinueOnError)
	flags.StringVar(&o.URL, "public-url", "", "")
	flags.StringVar(&o.Listen, "listen", ":443", "")
	flags.StringVar(&o.Directory, "acme-directory", "", "")
	flags.StringVar(&o.CertFile, "cert", "", "")
	flags.StringVar(&o.KeyFile, "key", "", "")
	flags.Func("ca", "", func(path string) (err error) {
		o.Authorities, err = device.ReadAuthorities(path)
		return err
	})
	flags.Func("trusted-proxy", "", ingress.AppendRanges(&o.Balancers))
	switch o.Dir, operands, err = parseRelay(flags, args); {
	case err != nil:
		return err
	case len(operands) > 0:
		return relayUsageError("unexpected argument %q; a command comes before its flags", operands[0])
	case o.URL == "":
		return relayUsageError("--public-url is missing")
	}
	if o.URL, err = device.ParseRelay(o.URL); err != nil {
		return err
	}
	if o.Directory, err = device.ChooseDirectory(o.Directory, o.CertFile, o.KeyFile); err != nil {
		return err
	}
	if !strings.Contains(o.Listen, ":") {
		o.Listen = ":" + cmp.Or(o.Listen, "443")
	}
	return relay.Serve(ctx, o)
}

func orderRelay(ctx context.Context, verb relay.Verb, args []string) error {
	names, known := relayOperands[verb]
	if !known {
		return relayUsageError("the relay has no command %q", verb)
	}
	order, flags := relay.Order{Verb: verb}, flag.NewFlagSet(string(verb), flag.ContinueOnError)
	asJSON := flags.Bool("json", false, "")
	if verb == relay.Invite {
		flags.StringVar(&order.Name, "name", "", "")
		flags.DurationVar(&order.Life, "for", relay.CodeLife, "")
	}
	dir, operands, err := parseRelay(flags, args)
	switch {
	case err != nil:
		return err
	case len(operands) < len(names):
		return relayUsageError("%s is missing", names[len(operands)])
	case len(operands) > len(names):
		return relayUsageError("unexpected argument %q", operands[len(names)])
	}
	for i, operand := range operands {
		*[]*string{&order.Device, &order.Name}[i] = operand
	}
	devices, err := relay.Give(ctx, dir, order)
	switch {
	case err != nil:
	case *asJSON && verb == relay.List:
		err = json.NewEncoder(os.Stdout).Encode(devices)
	case *asJSON:
		err = json.NewEncoder(os.Stdout).Encode(devices[0])
	case verb == relay.Invite:
		d := devices[0]
		_, err = fmt.Printf("On the computer that is to be %s, run:\n\n  adminctl relay pair %s %s\n\nThe code works once, until %s.\n",
			d.Host, d.Relay, d.Code, d.Expires.Local().Format(time.DateTime+" MST"))
	case len(devices) == 0:
		_, err = fmt.Println("No device is paired. `paddock-gateway relay invite LABEL` gives a code for one.")
	default:
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "HOST\tSTATE\tADDRESS\tNAME")
		for _, d := range devices {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", d.Host, d.State, cmp.Or(d.Address, "-"), d.Name)
		}
		err = table.Flush()
	}
	return err
}
