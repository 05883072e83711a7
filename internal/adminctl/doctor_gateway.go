package adminctl

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"paddock/internal/adminctl/install"
	"paddock/internal/device"
	"paddock/internal/fault"
	"paddock/internal/ingress"
	"paddock/internal/paths"
	"paddock/internal/pb"
)

const probeTimeout = 10 * time.Second

// checkGateways takes a client's first steps, through the public URL of each gateway.
func (c *cli) checkGateways(ctx context.Context) (checks []*pb.Check) {
	running := ingress.Running(c.executor.State)
	if manager, err := install.Find(c.executor.State); err == nil && len(running) == 0 && manager.Has(paths.Gateway) {
		return []*pb.Check{failed("gateway", fault.New(fault.Unavailable, "it is installed as a service, and is not running").
			WithHint("run `adminctl install` again; after `adminctl kill --stop`, run `adminctl resume`"))}
	}
	for _, g := range running {
		check := &pb.Check{Name: "gateway", Health: pb.Health_HEALTH_OK, Detail: fmt.Sprintf("%s leads to process %d on %s", g.URL(), g.PID, g.Listen)}
		if !g.Listening {
			check.Health, check.Detail = pb.Health_HEALTH_WARNING, fmt.Sprintf("process %d does not listen on %s", g.PID, g.Listen)
			check.Remedy = "if the kill switch is thrown, run `adminctl resume`"
		} else if err := c.probeGateway(ctx, g); err != nil {
			check = failed("gateway", err)
		} else if g.PublicURL != "" && !g.Relayed && len(g.TrustedProxies) == 0 {
			check.Health, check.Detail = pb.Health_HEALTH_WARNING, check.GetDetail()+", and every visitor has the proxy's address"
			check.Remedy = "start it with --trusted-proxy 127.0.0.1, or your proxy's address, so that limits tell visitors apart"
		}
		checks = append(checks, check)
	}
	return checks
}

func (c *cli) probeGateway(ctx context.Context, g ingress.Gateway) error {
	transport := http.DefaultTransport
	if pairing, err := device.Load(c.executor.State); err == nil && g.Relayed {
		transport = pairing.Transport()
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for _, step := range []struct {
		method, path string
		status       int
	}{
		{http.MethodPost, ingress.MCPPath, http.StatusUnauthorized},
		{http.MethodGet, ingress.ResourceMetadataPath + ingress.MCPPath, http.StatusOK},
		{http.MethodGet, ingress.ServerMetadataPath, http.StatusOK},
		{http.MethodPost, ingress.TokenPath, http.StatusBadRequest},
	} {
		request, err := http.NewRequestWithContext(ctx, step.method, g.Issuer()+step.path, nil)
		if err != nil {
			return err
		}
		request.Header.Set("User-Agent", ingress.DoctorAgent)
		response, err := transport.RoundTrip(request)
		if err != nil {
			return fault.New(fault.Unavailable, "%s cannot be reached from here: %v", g.Issuer(), err).
				WithHint("check that the %s runs, that the name leads to it, and that its certificate is valid", choose(g.Relayed, "relay", "reverse proxy or tunnel"))
		}
		body, _ := io.ReadAll(io.LimitReader(response.Body, 200)) // It is only quoted.
		response.Body.Close()
		switch {
		case response.Header.Get(ingress.InstanceHeader) != g.Instance:
			return fault.New(fault.Unavailable, "%s was answered with %d by something other than this gateway", request.URL, response.StatusCode).
				WithHint("have the proxy pass /mcp, /oauth/ and /.well-known/oauth-* on to %s, with no sign-in of its own", g.Listen)
		case response.StatusCode != step.status:
			return fault.New(fault.Unavailable, "%s answered %d: %s", request.URL, response.StatusCode, strings.TrimSpace(string(body))).
				WithHint("have the proxy pass the path and the Host header on unchanged")
		}
	}
	return nil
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
