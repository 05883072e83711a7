package adminctl

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"paddock/internal/device"
	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/paths"
	"paddock/internal/pb"
	"paddock/internal/tool"
)

func (c *cli) relayCommand() *cobra.Command {
	request := &pb.PairRelayRequest{}
	pair := command("pair URL [CODE]", "Trade a relay's code for a public host name (needs the passphrase)",
		"adminctl relay pair https://relay.example.com\nadminctl relay pair relay.example.com CODE --cert chain.pem --key key.pem",
		func(ctx context.Context, args []string) error { return c.pairRelay(ctx, request, args) })
	file := func(name, usage string, target *string) {
		pair.Flags().Func(name, usage, func(text string) (err error) {
			if err = setText(target)(text); err == nil {
				*target, err = paths.Abs(text)
			}
			return err
		})
	}
	pair.Flags().Func("acme-directory", "get certificates from the ACME server at `URL` (default: Let's Encrypt)", setText(&request.AcmeDirectory))
	file("cert", "serve the certificate chain in `FILE` instead, which is read again as you renew it", &request.CertFile)
	file("key", "the `FILE` with that certificate's key", &request.KeyFile)
	file("ca", "also trust the authorities in `FILE`, for the relay and the ACME server", &request.CaFile)
	return group("relay", "Be reached through a relay, with no inbound port", pair,
		command("unpair", "Drop the tunnel, and forget the credential and the keys", "adminctl relay unpair", c.unpairRelay))
}

func (c *cli) pairRelay(ctx context.Context, request *pb.PairRelayRequest, args []string) (err error) {
	if request.Relay, err = device.ParseRelay(args[0]); err != nil {
		return err
	}
	directory, err := device.ChooseDirectory(request.GetAcmeDirectory(), request.GetCertFile(), request.GetKeyFile())
	if err != nil {
		return err
	}
	if len(args) > 1 {
		request.Code = args[1]
	} else if request.Code, err = c.terminal.ask(ctx, "The relay's code: "); errors.Is(err, errNoTerminal) {
		return fault.New(fault.InvalidArgument, "CODE is missing").WithHint("the relay's owner makes one with `paddock-gateway relay invite LABEL`")
	} else if err != nil {
		return err
	}
	c.preview().line("Anyone will be able to reach this computer's sign-in page through %s.", request.GetRelay())
	if directory != "" {
		c.preview().line("Its certificates will come from %s, whose terms you accept and which may publish its host name.", device.Host(directory))
	}
	reply, err := c.admin.PairRelay(ctx, request)
	if err != nil {
		return err
	}
	next := "Start the gateway with `adminctl up` or `adminctl install`, without --public-url."
	if slices.ContainsFunc(ingress.Running(c.executor.State), func(g ingress.Gateway) bool { return g.PublicURL == "" || g.Relayed }) {
		// So that a `connect` which follows prints the new URL.
		waiting, cancel := context.WithTimeout(ctx, exitWait)
		defer cancel()
		c.awaitGateway(waiting, nil, func(g ingress.Gateway) bool { return g.Relayed })
		next = "The running gateway moves there, so its clients must connect again."
	}
	return c.done(tool.JSON(reply), "Paired as %s. %s `adminctl doctor` then checks the way in.", reply.GetUrl(), next)
}

func (c *cli) unpairRelay(ctx context.Context, _ []string) error {
	reply, err := c.admin.UnpairRelay(ctx, &pb.UnpairRelayRequest{})
	if err != nil {
		return err
	}
	if err := c.endGateways(time.Now().Add(exitWait), func(g ingress.Gateway) bool { return g.Relayed && g.Listening }); err != nil {
		return err
	}
	if reply.GetUrl() == "" {
		return c.done(tool.JSON(reply), "This computer is not paired with a relay.")
	}
	return c.done(tool.JSON(reply), "This computer is no longer %s.%s", reply.GetUrl(),
		choose(reply.GetRelayTold(), "", " The relay could not be told, so have its owner revoke the device."))
}
