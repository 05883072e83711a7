package service

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"paddock/internal/executor/egress"
	"paddock/internal/executor/secret"
	"paddock/internal/fault"
	"paddock/internal/pb"
	"paddock/internal/tool"
	"paddock/internal/version"
)

const (
	maxResponseBytes = 4 << 20
	maxHeaderBytes   = 64 << 10
	maxRedirects     = 5
)

// Send makes the request for a workspace with those settings. The reply has the whole body.
// Neither it nor the error holds the secret.
func (r Request) Send(ctx context.Context, settings *pb.Settings, login Login) (*pb.CallServiceResponse, error) {
	if err := r.base.mayCarry(r.service.GetCredential()); err != nil {
		return nil, err
	}
	own := login.Masker()
	x := exchange{transport: r.transport(ctx, settings), login: login, mask: func(text string) string { return secret.MaskTokens(own(text)) }}
	reply, err := x.follow(ctx, r)
	if err != nil {
		return nil, x.explain(ctx, r, err)
	}
	return reply, nil
}

// transport reaches one destination, whatever a URL says, and through no proxy. It keeps no
// connection, so it never repeats a request by itself.
func (r Request) transport(ctx context.Context, settings *pb.Settings) *http.Transport {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if pem := r.service.GetAuthorities(); pem != "" {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM([]byte(pem))
	}
	return &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			conn, err := egress.DialService(ctx, settings, r.base.to)
			if err == nil {
				// The transport would let a handshake outlive its request.
				context.AfterFunc(ctx, func() { conn.Close() })
			}
			return conn, err
		},
		TLSClientConfig: config, DisableKeepAlives: true, MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// exchange is one request and its redirects.
type exchange struct {
	transport *http.Transport
	login     Login
	mask      func(string) string
	// sent is set once the service may have acted.
	sent atomic.Bool
}

func (x *exchange) follow(ctx context.Context, r Request) (*pb.CallServiceResponse, error) {
	for hops := 0; ; hops++ {
		got, err := x.once(ctx, r)
		if err != nil {
			return nil, err
		}
		if got.status/100 != 3 || got.location == nil {
			return got.reply(r, x.mask), nil
		}
		next, refusal := r.redirected(got.location)
		if refusal == nil && hops == maxRedirects {
			refusal = errors.New("there were too many")
		}
		if refusal != nil {
			reply := got.reply(r, x.mask)
			// A refusal may quote the start of the location, where masking could not know a secret that was cut.
			if x.mask(got.location.String()) != got.location.String() {
				refusal = errors.New("it is not allowed")
			}
			reply.Note = "the redirect was not followed: " + x.mask(refusal.Error())
			return reply, nil
		}
		r = next
	}
}

func (x *exchange) once(ctx context.Context, r Request) (response, error) {
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { x.sent.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, r.method.Verb(), r.url().String(), strings.NewReader(r.body))
	if err != nil {
		return response{}, err
	}
	request.Header.Set("User-Agent", "paddock/"+version.Name)
	request.Header.Set("Accept", "application/json, */*;q=0.5")
	if r.contentType != "" {
		request.Header.Set("Content-Type", r.contentType)
	}
	x.login.sign(request.Header, r.service.GetCredential())
	answer, err := x.transport.RoundTrip(request)
	if err != nil {
		return response{}, err
	}
	defer answer.Body.Close()
	got := response{status: answer.StatusCode, header: answer.Header}
	got.location, _ = answer.Location() // One that cannot be read is not followed.
	if got.tooLarge = answer.ContentLength > maxResponseBytes && r.method != head; !got.tooLarge {
		got.body, err = io.ReadAll(io.LimitReader(answer.Body, maxResponseBytes+1))
		got.tooLarge = len(got.body) > maxResponseBytes
	}
	return got, err
}

func (x *exchange) explain(ctx context.Context, r Request, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	why := tool.Clip(x.mask(err.Error()), 300)
	known, ours := errors.AsType[*fault.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case x.sent.Load() && !r.Reads():
		return fault.New(fault.OutcomeUnknown, "the %s was sent to %s, and no whole answer came: %s", r.method.Verb(), r.service.GetName(), why).
			WithHint("a GET may show whether it took effect")
	case ours && (known.Code != fault.Unavailable || known.Hint != ""):
		return known
	case untrusted:
		return fault.New(fault.Unavailable, "the certificate of %s is not trusted: %s", r.base.to, why).
			WithHint("for a private authority, the operator can add the service again with --ca-file")
	}
	return fault.New(fault.Unavailable, "the service %s did not answer: %s", r.service.GetName(), why).WithHint("check that it runs at %s", r.service.GetUrl())
}
