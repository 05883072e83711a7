// Package front is what a stranger on the network meets: it checks where a request
// comes from and is meant for, limits its rate, and routes it to OAuth or to MCP.
//
// It runs confined, and the executor trusts nothing that it says of a token.
package front

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"paddock/internal/fault"
	"paddock/internal/gateway/bridge"
	"paddock/internal/gateway/oauth"
	"paddock/internal/ingress"
	"paddock/internal/local"
	"paddock/internal/pb"
	"paddock/internal/socket"
	"paddock/internal/tool"
)

const slowUpload = 100 * time.Millisecond

type front struct {
	options  ingress.Options
	instance string
	mux      *http.ServeMux
	mcp      *bridge.HTTP
	judge    pb.OAuthServiceClient
	reports  *rate.Limiter
}

// holder is a request's token, and what the executor said of it.
type holder struct {
	token string
	*pb.AuthenticateResponse
}

type holderKey struct{}

// New makes the handler of a gateway with settled options.
func New(options ingress.Options, instance string, executor *local.Redialer) (http.Handler, error) {
	tools, err := bridge.New(bridge.Config{
		Scopes: func(ctx context.Context) []pb.Scope { return ctx.Value(holderKey{}).(holder).GetScopes() },
		Call: func(ctx context.Context, t *tool.Tool, request proto.Message) tool.Answer {
			return executor.Call(ctx, t, ctx.Value(holderKey{}).(holder).token, request)
		},
	})
	if err != nil {
		return nil, err
	}
	f := &front{
		options: options, instance: instance, mux: http.NewServeMux(), mcp: tools.HTTP(),
		judge: pb.NewOAuthServiceClient(newTurnstile(executor)), reports: rate.NewLimiter(2, 20),
	}
	f.mux.HandleFunc(ingress.MCPPath, f.serveMCP)
	f.mux.HandleFunc(ingress.MCPPath+"/{$}", f.serveMCP)
	f.mux.HandleFunc("GET "+ingress.HealthPath, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "ok")
	})
	oauth.Mount(f.mux, options.Issuer(), f.judge, func(r *http.Request) { f.report(r, pb.Step_STEP_DISCOVERY, "") })
	return f, nil
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(ingress.InstanceHeader, f.instance)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	address := visitor(r, f.options.TrustedProxies)
	r = r.WithContext(context.WithValue(socket.WithOrigin(r.Context(), f.options.Issuer(), address), addressKey{}, address))
	if problem := misdirected(r, f.options.Issuer()); problem != "" {
		f.report(r, pb.Step_STEP_ARRIVAL, problem)
		http.Error(w, problem, http.StatusForbidden)
		return
	}
	f.mux.ServeHTTP(w, r)
}

// report tells the executor of a step that it would not see, for doctor, which does not count itself.
func (f *front) report(r *http.Request, step pb.Step, problem string) {
	if r.UserAgent() != ingress.DoctorAgent && f.reports.Allow() {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		_, _ = f.judge.ReportStep(ctx, &pb.ReportStepRequest{Step: step, Problem: problem})
	}
}

// visitor is the nearest address that is not a trusted proxy's. Each proxy appends
// the address that it saw, so whatever stands further left is the visitor's own claim.
func visitor(r *http.Request, trusted []netip.Prefix) netip.Addr {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	address := peer.Addr().Unmap()
	for _, hop := range slices.Backward(strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")) {
		next, err := netip.ParseAddr(strings.TrimSpace(hop))
		if err != nil || !slices.ContainsFunc(trusted, func(proxy netip.Prefix) bool { return proxy.Contains(address) }) {
			break
		}
		address = next.Unmap()
	}
	return address
}

// misdirected says why a request may be a web page's, which can reach the loopback under a name of its own.
func misdirected(r *http.Request, issuer string) (problem string) {
	scheme, _, _ := strings.Cut(issuer, ":")
	if named, _ := ingress.Origin(scheme + "://" + r.Host); named != issuer && !namesListener(r) {
		return fmt.Sprintf("the request is for the host %q, and this gateway is %s", tool.Clip(r.Host, 100), issuer)
	}
	for _, origin := range r.Header.Values("Origin") {
		if origin != issuer && (origin != "http://"+r.Host || !namesListener(r)) {
			return fmt.Sprintf("the request comes from a page of %q, and this gateway is %s", tool.Clip(origin, 100), issuer)
		}
	}
	return ""
}

// namesListener holds for a health check, and for a proxy that puts its upstream's address in Host.
func namesListener(r *http.Request) bool {
	own, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	return ingress.IsLoopback((&url.URL{Host: r.Host}).Hostname()) || own != nil && own.String() == r.Host
}

func (f *front) serveMCP(w http.ResponseWriter, r *http.Request) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") || token == "" {
		f.report(r, pb.Step_STEP_CHALLENGE, "")
		f.challenge(w, "", "this needs a bearer token; `adminctl connect` gives the code to sign in with")
		return
	}
	// gRPC would refuse to carry it.
	if len(token) > 256 || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		f.challenge(w, "invalid_token", "the access token is malformed")
		return
	}
	who, ok := f.authenticate(w, r, token)
	if !ok {
		return
	}
	arrived := time.Now()
	f.mcp.Serve(w, r.WithContext(context.WithValue(r.Context(), holderKey{}, holder{token, who})), who.GetCaller(), func() bool {
		// A token that expires during an upload must get a challenge, on which the client refreshes it.
		if time.Since(arrived) > slowUpload {
			_, ok = f.authenticate(w, r, token)
		}
		return ok
	})
}

// authenticate has answered the request unless the token is good.
func (f *front) authenticate(w http.ResponseWriter, r *http.Request, token string) (*pb.AuthenticateResponse, bool) {
	who, err := f.judge.Authenticate(socket.WithToken(r.Context(), token), &pb.AuthenticateRequest{})
	switch {
	case err == nil:
	case fault.From(err).OAuth == "invalid_token", fault.Is(err, fault.Killed):
		f.challenge(w, "invalid_token", fault.From(err).Message)
	default:
		oauth.WriteError(w, err)
	}
	return who, err == nil
}

// challenge is the answer of RFC 6750, which names no error to a request that had no token, and of RFC 9728.
func (f *front) challenge(w http.ResponseWriter, name, description string) {
	header := fmt.Sprintf("resource_metadata=%q", f.options.Issuer()+ingress.ResourceMetadataPath+ingress.MCPPath)
	if name != "" {
		header = fmt.Sprintf("error=%q, error_description=%q, %s", name, description, header)
	}
	w.Header().Set("WWW-Authenticate", "Bearer "+header)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusUnauthorized)
	_ = json.NewEncoder(w).Encode(oauth.Failure{Error: name, Description: description}) // It fails only if the client has gone.
}
