package adminctl

import (
	"context"
	"fmt"
	"io"
	"net/http"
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
