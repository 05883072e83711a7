package rig

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"

	"paddock/internal/e2e/signin"
	"paddock/internal/ingress"
	"paddock/internal/paths"
)

// Gateway is a running `paddock-gateway serve`. Its Site is the listener itself.
type Gateway struct {
	signin.Site
	ingress.Gateway
	// Stop ends it and waits for that.
	Stop func()

	r *Rig
}

// Serve starts a gateway, on a free port unless args name one.
func (r *Rig) Serve(args ...string) *Gateway {
	r.T.Helper()
	cmd := r.Command(paths.Gateway, append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	var said bytes.Buffer
	cmd.Stderr = &said
	r.Must(cmd.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	g := &Gateway{r: r, Stop: sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Process.Signal(syscall.SIGCONT)
		if <-exited; r.T.Failed() || strings.Contains(said.String(), "panic") {
			r.T.Errorf("the gateway said:\n%s", &said)
		}
	})}
	r.T.Cleanup(g.Stop)
	r.WaitFor("the gateway to listen", func() bool {
		select {
		case <-exited:
			r.T.Fatal("the gateway exited")
		default:
		}
		running := ingress.Running(r.State)
		at := slices.IndexFunc(running, func(g ingress.Gateway) bool { return g.PID == cmd.Process.Pid && g.Listening })
		if at >= 0 {
			g.Gateway = running[at]
		}
		return at >= 0
	})
	g.Site.URL = "http://" + g.Listen.String()
	return g
}

// Pair runs `adminctl connect` with SetPassphrase's passphrase, for the rig's workspace unless args name one.
func (r *Rig) Pair(args ...string) (id, code string) {
	r.T.Helper()
	if !slices.Contains(args, "--workspace") {
		args = append(args, "--workspace", r.Workspace)
	}
	pairing := AdminJSON[struct{ ID, Code string }](r, slices.Concat([]string{"connect", r.passphraseFlag()}, args)...)
	return pairing.ID, pairing.Code
}

// Must returns the value of a request that got an answer.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Remote is a client that has signed in.
type Remote struct {
	*Client
	signin.Tokens
	// ID is the connection's, and ClientID the OAuth client's.
	ID, ClientID string
}

// SignIn registers a client and connects it. args are those of `adminctl connect`.
func (g *Gateway) SignIn(args ...string) Remote {
	g.r.T.Helper()
	id, code := g.r.Pair(args...)
	clientID := Must(g.Register("rig", signin.Callback))
	tokens := Must(g.Site.SignIn(signin.NewAttempt(clientID, signin.Callback), code))
	return Remote{g.Client(tokens.Access), tokens, id, clientID}
}

// Refresh trades a refresh token.
func (g *Gateway) Refresh(clientID, token string) signin.Tokens {
	return Must(g.Token(url.Values{"grant_type": {"refresh_token"}, "refresh_token": {token}, "client_id": {clientID}}))
}

// Accepts reports whether a token gets past the gateway.
func (g *Gateway) Accepts(token string) bool {
	return Must(g.MCP(token, `{"jsonrpc":"2.0","id":1,"method":"ping"}`)).Status == http.StatusOK
}

// Client speaks the older protocol with a token, and with no session.
func (g *Gateway) Client(token string) *Client {
	c := newClient(g.r.T)
	var posts sync.WaitGroup
	g.r.T.Cleanup(func() {
		g.Stop()
		posts.Wait()
	})
	c.send = func(line string) {
		posts.Go(func() {
			// A request that fails shows as one with no response.
			if answer, err := g.MCP(token, line); err == nil {
				c.read(strings.NewReader(strings.ReplaceAll(answer.Body, "event: message\ndata: ", "")))
			}
		})
	}
	return c
}
