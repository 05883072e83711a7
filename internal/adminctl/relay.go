package adminctl

import (
	"cmp"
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

// checkRelay reports on the tunnel and the certificate, if there is a pairing.
func (c *cli) checkRelay() []*pb.Check {
	state := c.executor.State
	pairing, err := device.Load(state)
	if err != nil {
		return []*pb.Check{failed("relay", err)}
	} else if !pairing.Paired() {
		return nil
	}
	tunnel := &pb.Check{Name: "relay", Health: pb.Health_HEALTH_WARNING}
	checks := []*pb.Check{tunnel}
	running := ingress.Running(state)
	at := slices.IndexFunc(running, func(g ingress.Gateway) bool { return g.Relayed && g.Listening })
	status, _ := device.ReadJSON[device.Status](device.StatusFile(state)) // With none, it is still dialling.
	switch {
	case at < 0:
		tunnel.Detail = "this computer is paired as " + pairing.URL + ", and no gateway serves that"
		tunnel.Remedy = choose(c.latchThrown(), "run `adminctl resume`", "run `adminctl up` or `adminctl install`, with --public-url ''")
	case status.Instance != running[at].Instance || !status.Connected && status.TunnelProblem.Message == "":
		tunnel.Detail, tunnel.Remedy = "the gateway is dialling "+pairing.Relay, "run `adminctl doctor` again in a moment"
	case !status.Connected:
		tunnel.Health, tunnel.Detail, tunnel.Remedy = pb.Health_HEALTH_FAILED, status.TunnelProblem.Message, status.TunnelProblem.Hint
	default:
		tunnel.Health, tunnel.Detail = pb.Health_HEALTH_OK, "the tunnel to "+pairing.Relay+" is up"
		if problem := status.CertificateProblem; problem.Message != "" || !status.Certified {
			health := pb.Health_HEALTH_WARNING
			if problem.Message != "" && !status.Certified {
				health = pb.Health_HEALTH_FAILED
			}
			checks = append(checks, &pb.Check{Name: "certificate", Health: health, Detail: cmp.Or(problem.Message, "the first one is on order"), Remedy: problem.Hint})
		}
	}
	if pairing.Directory == "" {
		return append(checks, &pb.Check{Name: "CAA", Health: pb.Health_HEALTH_OK, Detail: "the relay could get its own certificate for " +
			device.Host(pairing.URL) + ", unless a CAA record leaves that name to the account that issued yours"})
	}
	keys, _ := device.ReadJSON[device.Keys](device.KeysFile(state)) // With none, there is no account to name.
	for i, record := range pairing.CAA(keys) {
		if i == 0 {
			checks = append(checks, &pb.Check{Name: "CAA", Health: pb.Health_HEALTH_OK, Detail: "the relay could get its own certificate for this name, unless DNS has these records:"})
		}
		checks = append(checks, &pb.Check{Name: "CAA", Health: pb.Health_HEALTH_OK, Detail: record})
	}
	return checks
}
